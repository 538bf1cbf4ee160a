//! The Redis store. Each round is one call of a script, so any number of issuers can share it.
//!
//! Redis may lose acknowledged writes, so nothing here trusts it to keep them. A token is at least
//! Redis's clock in microseconds, and whenever data may have been lost, every earlier grant ends.

mod address;
mod input;
mod link;
mod reply;

use std::path::Path;

use anyhow::{bail, ensure};
use fence_common::Refusal;
use input::Context;
use link::{Failure, Link};
use reply::Reply;

use super::{Bounds, Command, Round, Store};

pub const DEFAULT_PREFIX: &str = "fence";
/// In the order that the script takes them. There are never more keys than these.
const KEYS: [&str; 13] = [
    "meta",
    "grants",
    "claims",
    "current",
    "live",
    "lapsed",
    "finished",
    "events",
    "freed",
    "accounts",
    "owned",
    "incidents",
    "incident-order",
];
/// Each file uses only those before it.
const RULES: &str = concat!(
    include_str!("start.lua"),
    include_str!("events.lua"),
    include_str!("accounts.lua"),
    include_str!("cases.lua"),
    include_str!("records.lua"),
    include_str!("find.lua"),
    include_str!("commands.lua"),
    include_str!("pages.lua"),
    include_str!("round.lua"),
);

pub struct Redis {
    link: Link,
    script: redis::Script,
    keys: Vec<String>,
    context: Context,
    /// Some hosted services forbid `INFO` in a script. It then costs a round trip of its own.
    asks_info_first: bool,
}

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
            script: redis::Script::new(RULES),
            context: Context::new(bounds),
            asks_info_first: false,
        };
        match store.round(&[]) {
            Ok(round) => crate::log::events(round.events),
            Err(Failure::Away(_)) => {}
            Err(Failure::Refused(cause)) => bail!("{cause}"),
        }
        Ok(store)
    }

    fn round(&mut self, commands: &[&Command]) -> Result<Round, Failure> {
        let reply = match self.call_script(commands)? {
            Some(reply) => Some(reply),
            None => {
                self.asks_info_first = true;
                self.call_script(commands)?
            }
        };
        let reply = reply.ok_or_else(|| Failure::Refused("Redis does not answer INFO".into()))?;
        (self.context.seen_counter, self.context.seen_event) = (reply.0, reply.1);
        let round = reply::round(reply, commands, &self.context.hushed)
            .map_err(|error| Failure::Refused(format!("the keys in Redis are damaged: {error}")))?;
        self.context.seen_now = round.now;
        Ok(round)
    }

    /// `None` if the script was not allowed to call `INFO`. It has then done nothing.
    fn call_script(&mut self, commands: &[&Command]) -> Result<Option<Reply>, Failure> {
        self.link.with(|connection| {
            let mut about: Option<String> = None;
            if self.asks_info_first {
                let mut both = redis::pipe();
                both.cmd("INFO").arg("server").cmd("INFO").arg("replication");
                about = Some(both.query::<Vec<String>>(connection)?.concat());
            }
            let arguments =
                self.context.arguments(commands, about.as_deref()).map_err(std::io::Error::from)?;
            let mut call = self.script.prepare_invoke();
            match call.key(&self.keys).arg(arguments).invoke(connection) {
                Err(error) if error.code() == Some("FENCEINFO") => Ok(None),
                reply => reply.map(Some),
            }
        })
    }

    /// As on a service that forbids `INFO` in scripts: Redis itself forbids `SAVE` there.
    #[cfg(test)]
    pub fn forbid_info_in_the_script(&mut self) {
        self.script = redis::Script::new(&RULES.replace("pcall('INFO'", "pcall('SAVE'"));
    }
}

impl Store for Redis {
    fn run(&mut self, commands: &[&Command]) -> Result<Round, Refusal> {
        self.round(commands)
            .map_err(|(Failure::Away(cause) | Failure::Refused(cause))| Refusal::unavailable(cause))
    }

    fn hush(&mut self, key_ids: Vec<String>) {
        self.context.hushed = key_ids;
    }
}
