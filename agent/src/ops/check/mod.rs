//! Judges a commit as a push is judged, for CI where there is no hook.

mod fix;
mod job;
mod looked_at;
mod marks;
mod subject;
mod verdict;

use anyhow::bail;
use fence_common::advice::shell_word;
use fence_common::text::listed;
use fence_common::{Code, Refusal, Resource, Timestamp};
use fence_rules::ObjectId;
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::client::Proposal;
use fence_rules::client::queue::is_a_queues;
use fence_rules::coverage::notices::headless;
use fence_rules::file::NAME;
use job::Job;
use looked_at::LookedAt;
pub use marks::inert;
use subject::{Subject, commit_named, on_the_remote};
use verdict::warning;

use super::report::{self, Report};
use super::survey;
use crate::git::remote::{Heads, Remote, THE_CLONE};
use crate::git::short_name;
use crate::git::snapshot::{Snapshot, unreadable};
use crate::review::order::Standpoint;
use crate::session::config::Config;
use crate::session::{Session, code_of};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The commit to judge
    #[arg(default_value = "HEAD", value_name = "REV")]
    pub revision: String,
    /// What it is to be merged into [default: what CI says, or the remote's default branch]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// The repository that has the base, by name or address. From a fork, that is its parent [default: what
    /// CI says, or the clone's remote]
    #[arg(long, value_name = "REMOTE")]
    pub remote: Option<String>,
    /// Print what is compared
    #[arg(long)]
    pub explain: bool,
    /// Overrule Sound, and let it change migrations that have landed. Name the trunk's present tip
    #[arg(long, value_name = "ID")]
    pub discard: Option<String>,
    /// Take it for an agent's work, which may not change a landed migration
    #[arg(long)]
    pub agent: bool,
    /// Move your unmerged migrations after the trunk's newest, in the work tree. With --agent, also put
    /// back those that have landed
    #[arg(long, conflicts_with_all = ["revision", "discard"])]
    pub fix: bool,
}

/// Only a person is told how to overrule a refusal.
pub fn run(
    session: &Session,
    args: &Args,
    is_run_by_a_person: bool,
    as_json: bool,
) -> anyhow::Result<Report> {
    let tree = &session.tree;
    let (config, job) =
        (Config::read(tree, None)?, if args.fix { Job::default() } else { Job::around(tree) });
    let remote = subject::remote(&config, args.remote.as_deref(), &job)?;
    let snapshot = subject::fetch(&config, &remote)?;
    if !snapshot.has_rules_file {
        bail!(
            Refusal::invalid(NAME, "neither the default branch nor this work tree has one")
                .with_remedy("Run `git fence init`, and commit the file that it writes.")
        );
    }
    let Subject { commit, own_branch, base, queued } =
        Subject::find(&remote, &snapshot, &args.revision, &job)?;
    let holding = session.store.read()?;
    let standpoint = Standpoint {
        own_branches: own_branch.as_slice(),
        held: holding.last_granted(),
        acquired: &[],
    };
    let snapshot = survey::with_local_work(&remote, snapshot, standpoint)?;
    let discard =
        args.discard.as_deref().map(|id| commit_named(tree, "--discard", id)).transpose()?;
    let (Heads { mut tips, default_branch }, mut rules) =
        (snapshot.heads.clone(), snapshot.rules.clone());
    let branches = snapshot.branches()?;
    let likeliest = match job.service.is_some() || job.revision.is_some() {
        true => subject::likeliest_base(&branches, commit, own_branch.as_ref())?,
        false => None,
    };
    let likeliest = likeliest.or(default_branch.clone()).map(|name| name.to_string());
    let Some(given) = &args.base.clone().or(base).or(likeliest) else {
        bail!(Refusal::invalid("--base", "give it, since the remote names no default branch"));
    };
    let base = on_the_remote(&remote, given);
    // On a laptop, work is merged into the local trunk too. `origin/main` still names the remote's.
    let mut source = remote.clone();
    if remote.laptop.is_some()
        && args.base.as_deref().is_some_and(|given| short_name(given) == short_name(base.as_str()))
        && own_branch.as_ref() != Some(&base)
        && let (Some(&theirs), Some(local)) = (tips.get(&base), tree.commit_id(base.as_str())?)
        && !snapshot.repository.contains(theirs, local)?
    {
        tips.insert(base.clone(), local);
        source = config.remote_named(THE_CLONE);
    }
    let stacked_on = tips.get(&base).filter(|_| !branches.is_trunk(&base) && !is_a_queues(&base));
    let stacked_for = stacked_on
        .map(|tip| branches.fork(*tip))
        .transpose()?
        .and_then(|fork| fork.trunks.first().cloned());
    // A base that is only a commit, as a merge queue gives it, becomes a branch.
    if !tips.contains_key(&base) {
        tips.insert(base.clone(), commit_named(tree, "--base", given)?);
    }
    let is_headless = default_branch.is_none();
    // With another base, the default branch is still a trunk, and no rival.
    if let Some(name) = default_branch.filter(|name| *name != base) {
        rules.trunk.push(name.as_str().parse()?);
    }
    let before = job.before.as_deref().filter(|_| own_branch.as_ref() == Some(&base));
    let proposal = Proposal {
        landed_from: before.map(|id| tree.commit_id(id)).transpose()?.flatten(),
        repository: &snapshot.repository,
        rules: &rules,
        commit,
        own_branch,
        base,
        stacked_for,
        queued,
        discards: discard.as_slice(),
        is_agents: args.agent,
        is_read_by_a_person: is_run_by_a_person && !args.agent,
        now: Timestamp::now(),
    };
    if args.explain {
        verdict::explain(&proposal, &remote, &tips)?
            .iter()
            .for_each(|line| report::note(&inert(line.clone())));
    }
    let reword = |mut error: anyhow::Error| {
        if let Some(refusal) = error.downcast_mut::<Refusal>() {
            refusal.details.extend(snapshot.offline.clone());
            if source.name != remote.name {
                aim_at_the_local_trunk(refusal, &proposal.base);
            }
        }
        let mut error = source.name_in_advice(unreadable(error));
        if let Some(refusal) = error
            .downcast_mut()
            .filter(|_| !remote.is_the_clone() && config.remote.as_ref() != Some(&remote.name))
        {
            subject::aim_at(&remote, &config, refusal);
        }
        error
    };
    let mut report = if args.fix {
        fix::run(session, &source, &snapshot, &proposal, &tips).map_err(reword)?
    } else {
        let verdict = proposal.judge(tips.clone()).map_err(reword);
        let mut seen = LookedAt::of(&proposal, tips[&proposal.base]);
        seen.warnings.extend(is_headless.then(|| headless(None)));
        verdict::give(tree, &proposal, verdict, seen, (&job, as_json))?
    };
    if !args.fix && job.service.is_none() && args.revision == "HEAD" {
        let is_judged = |file: &BString| {
            rules.all_paths().any(|path| path.match_around(file.as_bstr()).is_some())
        };
        let left_out = Vec::from_iter(
            tree.uncommitted()?.into_iter().filter(is_judged).map(|file| file.to_string()),
        );
        report.lines.extend(
            (!left_out.is_empty())
                .then(|| format!("Not committed, and so not judged: {}.", listed(&left_out, 3))),
        );
    }
    report.lines.extend(snapshot.offline.clone());
    Ok(report)
}

