//! Changes that a merge, a rebase or a cherry-pick has put beneath work that was written without
//! them, in the same file. Git then shows the work as if it came after, and `-X theirs` even drops
//! the other's text unseen. Whatever `acquire` has listed meanwhile, these were missed.

use std::collections::HashSet;

use fence_common::Resource;
use fence_common::limits::REFLOG_ENTRIES;
use fence_rules::ObjectId;
use fence_rules::branches::{Branch, Branches, tips};
use fence_rules::bstr::{BStr, ByteSlice};
use fence_rules::repo::{Ancestry, Changes};

use super::missed::{Missed, describe, version};
use super::snapshot::object_id;
use super::work_tree::WorkTree;

/// An author and a date, which a commit keeps through a rebase, a cherry-pick or an amend.
const FORMAT: &str = "--format=%H %at %ae %an";

/// The work that `tip` has on the branch named `own`.
pub struct Work<'a> {
    pub tree: &'a WorkTree,
    pub branches: &'a Branches<'a>,
    pub own: Option<&'a Resource>,
    pub tip: ObjectId,
}

/// A commit, and its line in [`FORMAT`] without the id.
type Authored = (ObjectId, String);

impl Work<'_> {
    /// The changes under `path` that the work has overwritten, less the versions that are `known`.
    pub fn overwritten(
        &self,
        path: &BStr,
        mut known: HashSet<String>,
    ) -> anyhow::Result<Vec<Missed>> {
        let (branches, repository) = (self.branches, self.branches.repository);
        let taken_in = self.taken_in()?;
        let mut earlier: Option<Vec<Authored>> = None;
        let mut missed: Vec<Missed> = Vec::new();
        let mut trunks = Ancestry::of(tips(&branches.trunks));
        for commit in repository.commits_outside(&mut trunks, self.tip)? {
            let files = branches.written_by(commit, path)?;
            if files.is_empty() {
                continue;
            }
            let seen = match self.own_branch()? {
                Some(own) if branches.is_in(vec![own.tip], commit)? => own.tip,
                // It is another branch's, on which this one is stacked.
                _ if branches.is_in(tips(branches.others()?), commit)? => continue,
                _ => {
                    if earlier.is_none() {
                        earlier = Some(self.earlier_commits()?);
                    }
                    self.original_of(commit, &files, earlier.as_deref().unwrap_or_default(), path)?
                }
            };
            for branch in &taken_in {
                if branches.is_in(vec![branch.tip], commit)? {
                    continue;
                }
                let base = repository.merge_base(seen, branch.tip)?;
                let unlike_seen = repository.changed_files(Some(seen), Some(branch.tip), path)?;
                let mut changes = repository.changed_files(base, Some(branch.tip), path)?;
                changes.retain(|file, change| {
                    files.contains_key(file)
                        && unlike_seen.contains_key(file)
                        && known.insert(version(file.as_bstr(), change))
                });
                missed.extend(describe(branches, branch, path, base, &changes)?);
            }
        }
        Ok(missed)
    }

    fn own_branch(&self) -> anyhow::Result<Option<&Branch>> {
        let mut all = self.branches.trunks.iter().chain(self.branches.others()?);
        Ok(all.find(|branch| Some(&branch.name) == self.own))
    }

    /// The remote's branches, each as far as the work contains it.
    fn taken_in(&self) -> anyhow::Result<Vec<Branch>> {
        let branches = self.branches;
        let mut found: Vec<Branch> = Vec::new();
        for branch in branches.trunks.iter().chain(self.own_branch()?).chain(branches.active()?) {
            if let Some(tip) = branches.merge_bases(vec![self.tip], branch.tip)?.first()
                && found.iter().all(|known| known.tip != *tip)
            {
                found.push(Branch { name: branch.name.clone(), tip: *tip });
            }
        }
        Ok(found)
    }

    fn authored(&self, arguments: &[&str]) -> anyhow::Result<Vec<Authored>> {
        let most = format!("--max-count={REFLOG_ENTRIES}");
        let log = [&["log", "--no-show-signature", FORMAT, &most][..], arguments, &["--"]].concat();
        let listed = self.tree.lookup(&log).unwrap_or_default();
        let lines = listed.lines().filter_map(|line| line.split_once(' '));
        lines.map(|(id, authorship)| Ok((object_id(id)?, authorship.to_owned()))).collect()
    }

    /// What the work may have been replayed from, oldest first: the commits that were written in any
    /// work tree of this clone, and those that its branch has on the remote.
    fn earlier_commits(&self) -> anyhow::Result<Vec<Authored>> {
        let written = ["--walk-reflogs", "--grep-reflog=^commit", "HEAD", "--branches"];
        let mut commits = self.authored(&written)?;
        if let Some(own) = self.own_branch()? {
            let mut range = vec![own.tip.to_string(), "--not".to_owned()];
            range.extend(tips(&self.branches.trunks).iter().map(ToString::to_string));
            commits.extend(self.authored(&Vec::from_iter(range.iter().map(String::as_str)))?);
        }
        commits.reverse();
        Ok(commits)
    }

    /// The commit as it was first written, which has its authorship or one of its `files` as it is.
    fn original_of(
        &self,
        commit: ObjectId,
        files: &Changes,
        earlier: &[Authored],
        path: &BStr,
    ) -> anyhow::Result<ObjectId> {
        let own_authorship =
            self.authored(&["-1", &commit.to_string()])?.pop().map(|(_, line)| line);
        for (candidate, authorship) in earlier {
            let has_its_authorship = own_authorship.as_ref() == Some(authorship);
            let is_the_same_work =
                self.branches.written_by(*candidate, path)?.iter().any(|(file, theirs)| {
                    files.get(file).is_some_and(|ours| {
                        has_its_authorship || (ours.after.is_some() && ours.after == theirs.after)
                    })
                });
            if is_the_same_work && !self.branches.is_in(vec![self.tip], *candidate)? {
                return Ok(*candidate);
            }
        }
        Ok(commit)
    }
}
