use serde::{Deserialize, Serialize};

use crate::{Holder, Proof, RequestId, Resource, Scope, Token};

/// A token with the proof that it is the caller's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credentials {
    pub token: Token,
    pub proof: Proof,
}

/// `POST /v1/acquire`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acquire {
    pub scope: Scope,
    pub resources: Vec<Resource>,
    pub holder: Holder,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_ms: Option<u64>,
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
    pub token: Token,
    pub proof: Proof,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
}

/// `POST /v1/release`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub token: Token,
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
    pub token: Token,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marked {
    pub scope: Scope,
    pub resource: Resource,
}

/// `POST /v1/revoke`
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Revoke {
    pub token: Token,
    pub reason: String,
}
