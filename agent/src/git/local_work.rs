//! The work in this work tree that the remote does not have yet, and what it was written on.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use fence_common::Resource;
use fence_common::limits::{LOCAL_BRANCHES, REFLOG_ENTRIES};
use fence_rules::branches::{Branches, tips};
use fence_rules::bstr::{BStr, BString, ByteSlice};
use fence_rules::repo::{Ancestry, Update};
use fence_rules::{ObjectId, Rules, paths};

use super::missed::versions_of;
use super::snapshot::object_id;
use super::work_tree::{WorkTree, short_name};

/// How a reflog describes a commit that was written here, and not merely replayed by a rebase.
const WRITTEN_HERE: [&str; 2] = ["commit", "revert"];
/// An author and a date, which a commit keeps through a rebase or an amend.
const AUTHORSHIP: &str = "%at %ae";

/// For each path with local work, the commits that this work was written on top of or in.
pub type Origins = BTreeMap<BString, BTreeSet<Option<ObjectId>>>;

struct Written {
    commit: ObjectId,
    authorship: String,
    subject: String,
    is_amended: bool,
}

pub struct LocalWork<'a> {
    tree: &'a WorkTree,
    branches: &'a Branches<'a>,
    /// The commits that were written in this work tree, newest first.
    written: Vec<Written>,
    /// The branches that were checked out here, most recent first.
    visited: Vec<String>,
}

impl<'a> LocalWork<'a> {
    pub fn read(tree: &'a WorkTree, branches: &'a Branches<'a>) -> anyhow::Result<Self> {
        let most = format!("--max-count={REFLOG_ENTRIES}");
        let format = format!("--format=%H%x00{AUTHORSHIP}%x00%s%x00%gs");
        let reflog = tree.lookup(&["log", "--walk-reflogs", "--no-show-signature", &most, &format]);
        let mut work = Self { tree, branches, written: Vec::new(), visited: Vec::new() };
        for line in reflog.unwrap_or_default().lines() {
            let fields: Vec<&str> = line.splitn(4, '\0').collect();
            let [commit, authorship, subject, action] = fields[..] else { continue };
            if WRITTEN_HERE.iter().any(|start| action.starts_with(start)) {
                work.written.push(Written {
                    commit: object_id(commit)?,
                    authorship: authorship.into(),
                    subject: subject.into(),
                    is_amended: action.starts_with("commit (amend)"),
                });
            }
            let left =
                action.strip_prefix("checkout: moving from ").and_then(|rest| rest.split_once(' '));
            if let Some((name, _)) = left
                && !work.visited.iter().any(|known| known == name)
            {
                work.visited.push(name.to_owned());
            }
        }
        work.visited.truncate(LOCAL_BRANCHES);
        Ok(work)
    }

    /// The work under the paths that `rules` name: what is not committed, and the commits of HEAD.
    /// The newest stash counts too, or stashing before `acquire` would hide the work.
    pub fn origins(&self, rules: &Rules) -> anyhow::Result<Origins> {
        let head = self.tree.commit_id("HEAD");
        let mut loose: Vec<(Option<ObjectId>, Vec<BString>)> = vec![(head, self.uncommitted()?)];
        if let Some(stash) = self.tree.commit_id("refs/stash")
            && self.branches.is_recent(stash)?
            && self.was_stashed_here()
        {
            let show =
                ["stash", "show", "--include-untracked", "--name-only", "--no-renames", "-z"];
            let files = self.tree.lookup(&show).unwrap_or_default();
            loose.push((Some(stash), files.split_terminator('\0').map(BString::from).collect()));
        }
        let mut origins = Origins::new();
        for (origin, files) in loose {
            for file in files {
                for path in rules.all_paths().filter_map(|rule| rule.match_around(file.as_bstr())) {
                    origins.entry(path.to_owned()).or_default().insert(origin);
                }
            }
        }
        self.add_commits(head.as_slice(), rules, &mut origins)?;
        Ok(origins)
    }

    /// The work on the other branches that were checked out here of late.
    pub fn origins_aside(&self, rules: &Rules) -> anyhow::Result<Origins> {
        let mut origins = Origins::new();
        self.add_commits(&self.recent_branches()?, rules, &mut origins)?;
        Ok(origins)
    }

    /// All work trees of a clone share one stash. Its subject names the branch that it was made on.
    fn was_stashed_here(&self) -> bool {
        let subject = ["log", "-1", "--no-show-signature", "--format=%s", "refs/stash", "--"];
        let subject = self.tree.lookup(&subject).unwrap_or_default();
        let current = self.tree.current_branch().unwrap_or_else(|| "(no branch)".to_owned());
        let mut names = self.visited.iter().map(String::as_str).chain([short_name(&current)]);
        let place = subject.split(':').next().unwrap_or_default();
        names.any(|name| place.ends_with(&format!("n {name}")))
    }

