//! The Redis store. Each round is one call of `rules.lua`, so any number of issuers can share it.
//!
//! Redis may lose acknowledged writes, so nothing here trusts it to keep them. A token is at least
//! Redis's clock in microseconds, and whenever data may have been lost, every earlier grant ends.

mod address;
mod link;

use std::path::Path;
use std::sync::LazyLock;

use anyhow::{bail, ensure};
use fence_common::Refusal;
use fence_common::limits::{PAGE_BYTES, PAGE_SCAN, RESOURCES_PER_EVENT, TOKEN_MAX};
use link::{Failure, Link};
use serde::Serialize;

use super::{Bounds, Command, Op, Round, SWEEP, Store};
use crate::keys::ScopePattern;

pub const DEFAULT_PREFIX: &str = "fence";
/// In the order that the script takes them. There are never more keys than these.
const KEYS: [&str; 9] =
    ["meta", "grants", "claims", "current", "live", "lapsed", "finished", "events", "freed"];
static RULES: LazyLock<redis::Script> =
    LazyLock::new(|| redis::Script::new(include_str!("rules.lua")));

pub struct Redis {
    link: Link,
    keys: Vec<String>,
    bounds: Bounds,
    /// The highest that this issuer has seen. If Redis holds less, it has lost data.
    seen_counter: u64,
    seen_event: u64,
}

#[derive(Serialize)]
struct Input<'a> {
    commands: Vec<Scoped<'a>>,
    bounds: Bounds,
    limits: Limits,
    seen_counter: u64,
    seen_event: u64,
}

#[derive(Serialize)]
struct Scoped<'a> {
    op: &'a Op,
    scopes: Option<&'a [ScopePattern]>,
}

#[derive(Serialize)]
struct Limits {
    sweep: usize,
    token_max: u64,
    event_resources: usize,
    page_bytes: usize,
    page_scan: usize,
}

const LIMITS: Limits = Limits {
    sweep: SWEEP,
    token_max: TOKEN_MAX,
    event_resources: RESOURCES_PER_EVENT,
    page_bytes: PAGE_BYTES,
    page_scan: PAGE_SCAN,
};

impl Redis {
    /// Fails for what only an admin can mend. A Redis that is merely away is tried again later.
    pub fn open(
        url: &str,
        prefix: &str,
        ca_file: Option<&Path>,
        bounds: Bounds,
    ) -> anyhow::Result<Self> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:".contains(c);
        ensure!(
            (1..=100).contains(&prefix.len()) && prefix.chars().all(is_plain),
            "--redis-prefix takes 1 to 100 letters, digits or -_.:"
        );
        let mut store = Self {
            link: Link::new(url.parse()?, ca_file)?,
            keys: KEYS.iter().map(|name| format!("{prefix}:{{{prefix}}}:{name}")).collect(),
            bounds,
            seen_counter: 0,
            seen_event: 0,
        };
        match store.round(&[]) {
            Ok(round) => crate::log::events(round.events),
            Err(Failure::Away(_)) => {}
            Err(Failure::Refused(cause)) => bail!("{cause}"),
        }
        Ok(store)
    }

    fn round(&mut self, commands: &[&Command]) -> Result<Round, Failure> {
        let scoped = commands
            .iter()
            .map(|command| Scoped { op: &command.op, scopes: command.scopes.0.as_deref() });
        let input = Input {
            commands: scoped.collect(),
            bounds: self.bounds,
            limits: LIMITS,
            seen_counter: self.seen_counter,
            seen_event: self.seen_event,
        };
        let garbled = |error: serde_json::Error| {
            Failure::Refused(format!("the keys in Redis are damaged: {error}"))
        };
        let mut call = RULES.prepare_invoke();
        call.key(&self.keys).arg(serde_json::to_vec(&input).map_err(garbled)?);
        let (counter, event, json): (u64, u64, Vec<u8>) =
            self.link.with(|connection| call.invoke(connection))?;
        (self.seen_counter, self.seen_event) = (counter, event);
        serde_json::from_slice(&json).map_err(garbled)
    }
}

impl Store for Redis {
    fn run(&mut self, commands: &[&Command]) -> Result<Round, Refusal> {
        self.round(commands)
            .map_err(|(Failure::Away(cause) | Failure::Refused(cause))| Refusal::unavailable(cause))
    }
}
