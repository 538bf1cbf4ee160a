//! Notes which commits a plain `git push` of the agent has sent. Without that they would look like
//! someone else's, and an agent that amends its own last commit would be told FENCED.

use std::collections::BTreeMap;
use std::path::Path;

use super::pushes::{self, Push};
use super::shell::GitCommand;
use crate::git::remote::Remote;
use crate::git::short_name;
use crate::session::Session;
use crate::session::config::Config;
use crate::session::holding::{Branch, Position};

/// The command that is about to push, a NUL, and where the remote's branches were before it.
const PUSHING: &str = "pushing";

pub fn before(session: &Session, command: &str) {
    let list = ["for-each-ref", "--format=%(refname) %(objectname)", "refs/remotes/"];
    if let Some(tips) = session.tree.lookup(&list) {
        let _ = session.store.jot(PUSHING, &format!("{command}\0{tips}"));
    }
}

/// `git` is what `command` has run, starting in `cwd`.
pub fn after(
    session: &Session,
    command: &str,
    git: &[GitCommand],
    cwd: &Path,
) -> anyhow::Result<()> {
    let noted = std::fs::read_to_string(session.store.path(PUSHING)).unwrap_or_default();
    let Some(tips) = noted.strip_prefix(&format!("{command}\0")) else { return Ok(()) };
    session.store.take(PUSHING);
    let tips: BTreeMap<&str, &str> = tips.lines().filter_map(|line| line.split_once(' ')).collect();
    let grant = session.store.read()?.grant;
    let config = Config::read(&session.tree, grant.and_then(|held| held.remote).as_deref())?;
    let Some(remote) = config.open_remote() else { return Ok(()) };
    let current = session.tree.current_branch();
    for push in pushes::among(git, cwd) {
        for branch in branches_of(&push, current.as_deref()) {
            let start = tips.get(remote.tracking(&branch).as_str()).copied();
            record(session, &remote, branch, start)?;
        }
    }
    Ok(())
}

/// The full names of the remote's branches that `push` writes.
fn branches_of(push: &Push, current: Option<&str>) -> Vec<String> {
    let mut refspecs: Vec<&str> = push.operands.iter().skip(1).map(String::as_str).collect();
    if refspecs.is_empty() {
        refspecs.push("HEAD");
    }
    let branch_of = |refspec: &str| match refspec.rsplit(':').next()? {
        // A variable, or a substitution such as `$(git branch --show-current)`, likely means this.
        name if name == "HEAD" || name.contains('$') => current.map(str::to_owned),
        name => Some(format!("refs/heads/{}", short_name(name))),
    };
    refspecs.into_iter().filter_map(branch_of).collect()
}

/// `start` is where the clone believed the branch to be before the command.
fn record(
    session: &Session,
    remote: &Remote<'_>,
    branch: String,
    start: Option<&str>,
) -> anyhow::Result<()> {
    let Some((from, to)) = remote.last_pushes(&branch, start) else { return Ok(()) };
    let resource = fence_common::Resource::from_ref(branch.as_bytes());
    session.store.update(|holding| {
        let known = holding.branches.get(&branch).cloned().unwrap_or_default();
        let base = match known.at(from.as_deref()) {
            Some(position) => position.base,
            // Someone has moved the branch under the grant, and its next push must be told so.
            None if holding.grant.as_ref().is_some_and(|held| held.covers(&resource)) => return,
            None => from,
        };
        let recorded = Position { tip: Some(to), base };
        holding.branches.insert(branch, Branch { recorded, attempted: None });
    })
}
