//! Judges a commit as a push is judged, for CI where there is no hook.

mod fix;

use anyhow::bail;
use fence_common::advice::shell_word;
use fence_common::{Code, Refusal, Resource, Timestamp};
use fence_rules::ObjectId;
use fence_rules::client::Proposal;
use fence_rules::file::NAME;
use serde_json::json;

use super::report::{self, Report};
use super::survey;
use crate::git::remote::{Heads, Remote, THE_CLONE, Tips};
use crate::git::snapshot::{Snapshot, unreadable};
use crate::git::{WorkTree, branch_named, short_id, short_name};
use crate::review::order::Standpoint;
use crate::session::config::Config;
use crate::session::{Session, code_of};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The commit to judge
    #[arg(default_value = "HEAD", value_name = "REV")]
    pub revision: String,
    /// What it is to be merged into [default: the remote's default branch]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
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
pub fn run(session: &Session, args: &Args, is_run_by_a_person: bool) -> anyhow::Result<Report> {
    let tree = &session.tree;
    let config = Config::read(tree, None)?;
    let Some(remote) = config.remote_to_read() else {
        bail!(Refusal::invalid("remote", "there is none, so there is nothing to check against"));
    };
    let snapshot = Snapshot::or_offline(&remote, Snapshot::fetch_whole_history)?;
    if !snapshot.has_rules_file {
        bail!(
            Refusal::invalid(NAME, "neither the default branch nor this work tree has one")
                .with_remedy("Run `git fence init`, and commit the file that it writes.")
        );
    }
    let commit = commit_named(tree, "REV", &args.revision)?;
    let (own_branch, holding) = (own_branch(&remote, &args.revision)?, session.store.read()?);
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
    let Some(given) = args.base.as_deref().or(default_branch.as_ref().map(Resource::as_str)) else {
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
    // A base that is only a commit, as a merge queue gives it, becomes a branch.
    if !tips.contains_key(&base) {
        tips.insert(base.clone(), commit_named(tree, "--base", given)?);
    }
    // With another base, the default branch is still a trunk, and no rival.
    if let Some(name) = default_branch.filter(|name| *name != base) {
        rules.trunk.push(name.as_str().parse()?);
    }
    let proposal = Proposal {
        repository: &snapshot.repository,
        rules: &rules,
        commit,
        own_branch,
        base,
        discards: discard.as_slice(),
        is_agents: args.agent,
        is_read_by_a_person: is_run_by_a_person && !args.agent,
        now: Timestamp::now(),
    };
    let report = match args.fix {
        true => fix::run(session, &source, &snapshot, &proposal, &tips),
        false => judge(&proposal, tips),
    };
    let mut report = report.map_err(|mut error| {
        if let Some(refusal) = error.downcast_mut::<Refusal>() {
            refusal.details.extend(snapshot.offline.clone());
            if source.name != remote.name {
                aim_at_the_local_trunk(refusal, &proposal.base);
            }
        }
        source.name_in_advice(unreadable(error))
    })?;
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

fn judge(proposal: &Proposal<'_>, tips: Tips) -> anyhow::Result<Report> {
    let (warnings, rules) = (proposal.judge(tips)?, proposal.rules);
    let (id, base) = (proposal.commit.to_string(), short_name(proposal.base.as_str()));
    let has_others = !(rules.guard_numbers.is_empty() && rules.guard_serial.is_empty());
    let passes =
        |names: &str| format!("{} may be merged into {base}: it passes {names}.", short_id(&id));
    let mut lines = vec![match (!rules.migrations.is_empty(), has_others) {
        (true, true) => passes("Sound, Unique and Serial"),
        (true, false) => passes("Sound"),
        (false, true) => passes("Unique and Serial"),
        (false, false) => {
            format!(
                "Nothing was checked, since {NAME} has no [[migrations]], guard-numbers or guard-serial."
            )
        }
    }];
    lines.extend(warnings.iter().map(warning));
    let json =
        json!({"commit": id, "base": base, "checked": rules.orders_work(), "warnings": warnings});
    Ok(Report::new(json, lines))
}

fn warning(refusal: &Refusal) -> String {
    format!("Warning: {}", refusal.in_one_line())
}

fn commit_named(tree: &WorkTree, field: &str, name: &str) -> anyhow::Result<ObjectId> {
    let missing = || Refusal::invalid(field, format!("{name} is not a branch or commit here"));
    Ok(tree.commit_id(name)?.ok_or_else(missing)?)
}

/// The remote's branch that `name` stands for, however it is spelt.
fn on_the_remote(remote: &Remote<'_>, name: &str) -> Resource {
    let name = name.strip_prefix("refs/remotes/").unwrap_or(name);
    let name = name.strip_prefix(&format!("{}/", remote.name)).unwrap_or(name);
    branch_named(name)
}

/// The remote's copy of the branch that is being judged, which must not count as its own rival.
fn own_branch(remote: &Remote<'_>, revision: &str) -> anyhow::Result<Option<Resource>> {
    let full_name = ["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision];
    let name = remote.tree.output(&full_name)?;
    Ok(name.starts_with("refs/").then(|| on_the_remote(remote, &name)))
}
