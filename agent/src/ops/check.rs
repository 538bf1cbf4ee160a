//! Judges a commit as a push is judged, for CI where there is no hook.

use anyhow::bail;
use fence_common::{Refusal, Resource, Timestamp};
use fence_rules::ObjectId;
use fence_rules::client::Proposal;
use fence_rules::file::NAME;
use serde_json::json;

use super::report::Report;
use crate::git::remote::{Heads, Remote};
use crate::git::snapshot::{Snapshot, unreadable};
use crate::git::{WorkTree, short_id, short_name};
use crate::session::config::Config;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The commit to judge
    #[arg(default_value = "HEAD", value_name = "REV")]
    pub revision: String,
    /// What it is to be merged into [default: the remote's default branch]
    #[arg(long, value_name = "REF")]
    pub base: Option<String>,
    /// Let it edit, rename or remove migrations that have landed. Name the trunk's present tip
    #[arg(long, value_name = "ID")]
    pub discard: Option<String>,
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    let config = Config::read(tree, None)?;
    let Some(remote) = config.open_remote() else {
        bail!(Refusal::invalid("remote", "there is none, so there is nothing to check against"));
    };
    let Snapshot { heads, repository, mut rules, has_rules_file, .. } =
        Snapshot::fetch_whole_history(&remote)?;
    if !has_rules_file {
        bail!(
            Refusal::invalid(NAME, "neither the default branch nor this work tree has one")
                .with_remedy("Run `git fence init`, and commit the file that it writes.")
        );
    }
    let commit = commit_named(tree, "REV", &args.revision)?;
    let discard =
        args.discard.as_deref().map(|id| commit_named(tree, "--discard", id)).transpose()?;
    let Heads { mut tips, default_branch } = heads;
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
    let (own_branch, discards) = (own_branch(&remote, &args.revision)?, discard.as_slice());
    let (repository, rules, now) = (&repository, &rules, Timestamp::now());
    let proposal = Proposal { repository, rules, commit, own_branch, base, discards, now };
    proposal.judge(tips).map_err(|error| remote.name_in_advice(unreadable(error)))?;

    let (id, base) = (commit.to_string(), short_name(proposal.base.as_str()));
    let line = if rules.orders_work() {
        format!("{} may be merged into {base}: it passes Unique and Serial.", short_id(&id))
    } else {
        format!("Nothing was checked, since {NAME} has no guard-numbers and no guard-serial.")
    };
    Ok(Report::new(json!({"commit": id, "base": base, "checked": rules.orders_work()}), vec![line]))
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
