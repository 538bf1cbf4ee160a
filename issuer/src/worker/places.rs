//! Shares a limited number of places among keys, so that no key can take them all.

use std::collections::HashMap;
use std::sync::Arc;

/// A key may take places until it has as many as are still free: half of them if it is alone.
/// Without keys there is one caller, which may take all.
pub struct Places {
    pub most: usize,
    taken: usize,
    by_key: HashMap<Arc<str>, usize>,
}

impl Places {
    pub fn new(most: usize) -> Self {
        Self { most, taken: 0, by_key: HashMap::new() }
    }

    pub fn has_room(&self, key_hash: &str, count: usize) -> bool {
        let free = self.most.saturating_sub(self.taken);
        let own =
            if key_hash.is_empty() { 0 } else { self.by_key.get(key_hash).copied().unwrap_or(0) };
        own + count <= free
    }

    pub fn take(&mut self, key_hash: &Arc<str>, count: usize) {
        self.taken += count;
        *self.by_key.entry(Arc::clone(key_hash)).or_default() += count;
    }

    pub fn give_back(&mut self, key_hash: &str, count: usize) {
        self.taken -= count;
        if let Some(own) = self.by_key.get_mut(key_hash) {
            *own -= count;
        }
    }
}
