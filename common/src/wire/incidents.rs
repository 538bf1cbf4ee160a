//! What went wrong with one grant, as the issuer has worked it out.

use serde::{Deserialize, Serialize};

use super::push::{PushFacts, push_if_known};
use crate::{Holder, Resource, Scope, Timestamp, Token};

/// A grant that was taken from its holder, or under which a write was refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Incident {
    /// The grant's token, which also names the incident.
    pub token: Token,
    /// When there was last news of it.
    pub at_ms: Timestamp,
    /// The incident in one clause.
    pub title: String,
    /// The whole of it in sentences, in the order in which it happened.
    pub story: Vec<String>,
    /// The grant's repository.
    pub scope: Scope,
    /// The grant's holder.
    pub holder: Holder,
    /// The first few of the grant's resources.
    pub resources: Vec<Resource>,
    /// When the token was given out.
    pub granted_at_ms: Timestamp,
    /// Set if the holder had let its lease run out when it lost the grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub silence: Option<Silence>,
    /// `None` while the grant is current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<End>,
    /// The first few writes that were refused.
    pub refused: Vec<RefusedWrite>,
    /// How many were refused in all.
    pub refused_count: u64,
}

/// The time in which the issuer heard no renewal from a holder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Silence {
    /// The last renewal, or else the grant.
    pub from_ms: Timestamp,
    /// When the lease ran out.
    pub lapsed_at_ms: Timestamp,
    /// When the holder next asked about the grant, if it has.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_at_ms: Option<Timestamp>,
    /// Until the holder was back. If it is not, until it lost the grant.
    pub length_ms: u64,
}

/// How the grant of an [`Incident`] finished.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    /// `superseded`, `outranked`, `revoked` or `released`.
    pub how: String,
    /// When it finished.
    pub at_ms: Timestamp,
    /// The token that took over, or the mark that outranked the grant.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winning_token: Option<Token>,
    /// Who took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// Why it was revoked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A write that the issuer refused, or that its sender said it refuses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RefusedWrite {
    /// When the issuer was asked.
    pub at_ms: Timestamp,
    /// The refusal's code, such as `FENCED` or `BEHIND`.
    pub code: String,
    /// The first few of the resources that it would have written.
    #[serde(default)]
    pub resources: Vec<Resource>,
    /// Its commits, if it was a push and its sender named them.
    #[serde(default, deserialize_with = "push_if_known", skip_serializing_if = "Option::is_none")]
    pub push: Option<PushFacts>,
}

/// `GET /v1/incidents`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IncidentsPage {
    /// Newest first. It may be empty before the last page.
    pub incidents: Vec<Incident>,
    /// The `before` for the next page, unless this is the last.
    pub next: Option<u64>,
    /// The store's clock, against which the incidents' times are to be read.
    pub now_ms: Timestamp,
}
