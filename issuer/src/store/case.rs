//! The facts of an incident, as both stores keep them. `api/incidents.rs` puts them into words.

use fence_common::Timestamp;
use fence_common::wire::RefusedWrite;
use serde::{Deserialize, Serialize};

use super::record::{Ending, Record};

/// It outlives its grant and its events, so it holds a copy of all that it needs.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Case {
    /// Orders the cases. A case gets a new one whenever there is news.
    pub id: u64,
    /// When there was last news.
    pub at_ms: Timestamp,
    /// The grant, with only its first few resources.
    pub grant: Record,
    /// When the holder first asked about the grant after it had finished.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub back_at_ms: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub refused: Vec<RefusedWrite>,
    pub refused_count: u64,
}

impl Case {
    /// Cases push out only others of their own group. Routine traffic loses many leases that no
    /// holder ever comes back for, so each key's cases of that kind are a group of their own.
    pub fn group(&self) -> String {
        let is_routine = self.back_at_ms.is_none()
            && self.refused_count == 0
            && matches!(self.grant.ending.as_deref(), Some(Ending::Superseded { .. }));
        let kind = if is_routine { "routine" } else { "notable" };
        format!("{kind}-{}", self.grant.key_id.as_deref().unwrap_or_default())
    }
}
