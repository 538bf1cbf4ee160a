//! Which parts of a grant are only lent: `git fence run` took them, and gives them back when its
//! command ends. What the holder takes for itself, before or meanwhile, stays held.

use fence_common::Resource;

use super::config::variable;
use super::holding::{Held, Holding};
use super::{Session, locks};

/// `git fence run` sets this for its command.
pub const TOKEN_VARIABLE: &str = "FENCE_TOKEN";

/// Whether this process belongs to the command of a `git fence run`.
pub fn is_under_a_run(session: &Session) -> bool {
    variable(TOKEN_VARIABLE).is_some() && locks::is_running(&session.store)
}

/// Notes as lent all of `now`, except what the holder had for itself `before`.
pub fn lend(session: &Session, before: &Holding, now: &Held) -> anyhow::Result<()> {
    let mut own = before.unfenced_grant().map(|held| held.resources.clone()).unwrap_or_default();
    own.retain(|resource| !before.left_by_runs.contains(resource));
    let mut lent = now.resources.clone();
    lent.retain(|resource| own.iter().all(|own| !resource.covers(own)));
    if lent == before.left_by_runs && before.unfenced_grant().is_some() {
        return Ok(());
    }
    session.store.update(|holding| holding.left_by_runs = lent)
}

/// The holder wants `resources` for itself, so no run may give them back.
pub fn keep(session: &Session, resources: &[Resource]) -> anyhow::Result<()> {
    let is_wanted = |lent: &Resource| resources.iter().any(|wanted| wanted.overlaps(lent));
    if !session.store.read()?.left_by_runs.iter().any(is_wanted) {
        return Ok(());
    }
    session.store.update(|holding| holding.left_by_runs.retain(|lent| !is_wanted(lent)))
}
