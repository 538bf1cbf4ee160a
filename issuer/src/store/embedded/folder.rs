//! The data folder: one issuer at a time, and a store file that is whole or absent.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use fence_common::disk::{self, Disk, RealDisk};
use redb::Database;

const FILE: &str = "grants.redb";
/// Grants are served from memory, so the cache only has to hold the pages being written.
const CACHE_BYTES: usize = 4 << 20;
/// Long enough for an issuer that was killed a moment ago to be gone.
const LOCK_WAIT: Duration = Duration::from_millis(500);

pub struct Folder {
    file: PathBuf,
    inode: u64,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path) -> anyhow::Result<(Self, Database)> {
        let shown = path.display();
        let lock = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .and_then(|()| File::open(path));
        let lock = lock.with_context(|| {
            format!("cannot use {shown} for the store; give --data another folder")
        })?;
        match disk::lock(&lock, LOCK_WAIT) {
            Err(error) if error.kind() == ErrorKind::TimedOut => bail!(
                "another issuer is using {shown}. Two would repeat each other's tokens: stop that \
                 one, or let both share a Redis with --redis"
            ),
            locked => locked.with_context(|| format!("cannot lock {shown}"))?,
        }
        let file = path.join(FILE);
        if !file.exists() {
            create(path, &file).with_context(|| format!("cannot create {}", file.display()))?;
        }
        let folder = Self { inode: file.metadata()?.ino(), file, _lock: lock };
        // `open`, unlike `create`, does not take an emptied file for a new store.
        let database = Database::builder().set_cache_size(CACHE_BYTES).open(&folder.file);
        let database = database.map_err(|error| folder.explain(&error.into()))?;
        Ok((folder, database))
    }

    pub fn explain(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow!(
            "cannot open {}: {error:#}. Nothing was changed. If the file is damaged, move it away \
             and run `fence-issuer recover --floor N` with N above every token given out",
            self.file.display()
        )
    }

    /// Writes to a file that has been removed succeed, and are lost.
    pub fn require_in_place(&self) -> anyhow::Result<()> {
        let is_there = self.file.metadata().is_ok_and(|file| file.ino() == self.inode);
        ensure!(is_there, "{} has been removed or replaced", self.file.display());
        Ok(())
    }
}

fn create(folder: &Path, file: &Path) -> anyhow::Result<()> {
    let staged = file.with_extension("new");
    let _ = fs::remove_file(&staged);
    disk::create_new(&staged)?;
    drop(Database::create(&staged)?);
    fs::rename(&staged, file)?;
    RealDisk.sync_folder(folder)?;
    // The folder itself may be new. Its parent need not be readable.
    let _ = RealDisk.sync_folder(disk::parent_of(folder));
    Ok(())
}
