//! One repository with no forge: over SSH, `git http-backend` or a local path.

use std::path::Path;

use anyhow::anyhow;

use super::identity::{Identity, variable};
use crate::state::Repository;

/// Set in the repository's own configuration, where a shared hooks folder can see it.
pub const INSTALLED_KEY: &str = "fence.installed";

pub fn identify(git_dir: &Path) -> Identity {
    Identity {
        repository: repository(git_dir),
        user: variable("REMOTE_USER").or_else(|| variable("USER")),
        owner_of_the_key: None,
        is_forge_made: false,
    }
}

/// Named after its folder, or for a work tree's `.git` after the work tree.
pub fn repository(git_dir: &Path) -> Repository {
    let name = git_dir.iter().rev().find(|part| *part != ".git").unwrap_or_default();
    let name = name.to_string_lossy();
    Repository { id: None, name: name.strip_suffix(".git").unwrap_or(&name).to_owned() }
}

pub fn is_fenced(git_dir: &Path) -> anyhow::Result<bool> {
    let path = git_dir.join("config");
    let config = gix::config::File::from_path_no_includes(path.clone(), gix::config::Source::Local)
        .map_err(|error| anyhow!("cannot read {}: {error}", path.display()))?;
    Ok(config.string(INSTALLED_KEY).is_some())
}
