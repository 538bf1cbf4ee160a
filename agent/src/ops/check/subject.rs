//! Works out what is to be judged, and against what: from the flags, then the job, then the clone.

use anyhow::bail;
use fence_common::advice::shell_word;
use fence_common::{Code, Refusal, Resource};
use fence_rules::ObjectId;
use fence_rules::branches::Branches;
use fence_rules::client::queue::{Queued, is_a_queues};
use fence_rules::file::{self, Found};

use super::job::{Job, Service};
use crate::git::remote::Remote;
use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, branch_named};
use crate::session::config::Config;

/// GitLab lets a job read what its user may. The token stays in the environment, and off the command line.
const JOB_TOKEN: &str =
    "!f() { echo username=gitlab-ci-token; echo \"password=$CI_JOB_TOKEN\"; }; f";

/// The repository that the work is bound for. `given` is the name of a remote, or an address.
pub fn remote<'a>(
    config: &'a Config,
    given: Option<&str>,
    job: &Job,
) -> anyhow::Result<Remote<'a>> {
    let own = config.remote_to_read();
    let is_a_clone_of = |fork: &str| {
        let place = |url: &str| {
            url.rsplit('@')
                .next()
                .unwrap_or(url)
                .rsplit("://")
                .next()
                .unwrap_or(url)
                .trim_end_matches(".git")
                .to_owned()
        };
        own.as_ref()
            .and_then(|own| config.url_of(&own.name))
            .is_none_or(|url| place(&url) == place(fork))
    };
    let parent = job
        .fork
        .as_ref()
        .filter(|(_, fork)| job.service == Some(Service::Gitlab) || is_a_clone_of(fork));
    let Some(address) = given.or(parent.map(|(parent, _)| parent.as_str())) else {
        return Ok(own.ok_or_else(|| {
            Refusal::invalid("remote", "there is none, so there is nothing to check against")
        })?);
    };
    let remotes = config.remotes();
    if let Some(name) = remotes
        .iter()
        .find(|name| **name == address || config.url_of(name).as_deref() == Some(address))
    {
        return Ok(config.remote_named(name));
    }
    if !address.contains([':', '/']) {
        bail!(Refusal::invalid(
            "--remote",
            "it is neither one that `git remote` lists, nor an address"
        ));
    }
    // An address may hold a password, so messages use a name.
    let name = if remotes.contains("upstream") { "fence-upstream" } else { "upstream" };
    let is_on_gitlab = given.is_none() && job.service == Some(Service::Gitlab);
    Ok(Remote {
        address: address.to_owned(),
        settings: Vec::from_iter(
            is_on_gitlab.then(|| format!("credential.{address}.helper={JOB_TOKEN}")),
        ),
        is_fully_tracked: true,
        laptop: None,
        ..config.remote_named(name)
    })
}

/// The remote, with the whole history of its branches and of HEAD.
pub fn fetch(config: &Config, remote: &Remote<'_>) -> anyhow::Result<Snapshot> {
    // Only a fork has the rest of its own commits.
    if let Some(own) =
        config.remote_to_read().filter(|own| own.name != remote.name && own.tree.is_shallow())
    {
        own.fetch(&["--unshallow"])?;
    }
    Snapshot::or_offline(remote, Snapshot::fetch_whole_history)
}

pub struct Subject {
    pub commit: ObjectId,
    /// The remote's copy of its branch, which must not count as its own rival.
    pub own_branch: Option<Resource>,
    /// The name of what it is to be merged into, if anyone has said.
    pub base: Option<String>,
    pub queued: Option<Queued>,
}

