//! The one interface behind which grants are kept. A store knows nothing of HTTP, keys, waiting or
//! the wording of refusals, and never sees a proof: only its hash.

#[cfg(test)]
mod conformance;
pub mod embedded;
mod ledger;
mod record;
pub mod redis;

use std::time::Duration;

use fence_common::limits::{EVENTS, FINISHED_GRANTS, LAPSED_GRANTS, LIVE_GRANTS};
use fence_common::time::millis;
use fence_common::wire::{Event, Marked, PushFacts};
use fence_common::{Holder, Refusal, Resource, Scope, Timestamp, Token};
pub use record::{Ending, Record};
use serde::{Deserialize, Serialize};

use crate::keys::Scopes;

pub trait Store: Send {
    /// Lapses and forgets what is due, then carries out `commands` in order, each atomically.
    /// What they changed is as durable as the store can make it before this returns. After an
    /// error, any or none of them may have taken effect.
    fn run(&mut self, commands: &[&Command]) -> Result<Round, Refusal>;

    /// Saves what may still be only in memory: lapses and events.
    fn close(&mut self) {}
}

/// What keeps a store bounded.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bounds {
    /// How long a grant is remembered after it lapses or finishes.
    pub retain_ms: u64,
    pub live: usize,
    pub lapsed: usize,
    pub finished: usize,
    pub events: usize,
}

impl Bounds {
    pub fn retaining(retain: Duration) -> Self {
        Self {
            retain_ms: millis(retain),
            live: LIVE_GRANTS,
            lapsed: LAPSED_GRANTS,
            finished: FINISHED_GRANTS,
            events: EVENTS,
        }
    }
}

/// How many grants one round may lapse, and how many of each kind it may forget. Rounds hold fewer
/// requests than this, so tidying keeps up.
const SWEEP: usize = 1000;

#[derive(Clone, Debug)]
pub struct Command {
    pub op: Op,
    /// Grants in other scopes are out of this caller's reach.
    pub scopes: Scopes,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    Acquire(Wanted),
    Renew {
        grant: Presented,
        ttl_ms: Option<u64>,
    },
    Release {
        grant: Presented,
        resources: Option<Vec<Resource>>,
        resumable: bool,
    },
    Check {
        grant: Presented,
        floor: Option<u64>,
        marked: Option<Marked>,
        writes: Vec<Resource>,
        push: Option<PushFacts>,
    },
    Revoke {
        token: Token,
        reason: String,
    },
    /// Ends a grant that its waiter never received.
    Abandon {
        token: Token,
    },
    /// Forgets every grant, and raises the counter to `floor`.
    Recover {
        floor: u64,
    },
    Leases(Page),
    Events(Page),
    Ping,
}

#[derive(Clone, Debug, Serialize)]
pub struct Presented {
    pub token: Token,
    pub proof_hash: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Wanted {
    pub scope: Scope,
    /// Sorted, and none covers another.
    pub resources: Vec<Resource>,
    pub holder: Holder,
    pub ttl_ms: u64,
    pub salt: String,
    pub proof_hash: String,
    /// The hashes of the request id and of the rest of the request.
    pub request_key: Option<String>,
    pub fingerprint: Option<String>,
    pub replaces: Option<Presented>,
    /// It is not this request's turn: answer only if it repeats one that was granted.
    pub repeat_only: bool,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Page {
    pub scope: Option<Scope>,
    pub after: Option<u64>,
    /// Newest first, from just below this.
    pub before: Option<u64>,
    pub limit: usize,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    /// It was done, and this is the grant now.
    Done {
        record: Box<Record>,
    },
    /// A live grant overlaps `resource`.
    Held {
        record: Box<Record>,
        resource: Resource,
    },
    /// The grant is superseded or ended.
    Finished {
        record: Box<Record>,
    },
    /// There is no such grant with that proof.
    Unknown {
        token: Token,
    },
    OutOfScope,
    /// The request id was used for another request.
    RequestDiffers,
    /// The grant to replace is in another scope, or holds something that the new one does not.
    NotWider,
    /// `resource` is only a part of one that the grant holds.
    NotWhole {
        resource: Resource,
    },
    NotRepeated,
    Full,
    Leases {
        records: Vec<Record>,
        next: Option<u64>,
    },
    Events {
        events: Vec<Event>,
        next: Option<u64>,
    },
    Nothing,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub struct Counts {
    pub live: usize,
    pub lapsed: usize,
}

#[derive(Debug, Deserialize)]
pub struct Round {
    pub now: Timestamp,
    /// One for each command.
    pub outcomes: Vec<Outcome>,
    /// The events that this round caused.
    pub events: Vec<Event>,
    /// The grants that have let go of something since the last round, at any issuer. `None` if
    /// that may be any of them.
    pub freed: Option<Vec<Token>>,
    pub counts: Counts,
}

impl Page {
    /// Fills a page from `entries`, which are in order and have an id, a size and a scope.
    fn fill<T>(
        &self,
        scopes: &Scopes,
        entries: impl Iterator<Item = (u64, usize, T)>,
        scope_of: impl Fn(&T) -> Option<&Scope>,
    ) -> (Vec<T>, Option<u64>) {
        use fence_common::limits::{PAGE_BYTES, PAGE_SCAN};
        let (mut page, mut bytes): (Vec<T>, usize) = (Vec::new(), 0);
        let mut last: Option<u64> = None;
        for (scanned, (id, size, entry)) in entries.enumerate() {
            if page.len() >= self.limit || bytes >= PAGE_BYTES || scanned >= PAGE_SCAN {
                return (page, last);
            }
            last = Some(id);
            let scope = scope_of(&entry);
            if scopes.include(scope) && (self.scope.is_none() || self.scope.as_ref() == scope) {
                bytes += size;
                page.push(entry);
            }
        }
        (page, None)
    }
}
