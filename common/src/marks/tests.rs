use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::{Timestamp, Token};

/// Not zero: when another test starts a process, that has our lock for a moment.
const WAIT: Duration = Duration::from_secs(30);

fn mark(name: &[u8], token: u64) -> Mark {
    Mark::new(Resource::from_ref(name), Token::new(token).unwrap(), Timestamp(1_800_000_000_000))
}

fn store() -> (tempfile::TempDir, Marks) {
    let temp = tempfile::tempdir().unwrap();
    let marks = Marks::create(&temp.path().join("marks")).unwrap();
    (temp, marks)
}

#[test]
fn any_legal_ref_name_has_a_mark_of_its_own() {
    let (_temp, marks) = store();
    let long = [b"refs/heads/".as_slice(), &[b'x'; 1000]].concat();
    let names: [&[u8]; 6] =
        [b"refs/heads/feat/x", b"refs/heads/feat", b"refs/heads/Feat", b"r/\xe9", b"r/\xe8", &long];
    let written: Vec<_> = names.iter().zip(1..).map(|(name, token)| mark(name, token)).collect();
    for one in &written {
        marks.lock(WAIT).unwrap().put(std::slice::from_ref(one)).unwrap();
    }
    for one in &written {
        assert_eq!(marks.get(&one.resource).unwrap().as_ref(), Some(one));
    }
    assert_eq!(marks.list().unwrap().count(), names.len());
}

#[test]
fn every_truncation_and_every_changed_byte_is_an_error() {
    let (_temp, marks) = store();
    let one = mark(b"refs/heads/x", 34);
    let whole = one.encode().into_bytes();
    for index in 0..whole.len() {
        let mut flipped = whole.clone();
        flipped[index] ^= 1;
        for content in [&whole[..index], &flipped] {
            fs::write(marks.path_of(&one.resource), content).unwrap();
            assert!(marks.get(&one.resource).is_err(), "{}", String::from_utf8_lossy(content));
        }
    }
}

#[test]
fn newer_formats_and_missing_folders_are_named() {
    let (_temp, marks) = store();
    let resource = Resource::from_ref(b"refs/heads/x");
    fs::write(marks.path_of(&resource), "git-fence mark 2\n").unwrap();
    assert!(matches!(marks.get(&resource), Err(Error::Newer { version: 2, .. })));
    fs::write(marks.folder().join(FORMAT_FILE), "git-fence marks 2\n").unwrap();
    assert!(matches!(Marks::create(marks.folder()), Err(Error::Newer { version: 2, .. })));
    fs::remove_file(marks.folder().join(FORMAT_FILE)).unwrap();
    assert!(matches!(Marks::open(marks.folder()), Err(Error::Vanished { .. })));
}

#[test]
fn the_wait_for_the_lock_is_bounded() {
    let (_temp, marks) = store();
    let held = marks.lock(WAIT).unwrap();
    let error = marks.lock(Duration::from_millis(10)).unwrap_err();
    assert!(error.to_string().contains("held the lock for 10ms"), "{error}");
    drop(held);
    assert!(marks.lock(WAIT).is_ok());
}

/// A disk whose power fails after some operations. Contents and names each last only if synced.
#[derive(Default)]
struct LossyDisk {
    operations_left: Cell<usize>,
    syncs: Cell<usize>,
    contents: RefCell<Vec<Vec<u8>>>,
    synced_contents: RefCell<BTreeSet<usize>>,
    names: RefCell<BTreeMap<PathBuf, usize>>,
    synced_names: RefCell<BTreeMap<PathBuf, usize>>,
}

impl LossyDisk {
    fn step(&self, syncs: bool) -> io::Result<()> {
        let left = self.operations_left.get().checked_sub(1).ok_or(ErrorKind::Other)?;
        self.operations_left.set(left);
        self.syncs.set(self.syncs.get() + usize::from(syncs));
        Ok(())
    }

    /// The tokens that a reboot may find: an unsynced name may or may not have reached the disk.
    fn after_reboot(&self, path: &Path) -> [u64; 2] {
        [&self.names, &self.synced_names].map(|names| {
            let file = names.borrow()[path];
            assert!(self.synced_contents.borrow().contains(&file), "a mark came back empty");
            Mark::decode(&self.contents.borrow()[file]).ok().unwrap().token.get()
        })
    }
}

impl Disk for &LossyDisk {
    fn write(&self, path: &Path, content: &[u8], flush: Flush) -> io::Result<()> {
        self.step(flush == Flush::Now)?;
        let file = self.contents.borrow().len();
        self.contents.borrow_mut().push(content.to_vec());
        self.names.borrow_mut().insert(path.to_owned(), file);
        self.synced_contents.borrow_mut().extend((flush == Flush::Now).then_some(file));
        Ok(())
    }

