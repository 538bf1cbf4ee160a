//! gitolite.

use std::path::Path;

use fence_common::marks::file_name;

use super::identity::{Identity, variable};
use crate::state::Repository;

/// gitolite knows a repository only by its name, so a rename starts with no marks.
pub fn identify(git_dir: &Path) -> Option<Identity> {
    // `gitolite push`, by which a locked-out admin gets back in, names no repository.
    let is_forge_made = variable("GL_BYPASS_ACCESS_CHECKS").is_some();
    let name = variable("GL_REPO")
        .or_else(|| is_forge_made.then(|| super::bare::repository(git_dir).name))?;
    let id = format!("repo-{}", file_name(&name));
    Some(Identity {
        repository: Repository { id: Some(id), name },
        user: variable("GL_USER"),
        owner_of_the_key: None,
        is_forge_made,
    })
}
