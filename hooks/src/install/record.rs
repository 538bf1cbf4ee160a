//! `install.json`: which server a state folder belongs to. The hook never reads it.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use fence_common::disk;
use serde::{Deserialize, Serialize};

use crate::forge::Forge;
use crate::state::State;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub forge: Forge,
    /// What the forge's option was given: a repository, a configuration file or a home folder.
    pub source: PathBuf,
    /// GitLab, with the hook set on single projects and not globally.
    pub per_project: bool,
}

fn path(state: &State) -> PathBuf {
    state.root().join("install.json")
}

impl Record {
    pub fn new(forge: Forge, source: PathBuf, per_project: bool) -> Self {
        Self { version: VERSION, forge, source, per_project }
    }

    pub fn read(state: &State) -> anyhow::Result<Option<Self>> {
        let path = path(state);
        let content = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            content => content.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let damaged = || format!("{} is damaged; remove it and install again", path.display());
        let json: serde_json::Value = serde_json::from_slice(&content).with_context(damaged)?;
        ensure!(
            json["version"].as_u64().is_none_or(|version| version <= VERSION.into()),
            "{} is from a newer git-fence; upgrade to read it",
            path.display()
        );
        serde_json::from_value(json).map(Some).with_context(damaged)
    }

    pub fn write(&self, state: &State) -> anyhow::Result<()> {
        Ok(disk::replace(&path(state), &serde_json::to_vec_pretty(self)?)?)
    }
}
