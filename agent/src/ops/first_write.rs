//! The acquire that a harness makes for an agent, just before its first write to a guarded path.

use std::time::Duration;

use fence_common::Resource;
use fence_common::limits::GRANT_LOCK_WAIT;
use fence_rules::bstr::ByteSlice;

use super::acquire;
use super::report::Report;
use crate::git::local_work::LocalWork;
use crate::git::missed::{self, Missed, Seen};
use crate::git::snapshot::Snapshot;
use crate::session::Session;
use crate::session::config::Config;

pub struct Taken {
    /// What `git fence acquire` would have printed.
    pub report: Report,
    /// What others have done under the paths, and the work tree lacks.
    pub lacking: Vec<Missed>,
}

/// Takes `paths` and the current branch, without waiting. After FENCED it takes nothing.
pub fn acquire(session: &Session, paths: &[Resource]) -> anyhow::Result<Taken> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let narrower = session.unfenced()?;
    let before = session.store.read()?;
    // As paths, even where a branch has the same name.
    let resources = paths.iter().map(|path| format!("./{path}")).collect();
    let args = acquire::Args {
        resources,
        no_branch: false,
        ttl: None,
        wait: Duration::ZERO,
        remote: None,
    };
    let (config, held, heads) = acquire::take(session, &args, &before)?;
    let look = || -> anyhow::Result<Taken> {
        let report = acquire::show_what_is_there(session, before, (config, held.clone(), heads))?;
        let config = Config::read(&session.tree, held.remote.as_deref())?;
        let lacking = match config.open_remote() {
            Some(remote) => {
                lacking(session, &Snapshot::read(&remote, held.trunk.as_deref())?, paths)?
            }
            None => Vec::new(),
        };
        Ok(Taken { report, lacking })
    };
    // If the grant stayed, the next try would write without having looked.
    look().inspect_err(|_| drop(session.give_back_added(&held, narrower.as_ref())))
}

fn lacking(
    session: &Session,
    snapshot: &Snapshot,
    paths: &[Resource],
) -> anyhow::Result<Vec<Missed>> {
    let (tree, branches) = (&session.tree, snapshot.branches()?);
    let (head, work) = (tree.commit_id("HEAD"), LocalWork::read(tree, &branches)?);
    let own = tree.current_branch().map(|name| Resource::from_ref(name.as_bytes()));
    let mut found: Vec<Missed> = Vec::new();
    for path in paths.iter().map(Resource::to_ref) {
        let path = path.as_bstr();
        let mut seen = Seen { commits: Vec::from_iter(head), versions: work.own_versions(path)? };
        seen.versions.extend(missed::versions_in(&branches, head, path)?);
        found.extend(missed::find(&branches, path, &seen, own.as_ref())?);
    }
    Ok(found)
}
