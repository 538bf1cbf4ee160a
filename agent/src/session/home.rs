//! The one folder that `git fence up` and `git fence setup` keep for their user.

use std::path::{Path, PathBuf};

use fence_common::Refusal;
use serde::{Deserialize, Serialize};

use super::config::variable;
use crate::git::settings::FOR_AGENTS;

pub const CLIENT: &str = "git-fence";
pub const ISSUER: &str = "fence-issuer";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Home(pub PathBuf);

/// The folder that a variable names, or else `usual` in the user's home folder.
pub fn folder_named_by(name: &str, usual: &str) -> Result<PathBuf, Refusal> {
    let named = variable(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let usual = || Some(std::env::home_dir().filter(|home| home.is_absolute())?.join(usual));
    named
        .or_else(usual)
        .ok_or_else(|| Refusal::invalid("HOME", "set it to the full path of your home folder"))
}

/// The program of this name on the PATH.
pub fn on_the_path(name: &str) -> Option<PathBuf> {
    all_on_the_path(name).into_iter().next()
}

pub fn all_on_the_path(name: &str) -> Vec<PathBuf> {
    let Some(path) = std::env::var_os("PATH") else { return Vec::new() };
    let programs = std::env::split_paths(&path).map(|folder| folder.join(name));
    programs.filter(|program| program.is_file()).collect()
}

/// The program that was installed along with the one that is running.
pub fn installed(name: &str) -> Option<PathBuf> {
    let running = std::env::current_exe().ok()?;
    // Linux adds these words once an upgrade has replaced the file.
    let replaced = running.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    let running = replaced.map(PathBuf::from).unwrap_or(running);
    if name == CLIENT {
        return Some(running);
    }
    Some(running.with_file_name(name))
        .filter(|beside| beside.is_file())
        .or_else(|| on_the_path(name))
}

impl Home {
    pub fn of_the_user() -> Result<Self, Refusal> {
        Ok(Self(folder_named_by("XDG_DATA_HOME", ".local/share")?.join("git-fence")))
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// Our copy of a program. Hooks name it, since an installer may move or clean away its own.
    pub fn program(&self, name: &str) -> PathBuf {
        self.path("bin").join(name)
    }

    /// The file that every agent's git reads. It leads to the settings of each enrolled clone.
    pub fn git_settings(&self) -> PathBuf {
        self.path(FOR_AGENTS)
    }
}
