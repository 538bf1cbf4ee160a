use std::io;
use std::sync::{Arc, Mutex};

use fence_common::{Code, Token};

use super::*;
use crate::store::conformance::{BOUNDS, acquire, check, release};

/// A disk that forgets what was not synced, and whose power can be cut after some operations.
#[derive(Clone, Debug, Default)]
struct LossyDisk(Arc<Mutex<Platters>>);

#[derive(Debug, Default)]
struct Platters {
    cached: Vec<u8>,
    synced: Vec<u8>,
    syncs: usize,
    operations_left: Option<usize>,
}

impl LossyDisk {
    fn change(&self, change: impl FnOnce(&mut Platters)) -> io::Result<()> {
        let mut platters = self.0.lock().unwrap();
        if let Some(left) = &mut platters.operations_left {
            *left = left.checked_sub(1).ok_or_else(|| io::Error::other("the disk is gone"))?;
        }
        change(&mut platters);
        Ok(())
    }

    fn fail_after(&self, operations: Option<usize>) {
        self.0.lock().unwrap().operations_left = operations;
    }

    /// What a reboot may find: of the unsynced pages none, every other one, or all.
    fn after_reboot(&self) -> [Self; 3] {
        let platters = self.0.lock().unwrap();
        [0, 2, 1].map(|every: usize| {
            let mut image = platters.synced.clone();
            if every > 0 {
                image.resize(image.len().max(platters.cached.len()), 0);
                for (page, cached) in
                    image.chunks_mut(4096).zip(platters.cached.chunks(4096)).step_by(every)
                {
                    page[..cached.len()].copy_from_slice(cached);
                }
            }
            Self(Arc::new(Mutex::new(Platters {
                cached: image.clone(),
                synced: image,
                ..Platters::default()
            })))
        })
    }

    fn open(&self) -> anyhow::Result<Embedded> {
        let mut store =
            Embedded::load(Database::builder().create_with_backend(self.clone())?, BOUNDS)?;
        store.save(true)?;
        Ok(store)
    }
}

impl redb::StorageBackend for LossyDisk {
    fn len(&self) -> io::Result<u64> {
        Ok(self.0.lock().unwrap().cached.len() as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let platters = self.0.lock().unwrap();
        out.copy_from_slice(
            platters
                .cached
                .get(offset as usize..offset as usize + out.len())
                .ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn set_len(&self, len: u64) -> io::Result<()> {
        self.change(|platters| platters.cached.resize(len as usize, 0))
    }

    fn sync_data(&self) -> io::Result<()> {
        self.change(|platters| {
            (platters.synced, platters.syncs) = (platters.cached.clone(), platters.syncs + 1)
        })
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.change(|platters| {
            platters.cached[offset as usize..][..data.len()].copy_from_slice(data)
        })
    }
}

fn one(store: &mut Embedded, command: &Command) -> Option<Outcome> {
    store.run(&[command]).ok()?.outcomes.pop()
}

fn token_of(outcome: Option<Outcome>) -> Option<Token> {
    match outcome? {
        Outcome::Done { record } => Some(record.token),
        other => panic!("{other:?}"),
    }
}

#[test]
fn power_loss_at_any_write_or_sync_keeps_what_was_acknowledged() {
    for operations in 0.. {
        let disk = LossyDisk::default();
        let mut store = disk.open().unwrap();
        disk.fail_after(Some(operations));
        let kept = token_of(one(&mut store, &acquire(&["kept"])));
        let ended = token_of(one(&mut store, &acquire(&["ended"])));
        let released =
            ended.and_then(|token| token_of(one(&mut store, &release(token, None, false))));
        let floor =
            kept.and_then(|token| token_of(one(&mut store, &check(token, Some(500))))).map(|_| 500);
        for rebooted in disk.after_reboot() {
            let mut store = rebooted.open().unwrap();
            let highest = [kept, ended].into_iter().flatten().map(Token::get).chain(floor).max();
            assert!(
                Some(token_of(one(&mut store, &acquire(&["new"]))).unwrap().get()) > highest,
                "Rising"
            );
            if kept.is_some() {
                assert!(
                    matches!(one(&mut store, &acquire(&["kept"])), Some(Outcome::Held { .. })),
                    "Exclusive"
                );
            }
            if let Some(token) = released {
                assert!(
                    matches!(one(&mut store, &check(token, None)), Some(Outcome::Finished { .. })),
                    "Genuine"
                );
            }
        }
        if floor.is_some() {
            assert!(operations > 8, "the disk was never used");
            return;
        }
    }
}

#[test]
fn one_round_is_one_sync_and_a_check_is_none() {
    let disk = LossyDisk::default();
    let mut store = disk.open().unwrap();
    let syncs = || disk.0.lock().unwrap().syncs;
    let before = syncs();
    let commands: Vec<_> = (0..64).map(|n| acquire(&[&n.to_string()])).collect();
    store.run(&commands.iter().collect::<Vec<_>>()).unwrap();
    assert_eq!(syncs(), before + 1);
    store.saved_at = Instant::now() + Duration::from_secs(3600);
    token_of(one(&mut store, &check(Token::MIN, None))).unwrap();
    assert_eq!(syncs(), before + 1);
}

#[test]
fn after_a_failed_sync_nothing_is_answered_even_if_the_disk_comes_back() {
    let disk = LossyDisk::default();
    let mut store = disk.open().unwrap();
    let token = token_of(one(&mut store, &acquire(&["a"]))).unwrap();
    disk.fail_after(Some(0));
    assert!(one(&mut store, &acquire(&["b"])).is_none());
    disk.fail_after(None);
    // With the flag down, only the remembered failure keeps memory from answering for the disk.
    store.ledger.must_sync = false;
    for command in [check(token, None), acquire(&["c"])] {
        let refusal = store.run(&[&command]).unwrap_err();
        assert_eq!(refusal.code, Code::Unavailable);
        assert!(refusal.cause.contains("the disk is gone"), "{refusal}");
    }
}

#[test]
fn a_newer_format_is_refused() {
    let disk = LossyDisk::default();
    let store = disk.open().unwrap();
    let transaction = store.tables.database.begin_write().unwrap();
    transaction.open_table(tables::META).unwrap().insert("version", tables::VERSION + 1).unwrap();
    transaction.commit().unwrap();
    drop(store);
    assert!(disk.open().err().unwrap().to_string().contains("format 2; upgrade"));
}
