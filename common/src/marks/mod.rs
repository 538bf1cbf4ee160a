//! Token persistence: a folder with one small file for each marked resource.
//!
//! Writers take the folder's lock, compare, and write; when [`Locked::put`] returns, the marks are
//! durable. Readers do not take that lock, and are never handed half a mark.
//! Nothing here ever takes a missing folder or a damaged file for "no mark".

mod error;
mod file;
#[cfg(test)]
mod tests;

use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use error::Error;
pub use file::{History, Mark, file_name};

use crate::Resource;
use crate::disk::{self, Disk, Flush, RealDisk};
use crate::limits::{MARK_BYTES, MARKS_LOCK_WAIT};

/// Tells a folder of marks from an empty mount point, and is the file that writers lock.
pub const FORMAT_FILE: &str = "FORMAT";
const FORMAT_NAME: &str = "git-fence marks";
const STAGED_PREFIX: &str = ".new-";
/// Stands from before a rename until the folder has been synced. A writer that is killed in between
/// leaves it behind, which tells the next one that a mark's name may not be durable yet.
const UNSYNCED_FILE: &str = ".unsynced";
/// From this many marks on, one sync of the file system is cheaper than one for each file. Below it
/// that is a gamble, since it also waits for whatever else the server has written.
const SHARED_SYNC_FROM: usize = 100;

/// One repository's folder of marks. Anyone may read it, and [`lock`](Self::lock) gives the right
/// to write.
#[derive(Debug)]
pub struct Marks<D: Disk = RealDisk> {
    folder: PathBuf,
    disk: D,
}

impl Marks {
    /// Opens a folder of marks, making an empty one if there is none. Its parent must exist.
    pub fn create(folder: &Path) -> Result<Self, Error> {
        let format = folder.join(FORMAT_FILE);
        let make = || -> io::Result<()> {
            disk::create_folder(folder)?;
            // Linked, not renamed: of two racing creators the second must not replace the file
            // that the first has already locked.
            let staged = folder.join(format!("{STAGED_PREFIX}{}", crate::words::random_hex()?));
            let header = format!("{FORMAT_NAME} {}\n", file::VERSION);
            let linked = RealDisk
                .write(&staged, header.as_bytes(), Flush::Now)
                .and_then(|()| fs::hard_link(&staged, &format));
            let _ = fs::remove_file(&staged);
            linked.or_else(|error| if format.exists() { Ok(()) } else { Err(error) })?;
            RealDisk.sync_folder(folder)?;
            RealDisk.sync_folder(disk::parent_of(folder))
        };
        if !format.exists() {
            make().map_err(Error::io("create", folder))?;
        }
        Self::open(folder)
    }

    /// Opens a folder of marks. One that is missing, or has lost its `FORMAT` file, is
    /// [`Error::Vanished`].
    pub fn open(folder: &Path) -> Result<Self, Error> {
        Self::open_on(RealDisk, folder)
    }
}

impl<D: Disk> Marks<D> {
    /// As [`open`](Marks::open), with every write going through `disk`.
    pub fn open_on(disk: D, folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FORMAT_FILE);
        let content = read(&path)?.ok_or_else(|| Error::Vanished { folder: folder.to_owned() })?;
        let header = String::from_utf8_lossy(&content);
        file::check_header(header.trim_end(), FORMAT_NAME).map_err(|flaw| flaw.at(&path))?;
        Ok(Self { folder: folder.to_owned(), disk })
    }

    /// The folder, as it was given.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// The file that holds the mark of `resource`, or would hold it.
    pub fn path_of(&self, resource: &Resource) -> PathBuf {
        self.folder.join(file_name(resource.as_str()))
    }

    /// The mark of exactly this resource, without the lock. A writer may raise it at any moment.
    pub fn get(&self, resource: &Resource) -> Result<Option<Mark>, Error> {
        read_mark(&self.path_of(resource))
    }

    /// Every mark, in no order. One that cannot be read is an error among the others.
    pub fn list(&self) -> Result<impl Iterator<Item = Result<Mark, Error>>, Error> {
        let entries = fs::read_dir(&self.folder).map_err(Error::io("list", &self.folder))?;
        Ok(entries.filter_map(|entry| match entry {
            Err(error) => Some(Err(Error::io("list", &self.folder)(error))),
            Ok(entry) => {
                let name = entry.file_name();
                let is_mark = name != FORMAT_FILE && !name.as_encoded_bytes().starts_with(b".");
                if is_mark { read_mark(&entry.path()).transpose() } else { None }
            }
        }))
    }

    /// Shuts other writers out, waiting for them no longer than `wait`.
    pub fn lock(&self, wait: Duration) -> Result<Locked<'_, D>, Error> {
        let path = self.folder.join(FORMAT_FILE);
        // Opened for writing, which an exclusive lock needs on NFS.
        let file = OpenOptions::new().write(true).open(&path).map_err(Error::io("lock", &path))?;
        disk::lock(&file, wait).map_err(Error::io("lock", &path))?;
        Ok(Locked { marks: self, _lock: file })
    }
}

