//! Judges a commit as a push is judged, for CI where there is no hook.

mod fix;

use anyhow::bail;
use fence_common::{Refusal, Resource, Timestamp};
use fence_rules::ObjectId;
use fence_rules::client::Proposal;
use fence_rules::file::NAME;
use serde_json::json;

use super::report::Report;
use crate::git::remote::{Heads, Remote, Tips};
use crate::git::snapshot::{Snapshot, unreadable};
use crate::git::{WorkTree, short_id, short_name};
use crate::session::Session;
use crate::session::config::Config;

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
    let Some(remote) = config.open_remote() else {
        bail!(Refusal::invalid("remote", "there is none, so there is nothing to check against"));
    };
    let snapshot = Snapshot::fetch_whole_history(&remote)?;
    if !snapshot.has_rules_file {
        bail!(
            Refusal::invalid(NAME, "neither the default branch nor this work tree has one")
                .with_remedy("Run `git fence init`, and commit the file that it writes.")
        );
    }
    let commit = commit_named(tree, "REV", &args.revision)?;
    let discard =
        args.discard.as_deref().map(|id| commit_named(tree, "--discard", id)).transpose()?;
    let (Heads { mut tips, default_branch }, mut rules) =
        (snapshot.heads.clone(), snapshot.rules.clone());
    let Some(given) = args.base.as_deref().or(default_branch.as_ref().map(Resource::as_str)) else {
        bail!(Refusal::invalid("--base", "give it, since the remote names no default branch"));
    };
    let base = on_the_remote(&remote, given);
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
        own_branch: own_branch(&remote, &args.revision)?,
        base,
        discards: discard.as_slice(),
        is_agents: args.agent,
        is_read_by_a_person: is_run_by_a_person && !args.agent,
        now: Timestamp::now(),
    };
    let report = match args.fix {
        true => fix::run(session, &remote, &snapshot, &proposal, &tips),
        false => judge(&proposal, tips),
    };
    report.map_err(|error| remote.name_in_advice(unreadable(error)))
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
    Resource::from_ref(format!("refs/heads/{}", short_name(name)).as_bytes())
}

/// The remote's copy of the branch that is being judged, which must not count as its own rival.
fn own_branch(remote: &Remote<'_>, revision: &str) -> anyhow::Result<Option<Resource>> {
    let full_name = ["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision];
    let name = remote.tree.output(&full_name)?;
    Ok(name.starts_with("refs/").then(|| on_the_remote(remote, &name)))
}
