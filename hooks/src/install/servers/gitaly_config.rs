//! Gitaly's `config.toml`, which we read and never write.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use fence_common::disk;
use serde::Deserialize;

use crate::slots::stub::is_runnable;

/// The part of it that concerns us. An empty path means the same as none.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Config {
    bin_dir: PathBuf,
    /// A program whose output Gitaly lays over this file.
    pub config_command: String,
    git: Git,
    hooks: Hooks,
    #[serde(rename = "gitlab-shell")]
    shell: Shell,
    pub storage: Vec<Storage>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Git {
    bin_path: PathBuf,
    config: Vec<GitSetting>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GitSetting {
    key: String,
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Hooks {
    custom_hooks_dir: PathBuf,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Shell {
    dir: PathBuf,
}

#[derive(Deserialize)]
pub struct Storage {
    pub path: PathBuf,
}

fn given(path: &Path) -> Option<&Path> {
    if path.as_os_str().is_empty() { None } else { Some(path) }
}

impl Config {
    pub fn read(file: &Path) -> anyhow::Result<Self> {
        let text = disk::read_text(file).map_err(anyhow::Error::msg).context(
            "run this on the Gitaly host, and give --gitlab the path of Gitaly's config.toml",
        )?;
        // Not the parser's full report: that quotes a line, and the file holds Gitaly's token.
        toml::from_str(&text).map_err(|error| {
            anyhow!("{} is not Gitaly's configuration: {}", file.display(), error.message())
        })
    }

    pub fn custom_hooks_dir(&self) -> Option<PathBuf> {
        given(&self.hooks.custom_hooks_dir).map(Path::to_owned)
    }

    /// Where Gitaly looks for global hooks while `custom_hooks_dir` is not set.
    pub fn default_hooks_dir(&self) -> Option<PathBuf> {
        given(&self.shell.dir).map(|folder| folder.join("hooks"))
    }

    /// The one of those two that Gitaly uses.
    pub fn global_hooks_dir(&self) -> Option<PathBuf> {
        self.custom_hooks_dir().or_else(|| self.default_hooks_dir())
    }

    /// The keys and values that Gitaly gives to every git that it starts.
    pub fn git_settings(&self) -> impl Iterator<Item = (&str, &str)> {
        self.git.config.iter().map(|setting| (setting.key.as_str(), setting.value.as_str()))
    }

    /// GitLab's own git if it has one, since the host may have no other.
    pub fn git(&self) -> PathBuf {
        let own = [self.git.bin_path.clone(), self.bin_dir.join("git")];
        own.into_iter().find(|git| git.is_absolute() && is_runnable(git)).unwrap_or("git".into())
    }
}
