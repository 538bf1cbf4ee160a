//! The acquire that a harness makes for an agent, just before its first write to a guarded path.

use fence_common::Resource;
use fence_common::limits::GRANT_LOCK_WAIT;

use super::acquire;
use super::report::Report;
use crate::review::Review;
use crate::review::record::Missed;
use crate::session::{Session, lent};

pub struct Taken {
    /// What `git fence acquire` would have printed.
    pub report: Report,
    /// What others have done under the paths, and the work tree lacks.
    pub lacking: Vec<Missed>,
}

/// Takes `paths` and the current branch, without waiting. After FENCED it takes nothing.
pub fn acquire(session: &Session, paths: &[Resource]) -> anyhow::Result<Taken> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let (narrower, before) = (session.unfenced()?, session.store.read()?);
    // As paths, even where a branch has the same name.
    let resources = paths.iter().map(|path| format!(":/{path}")).collect();
    let args = acquire::Args { resources, ..acquire::Args::default() };
    let taken = acquire::take(session, &args, &before, lent::is_under_a_run(session))?;
    let look = || -> anyhow::Result<Taken> {
        let mut lacking: Vec<Missed> = Vec::new();
        if let Some(snapshot) = &taken.snapshot {
            lacking = Review::new(session, &snapshot.branches()?, &before)?.lacking(paths)?;
        }
        Ok(Taken { report: acquire::show_what_is_there(session, &before, &taken)?, lacking })
    };
    // If the grant stayed, the next try would write without having looked.
    look().inspect_err(|_| drop(session.give_back_added(&taken.held, narrower.as_ref())))
}