    fn overwrite(&self, path: &Path, content: &[u8; disk::SECTOR_BYTES]) -> io::Result<()> {
        let file = self.names.borrow().get(path).copied();
        let file = file.filter(|file| self.contents.borrow()[*file].len() == content.len());
        let file = file.ok_or(ErrorKind::InvalidInput)?;
        self.step(true)?;
        self.contents.borrow_mut()[file] = content.to_vec();
        Ok(())
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.names.borrow().contains_key(path))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.step(false)?;
        let file = self.names.borrow_mut().remove(from).unwrap();
        self.names.borrow_mut().insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.step(false)?;
        self.names.borrow_mut().remove(path);
        Ok(())
    }

    fn sync_file(&self, path: &Path) -> io::Result<()> {
        self.step(true)?;
        self.synced_contents.borrow_mut().insert(self.names.borrow()[path]);
        Ok(())
    }

    fn sync_folder(&self, _: &Path) -> io::Result<()> {
        self.step(true)?;
        self.synced_names.replace(self.names.borrow().clone());
        Ok(())
    }

    fn sync_everything(&self, _: &Path) -> io::Result<()> {
        self.step(true)?;
        self.synced_contents.borrow_mut().extend(0..self.contents.borrow().len());
        Ok(())
    }
}

#[test]
fn power_loss_at_any_step_keeps_what_was_acknowledged() {
    let (_temp, real) = store();
    // The longer name does not fit in a sector.
    for (count, width) in [(1, 1), (1, 600), (3, 1), (SHARED_SYNC_FROM, 1)] {
        let batch = |token| -> Vec<Mark> {
            (0..count).map(|n| mark(format!("refs/heads/{n:0width$}").as_bytes(), token)).collect()
        };
        for operations in 0.. {
            let disk = LossyDisk { operations_left: Cell::new(usize::MAX), ..LossyDisk::default() };
            let marks = Marks::open_on(&disk, real.folder()).unwrap();
            let locked = marks.lock(WAIT).unwrap();
            locked.put(&batch(33)).unwrap();
            assert!(
                count < SHARED_SYNC_FROM || disk.syncs.get() == 2,
                "a large batch shares its syncs"
            );

            disk.operations_left.set(operations);
            let acknowledged = locked.put(&batch(34)).is_ok();
            for one in batch(34) {
                for token in disk.after_reboot(&marks.path_of(&one.resource)) {
                    assert!(token == 34 || (token == 33 && !acknowledged));
                }
            }
            if acknowledged {
                break;
            }
        }
    }
}

#[test]
fn a_mark_is_durable_even_if_the_writer_before_was_killed_after_its_rename() {
    let (_temp, real) = store();
    let batch = |token| [mark(b"refs/heads/x", token), mark(b"refs/heads/y", token)];
    // The next writer rewrites the file where it lies, which by itself syncs no name.
    for token in [34, 35] {
        let disk = LossyDisk { operations_left: Cell::new(usize::MAX), ..LossyDisk::default() };
        let marks = Marks::open_on(&disk, real.folder()).unwrap();
        let (locked, path) = (marks.lock(WAIT).unwrap(), marks.path_of(&batch(1)[0].resource));
        locked.put(&batch(33)).unwrap();
        for operations in 0.. {
            disk.operations_left.set(operations);
            assert!(locked.put(&batch(34)).is_err());
            if disk.after_reboot(&path) == [34, 33] {
                break;
            }
        }
        disk.operations_left.set(usize::MAX);
        locked.put(&[mark(b"refs/heads/x", token)]).unwrap();
        assert_eq!(disk.after_reboot(&path), [token; 2]);
    }
}

#[test]
fn a_hard_linked_backup_keeps_its_token() {
    let (temp, marks) = store();
    let (old, backup) = (mark(b"refs/heads/x", 33), temp.path().join("backup"));
    let locked = marks.lock(WAIT).unwrap();
    locked.put(std::slice::from_ref(&old)).unwrap();
    fs::hard_link(marks.path_of(&old.resource), &backup).unwrap();
    locked.put(&[mark(b"refs/heads/x", 34)]).unwrap();
    assert_eq!(fs::read_to_string(backup).unwrap(), old.encode());
    assert_eq!(marks.get(&old.resource).unwrap().unwrap().token.get(), 34);
}

#[test]
fn a_reader_that_meets_half_a_mark_waits_for_its_writer() {
    use std::os::unix::fs::FileExt;

    let (_temp, marks) = store();
    let (old, new) = (mark(b"refs/heads/x", 33), mark(b"refs/heads/x", 34));
    let path = marks.path_of(&old.resource);
    fs::write(&path, [&new.encode()[..256], &old.encode()[256..]].concat()).unwrap();
    let writer = OpenOptions::new().write(true).open(&path).unwrap();
    writer.lock().unwrap();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| marks.get(&old.resource));
        // Far longer than one read takes, and far shorter than the wait for the lock.
        let deadline = std::time::Instant::now() + Duration::from_millis(200);
        while !reader.is_finished() && std::time::Instant::now() < deadline {
            std::thread::yield_now();
        }
        writer.write_all_at(new.encode().as_bytes(), 0).unwrap();
        writer.unlock().unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), Some(new.clone()));
    });
}
