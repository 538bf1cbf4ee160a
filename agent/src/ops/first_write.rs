//! The acquire that a harness makes for an agent: just before its first write to a guarded path, or just
//! after a program of its own has made that.

use fence_common::Resource;
use fence_common::limits::GRANT_LOCK_WAIT;

use super::report::Report;
use super::{acquire, check, survey};
use crate::git::snapshot::Snapshot;
use crate::review::Review;
use crate::review::order::Standpoint;
use crate::review::record::Missed;
use crate::session::config::Config;
use crate::session::{Session, lent};

pub struct Taken {
    /// What `git fence acquire` would have printed, and the few lines of it that always matter.
    pub report: Report,
    pub advice: Vec<String>,
    /// What others have done under the paths, and the work tree lacks.
    pub lacking: Vec<Missed>,
    pub snapshot: Option<Snapshot>,
}

/// Takes `paths` and the current branch, without waiting. After FENCED it takes nothing.
pub fn acquire(session: &Session, paths: &[Resource]) -> anyhow::Result<Taken> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let (narrower, before) = (session.unfenced()?, session.store.read()?);
    // As paths, even where a branch has the same name.
    let resources = paths.iter().map(|path| format!(":/{path}")).collect();
    let args = acquire::Args { resources, ..acquire::Args::default() };
    let taken = acquire::take(session, &args, &before, lent::is_under_a_run(session))?;
    let look = || {
        let mut lacking: Vec<Missed> = Vec::new();
        if let Some(snapshot) = &taken.snapshot {
            lacking = Review::new(session, &snapshot.branches()?, &before)?.lacking(paths)?;
        }
        anyhow::Ok((lacking, acquire::look(session, &before, &taken)?))
    };
    // If the grant stayed, the next try would write without having looked.
    let (lacking, (report, present)) =
        look().inspect_err(|_| drop(session.give_back_added(&taken.held, narrower.as_ref())))?;
    Ok(Taken { report, advice: present.advice(), lacking, snapshot: taken.snapshot })
}

/// What the rules have against the work as it stands, committed or not. With no `snapshot` at hand, it
/// goes by what was last fetched.
pub fn judge(session: &Session, snapshot: Option<Snapshot>) -> anyhow::Result<Vec<String>> {
    let (config, holding) = (Config::read(&session.tree, None)?, session.store.read()?);
    let Some(remote) = config.open_remote() else { return Ok(Vec::new()) };
    let standpoint = Standpoint { held: holding.last_granted(), ..Standpoint::default() };
    let snapshot = match snapshot {
        Some(snapshot) => snapshot,
        None => survey::with_local_work(&remote, Snapshot::last_known(&remote, &[])?, standpoint)?,
    };
    check::work_in_progress(&remote, &snapshot)
}
