//! `guard-path`: which guarded paths does a branch update change?
//!
//! A trunk changes a path when its content there changes. Another branch does when its
//! [own changes](crate::branches) there do. A new branch may start from other branches and keep
//! their changes, without changing anything itself.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use anyhow::ensure;
use fence_common::limits::MATCHED_PATHS;
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use crate::branches::{Branches, tips};
use crate::patterns::PathPattern;
use crate::repo::{Changes, OverLimit, Repository, Update, join};

/// How many new commits are looked at to see whether they only extend a branch.
const EXTENSION_COMMITS: usize = 32;

/// The paths that `patterns` match and in which two commits differ.
pub fn differing<'p>(
    repository: &Repository,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
) -> anyhow::Result<BTreeSet<BString>> {
    let found = all_differing(repository, patterns, before, after)?;
    ensure!(
        found.len() <= MATCHED_PATHS,
        OverLimit(format!("more guarded paths differ than the limit of {MATCHED_PATHS}"))
    );
    Ok(found)
}

/// The paths that `patterns` match in a commit. They may have come by many updates, so the limit for one
/// does not hold.
pub fn matching<'p>(
    repository: &Repository,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    commit: Option<ObjectId>,
) -> anyhow::Result<BTreeSet<BString>> {
    all_differing(repository, patterns, None, commit)
}

fn all_differing<'p>(
    repository: &Repository,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
) -> anyhow::Result<BTreeSet<BString>> {
    let patterns: Vec<&PathPattern> = patterns.into_iter().collect();
    let mut found: BTreeSet<BString> = BTreeSet::new();
    if patterns.is_empty() {
        return Ok(found);
    }
    let tops = repository.compare(before, after, "".into())?;
    repository.objects()?.walk_changes("".into(), tops, |path, _| {
        if path.is_empty() {
            return ControlFlow::Continue(true);
        }
        let mut goes_on = false;
        for pattern in &patterns {
            match pattern.match_around(path) {
                Some(matched) => drop(found.insert(matched.to_owned())),
                None => goes_on |= pattern.may_match_inside(path),
            }
        }
        ControlFlow::Continue(goes_on)
    })?;
    Ok(found)
}

