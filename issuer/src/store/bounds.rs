//! What keeps a store bounded, in all and for each key.

use std::time::Duration;

use fence_common::limits::{
    EVENT_BYTES, EVENTS, FINISHED_GRANTS, INCIDENT_BYTES, KEY_SHARES, LAPSED_GRANTS, LIVE_GRANTS,
    NAME_BYTES_PER_EVENT, RESOURCES_PER_EVENT,
};
use fence_common::time::millis;
use fence_common::{Holder, Resource, Scope};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Bounds {
    /// How long a grant is remembered after it lapses or finishes.
    pub retain_ms: u64,
    pub live: usize,
    pub lapsed: usize,
    pub finished: usize,
    /// The [`weight`] of all the grants, in any state.
    pub grant_bytes: usize,
    pub events: usize,
    pub event_bytes: usize,
    pub incident_bytes: usize,
}

impl Bounds {
    pub fn new(retain: Duration, grant_bytes: usize) -> Self {
        Self {
            retain_ms: millis(retain),
            live: LIVE_GRANTS,
            lapsed: LAPSED_GRANTS,
            finished: FINISHED_GRANTS,
            grant_bytes,
            events: EVENTS,
            event_bytes: EVENT_BYTES,
            incident_bytes: INCIDENT_BYTES,
        }
    }

    /// What one key may take.
    pub fn share(self) -> Self {
        Self {
            live: self.live.div_ceil(KEY_SHARES),
            lapsed: self.lapsed.div_ceil(KEY_SHARES),
            finished: self.finished.div_ceil(KEY_SHARES),
            grant_bytes: self.grant_bytes.div_ceil(KEY_SHARES),
            incident_bytes: self.incident_bytes.div_ceil(KEY_SHARES),
            ..self
        }
    }
}

/// What stands in the way of one more grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Live(usize),
    LiveOfKey(usize),
    Bytes(usize),
    BytesOfKey(usize),
    Tokens,
    RedisMemory,
}

/// Roughly the memory that a grant takes. Each resource is held twice: in the record, and with its
/// scope in the index. `weight` in `redis/accounts.lua` is the same sum.
pub fn weight(scope: &Scope, holder: &Holder, resources: &[Resource]) -> usize {
    let scope = scope.as_str().len();
    let names: usize = resources.iter().map(|name| 100 + scope + 2 * name.as_str().len()).sum();
    700 + scope + holder.as_str().len() + names
}

/// How many of `names` an event has room for. It always has room for the first.
pub fn how_many_fit<'a>(names: impl IntoIterator<Item = &'a Resource>) -> usize {
    let (mut count, mut bytes): (usize, usize) = (0, 0);
    for name in names.into_iter().take(RESOURCES_PER_EVENT) {
        bytes += name.as_str().len();
        if count > 0 && bytes > NAME_BYTES_PER_EVENT {
            break;
        }
        count += 1;
    }
    count
}

/// The first of `resources`, as many as an event has room for.
pub fn first_few(resources: &[Resource]) -> &[Resource] {
    &resources[..how_many_fit(resources)]
}
