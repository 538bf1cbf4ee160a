use serde::{Deserialize, Serialize};

use super::push::PushFacts;
use crate::{Holder, Proof, RequestId, Resource, Scope, Token};

/// A token with the proof that it is the caller's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    /// The grant's token.
    pub token: Token,
    /// The secret that came with the token.
    pub proof: Proof,
}

/// `POST /v1/acquire`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acquire {
    /// The repository. Grants in different scopes never overlap.
    pub scope: Scope,
    /// Refs, paths or labels, which are granted all or none.
    pub resources: Vec<Resource>,
    /// A label that others see when they are kept waiting or fenced.
    pub holder: Holder,
    /// The length of the lease. The default is [`TTL_DEFAULT_MS`](crate::limits::TTL_DEFAULT_MS).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    /// How long to wait in line. The default is to answer HELD at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
    /// Makes the request safe to repeat: it gets the same grant while that is current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<RequestId>,
    /// A current grant to swap for this wider one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Credentials>,
}

/// `POST /v1/renew`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Renew {
    /// The grant's token.
    pub token: Token,
    /// The secret that came with the token.
    pub proof: Proof,
    /// A new length for the lease. The default is the length that it had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
}

/// `POST /v1/release`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    /// The grant's token.
    pub token: Token,
    /// The secret that came with the token.
    pub proof: Proof,
    /// Give up only these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<Resource>>,
    /// Lapse the grant instead of ending it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumable: Option<bool>,
}

/// `POST /v1/check`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// The grant's token.
    pub token: Token,
    /// The secret that came with the token.
    pub proof: Proof,
    /// The highest mark that the write would meet. The issuer's counter rises to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub floor: Option<u64>,
    /// Where `floor` was found. A grant that covers it with a lower token can never write there,
    /// so the issuer ends that grant rather than let it hold up its own replacement.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub marked: Option<Marked>,
    /// What is about to be written, for the events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writes: Option<Vec<Resource>>,
}

/// The place of the mark that a [`Check`] reports as its `floor`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marked {
    /// The repository that holds the mark.
    pub scope: Scope,
    /// The ref or path that has the mark.
    pub resource: Resource,
}

/// `POST /v1/refused`: a hook has refused a push after its check, and no longer has the proof.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refused {
    /// The token that the push carried.
    pub token: Token,
    /// What it would have written.
    #[serde(default)]
    pub writes: Vec<Resource>,
    /// Its commits, and in `refused` the refusal's code.
    pub push: PushFacts,
}

/// `POST /v1/revoke`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    /// The grant to end. No proof is needed.
    pub token: Token,
    /// One line, which the holder reads in its refusal.
    pub reason: String,
}
