//! Takes or widens a grant, and shows what is there before the holder may write.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::bail;
use fence_common::limits::{GRANT_LOCK_WAIT, SHOWN_ENTRIES};
use fence_common::text::listed;
use fence_common::time::{millis, spoken};
use fence_common::{Refusal, Resource};
use fence_rules::branches::tips;
use serde_json::json;

use super::after_fenced::{self, Outcome};
use super::report::{Report, note};
use super::show::Present;
use super::survey;
use crate::git::remote_state::RemoteState;
use crate::git::snapshot::{Snapshot, rules_in_work_tree, unreadable};
use crate::review::Review;
use crate::review::order::Standpoint;
use crate::review::record::Record;
use crate::session::config::Config;
use crate::session::holding::{Held, Holding};
use crate::session::names::any_name;
use crate::session::swap::Wish;
use crate::session::{Session, lent};

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Paths, branches or any labels
    #[arg(value_name = "RESOURCE", value_parser = any_name())]
    pub resources: Vec<String>,
    /// Leave the current branch out
    #[arg(long)]
    pub no_branch: bool,
    /// The length of the lease [default: 2m]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub ttl: Option<Duration>,
    /// How long to wait for another holder
    #[arg(long, default_value = "30s", value_parser = humantime::parse_duration)]
    pub wait: Duration,
    /// The remote to push to [default: as for `git push`]
    #[arg(long)]
    pub remote: Option<String>,
}

/// A grant, and the remote as it was just after that was given.
pub struct Taken {
    pub config: Config,
    pub held: Held,
    /// `None` in a repository that has no remote.
    pub snapshot: Option<Snapshot>,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let before = session.store.read()?;
    let taken = take(session, args, &before, lent::is_under_a_run(session))?;
    show_what_is_there(session, &before, &taken)
}

/// The second half of an acquire. `before` is what the holder had until it took this grant.
pub fn show_what_is_there(
    session: &Session,
    before: &Holding,
    taken: &Taken,
) -> anyhow::Result<Report> {
    look(session, before, taken).map(|(report, _)| report)
}

/// The same, and also what it found.
pub(super) fn look(
    session: &Session,
    before: &Holding,
    Taken { config, held, snapshot }: &Taken,
) -> anyhow::Result<(Report, Present)> {
    let mut present = Present::with_the_database(&held.resources);
    let mut outcome: Option<Outcome> = before.fenced.is_some().then_some(Outcome::PlanIsVoid);
    if let (Some(remote), Some(snapshot)) = (&config.open_remote(), snapshot) {
        let (state, branches) = (RemoteState { remote, snapshot }, snapshot.branches()?);
        let mut review = Review::new(session, &branches, before)?;
        if let Some(fenced) = &before.fenced {
            let mut known = review.tips_shown()?;
            for tip in tips(branches.others()?) {
                known.extend((!branches.is_recent(tip)?).then_some(tip));
            }
            for resource in fenced.resources.iter().take(SHOWN_ENTRIES) {
                present.sections.push(state.changed(resource, &known)?);
            }
            outcome = Some(after_fenced::judge(&review, fenced));
        }
        present.add_remote(&state, &held.resources)?;
        review.on_acquire(held.paths()).map_err(unreadable)?;
    }
    let has_database = present.add_database();
    let unreviewed = Record::of(&session.tree)?.refusal(&session.tree);
    if outcome.is_some() && (has_database || unreviewed.is_some()) {
        outcome = Some(Outcome::PlanIsVoid);
    }
    // The holder may write again only now, once it has been shown what it missed.
    if before.fenced.is_some() {
        session.store.update(|holding| holding.fenced = None)?;
    }
    let mut lines = vec![format!(
        "Granted {} in {} to \"{}\": token {}, for {}.",
        listed(&held.resources, 8),
        held.scope,
        session.holder,
        held.token,
        spoken(held.ttl_ms)
    )];
    lines.extend(present.lines());
    lines.extend(outcome.map(|outcome| outcome.advice().to_owned()));
    if let Some(refusal) = &unreviewed {
        lines.extend(refusal.to_string().lines().map(str::to_owned));
    }
    let json = json!({
        "token": held.token,
        "scope": held.scope,
        "resources": held.resources,
        "holder": session.holder,
        "ttl_ms": held.ttl_ms,
        "was_fenced": before.fenced.is_some(),
        "after_fenced": outcome,
        "state": present.sections,
        "behind": present.outlook.behind,
        "next_numbers": present.outlook.next_numbers(),
        "next_migrations": present.outlook.next,
        "unreviewed": unreviewed,
        "offline": present.offline.is_some(),
    });
    Ok((Report::new(json, lines), present))
}

