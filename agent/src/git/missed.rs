//! Which changes to a path has someone not seen?

use std::collections::HashSet;

use fence_common::Resource;
use fence_common::limits::MISSED_FILES;
use fence_common::text::clipped;
use fence_rules::ObjectId;
use fence_rules::branches::{Branch, Branches};
use fence_rules::bstr::{BStr, ByteSlice};
use fence_rules::repo::{Change, Changes};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const AUTHOR_BYTES: usize = 100;

/// What someone knows of a path.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    /// These commits, with all their history.
    pub commits: Vec<ObjectId>,
    /// These [versions](version) of files, wherever they turn up. A squash or a rebase gives a
    /// change a new commit, and it is still the change that was seen.
    pub versions: HashSet<String>,
}

/// What one branch has under one path that was not seen.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Missed {
    pub path: Resource,
    pub branch: String,
    /// The commit that last changed the first of the files, and its author.
    pub commit: String,
    pub author: String,
    /// The two commits whose diff shows the changes.
    pub from: String,
    pub to: String,
    /// The first of the files, and how many there are in all.
    pub files: Vec<String>,
    pub file_count: usize,
    /// The [versions](version) of those files.
    #[serde(default)]
    pub versions: Vec<String>,
    /// Stands for the versions of all the files.
    pub digest: String,
}

/// A short hash of `parts`, in hexadecimal.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hex::encode(&hasher.finalize()[..6])
}

/// Stands for `file` with the content that `change` gives it.
pub fn version(file: &BStr, change: &Change) -> String {
    let content = change.after.map(|entry| format!("{:o} {}", entry.kind as u16, entry.id));
    digest([file.as_bytes(), content.unwrap_or_default().as_bytes()])
}

pub fn versions_of(changes: &Changes) -> impl Iterator<Item = String> {
    changes.iter().map(|(file, change)| version(file.as_bstr(), change))
}

/// The versions that `commit` has of its own under `path`, including those of a branch that it is
/// stacked on.
pub fn versions_in(
    branches: &Branches<'_>,
    commit: Option<ObjectId>,
    path: &BStr,
) -> anyhow::Result<Vec<String>> {
    let changes = branches.own_changes(commit, path)?;
    Ok(versions_of(&changes).collect())
}

/// The changes under `path` on the trunks, on open branches and on the branch named `own`, less
/// those that were `seen`. A change that several branches have is listed once.
pub fn find(
    branches: &Branches<'_>,
    path: &BStr,
    seen: &Seen,
    own: Option<&Resource>,
) -> anyhow::Result<Vec<Missed>> {
    let is_own = |branch: &&Branch| Some(&branch.name) == own;
    let own_branch = branches.others()?.iter().filter(is_own);
    let rivals = branches.active()?.iter().filter(|branch| !is_own(branch));
    let mut known = seen.versions.clone();
    let mut missed: Vec<Missed> = Vec::new();
    for branch in branches.trunks.iter().chain(own_branch).chain(rivals) {
        let (base, mut changes) = since_seen(branches, branch, path, seen, is_own(&branch))?;
        changes.retain(|file, change| !known.contains(&version(file.as_bstr(), change)));
        known.extend(versions_of(&changes));
        missed.extend(describe(branches, branch, path, base, &changes)?);
    }
    Ok(missed)
}

/// The last commit of `branch` that was seen, and what the branch has done under `path` since.
fn since_seen(
    branches: &Branches<'_>,
    branch: &Branch,
    path: &BStr,
    seen: &Seen,
    is_own: bool,
) -> anyhow::Result<(Option<ObjectId>, Changes)> {
    let is_trunk = branches.is_trunk(&branch.name);
    let mut unmerged = branches.unmerged_changes(Some(branch.tip), path)?;
    if unmerged.is_empty() && !is_trunk && !is_own {
        return Ok((None, unmerged));
    }
    let bases = branches.merge_bases(seen.commits.clone(), branch.tip)?;
    let base = bases.first().copied();
    let bases: Vec<Option<ObjectId>> = bases.into_iter().map(Some).collect();
    let mut changes = branches.repository.files_unlike(branch.tip, &bases, path)?;
    if is_own {
        // Taking out what the holder had pushed is a change too, although it leaves nothing unmerged.
        unmerged.extend(branches.own_changes(base, path)?);
    }
    if !is_trunk {
        changes.retain(|file, _| unmerged.contains_key(file));
    }
    Ok((base, changes))
}

/// `changes` are what `branch` has done under `path` since `base`. `None` if there are none.
pub fn describe(
    branches: &Branches<'_>,
    branch: &Branch,
    path: &BStr,
    base: Option<ObjectId>,
    changes: &Changes,
) -> anyhow::Result<Option<Missed>> {
    let Some(first) = changes.keys().next() else { return Ok(None) };
    let commit = branches.repository.last_change(branch.tip, first.as_bstr())?;
    let author = branches.repository.objects()?.author(commit)?;
    let versions: Vec<String> = versions_of(changes).collect();
    Ok(Some(Missed {
        path: Resource::from_ref(path),
        branch: branch.short_name().to_owned(),
        commit: commit.to_string(),
        author: clipped(&author, AUTHOR_BYTES).into_owned(),
        from: base.unwrap_or(branch.tip.kind().empty_tree()).to_string(),
        to: branch.tip.to_string(),
        files: changes.keys().take(MISSED_FILES).map(ToString::to_string).collect(),
        file_count: changes.len(),
        digest: digest(&versions),
        versions: versions.into_iter().take(MISSED_FILES).collect(),
    }))
}
