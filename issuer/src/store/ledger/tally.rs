//! Which grants are in which state and how much they weigh, for the whole store or for one key.

use std::collections::BTreeSet;

use fence_common::wire::State;
use fence_common::{Timestamp, Token};

use crate::store::{Bounds, Record};

pub type Timers = BTreeSet<(Timestamp, Token)>;

#[derive(Debug, Default)]
pub struct Tally {
    /// By the end of the lease.
    pub live: Timers,
    pub lapsed: Timers,
    /// By the time they finished.
    pub finished: Timers,
    pub bytes: usize,
    /// The part of `bytes` that cannot be freed by forgetting.
    pub live_bytes: usize,
}

impl Tally {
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

    pub fn add(&mut self, record: &Record) {
        let (timers, timer) = self.timer(record);
        timers.insert(timer);
        self.bytes += record.weight();
        if record.state == State::Live {
            self.live_bytes += record.weight();
        }
    }

    pub fn remove(&mut self, record: &Record) {
        let (timers, timer) = self.timer(record);
        timers.remove(&timer);
        self.bytes -= record.weight();
        if record.state == State::Live {
            self.live_bytes -= record.weight();
        }
    }

    /// The next grant to forget, while there is more than `bounds` allow.
    pub fn one_too_many(&self, bounds: &Bounds) -> Option<Token> {
        if self.finished.len() > bounds.finished {
            oldest(&self.finished)
        } else if self.lapsed.len() > bounds.lapsed {
            oldest(&self.lapsed)
        } else if self.bytes > bounds.grant_bytes {
            oldest(&self.finished).or(oldest(&self.lapsed))
        } else {
            None
        }
    }
}

pub fn oldest(timers: &Timers) -> Option<Token> {
    timers.first().map(|(_, token)| *token)
}
