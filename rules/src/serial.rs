//! `guard-serial`: for what cannot be merged well, changes form one line.
//!
//! | Update that changes the path | Result |
//! |---|---|
//! | A branch, when its trunk has changed the path since their merge base | Refused; exempt users and the forge are warned |
//! | A branch's first change there, or a push to a trunk, while another open branch has changes there that it lacks | The same |
//! | The same, where that branch is itself behind its trunk there | Passes: it is no line to continue |
//! | A trunk, by the forge, to content that no branch or pull request's head has exactly | Refused: git had to combine two lines of change |
//! | Drops one's own changes, or merges the trunk in | Passes |

use fence_common::Refusal;
use fence_common::advice::pathspec;
use fence_common::text::listed;
use gix::ObjectId;
use gix::bstr::BStr;

use crate::branches::{Branch, Branches, tips};
use crate::faults::{behind, blame, file_names, tracking};
use crate::order::{Context, Findings};
use crate::paths::moves_a_trunk;
use crate::repo::{Changes, Update};

/// Judges an update that changes `path`.
pub fn judge(
    context: &Context<'_>,
    update: &Update,
    path: &BStr,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    let (branches, Some(new)) = (context.branches, update.new) else { return Ok(()) };
    let fault = if !moves_a_trunk(branches, update) {
        on_a_branch(context, update, new, path)?
    } else if context.pusher.is_forge_made {
        findings.refusals.extend(combined_by_the_forge(context, update, path)?);
        None
    } else {
        let ours = branches.repository.changed_files(update.old, update.new, path)?;
        let trunk = Branch { name: update.name.clone(), tip: new };
        beside_an_open_branch(context, update, new, &[trunk], &ours, path)?
    };
    if let Some(fault) = fault {
        context.object(fault, findings);
    }
    Ok(())
}

fn on_a_branch(
    context: &Context<'_>,
    update: &Update,
    new: ObjectId,
    path: &BStr,
) -> anyhow::Result<Option<Refusal>> {
    let branches = context.branches;
    let had = branches.unmerged_changes(update.old, path)?;
    let ours = branches.unmerged_changes(update.new, path)?;
    if has_all(&had, &ours) {
        return Ok(None);
    }
    match behind_its_trunk(branches, new, path)? {
        None if had.is_empty() => {
            beside_an_open_branch(context, update, new, &branches.fork(new)?.trunks, &ours, path)
        }
        fault => Ok(fault),
    }
}

/// Whether `changes` give every file of `wanted` the same content.
fn has_all(changes: &Changes, wanted: &Changes) -> bool {
    wanted
        .iter()
        .all(|(file, wanted)| changes.get(file).is_some_and(|change| change.after == wanted.after))
}

/// A branch that is equally near to several trunks may be meant for any, so one of them will do.
fn behind_its_trunk(
    branches: &Branches<'_>,
    new: ObjectId,
    path: &BStr,
) -> anyhow::Result<Option<Refusal>> {
    let (repository, fork) = (branches.repository, branches.fork(new)?);
    let (true, Some(trunk)) = (branches.is_behind(new, path)?, fork.trunks.first()) else {
        return Ok(None);
    };
    let missed = repository.changed_files(fork.base(), Some(trunk.tip), path)?;
    let cause = format!(
        "{} has changed {path} since this branch left it: {} ({})",
        trunk.short_name(),
        file_names(&missed),
        blame(repository, trunk.tip, path)?,
    );
    let mut remedy = build_on(trunk, path);
    if let [_, others @ ..] = fork.trunks.as_slice()
        && !others.is_empty()
    {
        let others: Vec<String> = others.iter().map(tracking).collect();
        remedy += &format!(" If it is meant for {}, use that instead.", listed(&others, 3));
    }
    Ok(Some(behind(path, cause, remedy)))
}

fn build_on(branch: &Branch, path: &BStr) -> String {
    format!(
        "Run `git fetch origin`, read `git log -p HEAD..{0} -- {1}`, and run `git merge {0}`. Where \
         that conflicts in {path}, take theirs. Then make your change to it again, on top of \
         theirs, commit, and push again.",
        tracking(branch),
        pathspec(path),
    )
}

/// `ours` are the changes that `new` makes, and `trunks` are where they are bound for.
fn beside_an_open_branch(
    context: &Context<'_>,
    update: &Update,
    new: ObjectId,
    trunks: &[Branch],
    ours: &Changes,
    path: &BStr,
) -> anyhow::Result<Option<Refusal>> {
    let (branches, repository) = (context.branches, context.branches.repository);
    for rival in context.rivals(update)? {
        let mut theirs = branches.unmerged_changes(Some(rival.tip), path)?;
        if theirs.is_empty()
            || branches.is_outdated(rival.tip, path)?
            || context.came_first(update, path, rival, path)?
        {
            continue;
        }
        let their_trunks = &branches.fork(rival.tip)?.trunks;
        let is_bound_elsewhere = !their_trunks.is_empty()
            && their_trunks.iter().all(|theirs| trunks.iter().all(|ours| ours.name != theirs.name));
        let shared = branches.own_changes(repository.merge_base(new, rival.tip)?, path)?;
        // A branch that is built on this work continues its line.
        if is_bound_elsewhere || has_all(&shared, ours) || has_all(&theirs, ours) {
            continue;
        }
        let differing = repository.changed_files(Some(new), Some(rival.tip), path)?;
        theirs.retain(|file, change| {
            differing.contains_key(file)
                && shared.get(file).is_none_or(|shared| shared.after != change.after)
        });
        if !theirs.is_empty() {
            let cause = format!(
                "{}{} has changes to {path} that this lacks: {} ({})",
                if rival.is_local() { "" } else { "the open branch " },
                rival.short_name(),
                file_names(&theirs),
                blame(repository, rival.tip, path)?,
            );
            let remedy = format!(
                "Wait until that branch is merged, ask a person to delete it, or build on it. To build on it: {}",
                build_on(rival, path)
            );
            return Ok(Some(behind(path, cause, remedy)));
        }
    }
    Ok(None)
}

fn combined_by_the_forge(
    context: &Context<'_>,
    update: &Update,
    path: &BStr,
) -> anyhow::Result<Option<Refusal>> {
    let (branches, repository) = (context.branches, context.branches.repository);
    let result = repository.entry(update.new, path)?;
    let any_has_it = |heads: Vec<ObjectId>| -> anyhow::Result<bool> {
        for head in heads {
            if repository.entry(Some(head), path)? == result {
                return Ok(true);
            }
        }
        Ok(false)
    };
    // The likeliest come first.
    if any_has_it(tips(branches.active()?))?
        || any_has_it((context.request_heads)()?)?
        || any_has_it(tips(branches.others()?.iter().chain(&branches.trunks)))?
    {
        return Ok(None);
    }
    let Some(tip) = update.old else { return Ok(None) };
    let trunk = Branch { name: update.name.clone(), tip };
    let cause = format!(
        "this would give {0} a {path} that no branch has, by changing {1} on top of what {0} has ({2})",
        trunk.short_name(),
        file_names(&repository.changed_files(update.old, update.new, path)?),
        blame(repository, tip, path)?,
    );
    let remedy = format!(
        "A change to it must be made on a branch that is up to date, and be merged as it is. In a \
         clone, on that branch: {}",
        build_on(&trunk, path)
    );
    Ok(Some(behind(path, cause, remedy)))
}