    fn add_commits(
        &self,
        tips: &[ObjectId],
        rules: &Rules,
        origins: &mut Origins,
    ) -> anyhow::Result<()> {
        for &tip in tips {
            let update = Update { name: Resource::from_ref(b"HEAD"), old: None, new: Some(tip) };
            for path in paths::touched(self.branches, rules.all_paths(), &update)? {
                if self.has_unpushed_changes(tip, path.as_bstr())? {
                    let origin = self.origin(tip, path.as_bstr())?;
                    origins.entry(path).or_default().insert(Some(origin));
                }
            }
        }
        Ok(())
    }

    /// The files that differ from HEAD, or that git does not know yet.
    pub fn uncommitted(&self) -> anyhow::Result<Vec<BString>> {
        let status =
            ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall"];
        let listed = self.tree.output(&status)?;
        Ok(listed
            .split_terminator('\0')
            .filter_map(|line| line.get(3..))
            .map(BString::from)
            .collect())
    }

    fn recent_branches(&self) -> anyhow::Result<Vec<ObjectId>> {
        if self.visited.is_empty() {
            return Ok(Vec::new());
        }
        let listed = self.tree.output(&[
            "for-each-ref",
            "--format=%(objectname) %(refname:lstrip=2)",
            "refs/heads",
        ])?;
        let mut recent: Vec<ObjectId> = Vec::new();
        for (tip, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
            let tip = object_id(tip)?;
            if self.visited.iter().any(|visited| visited == name) && self.branches.is_recent(tip)? {
                recent.push(tip);
            }
        }
        Ok(recent)
    }

    /// The commits of `tip` that no branch of the remote has.
    pub fn unpushed_commits(&self, tip: ObjectId) -> anyhow::Result<Vec<ObjectId>> {
        let mut remote =
            Ancestry::of(tips(self.branches.trunks.iter().chain(self.branches.others()?)));
        self.branches.repository.commits_outside(&mut remote, tip)
    }

    /// A change that was rebased or squashed is still the same change, and is no new work.
    fn has_unpushed_changes(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<bool> {
        let mut changes = self.branches.unmerged_changes(Some(tip), path)?;
        if changes.is_empty() {
            return Ok(false);
        }
        let mut pushed = self.branches.merge_bases(tips(self.branches.others()?), tip)?;
        pushed.extend(tips(self.branches.active()?));
        for commit in pushed {
            let theirs = self.branches.own_changes(Some(commit), path)?;
            changes.retain(|file, change| theirs.get(file) != Some(change));
        }
        Ok(!changes.is_empty())
    }

    /// The commit in which the work of `tip` on `path` began, as it was before any rebase. Its
    /// history is all that the writer can have known.
    pub fn origin(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<ObjectId> {
        let repository = self.branches.repository;
        let mut first: Option<ObjectId> = None;
        for commit in self.unpushed_commits(tip)? {
            if self.branches.written_by(commit, path)?.is_empty() {
                continue;
            }
            if first.is_none()
                || repository.is_in(&mut Ancestry::of(Vec::from_iter(first)), commit)?
            {
                first = Some(commit);
            }
        }
        match first {
            Some(first) => self.as_first_written(first, path),
            None => Ok(tip),
        }
    }

    /// The commit from which `commit` was amended or replayed, or else `commit` itself.
    ///
    /// Unrelated commits of one second have the same authorship, so the first that also shares its
    /// subject or a file is taken. If there is none, or it was amended from another, the oldest is
    /// taken, since that has seen the least.
    fn as_first_written(&self, commit: ObjectId, path: &BStr) -> anyhow::Result<ObjectId> {
        let format = format!("--format={AUTHORSHIP}%x00%s");
        let described = self.tree.output(&[
            "log",
            "-1",
            "--no-show-signature",
            &format,
            &commit.to_string(),
        ])?;
        let (authorship, subject) = described.split_once('\0').unwrap_or_default();
        let files = self.branches.written_by(commit, path)?;
        let mut oldest: Option<ObjectId> = None;
        for earlier in self.written.iter().rev().filter(|earlier| earlier.authorship == authorship)
        {
            let its_files = self.branches.written_by(earlier.commit, path)?;
            if its_files.is_empty() {
                continue;
            }
            oldest = oldest.or(Some(earlier.commit));
            let shares_a_file = its_files.keys().any(|file| files.contains_key(file));
            if shares_a_file || earlier.subject == subject {
                if earlier.is_amended {
                    break;
                }
                return Ok(earlier.commit);
            }
        }
        Ok(oldest.unwrap_or(commit))
    }

    /// The versions of files under `path` that were written here. Their writer cannot miss them.
    pub fn own_versions(&self, path: &BStr) -> anyhow::Result<HashSet<String>> {
        let mut versions: HashSet<String> = HashSet::new();
        for Written { commit, .. } in &self.written {
            versions.extend(versions_of(&self.branches.written_by(*commit, path)?));
        }
        Ok(versions)
    }
}
