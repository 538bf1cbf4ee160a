//! The work in this clone that no trunk has: on local branches, and in work trees, committed or not.

use std::collections::BTreeMap;

use fence_common::Resource;
use fence_rules::branches::Branches;
use fence_rules::bstr::ByteSlice;
use fence_rules::repo::Changes;
use fence_rules::{ObjectId, Rules, paths};

use super::remote::{Remote, Tips};
use super::work_tree::{WorkTree, short_name};

/// A local branch, or a work tree together with its branch.
pub struct Line {
    pub branch: Option<Resource>,
    pub tree: Option<WorkTree>,
    /// With the guarded files that its work tree has not committed.
    pub tip: ObjectId,
    /// Its unmerged changes under the rules' paths.
    pub files: Changes,
}

impl Line {
    /// The work in `tree`. `None` before its first commit.
    pub fn in_tree(tree: &WorkTree, branches: &Branches<'_>) -> anyhow::Result<Option<Self>> {
        let Some(head) = tree.commit_id("HEAD")? else { return Ok(None) };
        let tip = with_uncommitted(tree, head, branches.rules())?;
        Self::of(branches, tree.current_branch()?, Some(tree.clone()), tip).map(Some)
    }

    fn of(
        branches: &Branches<'_>,
        branch: Option<Resource>,
        tree: Option<WorkTree>,
        tip: ObjectId,
    ) -> anyhow::Result<Self> {
        let (base, mut files) = (branches.fork(tip)?.base(), Changes::new());
        for path in
            paths::differing(branches.repository, branches.rules().all_paths(), base, Some(tip))?
        {
            files.extend(branches.unmerged_changes(Some(tip), path.as_bstr())?);
        }
        Ok(Self { branch, tree, tip, files })
    }

    /// What it is called in a sentence.
    pub fn label(&self) -> Resource {
        let label = match (&self.tree, &self.branch) {
            (Some(tree), Some(branch)) if tree.name() != short_name(branch.as_str()) => {
                format!("work tree {} (branch {})", tree.name(), short_name(branch.as_str()))
            }
            (Some(tree), _) => format!("work tree {}", tree.name()),
            (None, branch) => {
                format!("local branch {}", short_name(branch.as_ref().map_or("", Resource::as_str)))
            }
        };
        Resource::from_ref(label.as_bytes())
    }

    /// Stays the same when its branch is checked out somewhere else.
    pub fn key(&self) -> String {
        self.branch.clone().unwrap_or_else(|| self.label()).to_string()
    }
}

/// `head`, and then the guarded files that `tree` has not committed.
pub fn with_uncommitted(
    tree: &WorkTree,
    head: ObjectId,
    rules: &Rules,
) -> anyhow::Result<ObjectId> {
    tree.commit_of_files(head, &tree.uncommitted_in(rules.all_paths())?)
}

/// The local branches that were pushed, and that the remote has deleted since, as after a merge.
pub fn finished(remote: &Remote<'_>, fetched: &Tips) -> anyhow::Result<Tips> {
    let (mut tips, tracked) = (remote.tree.local_branches()?, remote.remembered()?.1.tips);
    let listed = remote.tree.output(&[
        "for-each-ref",
        "--format=%(upstream:track)%(refname)",
        "refs/heads",
    ])?;
    let gone = Vec::from_iter(listed.lines().filter_map(|line| line.strip_prefix("[gone]")));
    tips.retain(|name, tip| {
        !fetched.contains_key(name)
            && (tracked.get(name) == Some(tip) || gone.contains(&name.as_str()))
    });
    Ok(tips)
}

/// Every line of the clone. That of `tree` comes first, unless it has no commit yet.
pub fn lines(tree: &WorkTree, branches: &Branches<'_>) -> anyhow::Result<Vec<Line>> {
    let mut tips: BTreeMap<Resource, ObjectId> = tree.local_branches()?;
    let mut lines = Vec::from_iter(Line::in_tree(tree, branches)?);
    // Another work tree may be damaged, or going away. Its branch still counts.
    let others = tree.siblings().into_iter().filter(|other| other.top != tree.top);
    lines.extend(others.filter_map(|other| Line::in_tree(&other, branches).ok()?));
    tips.retain(|name, _| lines.iter().all(|line| line.branch.as_ref() != Some(name)));
    for (name, tip) in tips {
        if branches.is_recent(tip)? {
            lines.push(Line::of(branches, Some(name), None, tip)?);
        }
    }
    Ok(lines)
}
