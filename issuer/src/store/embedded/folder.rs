//! The data folder: one issuer at a time, and a store file that is whole or absent.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use fence_common::disk::{self, Disk, RealDisk};
use redb::Database;

use super::witness::Testimony;

const FILE: &str = "grants.redb";
const WITNESS: &str = "grants.witness";
/// Grants are served from memory, so the cache only has to hold the pages being written.
const CACHE_BYTES: usize = 4 << 20;
/// Long enough for an issuer that was killed a moment ago to be gone.
const LOCK_WAIT: Duration = Duration::from_millis(500);

/// Whether `folder` has a store file.
pub fn is_in(folder: &Path) -> bool {
    folder.join(FILE).exists()
}

/// Why the store is being opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Serve,
    /// A store that has lost grants will do, since every grant is about to end.
    Recover,
}

pub struct Folder {
    file: PathBuf,
    /// What the witness said when the folder was opened.
    pub testimony: Option<Testimony>,
    inode: u64,
    _lock: File,
}

impl Folder {
    pub fn open(path: &Path, purpose: Purpose) -> anyhow::Result<(Self, Database)> {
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
        let (file, witness) = (path.join(FILE), path.join(WITNESS));
        let testimony = Testimony::read(&witness)
            .with_context(|| format!("cannot read {}", witness.display()))?;
        let mut folder = Self { file, testimony, inode: 0, _lock: lock };
        if !folder.file.exists() {
            if purpose == Purpose::Serve && witness.exists() {
                bail!(
                    "{} has vanished, and a new store would repeat its tokens. Put it back, or {}",
                    folder.file.display(),
                    folder.how_to_recover()
                );
            }
            create(path, &folder.file)
                .with_context(|| format!("cannot create {}", folder.file.display()))?;
        }
        folder.inode = folder.file.metadata()?.ino();
        folder.explain_panics();
        // `open`, unlike `create`, does not take an emptied file for a new store.
        let database = Database::builder()
            .set_cache_size(CACHE_BYTES)
            .set_check_integrity_on_open(true)
            .open(&folder.file);
        let database = database.map_err(|error| folder.explain(&error.into()))?;
        Ok((folder, database))
    }

    pub fn witness_path(&self) -> PathBuf {
        self.file.with_file_name(WITNESS)
    }

    fn how_to_recover(&self) -> String {
        let folder = disk::parent_of(&self.file).to_string_lossy();
        let folder = shlex::try_quote(&folder).unwrap_or_default();
        match &self.testimony {
            Some(testimony) => format!(
                "run `fence-issuer recover --floor {} --data {folder}`, which ends every grant",
                testimony.highest_token()
            ),
            None => format!(
                "run `fence-issuer recover --floor N --data {folder}` \
                 with N above every token given out"
            ),
        }
    }

    /// For a file that cannot be opened, whatever the cause.
    pub fn explain(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow!(
            "cannot open {}: {error:#}. If the file is damaged, move it away and {}",
            self.file.display(),
            self.how_to_recover()
        )
    }

    /// For a file that opens, and disagrees with its witness.
    pub fn explain_loss(&self, error: &anyhow::Error) -> anyhow::Error {
        anyhow!(
            "{} is damaged, or is an older copy: {error:#}. To go on, {}",
            self.file.display(),
            self.how_to_recover()
        )
    }

    /// Some damage makes redb panic, and a release build cannot catch a panic.
    fn explain_panics(&self) {
        // In a unit test this would end all the other tests too.
        if cfg!(test) {
            return;
        }
        let message = self.explain(&anyhow!("what it holds makes no sense"));
        let usual = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.location().is_some_and(|place| place.file().contains("redb")) {
                let _ = writeln!(std::io::stderr(), "error: {message}");
                std::process::exit(1);
            }
            usual(panic);
        }));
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