/// Whether the update only puts a few new commits, none of them a merge, on top of the old tip. The
/// merge base then stays where it is.
fn only_extends(repository: &Repository, update: &Update) -> anyhow::Result<bool> {
    let (Some(old), Some(mut commit)) = (update.old, update.new) else { return Ok(false) };
    let objects = repository.objects()?;
    for _ in 0..EXTENSION_COMMITS {
        let parents = objects.commit(commit)?.map(|commit| commit.parents).unwrap_or_default();
        match parents[..] {
            [parent] if objects.is_new(commit) => commit = parent,
            _ => return Ok(false),
        }
        if commit == old {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether the update moves a trunk that exists. One that does not starts as a branch of the others.
pub fn moves_a_trunk(branches: &Branches<'_>, update: &Update) -> bool {
    update.old.is_some() && branches.is_trunk(&update.name)
}

/// The paths that `patterns` match and that `update` may change. Few others are among them.
pub fn touched<'p>(
    branches: &Branches<'_>,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    update: &Update,
) -> anyhow::Result<BTreeSet<BString>> {
    let (repository, patterns) = (branches.repository, Vec::from_iter(patterns));
    if patterns.is_empty() || moves_a_trunk(branches, update) || only_extends(repository, update)? {
        return differing(repository, patterns, update.old, update.new);
    }
    let mut found: BTreeSet<BString> =
        patterns.iter().filter_map(|pattern| pattern.literal()).collect();
    let globs: Vec<&PathPattern> =
        patterns.into_iter().filter(|pattern| pattern.literal().is_none()).collect();
    if !globs.is_empty() {
        for tip in update.old.into_iter().chain(update.new) {
            let base = branches.fork(tip)?.base();
            found.extend(differing(repository, globs.iter().copied(), base, Some(tip))?);
        }
    }
    Ok(found)
}

/// The same, but for a new trunk all that it has: no trunk may ever have been as it is.
pub(crate) fn to_judge<'p>(
    branches: &Branches<'_>,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    update: &Update,
) -> anyhow::Result<BTreeSet<BString>> {
    match update.old.is_none() && branches.is_trunk(&update.name) {
        true => matching(branches.repository, patterns, update.new),
        false => touched(branches, patterns, update),
    }
}

/// Whether `update` changes `path`.
pub fn changes(branches: &Branches<'_>, update: &Update, path: &BStr) -> anyhow::Result<bool> {
    let repository = branches.repository;
    if moves_a_trunk(branches, update) {
        let content = repository.compare(update.old, update.new, path)?;
        return Ok(content.before != content.after);
    }
    // Content that came with this push is on no other branch, which spares the walk to a merge base.
    let known = update.old.or(branches.trunks.first().map(|trunk| trunk.tip));
    if repository.objects()?.has_new_file(repository.compare(known, update.new, path)?)? {
        return Ok(true);
    }
    let (old, new) =
        (branches.own_changes(update.old, path)?, branches.own_changes(update.new, path)?);
    // What they replace counts too: keeping one's own text in a merge throws away the trunk's.
    if old == new {
        return Ok(false);
    }
    match (update.old, update.new) {
        (None, Some(tip)) if !branches.is_trunk(&update.name) => {
            Ok(!is_inherited(branches, tip, new, path)?)
        }
        _ => Ok(true),
    }
}

/// Whether all of `changes` are those of the branches that `tip` is stacked on.
fn is_inherited(
    branches: &Branches<'_>,
    tip: ObjectId,
    mut changes: Changes,
    path: &BStr,
) -> anyhow::Result<bool> {
    for start in branches.merge_bases(tips(branches.others()?), tip)? {
        let theirs = branches.own_changes(Some(start), path)?;
        changes.retain(|file, change| theirs.get(file) != Some(change));
    }
    Ok(changes.is_empty())
}

/// The paths that `patterns` match and that `update` changes.
pub fn changed<'p>(
    branches: &Branches<'_>,
    patterns: impl IntoIterator<Item = &'p PathPattern>,
    update: &Update,
) -> anyhow::Result<BTreeSet<BString>> {
    let mut found: BTreeSet<BString> = BTreeSet::new();
    for path in touched(branches, patterns, update)? {
        if changes(branches, update, path.as_bstr())? {
            found.insert(path);
        }
    }
    Ok(found)
}

/// The one of `paths` that `file` is, or lies in. Of several it is the outermost.
pub fn around<'p>(paths: &'p BTreeSet<BString>, file: &BStr) -> Option<&'p BString> {
    let mut ends = file.find_iter("/").chain([file.len()]);
    ends.find_map(|end| paths.get(file[..end].as_bstr()))
}

/// The files at or beneath any of `paths` that differ between two commits, found in one walk.
pub fn files_under(
    repository: &Repository,
    paths: &BTreeSet<BString>,
    before: Option<ObjectId>,
    after: Option<ObjectId>,
) -> anyhow::Result<Changes> {
    let (objects, mut tops) = (repository.objects()?, Changes::new());
    objects.walk_changes(
        "".into(),
        repository.compare(before, after, "".into())?,
        |path, change| {
            if paths.contains(path) {
                tops.insert(path.to_owned(), change);
                return ControlFlow::Continue(false);
            }
            let folder = join(path, "".into());
            let next = paths.range::<BString, _>(&folder..).next();
            ControlFlow::Continue(next.is_some_and(|next| next.starts_with(&folder)))
        },
    )?;
    let mut files = Changes::new();
    for (path, change) in tops {
        files.extend(objects.changed_files(path.as_bstr(), change)?);
    }
    Ok(files)
}
