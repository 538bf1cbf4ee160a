//! The grants in memory, with every index kept in step by the only two functions that change them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fence_common::wire::State;
use fence_common::{Timestamp, Token};

use crate::overlaps::OverlapIndex;
use crate::store::Record;

type Timers = BTreeSet<(Timestamp, Token)>;

#[derive(Debug, Default)]
pub struct Index {
    records: BTreeMap<Token, Box<Record>>,
    /// Of current grants only.
    pub owners: OverlapIndex,
    pub current: BTreeSet<u64>,
    pub requests: HashMap<String, Token>,
    /// By the end of the lease.
    pub live: Timers,
    pub lapsed: Timers,
    /// By the time they finished.
    pub finished: Timers,
    /// What has been put or taken since the store last saved.
    pub dirty: BTreeSet<Token>,
}

impl Index {
    pub fn get(&self, token: Token) -> Option<&Record> {
        self.records.get(&token).map(Box::as_ref)
    }

    fn timer(&mut self, record: &Record) -> (&mut Timers, (Timestamp, Token)) {
        let (timers, at) = match record.state {
            State::Live => (&mut self.live, record.expires_at_ms),
            State::Lapsed => (&mut self.lapsed, record.expires_at_ms),
            State::Superseded | State::Ended => {
                (&mut self.finished, record.finished_at_ms.unwrap_or_default())
            }
        };
        (timers, (at, record.token))
    }

    /// Adds a grant, or replaces the one with its token.
    pub fn put(&mut self, record: Record) {
        self.take(record.token);
        let (timers, timer) = self.timer(&record);
        timers.insert(timer);
        if record.state.is_current() {
            self.owners.add(&record.scope, &record.resources, record.token.get());
            self.current.insert(record.token.get());
        }
        self.requests.extend(record.request_key.clone().map(|key| (key, record.token)));
        self.dirty.insert(record.token);
        self.records.insert(record.token, Box::new(record));
    }

    pub fn take(&mut self, token: Token) -> Option<Record> {
        let record = *self.records.remove(&token)?;
        let (timers, timer) = self.timer(&record);
        timers.remove(&timer);
        if self.current.remove(&token.get()) {
            self.owners.remove(&record.scope, &record.resources, token.get());
        }
        if let Some(key) = &record.request_key {
            self.requests.remove(key);
        }
        self.dirty.insert(token);
        Some(record)
    }

    pub fn clear(&mut self) {
        let mut dirty = std::mem::take(&mut self.dirty);
        dirty.extend(self.records.keys());
        *self = Self { dirty, ..Self::default() };
    }
}
