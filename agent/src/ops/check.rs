//! Judges a commit by Unique and Serial with the hook's own code, for CI where there is no hook.

use std::collections::BTreeMap;

use anyhow::bail;
use fence_common::{Refusal, Resource, Timestamp};
use fence_rules::file::NAME;
use fence_rules::repo::{Refs, Repository, Update};
use fence_rules::{ObjectId, Push, Pusher, Rules, combine};
use serde_json::json;

use super::report::Report;
use crate::git::remote::Remote;
use crate::git::snapshot::{self, unreadable};
use crate::git::{WorkTree, rules_file, short_id, short_name};
use crate::session::config::Config;

/// Where the head of a trial merge is shown to the rules, as a pull request's head would be.
const REQUESTS: &str = "refs/requests";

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
    let default_branch = remote.heads()?.trunk;
    remote.fetch_whole_history()?;
    let Some(mut rules) = rules_file::read(&remote, default_branch.as_deref())? else {
        bail!(
            Refusal::invalid(NAME, "neither the default branch nor this work tree has one")
                .with_remedy("Run `git fence init`, and commit the file that it writes.")
        );
    };
    let commit = commit_named(tree, "REV", &args.revision)?;
    let discard =
        args.discard.as_deref().map(|id| commit_named(tree, "--discard", id)).transpose()?;
    let mut tips = snapshot::fetched_tips(&remote)?;
    let Some(base) = args.base.as_deref().or(default_branch.as_deref()) else {
        bail!(Refusal::invalid("--base", "give it, since the remote names no default branch"));
    };
    let base = resolve_base(&remote, &mut tips, base)?;
    // With another base, the default branch is still a trunk, and no rival.
    if let Some(name) = default_branch.filter(|name| name != base.as_str()) {
        rules.trunk.push(name.parse()?);
    }
    let subject = Subject { tree, commit, own_branch: own_branch(&remote, &args.revision), base };
    subject.judge(&rules, tips, discard).map_err(|error| {
        let mut refusal = unreadable(error);
        remote.name_in_advice(&mut refusal);
        refusal
    })?;

    let (id, base) = (commit.to_string(), short_name(subject.base.as_str()));
    let line = if rules.orders_work() {
        format!("{} may be merged into {base}: it passes Unique and Serial.", short_id(&id))
    } else {
        format!("Nothing was checked, since {NAME} has no guard-numbers and no guard-serial.")
    };
    Ok(Report::new(json!({"commit": id, "base": base, "checked": rules.orders_work()}), vec![line]))
}

fn commit_named(tree: &WorkTree, field: &str, name: &str) -> Result<ObjectId, Refusal> {
    let missing = || Refusal::invalid(field, format!("{name} is not a branch or commit here"));
    tree.commit_id(name).ok_or_else(missing)
}

/// The remote's branch that `name` stands for, however it is spelt.
fn on_the_remote(remote: &Remote<'_>, name: &str) -> Resource {
    let name = name.strip_prefix("refs/remotes/").unwrap_or(name);
    let name = name.strip_prefix(&format!("{}/", remote.name)).unwrap_or(name);
    Resource::from_ref(format!("refs/heads/{}", short_name(name)).as_bytes())
}

/// A base that is only a commit, as a merge queue gives it, is added to `tips` as a branch.
fn resolve_base(
    remote: &Remote<'_>,
    tips: &mut BTreeMap<Resource, ObjectId>,
    given: &str,
) -> Result<Resource, Refusal> {
    let name = on_the_remote(remote, given);
    if !tips.contains_key(&name) {
        tips.insert(name.clone(), commit_named(remote.tree, "--base", given)?);
    }
    Ok(name)
}

/// The remote's copy of the branch that is being judged, which must not count as its own rival.
fn own_branch(remote: &Remote<'_>, revision: &str) -> Option<Resource> {
    let full_name = ["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision];
    let name = remote.tree.lookup(&full_name).filter(|name| name.starts_with("refs/"))?;
    Some(on_the_remote(remote, &name))
}

struct Subject<'a> {
    tree: &'a WorkTree,
    commit: ObjectId,
    own_branch: Option<Resource>,
    base: Resource,
}

impl Subject<'_> {
    fn judge(
        &self,
        rules: &Rules,
        mut tips: BTreeMap<Resource, ObjectId>,
        discard: Option<ObjectId>,
    ) -> anyhow::Result<()> {
        let is_trunk = |name: &Resource| {
            *name == self.base || rules.trunk.iter().any(|glob| glob.matches(name))
        };
        let is_own = |name: &Resource| Some(name) == self.own_branch.as_ref();
        tips.retain(|name, tip| is_trunk(name) || !(is_own(name) || *tip == self.commit));
        let base_tip = tips[&self.base];
        let open = |tips: BTreeMap<Resource, ObjectId>| {
            snapshot::open(self.tree, Refs::given(Some(self.base.clone()), tips))
        };
        let repository = open(tips.clone())?;
        let parents = repository.commit(self.commit)?.parents;
        let landing = Update {
            name: self.base.clone(),
            old: parents.first().copied(),
            new: Some(self.commit),
        };

        // It has landed already, so all that is left to ask is whether it brought a number twice.
        if repository.contains(base_tip, self.commit)? {
            let rules = Rules { guard_serial: Vec::new(), ..rules.clone() };
            return judge(&repository, &rules, &[landing], &[], &[]);
        }
        let name = Resource::from_ref(b"refs/for/check");
        let proposal = Update { name, old: None, new: Some(self.commit) };
        judge(&repository, rules, &[], std::slice::from_ref(&proposal), discard.as_slice())?;

        // Another trunk can excuse a branch that may be meant for it. This one is meant for the base.
        let only_the_base = open(BTreeMap::from([(self.base.clone(), base_tip)]))?;
        judge(&only_the_base, rules, &[], &[proposal], discard.as_slice())?;

        // A forge's trial merge is up to date by its making, which would hide that its head is not.
        if let (None, [trunk, head]) = (&self.own_branch, parents.as_slice())
            && repository.contains(base_tip, *trunk)?
        {
            tips.insert(Resource::from_ref(format!("{REQUESTS}/0/head").as_bytes()), *head);
            judge(&open(tips)?, rules, &[landing], &[], &[])?;
        }
        Ok(())
    }
}

/// Judges `merges` as the forge's merge button would make them, or `proposals` as an agent's.
fn judge(
    repository: &Repository,
    rules: &Rules,
    merges: &[Update],
    proposals: &[Update],
    discards: &[ObjectId],
) -> anyhow::Result<()> {
    let pusher = Pusher { is_forge_made: !merges.is_empty(), ..Pusher::default() };
    let push = Push {
        repository,
        rules,
        reads_rules_file: false,
        updates: merges,
        proposals,
        pusher,
        has_token: false,
        discards,
        requests_folder: Some(REQUESTS),
        now: Timestamp::now(),
    };
    Ok(combine(push.examine()?.judge_order(pusher)?.refusals)?)
}
