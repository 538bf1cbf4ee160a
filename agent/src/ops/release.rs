//! Gives up all or part of a grant, or pauses it.

use fence_common::Resource;
use fence_common::limits::GRANT_LOCK_WAIT;
use fence_common::text::listed;
use fence_common::wire::State;
use fence_rules::bstr::BString;
use fence_rules::client::journal::last_made;
use serde_json::json;

use super::report::Report;
use super::status::{describe, others_holding};
use crate::git::WorkTree;
use crate::git::journal::reflog;
use crate::git::snapshot::Snapshot;
use crate::review::order;
use crate::review::record::{Record, name_of};
use crate::session::Session;
use crate::session::config::Config;
use crate::session::enrolment::Enrolment;
use crate::session::holding::Held;
use crate::session::names::any_name;
use crate::session::swap::PUSHED;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these [default: all]
    #[arg(value_name = "RESOURCE", value_parser = any_name())]
    pub resources: Vec<String>,
    /// Let others take it, but go on at the next write if nobody has
    #[arg(long, conflicts_with = "resources")]
    pub resumable: bool,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let only = Some(session.resources(&args.resources)?).filter(|only| !only.is_empty());
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let Some(held) = session.store.read()?.grant else {
        return Ok(Report::new(json!({"resources": []}), nothing_here(session)));
    };
    let kept = if args.resumable {
        session.release(&held, only, true)
    } else {
        give_up(session, &held, only)
    }?;
    let names = listed(&kept, 8);
    let line = if kept.is_empty() {
        "Released. You hold nothing.".to_owned()
    } else if args.resumable {
        format!("Paused. Your next write resumes {names}, unless someone takes it first.")
    } else if kept == held.resources {
        format!("Nothing was released, since you do not hold that. You hold {names}.")
    } else {
        format!("Released. You still hold {names}.")
    };
    Ok(Report::new(json!({"resources": kept}), vec![line]))
}

/// Releases `only` those resources, or all. On a laptop, the work that was done there takes its place.
pub fn give_up(
    session: &Session,
    held: &Held,
    only: Option<Vec<Resource>>,
) -> anyhow::Result<Vec<Resource>> {
    let (kept, mut released) = (session.release(held, only, false)?, held.paths());
    released.retain(|path| !kept.contains(path));
    let may_be_a_laptop = held.issuer.local.is_some() || Enrolment::exists(&session.tree);
    if may_be_a_laptop && !released.is_empty() && session.store.read()?.fenced.is_none() {
        // If this fails, the next holder's acquire gives the work its place.
        let _ = note_release(&session.tree, &released);
    }
    Ok(kept)
}

fn note_release(tree: &WorkTree, released: &[Resource]) -> anyhow::Result<()> {
    let config = Config::read(tree, None)?;
    let Some(remote) = config.open_remote() else { return Ok(()) };
    order::note_release(tree, &Snapshot::last_known(&remote, &[])?, released)
}

/// Whether the holder has worked under its grant, and the next holder will see all of that: it is pushed
/// or, under the local issuer, anywhere in the clone.
pub fn is_work_in_sight(session: &Session, held: &Held) -> anyhow::Result<bool> {
    let (tree, holder) = (&session.tree, name_of(&session.holder));
    let record = Record::of(tree)?;
    let sight = record.sights.iter().rfind(|sight| sight.holder == holder);
    let latest = Vec::from_iter(last_made(&reflog(tree, "HEAD")?).map(|commit| commit.to_string()));
    let has_worked =
        session.store.path(PUSHED).exists() || sight.is_some_and(|sight| sight.after != latest);
    let is_held = |file: &BString| held.covers(&Resource::from_ref(file));
    let has_uncommitted = || anyhow::Ok(tree.uncommitted()?.iter().any(is_held));
    if held.issuer.local.is_some() {
        return Ok(has_worked || has_uncommitted()?);
    }
    let mut revisions = vec!["HEAD"];
    revisions.extend(held.resources.iter().filter(|name| name.is_ref()).map(Resource::as_str));
    Ok(has_worked
        && record.missed.is_empty()
        && !tree.has_unpushed(&revisions, &[])?
        && !has_uncommitted()?)
}

/// A grant can be released only where its proof is, so this names those that are somewhere else.
fn nothing_here(session: &Session) -> Vec<String> {
    let holder = &session.holder;
    let mut lines =
        vec![format!("Nothing to release: \"{holder}\" holds no grant in this work tree.")];
    let leases = Config::read(&session.tree, None).and_then(|config| {
        others_holding(&config.issuer()?.client(session.deadline)?, &config.scope()?, None)
    });
    for lease in leases.unwrap_or_default() {
        if lease.holder == *holder && lease.state == State::Live {
            lines.push(format!(
                "In another clone or work tree, {}. Release it there, or wait until it lapses.",
                describe(&lease)
            ));
        }
    }
    lines
}
