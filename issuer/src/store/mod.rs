//! The one interface behind which grants are kept. A store knows nothing of HTTP, keys, waiting or
//! the wording of refusals, and never sees a proof: only its hash.

mod bounds;
mod case;
#[cfg(test)]
mod conformance;
pub mod embedded;
mod ledger;
mod record;
pub mod redis;

pub use bounds::{Bounds, Limit, how_many_fit, weight};
pub use case::Case;
use fence_common::limits::{PAGE_BYTES, PAGE_SCAN, PAGE_SCAN_BYTES};
use fence_common::wire::{Event, Marked, PushFacts, State};
use fence_common::{Holder, Refusal, Resource, Scope, Timestamp, Token};
pub use record::{Ending, Record};
use serde::{Deserialize, Serialize};

use crate::keys::Scopes;

pub trait Store: Send {
    /// Lapses and forgets what is due, then carries out `commands` in order, each atomically.
    /// What they changed is as durable as the store can make it before this returns. After an
    /// error, any or none of them may have taken effect.
    fn run(&mut self, commands: &[&Command]) -> Result<Round, Refusal>;

    /// Names the keys that have used up their allowance of events. Until the next call, their
    /// grants' checks leave no event, and their other events name no resources.
    fn hush(&mut self, _key_ids: Vec<String>) {}

    /// Saves what may still be only in memory: lapses and events.
    fn close(&mut self) {}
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
        /// Whether it leaves an event even if there is no such grant.
        records_unknown: bool,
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
    /// Always newest first.
    Incidents(Page),
    /// The incident of one grant, as a page of one or none.
    Incident {
        token: Token,
    },
    Ping,
}

impl Op {
    /// Whether it only reads a page, which no push waits for.
    pub fn is_read(&self) -> bool {
        matches!(
            self,
            Self::Leases(_) | Self::Events(_) | Self::Incidents(_) | Self::Incident { .. }
        )
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Presented {
    pub token: Token,
    /// `None` only in a hook's report of a refusal, which lets nobody write.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof_hash: Option<String>,
}

impl Presented {
    pub fn fits(&self, record: &Record) -> bool {
        self.proof_hash.as_ref().is_none_or(|hash| *hash == record.proof_hash)
    }
}

/// It is serialised as what the Redis script decides by, and the rest is left out.
#[derive(Clone, Debug, Serialize)]
pub struct Wanted {
    pub scope: Scope,
    /// Sorted, and none covers another.
    pub resources: Vec<Resource>,
    pub holder: Holder,
    pub ttl_ms: u64,
    #[serde(skip)]
    pub salt: String,
    #[serde(skip)]
    pub proof_hash: String,
    /// The hashes of the request id and of the rest of the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Presented>,
    /// It is not this request's turn: answer only if it repeats one that was granted.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub repeat_only: bool,
}

impl Wanted {
    pub fn granted(&self, token: Token, now: Timestamp) -> Record {
        Record {
            token,
            scope: self.scope.clone(),
            resources: self.resources.clone(),
            holder: self.holder.clone(),
            state: State::Live,
            ttl_ms: self.ttl_ms,
            granted_at_ms: now,
            renewed_at_ms: now,
            expires_at_ms: now.plus_ms(self.ttl_ms),
            salt: self.salt.clone(),
            proof_hash: self.proof_hash.clone(),
            request_key: self.request_key.clone(),
            fingerprint: self.fingerprint.clone(),
            key_id: self.key_id.clone(),
            finished_at_ms: None,
            ending: None,
        }
    }

    pub fn weight(&self) -> usize {
        weight(&self.scope, &self.holder, &self.resources)
    }
}

/// The last time that every grant ended at once.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Reset {
    pub at_ms: Timestamp,
    pub reason: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Page {
    pub scope: Option<Scope>,
    pub after: Option<u64>,
    /// Newest first, from just below this.
    pub before: Option<u64>,
    /// For events: newest first, from the last one at or before this time.
    pub until_ms: Option<Timestamp>,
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
        /// Set if the token is from before it.
        reset: Option<Reset>,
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
    Full {
        limit: Limit,
    },
    Leases {
        records: Vec<Record>,
        next: Option<u64>,
    },
    Events {
        events: Vec<Event>,
        next: Option<u64>,
    },
    Incidents {
        cases: Vec<Case>,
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
    #[serde(skip)]
    pub outcomes: Vec<Outcome>,
    /// The events that this round caused.
    #[serde(skip)]
    pub events: Vec<Event>,
    /// The grants that have let go of something since the last round, at any issuer. `None` if
    /// that may be any of them.
    pub freed: Option<Vec<Token>>,
    pub counts: Counts,
    /// Changes whenever the store is replaced or recovered.
    pub store_id: u64,
    /// Redis is at its `maxmemory`, and nothing more is granted.
    pub is_out_of_memory: bool,
}

impl Page {
    /// Fills a page from `entries`, which are in order and have an id, a size and a scope. An entry
    /// for which `is_for_all` holds is in every scope.
    fn fill<T>(
        &self,
        scopes: &Scopes,
        entries: impl Iterator<Item = (u64, usize, T)>,
        scope_of: impl Fn(&T) -> Option<&Scope>,
        is_for_all: impl Fn(&T) -> bool,
    ) -> (Vec<T>, Option<u64>) {
        let (mut page, mut bytes): (Vec<T>, usize) = (Vec::new(), 0);
        let (mut last, mut scanned_bytes): (Option<u64>, usize) = (None, 0);
        for (scanned, (id, size, entry)) in entries.enumerate() {
            let is_full = page.len() >= self.limit || bytes >= PAGE_BYTES;
            if is_full || scanned >= PAGE_SCAN || scanned_bytes >= PAGE_SCAN_BYTES {
                return (page, last);
            }
            (last, scanned_bytes) = (Some(id), scanned_bytes + size);
            let scope = scope_of(&entry);
            let is_asked_for = self.scope.is_none() || self.scope.as_ref() == scope;
            if is_for_all(&entry) || (is_asked_for && scopes.include(scope)) {
                bytes += size;
                page.push(entry);
            }
        }
        (page, None)
    }
}
