//! A JSON file in the git folder that only its owner can read. It has a version, and is changed
//! under a lock, since a harness runs its hooks in parallel with the agent's own commands.

use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::{Context, ensure};
use fence_common::disk;
use fence_common::limits::MARKS_LOCK_WAIT;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub trait Stored: Default + Serialize + DeserializeOwned {
    /// The newest format that this program reads, and the one that it writes.
    const VERSION: u64;

    /// A file that is not there holds the default.
    fn read(path: &Path) -> anyhow::Result<Self> {
        let content = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            content => content.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // The parser's own error is left out, because it may quote the proof.
        let damaged = || {
            format!("{} is damaged; remove it, and run `git fence acquire` again", path.display())
        };
        let json: serde_json::Value =
            serde_json::from_slice(&content).ok().with_context(damaged)?;
        let version = json["version"].as_u64().with_context(damaged)?;
        ensure!(
            version <= Self::VERSION,
            "{} is in format {version}; upgrade git-fence to read it",
            path.display()
        );
        serde_json::from_value(json).ok().with_context(damaged)
    }

    fn update<T>(path: &Path, change: impl FnOnce(&mut Self) -> T) -> anyhow::Result<T> {
        let folder = disk::parent_of(path);
        create_private(folder)?;
        let lock = File::open(folder)?;
        disk::lock(&lock, MARKS_LOCK_WAIT)
            .with_context(|| format!("cannot lock {}", folder.display()))?;
        let mut content = Self::read(path)?;
        let result = change(&mut content);
        let mut json = serde_json::to_value(content)?;
        json["version"] = Self::VERSION.into();
        disk::replace(path, json.to_string().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(result)
    }
}

pub fn create_private(folder: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))
}
