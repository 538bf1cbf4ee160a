//! Takes a grant for the length of one command.

use std::ffi::OsString;
use std::process::Command;
use std::time::Duration;

use fence_common::text::first_line;

use super::acquire;
use super::report::{Report, note};
use super::supervise;
use crate::session::Session;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Args {
    #[command(flatten)]
    acquire: acquire::Args,
    #[command(flatten)]
    supervised: Supervised,
}

#[derive(Debug, clap::Args)]
pub struct Supervised {
    /// Stop renewing after this long, so that a hung command does not hold on for ever
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    pub max: Duration,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Supervised {
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.command.first().cloned().unwrap_or_default());
        command.args(self.command.iter().skip(1));
        command
    }
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    // After FENCED only `acquire` may acquire, because only it shows what has changed.
    let before = session.unfenced()?;
    match &before {
        Some(held) if args.acquire.resources.is_empty() && args.acquire.ttl.is_none() => {
            drop(session.renew(held, None)?)
        }
        _ => drop(acquire::take(session, &args.acquire, &session.store.read()?)?),
    }
    let outcome = supervise::run(session, &mut args.supervised.command(), args.supervised.max);
    // What it took, it gives back. What was held before stays held.
    if let Some(held) = session.store.read()?.grant {
        let added = before.map(|before| held.added_to(&before));
        if added.as_ref().is_none_or(|added| !added.is_empty())
            && let Err(error) = session.release(&held, added, false)
            && outcome.is_ok()
        {
            note(&format!("cannot release: {}", first_line(&error)));
        }
    }
    Ok(Report { exit_code: outcome?, ..Report::default() })
}
