//! How much each key may add to the events and the log.

use std::collections::HashMap;
use std::time::Instant;

use fence_common::limits::{
    EVENT_BYTES_PER_KEY, EVENT_BYTES_PER_KEY_SECOND, UNKNOWN_CHECKS_PER_KEY,
};
use fence_common::wire::Event;

use crate::log;

/// An allowance that is spent, and comes back at a steady rate.
#[derive(Clone, Copy)]
struct Bucket {
    most: f64,
    per_second: f64,
    left: f64,
    at: Instant,
}

impl Bucket {
    fn full(most: usize, per_second: usize) -> Self {
        Self {
            most: most as f64,
            per_second: per_second as f64,
            left: most as f64,
            at: Instant::now(),
        }
    }

    fn left(&self) -> f64 {
        (self.left + self.at.elapsed().as_secs_f64() * self.per_second).min(self.most)
    }

    fn spend(&mut self, amount: usize) {
        (self.left, self.at) = ((self.left() - amount as f64).max(0.0), Instant::now());
    }
}

#[derive(Default)]
pub struct Allowances {
    /// By the id of the key that acquired the grant.
    event_bytes: HashMap<String, Bucket>,
    /// By the hash of the caller's key.
    unknown_checks: HashMap<String, Bucket>,
    hushed: Vec<String>,
    /// Events that were cut short and not logged, or not kept at all.
    pub withheld: u64,
}

impl Allowances {
    pub fn may_record_unknown(&self, key_hash: &str) -> bool {
        self.unknown_checks.get(key_hash).is_none_or(|bucket| bucket.left() >= 1.0)
    }

    pub fn spend_on_unknown(&mut self, key_hash: &str, was_recorded: bool) {
        if was_recorded {
            let bucket = self.unknown_checks.entry(key_hash.to_owned());
            bucket.or_insert_with(|| Bucket::full(UNKNOWN_CHECKS_PER_KEY, 1)).spend(1);
        } else if !self.may_record_unknown(key_hash) {
            self.withheld += 1;
        }
    }

    /// Charges a round's events to their keys, and leaves in `events` those that are to be logged.
    pub fn charge(&mut self, events: &mut Vec<Event>) {
        events.retain(|event| {
            let Some(key) = &event.key_id else { return true };
            if self.hushed.contains(key) {
                self.withheld += 1;
                return false;
            }
            let bucket = self.event_bytes.entry(key.clone());
            let bucket = bucket
                .or_insert_with(|| Bucket::full(EVENT_BYTES_PER_KEY, EVENT_BYTES_PER_KEY_SECOND));
            bucket.spend(size_of_event(event));
            if bucket.left == 0.0 {
                log::warn(&format!(
                    "the key whose sha256 starts with {key} causes more than {} KiB of events a \
                     second; for a while its events are cut short and are not logged",
                    EVENT_BYTES_PER_KEY_SECOND / 1024
                ));
                self.hushed.push(key.clone());
            }
            true
        });
    }

    /// The keys that have run out. Each stays so until a quarter of its allowance is back.
    pub fn hushed(&mut self) -> Vec<String> {
        let is_low = |key: &String| {
            self.event_bytes.get(key).is_some_and(|bucket| bucket.left() < bucket.most / 4.0)
        };
        self.hushed.retain(is_low);
        self.hushed.clone()
    }
}

fn size_of_event(event: &Event) -> usize {
    serde_json::to_vec(event).map_or(0, |json| json.len())
}
