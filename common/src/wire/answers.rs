use serde::{Deserialize, Serialize};

use super::git::{PROOF_OPTION, TOKEN_OPTION};
use crate::{Holder, Proof, Refusal, Resource, Scope, Timestamp, Token};

/// Where a grant is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Within its lease, so others must wait for what it covers.
    Live,
    /// Out of time, and nothing it covers has been granted since. It may still write.
    Lapsed,
    /// Something it covers has been granted since. Final.
    Superseded,
    /// Released or revoked. Final.
    Ended,
}

impl State {
    /// Whether the grant may still write, which is so if it is live or lapsed.
    pub fn is_current(self) -> bool {
        matches!(self, Self::Live | Self::Lapsed)
    }

    /// The state as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Live => "live",
            Self::Lapsed => "lapsed",
            Self::Superseded => "superseded",
            Self::Ended => "ended",
        }
    }
}

/// A grant as anyone may see it: without its proof.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lease {
    /// Higher than every token granted before it.
    pub token: Token,
    /// The repository that the grant is in.
    pub scope: Scope,
    /// Sorted, and none covers another.
    pub resources: Vec<Resource>,
    /// The label that the acquire gave.
    pub holder: Holder,
    /// At the time of the answer.
    pub state: State,
    /// The time left. Zero unless the grant is live.
    pub ttl_ms: u64,
    /// When the token was given out. All three times are by the store's clock.
    pub granted_at_ms: Timestamp,
    /// When the lease last started, by the grant or by a renewal.
    pub renewed_at_ms: Timestamp,
    /// When the lease runs out, or ran out.
    pub expires_at_ms: Timestamp,
}

impl Lease {
    /// Whether `resource` is one of the grant's, or lies beneath one.
    pub fn covers(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|held| held.covers(resource))
    }
}

/// A grant as its holder sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    /// The part that anyone may see.
    #[serde(flatten)]
    pub lease: Lease,
    /// Needed with the token to write, renew and release.
    pub proof: Proof,
    /// What to give `git push`, each after its own `-o`.
    pub push_options: Vec<String>,
}

impl Grant {
    /// Spells out the push options for `lease` and `proof`.
    pub fn new(lease: Lease, proof: Proof) -> Self {
        let push_options = vec![
            format!("{TOKEN_OPTION}={}", lease.token),
            format!("{PROOF_OPTION}={}", proof.expose()),
        ];
        Self { lease, proof, push_options }
    }
}

// Not derived, because `push_options` spells the proof out.
impl std::fmt::Debug for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grant").field("lease", &self.lease).finish_non_exhaustive()
    }
}

/// An acquire that is waiting its turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Waiter {
    /// The repository that it waits in.
    pub scope: Scope,
    /// All that it asks for, including what is free now.
    pub resources: Vec<Resource>,
    /// The label that the acquire gave.
    pub holder: Holder,
    /// The time since it joined the line.
    pub waited_ms: u64,
    /// The grant that it waits for, directly or behind other waiters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub blocked_by: Option<Blocker>,
    /// The waiter just ahead of it, if it must let one go first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behind: Option<Holder>,
}

/// The live grant that keeps a [`Waiter`] waiting.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blocker {
    /// Its token, which `revoke` takes.
    pub token: Token,
    /// Its holder.
    pub holder: Holder,
    /// The resource of it that is in the way.
    pub resource: Resource,
}

/// `GET /v1/leases`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeasesPage {
    /// Current grants, by rising token. It may be empty before the last page.
    pub leases: Vec<Lease>,
    /// Who waits at this issuer, first in line first. Only on the first page.
    pub waiting: Vec<Waiter>,
    /// The `after` for the next page, unless this is the last.
    pub next: Option<u64>,
    /// The store's clock, against which the leases' times are to be read.
    pub now_ms: Timestamp,
    /// Changes when the store is replaced, so that a reader can drop what it knew of the old one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub store_id: Option<u64>,
}

/// The body of every answer that is not a 200.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ErrorBody {
    error: Rendered,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Rendered {
    #[serde(flatten)]
    refusal: Refusal,
    message: String,
}

impl From<Refusal> for ErrorBody {
    fn from(refusal: Refusal) -> Self {
        Self { error: Rendered { message: refusal.to_string(), refusal } }
    }
}

impl From<ErrorBody> for Refusal {
    fn from(body: ErrorBody) -> Self {
        body.error.refusal
    }
}