impl Subject {
    /// `job` counts only for HEAD.
    pub fn find(
        remote: &Remote<'_>,
        snapshot: &Snapshot,
        revision: &str,
        job: &Job,
    ) -> anyhow::Result<Self> {
        let (tree, tips) = (remote.tree, &snapshot.heads.tips);
        let none = Job::default();
        let job = if revision == "HEAD" { job } else { &none };
        let revision = job.revision.as_deref().unwrap_or(revision);
        let mut commit = commit_named(tree, "REV", revision)?;
        let queues =
            Vec::from_iter(tips.iter().filter(|(name, tip)| **tip == commit && is_a_queues(name)));
        let by_name = queues.iter().find_map(|(name, _)| Job::in_githubs_queue(name.as_str()));
        let job = by_name.as_ref().filter(|_| !job.is_queued).unwrap_or(job);

        let known = |id: &Option<String>| {
            anyhow::Ok(id.as_deref().map(|id| tree.commit_id(id)).transpose()?.flatten())
        };
        let head = || match (known(&job.head)?, &job.head_ref) {
            // Without it, the request is looked for among the branches.
            (None, Some(name)) => anyhow::Ok(remote.fetch_one(name).ok().flatten()),
            (head, _) => Ok(head),
        };
        let base = job.base.clone();
        if job.is_queued || !queues.is_empty() {
            let queued = Some(Queued { head: head()?, onto: known(&job.onto)? });
            return Ok(Self { commit, own_branch: None, base, queued });
        }
        let own_branch = match &job.branch {
            Some(name) => Some(branch_named(name)),
            None if job.service.is_some() && (job.fork.is_some() || job.head.is_some()) => None,
            None => own_branch(remote, revision, commit)?,
        };
        // A job may check out a trial merge of the request, or only its base. The request itself is judged, unless
        // the merge has broken the rules file.
        let parents = snapshot.repository.commit(commit)?.parents;
        let base_tip = base.as_deref().and_then(|name| tips.get(&branch_named(name)));
        let is_in_the_base =
            |id: ObjectId| base_tip.map_or(Ok(false), |tip| snapshot.repository.contains(*tip, id));
        if is_in_the_base(commit)? && job.head.is_some() {
            commit = head()?
                .ok_or_else(|| Refusal::unavailable("cannot fetch the head of the request"))?;
        } else if let [onto, head] = parents[..]
            && is_in_the_base(onto)?
            && (known(&job.head)? == Some(head)
                || own_branch.as_ref().and_then(|name| tips.get(name)) == Some(&head))
            && !matches!(file::read(&snapshot.repository, Some(commit))?, Found::Broken(_))
        {
            commit = head;
        }
        Ok(Self { commit, own_branch, base, queued: None })
    }
}

/// A job on a branch or a tag does not know where that is bound. It is taken to be for the nearest trunk, or to be one.
pub fn likeliest_base(
    branches: &Branches<'_>,
    commit: ObjectId,
    branch: Option<&Resource>,
) -> anyhow::Result<Option<Resource>> {
    let itself = branches.trunks.iter().find(|trunk| Some(&trunk.name) == branch);
    Ok(itself.or(branches.fork(commit)?.trunks.first()).map(|trunk| trunk.name.clone()))
}

/// Has a refusal's advice lead to `remote`, which is not the one that its reader's clone would choose.
pub fn aim_at(remote: &Remote<'_>, config: &Config, refusal: &mut Refusal) {
    let (Some(remedy), Code::Behind) = (&mut refusal.remedy, refusal.code) else { return };
    let (fix, name) = ("git fence check --fix", shell_word(remote.name.as_bytes()));
    *remedy = remedy.replace(fix, &format!("{fix} --remote {name}"));
    if config.url_of(&remote.name).is_none() {
        let address = match remote.address.split_once("://").zip(remote.address.rsplit_once('@')) {
            Some(((scheme, _), (_, host))) if scheme.starts_with("http") => {
                format!("{scheme}://{host}")
            }
            _ => remote.address.clone(),
        };
        let add = format!("git remote add {name} {}", shell_word(address.as_bytes()));
        *remedy = format!("Unless your clone has that remote, run `{add}`. {remedy}");
    }
}

pub fn commit_named(tree: &WorkTree, field: &str, name: &str) -> anyhow::Result<ObjectId> {
    let missing = || Refusal::invalid(field, format!("{name} is not a branch or commit here"));
    Ok(tree.commit_id(name)?.ok_or_else(missing)?)
}

/// The remote's branch that `name` stands for, however it is spelt.
pub fn on_the_remote(remote: &Remote<'_>, name: &str) -> Resource {
    let name = name.strip_prefix("refs/remotes/").unwrap_or(name);
    let name = name.strip_prefix(&format!("{}/", remote.name)).unwrap_or(name);
    branch_named(name)
}

fn own_branch(
    remote: &Remote<'_>,
    revision: &str,
    commit: ObjectId,
) -> anyhow::Result<Option<Resource>> {
    let full_name = ["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision];
    let name = remote.tree.output(&full_name)?;
    if name.starts_with("refs/") {
        return Ok(Some(on_the_remote(remote, &name)));
    }
    // A commit that is the tip of a local branch is that branch's.
    let at_it = remote.tree.local_branches()?.into_iter().find(|(_, tip)| *tip == commit);
    Ok(at_it.map(|(name, _)| name))
}
