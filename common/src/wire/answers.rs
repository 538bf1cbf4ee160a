use serde::{Deserialize, Serialize};

use super::git::{PROOF_OPTION, TOKEN_OPTION};
use crate::{Holder, Proof, Refusal, Resource, Scope, Timestamp, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Live,
    /// Out of time, and nothing it covers has been granted since. It may still write.
    Lapsed,
    /// Something it covers has been granted since. Final.
    Superseded,
    /// Released or revoked. Final.
    Ended,
}

impl State {
    pub fn is_current(self) -> bool {
        matches!(self, Self::Live | Self::Lapsed)
    }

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
    pub token: Token,
    pub scope: Scope,
    pub resources: Vec<Resource>,
    pub holder: Holder,
    pub state: State,
    /// The time left. Zero unless the grant is live.
    pub ttl_ms: u64,
    pub granted_at_ms: Timestamp,
    pub renewed_at_ms: Timestamp,
    pub expires_at_ms: Timestamp,
}

impl Lease {
    pub fn covers(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|held| held.covers(resource))
    }
}

/// A grant as its holder sees it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    #[serde(flatten)]
    pub lease: Lease,
    pub proof: Proof,
    /// What to give `git push`, each after its own `-o`.
    pub push_options: Vec<String>,
}

impl Grant {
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
    pub scope: Scope,
    pub resources: Vec<Resource>,
    pub holder: Holder,
    pub waited_ms: u64,
}

/// `GET /v1/leases`
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeasesPage {
    pub leases: Vec<Lease>,
    /// Who waits at this issuer, first in line first. Only on the first page.
    pub waiting: Vec<Waiter>,
    /// The `after` for the next page, unless this is the last.
    pub next: Option<u64>,
    pub now_ms: Timestamp,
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
