use fence_common::wire::{Lease, State};
use fence_common::{Holder, Resource, Scope, Timestamp, Token};
use serde::{Deserialize, Serialize};

use super::bounds;

/// A grant as both stores keep it, in JSON. A copy of a store lets nobody write: it holds hashes
/// of the proof and of the request id, never the secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub token: Token,
    pub scope: Scope,
    pub resources: Vec<Resource>,
    pub holder: Holder,
    /// May still say `Live` for a moment after the lease has run out. See [`Record::state_at`].
    pub state: State,
    pub ttl_ms: u64,
    pub granted_at_ms: Timestamp,
    pub renewed_at_ms: Timestamp,
    pub expires_at_ms: Timestamp,
    pub salt: String,
    pub proof_hash: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The key whose share of the store it takes up, if the issuer has keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at_ms: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ending: Option<Box<Ending>>,
}

/// How a grant finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "snake_case")]
pub enum Ending {
    Released,
    Revoked {
        reason: String,
    },
    Superseded {
        resource: Resource,
        winning_token: Token,
        holder: Holder,
        /// Its own holder swapped it for a wider grant.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        widened: bool,
    },
    /// A hook reported a mark above its token, so the counter must have lost ground.
    Outranked {
        resource: Resource,
        winning_token: Token,
    },
}

impl Record {
    pub fn weight(&self) -> usize {
        bounds::weight(&self.scope, &self.holder, &self.resources)
    }

    /// Whether the grant was taken away after its lease had run out. A holder that pauses a grant
    /// cuts its lease short, and is not silent.
    pub fn was_lost_in_silence(&self) -> bool {
        let was_taken = matches!(
            self.ending.as_deref(),
            Some(Ending::Superseded { widened: false, .. } | Ending::Revoked { .. })
        );
        let was_paused = self.expires_at_ms < self.renewed_at_ms.plus_ms(self.ttl_ms);
        was_taken && !was_paused && self.finished_at_ms >= Some(self.expires_at_ms)
    }

    /// Whether the way in which the grant finished is an incident by itself.
    pub fn ended_badly(&self) -> bool {
        self.was_lost_in_silence()
            || matches!(
                self.ending.as_deref(),
                Some(Ending::Revoked { .. } | Ending::Outranked { .. })
            )
    }

    pub fn state_at(&self, now: Timestamp) -> State {
        match self.state {
            State::Live if now >= self.expires_at_ms => State::Lapsed,
            state => state,
        }
    }

    pub fn into_lease(self, now: Timestamp) -> Lease {
        let state = self.state_at(now);
        Lease {
            token: self.token,
            scope: self.scope,
            resources: self.resources,
            holder: self.holder,
            state,
            ttl_ms: if state == State::Live { self.expires_at_ms.ms_since(now) } else { 0 },
            granted_at_ms: self.granted_at_ms,
            renewed_at_ms: self.renewed_at_ms,
            expires_at_ms: self.expires_at_ms,
        }
    }
}