fn read(path: &Path) -> Result<Option<Vec<u8>>, Error> {
    match File::open(path).and_then(|file| disk::read_at_most(file, MARK_BYTES)) {
        Ok(content) => Ok(Some(content)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error::io("read", path)(error)),
    }
}

fn read_mark(path: &Path) -> Result<Option<Mark>, Error> {
    let Some(content) = read(path)? else { return Ok(None) };
    let mark = Mark::decode(&content).or_else(|_| {
        let settled = disk::read_settled(path, MARK_BYTES, MARKS_LOCK_WAIT);
        Mark::decode(&settled.map_err(Error::io("read", path))?).map_err(|flaw| flaw.at(path))
    })?;
    if !path.ends_with(file_name(mark.resource.as_str())) {
        return Err(file::Flaw::Damaged("it belongs to another resource").at(path));
    }
    Ok(Some(mark))
}

/// The right to change marks. What is read through it stays true until it is dropped.
#[must_use]
#[derive(Debug)]
pub struct Locked<'a, D: Disk = RealDisk> {
    marks: &'a Marks<D>,
    _lock: File,
}

impl<D: Disk> Locked<'_, D> {
    /// The mark of exactly this resource, which no other writer can change meanwhile.
    pub fn get(&self, resource: &Resource) -> Result<Option<Mark>, Error> {
        self.marks.get(resource)
    }

    /// Stores `marks` as they are: comparing tokens is the caller's part. Afterwards they are durable.
    pub fn put(&self, marks: &[Mark]) -> Result<(), Error> {
        let Marks { folder, disk } = self.marks;
        let unsynced = folder.join(UNSYNCED_FILE);
        let write = || -> io::Result<()> {
            match marks {
                [] => {}
                [mark] if self.overwrite(mark) => {}
                _ => self.replace(marks, &unsynced)?,
            }
            if disk.exists(&unsynced)? {
                disk.sync_folder(folder)?;
                // If it stays, it only costs the next writer a sync.
                let _ = disk.remove(&unsynced);
            }
            Ok(())
        };
        write().map_err(Error::io("write a mark in", folder))
    }

    /// The usual push raises one mark that exists already. This changes no name and no size, so it
    /// takes one sync where a new file takes two, and the file system has nothing to journal.
    fn overwrite(&self, mark: &Mark) -> bool {
        let path = self.marks.path_of(&mark.resource);
        let sector = mark.encode().into_bytes().try_into();
        sector.is_ok_and(|sector| self.marks.disk.overwrite(&path, &sector).is_ok())
    }

    /// All are written before any is put in place, so a full disk changes none.
    fn replace(&self, marks: &[Mark], unsynced: &Path) -> io::Result<()> {
        let Marks { folder, disk } = self.marks;
        let staged = |index: usize| folder.join(format!("{STAGED_PREFIX}{index}"));
        let flush = match marks.len() {
            0..=1 => Flush::Now,
            2..SHARED_SYNC_FROM => Flush::Soon,
            _ => Flush::Later,
        };
        let write = || -> io::Result<()> {
            for (index, mark) in marks.iter().enumerate() {
                disk.write(&staged(index), mark.encode().as_bytes(), flush)?;
            }
            match flush {
                Flush::Now => {}
                Flush::Soon => {
                    (0..marks.len()).try_for_each(|index| disk.sync_file(&staged(index)))?
                }
                Flush::Later => disk.sync_everything(folder)?,
            }
            if !disk.exists(unsynced)? {
                disk.write(unsynced, b"", Flush::Later)?;
            }
            for (index, mark) in marks.iter().enumerate() {
                disk.rename(&staged(index), &self.marks.path_of(&mark.resource))?;
            }
            Ok(())
        };
        write()
            .inspect_err(|_| (0..marks.len()).for_each(|index| drop(disk.remove(&staged(index)))))
    }

    /// Forgets marks, readable or not, and counts those that existed.
    pub fn remove<'r>(
        &self,
        resources: impl IntoIterator<Item = &'r Resource>,
    ) -> Result<usize, Error> {
        let Marks { folder, disk } = self.marks;
        let mut removed: usize = 0;
        for path in resources.into_iter().map(|resource| self.marks.path_of(resource)) {
            match disk.remove(&path) {
                Ok(()) => removed += 1,
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(Error::io("remove", &path)(error)),
            }
        }
        disk.sync_folder(folder).map_err(Error::io("sync", folder))?;
        Ok(removed)
    }
}
