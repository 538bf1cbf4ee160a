//! Takes or widens a grant, and shows what is there before the holder may write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::bail;
use fence_common::client::Client;
use fence_common::limits::{GRANT_LOCK_WAIT, TTL_DEFAULT_MS};
use fence_common::text::listed;
use fence_common::time::{millis, spoken};
use fence_common::wire::{self, Grant};
use fence_common::{Code, Refusal, RequestId, Resource, Timestamp};
use serde_json::json;

use super::after_fenced::{self, Outcome};
use super::report::{Report, note};
use super::review;
use super::show::Present;
use crate::git::remote::{Heads, Remote};
use crate::git::remote_state::RemoteState;
use crate::git::rules_file;
use crate::git::section::Section;
use crate::git::snapshot::Snapshot;
use crate::session::config::Config;
use crate::session::holding::{Asked, Branch, Held, Holding, Position};
use crate::session::unreviewed::Unreviewed;
use crate::session::{Session, commands, lent};

/// The tips of all branches at the last acquire, one to a line. It is only ever a hint.
const SEEN_FILE: &str = "seen";

const HELD_BY_OWN_NAME: &str = "That is your own name, in another work tree or another agent. \
    Do not write to it. Release it there, or wait.";
const HELD_BY_ANOTHER: &str =
    "Do not write to it. Do other work, or acquire again with a longer wait.";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Paths, branches or any labels
    #[arg(value_name = "RESOURCE")]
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

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let before = session.store.read()?;
    let taken = take(session, args, &before)?;
    show_what_is_there(session, before, taken)
}

/// The second half of an acquire. `before` is what the holder had until it took this grant.
pub fn show_what_is_there(
    session: &Session,
    before: Holding,
    (config, held, heads): (Config, Held, Heads),
) -> anyhow::Result<Report> {
    let mut present = Present::default();
    let mut outcome: Option<Outcome> = before.fenced.is_some().then_some(Outcome::PlanIsVoid);
    if let Some(remote) = &config.open_remote() {
        remote.fetch()?;
        let snapshot = Snapshot::read(remote, heads.trunk.as_deref())?;
        let state = RemoteState { tree: &session.tree, remote, heads: &heads, snapshot: &snapshot };
        present.sections = changed_since_last_time(session, &state, &before)?;
        present.add_remote(&state, &held.resources)?;
        if let Some(fenced) = &before.fenced {
            outcome = Some(after_fenced::judge(session, &snapshot, &before, fenced));
        }
        review::on_acquire(session, &snapshot, &before, &held)?;
    }
    let has_database = present.add_database(&held.resources);
    let unreviewed = Unreviewed::of(&session.tree)?.refusal(&session.tree);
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
        "next_numbers": present.outlook.next_numbers,
        "unreviewed": unreviewed,
    });
    Ok(Report::new(json, lines))
}

/// After FENCED, the commits that the lost resources have gained. It notes today's tips for next time.
fn changed_since_last_time(
    session: &Session,
    state: &RemoteState<'_>,
    before: &Holding,
) -> anyhow::Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    if let Some(fenced) = &before.fenced {
        let seen = std::fs::read_to_string(session.store.path(SEEN_FILE)).unwrap_or_default();
        let mut known: Vec<String> =
            seen.lines().filter(|id| hex::decode(id).is_ok()).map(str::to_owned).collect();
        known.extend(before.branches.values().filter_map(|branch| branch.recorded.tip.clone()));
        for resource in &fenced.resources {
            sections.push(state.changed(resource, &Vec::from_iter(&known))?);
        }
    }
    let tips: String = state.heads.tips.values().map(|tip| format!("{tip}\n")).collect();
    std::fs::write(session.store.path(SEEN_FILE), tips)?;
    Ok(sections)
}

