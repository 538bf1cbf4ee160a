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
use crate::git::journal::reflog;
use crate::review::record::{Record, name_of};
use crate::session::Session;
use crate::session::config::Config;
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
    let kept = session.release(&held, only, args.resumable)?;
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

/// Whether the holder has pushed or committed under its grant, and has nothing left to commit or to push.
pub fn is_work_pushed(session: &Session, held: &Held) -> anyhow::Result<bool> {
    let (tree, holder) = (&session.tree, name_of(&session.holder));
    let record = Record::of(tree)?;
    let sight = record.sights.iter().rfind(|sight| sight.holder == holder);
    let latest = Vec::from_iter(last_made(&reflog(tree, "HEAD")?).map(|commit| commit.to_string()));
    let has_pushed = session.store.path(PUSHED).exists();
    if !(has_pushed || sight.is_some_and(|sight| sight.after != latest))
        || !record.missed.is_empty()
    {
        return Ok(false);
    }
    let mut revisions = vec!["HEAD"];
    revisions.extend(held.resources.iter().filter(|name| name.is_ref()).map(Resource::as_str));
    let is_held = |file: &BString| held.covers(&Resource::from_ref(file));
    Ok(!tree.has_unpushed(&revisions, &[])? && !tree.uncommitted()?.iter().any(is_held))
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
