//! The grants in memory, with every index kept in step by the only two functions that change them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fence_common::Token;

use super::tally::{Tally, oldest};
use crate::overlaps::OverlapIndex;
use crate::store::{Bounds, Limit, Record, Wanted};

#[derive(Debug, Default)]
pub struct Index {
    records: BTreeMap<Token, Box<Record>>,
    /// Of current grants only.
    pub owners: OverlapIndex,
    pub current: BTreeSet<u64>,
    pub requests: HashMap<String, Token>,
    pub all: Tally,
    by_key: HashMap<String, Tally>,
    /// What has been put or taken since the store last saved.
    pub dirty: BTreeSet<Token>,
}

impl Index {
    pub fn get(&self, token: Token) -> Option<&Record> {
        self.records.get(&token).map(Box::as_ref)
    }

    /// The limit that `wanted` would pass, even if all but the live grants were forgotten.
    pub fn limit_for(&self, wanted: &Wanted, bounds: &Bounds) -> Option<Limit> {
        let (weight, share, empty) = (wanted.weight(), bounds.share(), Tally::default());
        let own = wanted.key_id.as_ref().map(|key| self.by_key.get(key).unwrap_or(&empty));
        if own.is_some_and(|own| own.live.len() >= share.live) {
            Some(Limit::LiveOfKey(share.live))
        } else if own.is_some_and(|own| own.live_bytes + weight > share.grant_bytes) {
            Some(Limit::BytesOfKey(share.grant_bytes))
        } else if self.all.live.len() >= bounds.live {
            Some(Limit::Live(bounds.live))
        } else if self.all.live_bytes + weight > bounds.grant_bytes {
            Some(Limit::Bytes(bounds.grant_bytes))
        } else {
            None
        }
    }

    /// The next grant to forget, to make room for what `key` has done. A key pays with its own
    /// grants first, and another key's lapsed grant goes last of all.
    pub fn one_too_many(&self, key: Option<&str>, bounds: &Bounds) -> Option<Token> {
        let own = key.and_then(|key| self.by_key.get(key));
        if let Some(token) = own.and_then(|own| own.one_too_many(&bounds.share())) {
            return Some(token);
        } else if self.all.bytes <= bounds.grant_bytes {
            return None;
        }
        let own = own.unwrap_or(&self.all);
        [&own.finished, &self.all.finished, &own.lapsed, &self.all.lapsed]
            .into_iter()
            .find_map(oldest)
    }

    /// Adds a grant, or replaces the one with its token.
    pub fn put(&mut self, record: Record) {
        self.take(record.token);
        self.all.add(&record);
        if let Some(key) = &record.key_id {
            self.by_key.entry(key.clone()).or_default().add(&record);
        }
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
        self.all.remove(&record);
        if let Some(tally) = record.key_id.as_ref().and_then(|key| self.by_key.get_mut(key)) {
            tally.remove(&record);
        }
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