/// Gets a grant that covers `args` and all that is held already, and records the remote's tips.
/// The grant must be [locked](Session::lock_grant).
pub fn take(
    session: &Session,
    args: &Args,
    before: &Holding,
) -> anyhow::Result<(Config, Held, Heads)> {
    if lent::is_under_a_run(session) {
        return take_for_a_run(session, args, before);
    }
    let (config, held, heads) = cover(session, args, before)?;
    if !before.left_by_runs.is_empty() {
        lent::keep(session, &wanted(session, args, config.open_remote().as_ref())?)?;
    }
    Ok((config, held, heads))
}

/// As [`take`], but what it adds is given back when the run ends.
pub fn take_for_a_run(
    session: &Session,
    args: &Args,
    before: &Holding,
) -> anyhow::Result<(Config, Held, Heads)> {
    let (config, held, heads) = cover(session, args, before)?;
    lent::lend(session, before, &held)?;
    Ok((config, held, heads))
}

fn cover(
    session: &Session,
    args: &Args,
    before: &Holding,
) -> anyhow::Result<(Config, Held, Heads)> {
    let held = before.unfenced_grant();
    let config = Config::read(
        &session.tree,
        args.remote.as_deref().or(held.and_then(|held| held.remote.as_deref())),
    )?;
    if held.is_some_and(|held| held.remote != config.remote) {
        bail!(Refusal::invalid("--remote", "your grant is for another remote; release it first"));
    }
    let (issuer, scope, remote) = (config.issuer()?, config.scope()?, config.open_remote());
    let read_heads = || remote.as_ref().map_or(Ok(Heads::default()), Remote::heads);
    let mut resources = wanted(session, args, remote.as_ref())?;
    let ttl_ms = args.ttl.map(millis).or(held.map(|held| held.ttl_ms));
    if let Some(held) = held.filter(|held| resources.iter().all(|resource| held.covers(resource))) {
        session.renew(held, ttl_ms)?;
        let held = Held { ttl_ms: ttl_ms.unwrap_or(held.ttl_ms), ..held.clone() };
        if args.ttl.is_some() {
            session.store.update(|holding| holding.grant = Some(held.clone()))?;
        }
        let heads = read_heads()?;
        return Ok((config, held, heads));
    }
    if before.fenced.is_some()
        && let Some(lost) = &before.grant
    {
        // The remote or a file may have fenced a grant that the issuer still counts as live.
        session.release(lost, None, false)?;
    }
    resources.extend(held.iter().flat_map(|held| held.resources.clone()));
    let request = wire::Acquire {
        scope,
        resources,
        holder: session.holder.clone(),
        ttl_ms,
        wait_ms: None,
        request_id: Some(RequestId::random()?),
        replaces: held.map(Held::credentials),
    };
    let client = issuer.client(session.deadline)?;
    let lapses_by = Timestamp::now()
        .plus_ms(millis(args.wait))
        .plus_ms(millis(session.deadline))
        .plus_ms(ttl_ms.unwrap_or(TTL_DEFAULT_MS));
    let asked = Asked { request: request.clone(), remote: config.remote.clone(), lapses_by };
    session.store.update(|holding| holding.asked = Some(asked))?;
    let grant = match request_grant(&client, request, args.wait) {
        Ok(grant) => grant,
        // The request stays saved, since it may have been granted.
        Err(refusal) if refusal.code == Code::Unavailable => bail!(refusal),
        Err(refusal) => {
            session.store.update(|holding| holding.asked = None)?;
            return Err(match held {
                Some(held) => session.remember_if_overtaken(held, refusal),
                None => refusal.into(),
            });
        }
    };
    let mut new = Held::of(grant, held, issuer, config.remote.clone());
    if let Some(narrower) = held {
        session.save_new_token(&new, narrower)?;
    }
    // After the grant: tips read before it could be out of date by the time that it comes.
    let heads = match read_heads() {
        Ok(heads) => heads,
        Err(refusal) => {
            let _ = session.give_back_added(&new, held);
            bail!(refusal);
        }
    };
    save(session, held, &mut new, &heads)?;
    Ok((config, new, heads))
}

