//! What the script is told of a round.

use fence_common::limits::{
    CLOCK_SLACK_MS, NAME_BYTES_PER_EVENT, PAGE_BYTES, PAGE_SCAN, PAGE_SCAN_BYTES,
    REFUSALS_PER_INCIDENT, RESOURCES_PER_EVENT, SAME_REFUSAL_MS, TOKEN_MAX,
};
use fence_common::{Holder, Resource, Scope, Timestamp};
use serde::Serialize;

use crate::keys::ScopePattern;
use crate::store::bounds::first_few;
use crate::store::{Bounds, Command, Op, SWEEP, Wanted};

/// What an issuer brings to every round.
#[derive(Serialize)]
pub struct Context {
    bounds: Bounds,
    share: Bounds,
    limits: Limits,
    pub hushed: Vec<String>,
    /// The highest that this issuer has seen. If Redis holds less, it has lost data.
    pub seen_counter: u64,
    pub seen_event: u64,
    /// Redis's time in the round before. If it is earlier now, its clock has been set back.
    pub seen_now: Timestamp,
}

#[derive(Serialize)]
struct Limits {
    sweep: usize,
    token_max: u64,
    event_resources: usize,
    event_name_bytes: usize,
    incident_refusals: usize,
    same_refusal_ms: u64,
    clock_slack_ms: u64,
    page_bytes: usize,
    page_scan: usize,
    page_scan_bytes: usize,
}

#[derive(Serialize)]
struct Input<'a> {
    commands: Vec<Scoped<'a>>,
    about: Option<&'a str>,
    #[serde(flatten)]
    context: &'a Context,
}

#[derive(Serialize)]
struct Scoped<'a> {
    #[serde(flatten)]
    op: &'a Op,
    #[serde(skip_serializing_if = "Option::is_none")]
    scopes: Option<&'a [ScopePattern]>,
}

/// The fields of a new grant's record, or of its event, that do not depend on Redis.
#[derive(Serialize)]
struct Known<'a> {
    scope: &'a Scope,
    holder: &'a Holder,
    ttl_ms: u64,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    resources: &'a [Resource],
    #[serde(skip_serializing_if = "Option::is_none")]
    more_resources: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    salt: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    proof_hash: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    request_key: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<&'a str>,
}

impl Context {
    pub fn new(bounds: Bounds) -> Self {
        let limits = Limits {
            sweep: SWEEP,
            token_max: TOKEN_MAX,
            event_resources: RESOURCES_PER_EVENT,
            event_name_bytes: NAME_BYTES_PER_EVENT,
            incident_refusals: REFUSALS_PER_INCIDENT,
            same_refusal_ms: SAME_REFUSAL_MS,
            clock_slack_ms: CLOCK_SLACK_MS,
            page_bytes: PAGE_BYTES,
            page_scan: PAGE_SCAN,
            page_scan_bytes: PAGE_SCAN_BYTES,
        };
        let (hushed, seen_counter, seen_event, seen_now) = Default::default();
        Self { bounds, share: bounds.share(), limits, hushed, seen_counter, seen_event, seen_now }
    }

    /// The script's arguments: the round, and then two texts for each acquire. `about` is what
    /// `INFO` says, for a script that may not ask.
    pub fn arguments(
        &self,
        commands: &[&Command],
        about: Option<&str>,
    ) -> serde_json::Result<Vec<Vec<u8>>> {
        let scoped = commands
            .iter()
            .map(|command| Scoped { op: &command.op, scopes: command.scopes.0.as_deref() });
        let mut arguments =
            vec![serde_json::to_vec(&Input { commands: scoped.collect(), about, context: self })?];
        for command in commands {
            if let Op::Acquire(wanted) = &command.op {
                for known in self.record_and_event(wanted) {
                    let mut json = serde_json::to_vec(&known)?;
                    // Without its braces, the script can put it beside fields of its own.
                    json.pop();
                    json.remove(0);
                    arguments.push(json);
                }
            }
        }
        Ok(arguments)
    }

    fn record_and_event<'a>(&self, wanted: &'a Wanted) -> [Known<'a>; 2] {
        let is_hushed = wanted.key_id.as_ref().is_some_and(|key| self.hushed.contains(key));
        let named = if is_hushed { &[] } else { first_few(&wanted.resources) };
        let event = Known {
            scope: &wanted.scope,
            holder: &wanted.holder,
            ttl_ms: wanted.ttl_ms,
            resources: named,
            more_resources: Some(wanted.resources.len() - named.len()).filter(|more| *more > 0),
            key_id: wanted.key_id.as_deref(),
            salt: None,
            proof_hash: None,
            request_key: None,
            fingerprint: None,
        };
        let record = Known {
            resources: &wanted.resources,
            more_resources: None,
            salt: Some(&wanted.salt),
            proof_hash: Some(&wanted.proof_hash),
            request_key: wanted.request_key.as_deref(),
            fingerprint: wanted.fingerprint.as_deref(),
            ..event
        };
        [record, event]
    }
}
