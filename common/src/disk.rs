//! Files that several accounts share, and the few disk operations that durability rests on.
//!
//! The hook runs as whoever pushes, under any umask, and admin commands often run as root. So a
//! new file or folder takes its mode, and under root its owner, from the folder that it is made
//! in. Otherwise one root-owned file would lock the git user out.

use std::fs::{self, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::limits::SETTINGS_BYTES;

/// What a disk writes whole or not at all, even when the power fails.
pub const SECTOR_BYTES: usize = 512;

/// When written data must have reached the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flush {
    /// Before the write returns.
    Now,
    /// By a [`Disk::sync_file`] that follows. Files that are written together then share a commit.
    Soon,
    /// Whenever the kernel likes, or by a [`Disk::sync_everything`] that follows.
    Later,
}

/// The operations that change a folder of marks. Tests swap in a disk that loses unsynced writes.
pub trait Disk {
    /// Creates or replaces a file. Not atomic.
    fn write(&self, path: &Path, content: &[u8], flush: Flush) -> io::Result<()>;
    /// Rewrites a file of one sector where it lies, durably. It fails on any other file.
    fn overwrite(&self, path: &Path, content: &[u8; SECTOR_BYTES]) -> io::Result<()>;
    /// Whether there is a file at `path`. Not being able to tell is an error.
    fn exists(&self, path: &Path) -> io::Result<bool>;
    /// Atomically puts `from` in the place of `to`. It is durable once the folder is synced.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    /// Removes a file. It is durable once the folder is synced.
    fn remove(&self, path: &Path) -> io::Result<()>;
    /// Makes a file's content durable, but not its name.
    fn sync_file(&self, path: &Path) -> io::Result<()>;
    /// Makes the names in a folder durable.
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Makes everything written to the folder's file system durable.
    fn sync_everything(&self, folder: &Path) -> io::Result<()>;
}

/// The machine's own file system.
#[derive(Clone, Copy, Debug, Default)]
pub struct RealDisk;

impl Disk for RealDisk {
    fn write(&self, path: &Path, content: &[u8], flush: Flush) -> io::Result<()> {
        let mut file = match create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                fs::remove_file(path)?;
                create_new(path)
            }
            other => other,
        }?;
        file.write_all(content)?;
        match flush {
            Flush::Now => file.sync_all(),
            // Dropping dirty pages starts writing them, without waiting.
            #[cfg(target_os = "linux")]
            Flush::Soon => Ok(rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?),
            _ => Ok(()),
        }
    }

    fn overwrite(&self, path: &Path, content: &[u8; SECTOR_BYTES]) -> io::Result<()> {
        // One call writes and syncs, so that a kill cannot come between the two. Not rustix's
        // `DSYNC`, which is `O_SYNC` and would also wait for the file's times.
        let flags = libc::O_DSYNC | libc::O_NOFOLLOW;
        let file = OpenOptions::new().read(true).write(true).custom_flags(flags).open(path)?;
        let metadata = file.metadata()?;
        // A second name may be a backup's, which must not change.
        if metadata.len() != SECTOR_BYTES as u64 || metadata.nlink() != 1 {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        // For `read_settled`.
        file.try_lock()?;
        let mut old = [0_u8; SECTOR_BYTES];
        file.read_exact_at(&mut old, 0)?;
        // After a failure the page cache would show what the disk may not have.
        file.write_all_at(content, 0).inspect_err(|_| drop(file.write_all_at(&old, 0)))
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        path.try_exists()
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        File::open(path)?.sync_all()
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        File::open(folder)?.sync_all()
    }

    #[cfg(target_os = "linux")]
    fn sync_everything(&self, folder: &Path) -> io::Result<()> {
        Ok(rustix::fs::syncfs(File::open(folder)?)?)
    }

    /// Only the hook needs this, and it runs only on Linux.
    #[cfg(not(target_os = "linux"))]
    fn sync_everything(&self, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The folder that holds `path`, which is `.` for a bare name.
pub fn parent_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Gives `file` the bits of `model`'s mode that are in `mode_mask`, and under root its owner.
pub fn take_after(file: &File, model: &Metadata, mode_mask: u32) -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        fchown(file, Some(model.uid()), Some(model.gid()))?;
    }
    file.set_permissions(Permissions::from_mode(model.mode() & mode_mask))
}

/// Creates a file that must not exist yet, for appending.
pub fn create_new(path: &Path) -> io::Result<File> {
    create_after(path, &fs::metadata(parent_of(path))?, 0o666)
}

fn create_after(path: &Path, model: &Metadata, mode_mask: u32) -> io::Result<File> {
    let file = OpenOptions::new().append(true).create_new(true).mode(0o600).open(path)?;
    take_after(&file, model, mode_mask)?;
    Ok(file)
}