/// Makes `new` the holder's grant in place of `narrower`, and records the tips that it covers.
pub fn save(
    session: &Session,
    narrower: Option<&Held>,
    new: &mut Held,
    heads: &Heads,
) -> anyhow::Result<()> {
    new.trunk = heads.trunk.clone();
    session.store.update(|holding| {
        holding.branches = recorded(&holding.branches, narrower, new, heads);
        holding.grant = Some(new.clone());
        holding.asked = None;
        if narrower.is_none() {
            holding.left_by_runs.clear();
        }
    })?;
    // The command that acquires may be one with a long timeout.
    if commands::time_left_ms(&session.store).is_some_and(|ms| ms > new.ttl_ms) {
        session.renew(new, None)?;
    }
    Ok(())
}

fn wanted(
    session: &Session,
    args: &Args,
    remote: Option<&Remote<'_>>,
) -> anyhow::Result<Vec<Resource>> {
    let mut resources = session.resources(&expand_globs(session, &args.resources)?)?;
    if !args.no_branch
        && let Some(branch) = session.tree.current_branch()
    {
        // Everyone starts on the default branch, and would otherwise wait for everyone else.
        let is_trunk = || match remote {
            Some(remote) => remote.default_branch().map(|trunk| trunk.as_ref() == Some(&branch)),
            None => Ok(true),
        };
        if resources.is_empty() || !is_trunk()? {
            resources.push(Resource::from_ref(branch.as_bytes()));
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
        let rules = if word.contains('*') { rules_file::in_work_tree(tree)? } else { None };
        let rules = rules.unwrap_or_default();
        let Some(glob) = rules.all_paths().find(|glob| glob.to_string() == *word) else {
            expanded.push(word.clone());
            continue;
        };
        let files =
            tree.output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
        let matches =
            files.split_terminator('\0').filter_map(|file| glob.match_around(file.into()));
        let paths: BTreeSet<String> =
            matches.map(|path| format!("{}/{path}", tree.top.display())).collect();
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

fn request_grant(
    client: &Client,
    mut request: wire::Acquire,
    wait: Duration,
) -> Result<Grant, Refusal> {
    // The request id makes a second try safe, and finds a grant whose answer was lost.
    let first = client.acquire(&request).or_else(|refusal| match refusal.code {
        Code::Unavailable => client.acquire(&request),
        _ => Err(refusal),
    });
    let last = match first {
        Err(refusal) if refusal.code == Code::Held && !wait.is_zero() => {
            note(&format!("{}; waiting up to {}", refusal.cause, spoken(millis(wait))));
            request.wait_ms = Some(millis(wait));
            client.acquire(&request)
        }
        first => first,
    };
    last.map_err(|refusal| match refusal.code {
        Code::Held if refusal.facts.holder.as_ref() == Some(&request.holder) => {
            refusal.with_remedy(HELD_BY_OWN_NAME)
        }
        Code::Held => refusal.with_remedy(HELD_BY_ANOTHER),
        _ => refusal,
    })
}

/// Widening keeps what was recorded for the branches already held. The others are as they are now.
fn recorded(
    known: &BTreeMap<String, Branch>,
    old: Option<&Held>,
    new: &Held,
    heads: &Heads,
) -> BTreeMap<String, Branch> {
    let covers = |held: &Held, name: &str| held.covers(&Resource::from_ref(name.as_bytes()));
    let was_held = |name: &str| old.is_some_and(|old| covers(old, name));
    let mut branches = known.clone();
    branches.retain(|name, _| was_held(name) || name.starts_with("refs/tags/"));
    for (name, tip) in heads.tips.iter().filter(|(name, _)| !was_held(name)) {
        let unchanged = known.get(name).and_then(|branch| branch.at(Some(tip)));
        let foreign =
            covers(new, name).then(|| Position { tip: Some(tip.clone()), base: Some(tip.clone()) });
        branches.extend(
            unchanged
                .or(foreign)
                .map(|recorded| (name.clone(), Branch { recorded, attempted: None })),
        );
    }
    branches
}
