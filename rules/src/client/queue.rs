//! What a merge queue puts up for testing: a request's work, merged, squashed or rebased onto the trunk and
//! onto the requests ahead of it. Such a commit is up to date by its making, which hides that the request
//! is not. So it is judged as the forge's own step, from what it stands on.

use fence_common::Resource;
use gix::ObjectId;

use super::lines::{Content, Effect, Feature};
use crate::branches::Branches;
use crate::repo::{Authorship, Change, Repository, branch_name};

/// How the names of a queue's own branches start.
const QUEUES: [&str; 2] = ["gh-readonly-queue/", "mergify/merge-queue/"];

/// What a forge says of a commit in its queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Queued {
    /// The head of the request.
    pub head: Option<ObjectId>,
    /// The commit that it stands on.
    pub onto: Option<ObjectId>,
}

/// A commit that a forge has made of a request.
pub(super) struct Trial {
    /// The commit that it stands on.
    pub onto: ObjectId,
    /// The request's head, or else each that it may be.
    pub heads: Vec<ObjectId>,
}

/// Whether a branch is a queue's own. It holds others' work, and is nobody's rival.
pub fn is_a_queues(name: &Resource) -> bool {
    branch_name(name).is_some_and(|name| QUEUES.iter().any(|start| name.starts_with(start)))
}

impl Trial {
    /// Fills in what the forge has not said.
    pub fn of(
        branches: &Branches<'_>,
        commit: ObjectId,
        said: Queued,
    ) -> anyhow::Result<Option<Self>> {
        let repository = branches.repository;
        let mut trial = match said.head {
            Some(head) => {
                start_of(branches, commit, head)?.map(|onto| Self { onto, heads: vec![head] })
            }
            None => Self::recognise(branches, commit)?,
        };
        if trial.is_none() {
            let onto = said.onto.or(repository.commit(commit)?.parents.first().copied());
            let heads = branches.others()?.iter().map(|branch| branch.tip).collect();
            trial = onto.map(|onto| Self { onto, heads });
        }
        Ok(trial)
    }

    /// The trial that `commit` is, if it merges a branch, or does again just what one has done.
    pub fn recognise(branches: &Branches<'_>, commit: ObjectId) -> anyhow::Result<Option<Self>> {
        let (repository, mut found) = (branches.repository, None::<Self>);
        let parents = repository.commit(commit)?.parents;
        let merge = |onto: ObjectId, head: ObjectId| Some(Self { onto, heads: vec![head] });
        if let [onto, head] = parents[..]
            && branches.others()?.iter().any(|branch| branch.tip == head)
        {
            return Ok(merge(onto, head));
        }
        for branch in branches.active()?.iter().filter(|branch| !branch.is_local()) {
            if !repository.contains(commit, branch.tip)?
                && !repository.contains(branch.tip, commit)?
                && let Some(onto) = start_of(branches, commit, branch.tip)?
                && replays(branches, (onto, commit), branch.tip)?
            {
                found.get_or_insert(Self { onto, heads: Vec::new() }).heads.push(branch.tip);
            }
        }
        Ok(match parents[..] {
            [onto, head]
                if found.is_none() && branches.is_in(vec![branches.trunks[0].tip], onto)? =>
            {
                merge(onto, head)
            }
            _ => found,
        })
    }
}

/// What `commit` stands on: the first commit beneath the copies that a rebase has made of `head`, or else
/// its first parent.
fn start_of(
    branches: &Branches<'_>,
    commit: ObjectId,
    head: ObjectId,
) -> anyhow::Result<Option<ObjectId>> {
    let (repository, objects) = (branches.repository, branches.repository.objects()?);
    let own = repository.commits_beyond(vec![branches.trunks[0].tip], head)?;
    let mut own: Vec<Authorship> =
        own.into_iter().map(|id| objects.authorship(id)).collect::<anyhow::Result<_>>()?;
    for (depth, id) in repository.first_parents(commit).enumerate() {
        let (id, authorship) = id.and_then(|id| Ok((id, objects.authorship(id)?)))?;
        match own.iter().position(|it| *it == authorship) {
            Some(original) => drop(own.remove(original)),
            None if depth > 0 => return Ok(Some(id)),
            None => return Ok(repository.commit(id)?.parents.first().copied()),
        }
    }
    Ok(None)
}

/// Whether the step between two commits changes the files that `head` has changed, and the same lines.
fn replays(
    branches: &Branches<'_>,
    (from, to): (ObjectId, ObjectId),
    head: ObjectId,
) -> anyhow::Result<bool> {
    let repository = branches.repository;
    let ours = repository.changed_files(Some(from), Some(to), "".into())?;
    let theirs =
        repository.changed_files(repository.merge_base(from, head)?, Some(head), "".into())?;
    if ours.is_empty() || !ours.keys().eq(theirs.keys()) {
        return Ok(false);
    }
    for (ours, theirs) in ours.values().zip(theirs.values()) {
        if ours != theirs && lines_of(repository, ours)? != lines_of(repository, theirs)? {
            return Ok(false);
        }
    }
    Ok(true)
}

fn lines_of(repository: &Repository, change: &Change) -> anyhow::Result<Effect> {
    let objects = repository.objects()?;
    let mut effect =
        Content::read(objects, change.before)?.effect(&Content::read(objects, change.after)?);
    effect.retain(|feature, _| !matches!(feature, Feature::Order(..)));
    Ok(effect)
}
