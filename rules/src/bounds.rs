//! No limit is a trap. A push that would pass one is refused, so that the next is not refused for it.
//! A repository can still come to be over one, as when a rule is turned on later. A push that brings it
//! back under then passes, although it cannot be compared with what was there.

use std::collections::HashSet;
use std::ops::ControlFlow;

use fence_common::limits::TRUNKS;
use fence_common::{Code, Refusal, Resource};
use gix::ObjectId;
use gix::bstr::{BStr, ByteSlice};

use crate::branches::Branches;
use crate::faults::undecided;
use crate::file::{self, Found};
use crate::repo::{OverLimit, Repository, Update, branch_name, split_namespace};
use crate::{Push, Rules, paths, repo_rules};

/// Refuses `updates` if they add to the trunks and leave too many, by creating them or by a wider `trunk` in
/// the rules file. More trunks only cost more time, so a repository that has too many takes every other push.
pub fn require_few_trunks(
    push: &Push<'_>,
    rules: &Rules,
    namespace: &str,
    updates: &[&Update],
) -> Result<(), Refusal> {
    let unreadable = |error: anyhow::Error| undecided(&error);
    let mut later = rules.clone();
    if push.reads_rules_file {
        for update in
            repo_rules::replacing(push.repository, namespace, updates).map_err(unreadable)?
        {
            if let Found::Sound(file) =
                file::read(push.repository, update.new).map_err(unreadable)?
            {
                later.trunk = [push.rules.trunk.clone(), file.trunk].concat();
            }
        }
    }
    let creates_one = |update: &&Update| {
        update.old.is_none()
            && later.trunk.iter().any(|glob| glob.matches(&split_namespace(&update.name).1))
    };
    if later.trunk == rules.trunk && !updates.iter().any(creates_one) {
        return Ok(());
    }
    let under = |rules: &Rules| {
        Branches::read(push.repository, namespace, rules, push.now).map_err(unreadable)
    };
    let (before, after) = (under(rules)?, under(&later)?);
    let mut trunks: HashSet<&Resource> = after.trunks.iter().map(|trunk| &trunk.name).collect();
    for Update { name, new, .. } in updates {
        if new.is_none() {
            trunks.remove(name);
        } else if branch_name(name).is_some() && after.is_trunk(name) {
            trunks.insert(name);
        }
    }
    if trunks.len() <= TRUNKS.max(before.trunks.len()) {
        return Ok(());
    }
    let cause = format!("{} branches would match `trunk`, and the limit is {TRUNKS}", trunks.len());
    Err(Refusal::new(Code::Invalid, cause).with_remedy(
        "Have a person delete the trunks that are no longer needed, or make `trunk` narrower.",
    ))
}

/// Reads the commits that come with `updates`, since every later walk through history will.
pub fn read_new_commits(repository: &Repository, updates: &[&Update]) -> anyhow::Result<()> {
    let (objects, mut seen) = (repository.objects()?, HashSet::<ObjectId>::new());
    let branches = updates.iter().filter(|update| branch_name(&update.name).is_some());
    let mut pending: Vec<ObjectId> = branches.filter_map(|update| update.new).collect();
    while let Some(id) = pending.pop() {
        if seen.insert(id) && objects.came_with_the_push(id) {
            pending.extend(objects.commit(id)?.into_iter().flat_map(|commit| commit.parents));
        }
    }
    Ok(())
}

/// Reads the folders at `path` in which two commits differ, since others' pushes will.
pub fn read_folders(
    repository: &Repository,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
    path: &BStr,
) -> anyhow::Result<()> {
    let change = repository.compare(before, after, path)?;
    repository.objects()?.walk_changes(path, change, |_, change| {
        ControlFlow::Continue(change.after.is_some_and(|entry| entry.is_folder()))
    })?;
    Ok(())
}

/// Fails unless all that the rules guard can be read in `commit`.
pub fn read_all(branches: &Branches<'_>, commit: Option<ObjectId>) -> anyhow::Result<()> {
    let (repository, rules, Some(commit)) = (branches.repository, branches.rules(), commit) else {
        return Ok(());
    };
    repository.objects()?.peel(commit)?;
    for path in paths::differing(repository, rules.all_paths(), None, Some(commit))? {
        read_folders(repository, None, Some(commit), path.as_bstr())?;
    }
    rules.migrations.iter().try_for_each(|rule| rule.census(repository, commit).map(drop))
}

/// A warning, if `update` could not be judged for `error` only because it comes back under a limit.
/// Otherwise it is UNAVAILABLE.
pub fn excuse(
    branches: &Branches<'_>,
    update: &Update,
    error: &anyhow::Error,
) -> Result<Refusal, Refusal> {
    let was_over =
        |tip: Option<ObjectId>| read_all(branches, tip).is_err_and(|error| error.is::<OverLimit>());
    let trunk = branches.trunks.first().map(|trunk| trunk.tip);
    if error.is::<OverLimit>()
        && (update.new.is_none()
            || was_over(update.old)
            || (!paths::moves_a_trunk(branches, update) && was_over(trunk)))
        && read_all(branches, update.new).is_ok()
    {
        let cause =
            format!("{} was not compared with what it replaces, where {error}", update.name);
        return Ok(Refusal::new(Code::Unavailable, cause));
    }
    Err(undecided(error))
}
