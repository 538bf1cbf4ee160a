//! `agent-merges`: the writes that a forge may make for an agent's account, although they carry no
//! token. Each only moves work that is already in the repository, and loses no commit.

use gix::ObjectId;
use gix::bstr::{BStr, ByteSlice};

use crate::branches::{Branches, tips};
use crate::history::HistoryRule;
use crate::repo::{Changes, Update, branch_name};
use crate::rules::Rules;

/// Whether `update` merges into a trunk, updates a branch from a trunk or deletes a merged branch.
pub fn only_moves_work(
    branches: &Branches<'_>,
    rules: &Rules,
    history: &HistoryRule<'_>,
    request_heads: &[ObjectId],
    update: &Update,
) -> anyhow::Result<bool> {
    let repository = branches.repository;
    let is_trunk = branches.is_trunk(&update.name);
    if branch_name(&update.name).is_none()
        || update.old.is_none()
        || history.drops_commits(update)?
    {
        return Ok(false);
    }
    let Some(new) = update.new else { return Ok(!is_trunk) };
    let changed = repository.changed_files(update.old, update.new, "".into())?;
    let mut guarded = changed.clone();
    guarded.retain(|file, _| {
        rules.all_paths().any(|path| path.match_around(file.as_bstr()).is_some())
    });
    let has_the_guarded_files = |source: ObjectId| -> anyhow::Result<bool> {
        for (file, change) in &guarded {
            if repository.entry(Some(source), file.as_bstr())?.filter(|entry| !entry.is_folder())
                != change.after
            {
                return Ok(false);
            }
        }
        Ok(true)
    };
    // What was merged is the new tip itself after a fast-forward, and else one of its parents.
    let mut merged = repository.commit(new)?.parents;
    merged.retain(|parent| Some(*parent) != update.old);
    merged.push(new);
    if !is_trunk {
        for source in merged {
            if branches.is_in(tips(&branches.trunks), source)? {
                return has_the_guarded_files(source);
            }
        }
        return Ok(false);
    }
    let mut heads = tips(branches.others()?.iter().chain(&branches.trunks));
    // A pull request from a fork has met no rule of this repository, so it may bring nothing guarded.
    if guarded.is_empty() {
        heads.extend(request_heads);
    }
    if let Some(source) = merged.into_iter().find(|source| heads.contains(source)) {
        return has_the_guarded_files(source);
    }
    for head in heads {
        if has_the_guarded_files(head)? && is_squash_of(branches, head, &changed)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `changed` is the unmerged work of `head`. Where the trunk has changed a file too, the
/// forge has combined the two, and only the file's name can be compared.
fn is_squash_of(
    branches: &Branches<'_>,
    head: ObjectId,
    changed: &Changes,
) -> anyhow::Result<bool> {
    let work = branches.unmerged_changes(Some(head), BStr::new(""))?;
    Ok(!work.is_empty()
        && work.keys().eq(changed.keys())
        && work
            .values()
            .zip(changed.values())
            .all(|(work, landed)| work.after == landed.after || work.before != landed.before))
}