/// Gets a grant that covers `args` and all that is held already, and then fetches. What it adds for
/// a `git fence run` is given back when that ends. The grant must be [locked](Session::lock_grant).
pub fn take(
    session: &Session,
    args: &Args,
    before: &Holding,
    is_for_a_run: bool,
) -> anyhow::Result<Taken> {
    let narrower = before.unfenced_grant();
    let remote = args.remote.as_deref().or(narrower.and_then(|held| held.remote.as_deref()));
    let config = Config::read(&session.tree, remote)?;
    if narrower.is_some_and(|held| held.remote.is_some() && held.remote != config.remote) {
        bail!(Refusal::invalid("--remote", "your grant is for another remote; release it first"));
    }
    config.issuer()?;
    let resources = wanted(session, args, &config)?;
    let ttl_ms = args.ttl.map(millis).or(narrower.map(|held| held.ttl_ms));
    let fetch = |held: &Held| {
        let acquired =
            &narrower.map_or_else(|| held.resources.clone(), |narrower| held.added_to(narrower));
        survey::fetch(
            &config,
            Standpoint { held: &held.resources, acquired, ..Standpoint::default() },
        )
    };
    let (held, snapshot) = match narrower {
        Some(held) if resources.iter().all(|resource| held.covers(resource)) => {
            session.renew(held, ttl_ms)?;
            let held = Held { ttl_ms: ttl_ms.unwrap_or(held.ttl_ms), ..held.clone() };
            if args.ttl.is_some() {
                session.store.update(|holding| holding.grant = Some(held.clone()))?;
            }
            let snapshot = fetch(&held)?;
            (held, snapshot)
        }
        _ => {
            let wish = Wish { resources: resources.clone(), ttl_ms, wait: args.wait };
            let new = session.widen(&config, before, wish, note)?;
            // After the grant: what is read before it could be out of date by the time that it comes.
            let snapshot =
                fetch(&new).inspect_err(|_| drop(session.give_back_added(&new, narrower)))?;
            session.keep_grant(&new, narrower)?;
            (new, snapshot)
        }
    };
    if is_for_a_run {
        lent::lend(session, before, &held)?;
    } else if !before.left_by_runs.is_empty() {
        lent::keep(session, &resources)?;
    }
    Ok(Taken { config, held, snapshot })
}

fn wanted(session: &Session, args: &Args, config: &Config) -> anyhow::Result<Vec<Resource>> {
    let mut resources = session.resources(&expand_globs(session, &args.resources)?)?;
    if !args.no_branch
        && let Some(branch) = session.tree.current_branch()?
    {
        // Everyone starts on the default branch, and would otherwise wait for everyone else.
        let is_trunk = || match config.open_remote() {
            Some(remote) => remote.default_branch().map(|trunk| trunk.as_ref() == Some(&branch)),
            None => Ok(true),
        };
        if resources.is_empty() || !is_trunk()? {
            resources.push(branch);
        }
    }
    if resources.is_empty() {
        bail!(Refusal::invalid("resource", "name one, since there is no current branch to take"));
    }
    Ok(resources)
}

/// A glob of the rules file stands for the paths that it matches now. Any other word is left as it is.
fn expand_globs(session: &Session, words: &[String]) -> anyhow::Result<Vec<String>> {
    let tree = &session.tree;
    let mut expanded: Vec<String> = Vec::new();
    for word in words {
        let rules = if word.contains('*') { rules_in_work_tree(tree)? } else { None };
        let rules = rules.unwrap_or_default();
        let Some(glob) = rules.all_paths().find(|glob| glob.to_string() == *word) else {
            expanded.push(word.clone());
            continue;
        };
        let files =
            tree.output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let matches =
            files.split_terminator('\0').filter_map(|file| glob.match_around(file.into()));
        let paths: BTreeSet<String> = matches.map(|path| format!(":/{path}")).collect();
        if paths.is_empty() {
            bail!(Refusal::invalid(
                "resource",
                format!("nothing matches {word} yet; name the path itself")
            ));
        }
        expanded.extend(paths);
    }
    Ok(expanded)
}
