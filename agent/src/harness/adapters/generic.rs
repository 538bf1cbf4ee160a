//! Any harness of the user's own, which sends an [`Event`] as it is.

use serde::Deserialize;
use serde_json::{Value, json};

use super::interface::Harness;
use crate::harness::event::{Event, Verdict};

pub struct Generic;

impl Harness for Generic {
    fn name(&self) -> &'static str {
        "generic"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        Ok(Some(Event::deserialize(payload)?))
    }

    fn answer(&self, _: &Value, verdict: Verdict) -> Option<Value> {
        Some(match verdict {
            Verdict::Pass => json!({"decision": "allow"}),
            Verdict::Tell(text) => json!({"decision": "allow", "message": text}),
            Verdict::Deny(text) => json!({"decision": "deny", "message": text}),
        })
    }
}
