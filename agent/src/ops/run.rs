//! Takes a grant for the length of one command.

use std::ffi::OsString;
use std::fs::File;
use std::process::Command;
use std::time::Duration;

use fence_common::limits::GRANT_LOCK_WAIT;
use fence_common::text::first_line;

use super::acquire::{self, Taken};
use super::report::{Report, note};
use super::{release, supervise};
use crate::git::snapshot::unreadable;
use crate::review::Review;
use crate::review::record::Record;
use crate::session::holding::Holding;
use crate::session::writes::Attempt;
use crate::session::{Session, locks};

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
    let lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let holding = session.store.read()?;
    let taken = renew_or_take(session, &args.acquire, &holding)
        .inspect_err(|error| session.record_fenced(error, &Attempt::default()))?;
    let running = locks::mark_running(&session.store)?;
    let reviewed = require_reviewed(session, &holding, taken);
    drop(lock);
    let outcome = reviewed.and_then(|()| {
        supervise::run(session, &mut args.supervised.command(), args.supervised.max)
    });
    if let Err(error) = give_back(session, running)
        && outcome.is_ok()
    {
        note(&format!("cannot release: {}", first_line(&error)));
    }
    Ok(Report { exit_code: outcome?, ..Report::default() })
}

/// `None` if the holder's own grant will do.
fn renew_or_take(
    session: &Session,
    args: &acquire::Args,
    holding: &Holding,
) -> anyhow::Result<Option<Taken>> {
    // After FENCED only `acquire` may acquire, because only it shows what has changed.
    match session.unfenced()? {
        Some(held) if args.resources.is_empty() && args.ttl.is_none() => {
            session.renew(&held, None).map(|_| None)
        }
        _ => acquire::take(session, args, holding, true).map(Some),
    }
}

/// What runs took, the last of them gives back. What the holder took for itself stays held.
fn give_back(session: &Session, running: File) -> anyhow::Result<()> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    drop(running);
    let Holding { grant: Some(held), left_by_runs: mut taken, .. } = session.store.read()? else {
        return Ok(());
    };
    if taken.is_empty() || locks::is_running(&session.store) {
        return Ok(());
    }
    session.store.update(|holding| holding.left_by_runs.clear())?;
    taken.retain(|resource| held.resources.contains(resource));
    if held.resources.iter().all(|resource| taken.contains(resource)) {
        release::give_up(session, &held, None)?;
    } else if !taken.is_empty() {
        release::give_up(session, &held, Some(taken))?;
    }
    Ok(())
}

/// BEHIND if there is something to review. Where it has `taken` a grant, it looks for that first,
/// as `acquire` does.
fn require_reviewed(
    session: &Session,
    before: &Holding,
    taken: Option<Taken>,
) -> anyhow::Result<()> {
    if let Some(Taken { held, snapshot: Some(snapshot), .. }) = taken
        && snapshot.has_rules_file
    {
        Review::new(session, &snapshot.branches()?, before)?
            .on_acquire(held.paths())
            .map_err(unreadable)?;
    }
    Record::require_reviewed(&session.tree)
}