/// Opens a file for appending, creating it if need be. A symbolic link is never followed.
pub fn append_to(path: &Path) -> io::Result<File> {
    let open = || OpenOptions::new().append(true).custom_flags(libc::O_NOFOLLOW).open(path);
    match open() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => match create_new(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => open(),
            created => created,
        },
        opened => opened,
    }
}

/// Creates a folder unless it exists. Its parent must exist.
pub fn create_folder(path: &Path) -> io::Result<()> {
    match fs::create_dir(path) {
        Ok(()) => take_after(&File::open(path)?, &fs::metadata(parent_of(path))?, 0o2777),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
        Err(error) => Err(error),
    }
}

/// Replaces a file atomically and durably.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_after(path, content, &fs::metadata(parent_of(path))?, 0o666)
}

/// As [`replace`], with a file that [takes after](take_after) `model`.
pub fn replace_after(
    path: &Path,
    content: &[u8],
    model: &Metadata,
    mode_mask: u32,
) -> io::Result<()> {
    replace_with(path, content, |staged| create_after(staged, model, mode_mask))
}

/// As [`replace`], for a user's own file. One that exists keeps its mode, and under root its owner.
/// A new one follows the umask.
pub fn replace_keeping_mode(path: &Path, content: &[u8]) -> io::Result<()> {
    match path.metadata() {
        Ok(old) => replace_after(path, content, &old, 0o7777),
        Err(_) => replace_with(path, content, |staged| File::create_new(staged)),
    }
}

/// Writes a file beside `path`, which `create` makes, and renames it into place.
fn replace_with(
    path: &Path,
    content: &[u8],
    create: impl FnOnce(&Path) -> io::Result<File>,
) -> io::Result<()> {
    let folder = parent_of(path);
    let staged = folder.join(format!(".new-{}", crate::words::random_hex()?));
    let write = || {
        let mut file = create(&staged)?;
        file.write_all(content)?;
        file.sync_all()?;
        fs::rename(&staged, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&staged)))?;
    RealDisk.sync_folder(folder)
}

/// Reads to the end, or fails if there is more than `max_bytes`.
pub fn read_at_most(source: impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(max_bytes.min(1024));
    source.take(max_bytes as u64 + 1).read_to_end(&mut content)?;
    if content.len() > max_bytes {
        let problem = format!("it is over the limit of {max_bytes} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, problem));
    }
    Ok(content)
}

/// Reads a file while no [`Disk::overwrite`] is under way. A plain read may see half of one.
pub fn read_settled(path: &Path, max_bytes: usize, wait: Duration) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    keep_trying(|| file.try_lock_shared(), wait)?;
    read_at_most(file, max_bytes)
}

/// A file that people edit, without the byte-order mark that some editors add.
pub fn read_text(path: &Path) -> Result<String, String> {
    let content = File::open(path)
        .and_then(|file| read_at_most(file, SETTINGS_BYTES))
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = String::from_utf8(content)
        .map_err(|_| format!("{} is not UTF-8; save it in that encoding", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

/// Takes the kernel's exclusive lock on `file`, which lasts until the file is closed. A lock file
/// would not do: hooks get killed, and would leave it behind.
pub fn lock(file: &File, wait: Duration) -> io::Result<()> {
    keep_trying(|| file.try_lock(), wait)
}

fn keep_trying(try_lock: impl Fn() -> Result<(), TryLockError>, wait: Duration) -> io::Result<()> {
    let deadline = Instant::now() + wait;
    let mut pause = Duration::from_micros(200);
    loop {
        match try_lock() {
            Ok(()) => return Ok(()),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                let problem = format!("another process has held the lock for {wait:?}");
                return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(5));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_file_keeps_its_mode_and_a_new_one_follows_the_umask() {
        let folder = tempfile::tempdir().unwrap();
        let mode_of = |path: &Path| path.metadata().unwrap().mode() & 0o7777;
        let (plain, path) = (folder.path().join("plain"), folder.path().join("replaced"));
        fs::set_permissions(folder.path(), Permissions::from_mode(0o700)).unwrap();
        fs::write(&plain, "").unwrap();
        replace_keeping_mode(&path, b"new").unwrap();
        assert_eq!(mode_of(&path), mode_of(&plain));

        fs::set_permissions(&path, Permissions::from_mode(0o751)).unwrap();
        replace_keeping_mode(&path, b"newer").unwrap();
        assert_eq!((mode_of(&path), fs::read(&path).unwrap()), (0o751, b"newer".to_vec()));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
    }
}
