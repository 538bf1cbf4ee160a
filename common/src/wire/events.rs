use serde::{Deserialize, Serialize};

use super::push::{PushFacts, push_if_known};
use crate::{Holder, Resource, Scope, Timestamp, Token};

/// What an [`Event`] records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EventKind {
    /// A token was given out.
    Grant,
    /// A live grant's lease was started again.
    Renew,
    /// A lease ran out.
    Lapse,
    /// A lapsed grant was renewed.
    Resume,
    /// The holder gave up all or part of a grant, or paused it.
    Release,
    /// A higher token took over something that the grant covered.
    Supersede,
    /// An admin ended the grant.
    Revoke,
    /// Someone asked whether the grant is current, usually just before a write.
    Check,
    /// Every earlier grant ended, because the store was recovered or lost its data.
    Recover,
    /// A kind that a newer issuer has added.
    #[serde(other)]
    Unknown,
}

/// Something that happened to a grant. It never holds a proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Event {
    /// Rises with each event, not always by one.
    pub id: u64,
    /// When it happened, by the store's clock.
    pub at_ms: Timestamp,
    /// What happened, which decides the other fields that are set.
    pub kind: EventKind,
    /// The grant that it happened to. Only a recovery has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// The grant's repository, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Scope>,
    /// The grant's holder. A check with an unknown token or a wrong proof has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// The grant's resources; for a partial release those given up; for a check those written.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Resource>,
    /// How many resources are left out of the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_resources: Option<usize>,
    /// For a check, `ok` or `fenced`. For a release, `ended`, `partial` or `resumable`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outcome: Option<String>,
    /// For a grant, a renewal or a resume: the length of the lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// For a renewal or a resume: the time since the grant or the renewal before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap_ms: Option<u64>,
    /// When a grant finishes: the time since it was granted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_ms: Option<u64>,
    /// For a supersede, and for a check that it fenced: the token that took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winning_token: Option<Token>,
    /// When a grant is superseded after its lease ran out: the time since its last renewal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silent_ms: Option<u64>,
    /// The start of the hash of the key that acquired the grant, if the issuer has keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_id: Option<String>,
    /// For a revocation or a recovery: why.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// For a check: what its sender said of the push.
    #[serde(default, deserialize_with = "push_if_known", skip_serializing_if = "Option::is_none")]
    pub push: Option<PushFacts>,
}

impl Event {
    /// An event with none of the optional fields.
    pub fn new(id: u64, at_ms: Timestamp, kind: EventKind) -> Self {
        Self {
            id,
            at_ms,
            kind,
            token: None,
            scope: None,
            holder: None,
            resources: Vec::new(),
            more_resources: None,
            outcome: None,
            ttl_ms: None,
            gap_ms: None,
            held_ms: None,
            winning_token: None,
            silent_ms: None,
            key_id: None,
            reason: None,
            push: None,
        }
    }
}

/// `GET /v1/events`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EventsPage {
    /// In the order that was asked for. It may be empty before the last page.
    pub events: Vec<Event>,
    /// The cursor for the next page in the same direction, unless this is the last.
    pub next: Option<u64>,
    /// The store's clock, against which the events' times are to be read.
    pub now_ms: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_read_even_if_its_push_is_from_a_newer_issuer() {
        let read = |push: &str| {
            let json = format!(r#"{{"id": 1, "at_ms": 2, "kind": "check", "push": {push}}}"#);
            serde_json::from_str::<Event>(&json).unwrap().push
        };
        assert_eq!(read("{}"), Some(PushFacts::default()));
        assert_eq!(read(r#"{"refused": "NEW-CODE", "more": 1}"#), None);
    }
}