/// Has a refusal's advice mend the work for the local `trunk`. Unless told, it would go by the remote's.
pub(super) fn aim_at_the_local_trunk(refusal: &mut Refusal, trunk: &Resource) {
    let (fix, name) = ("git fence check --fix", shell_word(short_name(trunk.as_str()).as_bytes()));
    if let Some(remedy) = refusal.remedy.as_mut().filter(|remedy| !remedy.contains("--base")) {
        *remedy = remedy.replace(fix, &format!("{fix} --base {name}"));
    }
}

/// An agent's `commit`, on its way into `base`.
pub(super) fn by_an_agent(snapshot: &Snapshot, commit: ObjectId, base: Resource) -> Proposal<'_> {
    Proposal {
        repository: &snapshot.repository,
        rules: &snapshot.rules,
        commit,
        own_branch: None,
        base,
        stacked_for: None,
        queued: None,
        landed_from: None,
        discards: &[],
        is_agents: true,
        is_read_by_a_person: false,
        now: Timestamp::now(),
    }
}

/// The refusal or the warnings that an agent's work would get, with what it has not committed.
pub(super) fn work_in_progress(
    remote: &Remote<'_>,
    snapshot: &Snapshot,
) -> anyhow::Result<Vec<String>> {
    let Some(work) = snapshot.work else { return Ok(Vec::new()) };
    let Some(trunk) = snapshot.branches()?.fork(work)?.trunks.first().cloned() else {
        return Ok(Vec::new());
    };
    let proposal = Proposal {
        own_branch: remote.tree.current_branch()?,
        ..by_an_agent(snapshot, work, trunk.name)
    };
    match proposal.judge(snapshot.heads.tips.clone()) {
        Ok(warnings) => Ok(warnings.iter().map(warning).collect()),
        Err(error) if code_of(&error) == Some(Code::Behind) => {
            Ok(vec![report::describe(&remote.name_in_advice(error))])
        }
        Err(error) => Err(error),
    }
}
