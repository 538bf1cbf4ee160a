//! Which edits on the remote's branches were not seen?

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use fence_common::Resource;
use fence_common::limits::MISSED_CHANGES;
use fence_rules::branches::{Branch, Branches, tips};
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::repo::Changes;
use fence_rules::{ObjectId, paths};

use super::record::{Edit, Missed, digest};

pub type Paths = BTreeSet<BString>;

/// What some work has seen.
#[derive(Default)]
pub struct Seen {
    /// These commits, with all their history.
    pub commits: Vec<ObjectId>,
    /// These branches, as far as they had come.
    pub tips: HashSet<ObjectId>,
    /// For each version of a file, the edits that have been seen to start from it.
    edits: HashMap<String, Vec<Edit>>,
}

impl Seen {
    pub fn add<'e>(&mut self, edits: impl IntoIterator<Item = &'e Edit>) {
        for edit in edits {
            self.edits.entry(edit.before.clone()).or_default().push(edit.clone());
        }
    }

    /// A squash or a rebase gives edits a new commit, and they are still those that were seen. But where
    /// a file has been seen to go both ways, only the very commit will do: a revert may be made twice.
    fn has(&self, edit: &Edit) -> bool {
        let from = |before: &str| self.edits.get(before).into_iter().flatten();
        from(&edit.before).any(|seen| seen == edit)
            || from("").any(|seen| seen.after == edit.after)
            || (self.leads(&edit.before, &edit.after) && !self.leads(&edit.after, &edit.before))
    }

    fn leads(&self, before: &str, after: &str) -> bool {
        let (mut pending, mut reached) = (vec![before], HashSet::<&str>::new());
        while let Some(version) = pending.pop() {
            let next =
                self.edits.get(version).into_iter().flatten().map(|edit| edit.after.as_str());
            pending.extend(next.filter(|version| reached.insert(version)));
        }
        reached.contains(after)
    }
}

/// Edits that follow one another in one file, and the two commits that they lie between.
struct Run {
    from: Option<ObjectId>,
    to: ObjectId,
    edits: Vec<Edit>,
}

/// Some guarded paths, on the remote's branches.
pub struct Survey<'a> {
    pub branches: &'a Branches<'a>,
    /// The holder's own branch. Every other that is no trunk is a rival.
    pub own: Option<&'a Resource>,
    pub paths: &'a Paths,
}

impl Survey<'_> {
    /// The edits on `lines` that are not among the `seen`. One that several have is listed once.
    pub fn unseen<'b>(
        &self,
        lines: impl IntoIterator<Item = &'b Branch>,
        mut seen: Seen,
    ) -> anyhow::Result<Vec<Missed>> {
        let (repository, mut missed) = (self.branches.repository, Vec::<Missed>::new());
        for branch in lines {
            // By their date, and the two commits that they lie between.
            let mut groups: BTreeMap<(i64, Option<ObjectId>, ObjectId), Missed> = BTreeMap::new();
            for (file, Run { from, to, edits }) in self.runs(branch, &seen)? {
                let whole =
                    Edit { before: edits[0].before.clone(), ..edits[edits.len() - 1].clone() };
                if whole.before == whole.after || seen.has(&whole) {
                    continue;
                }
                let group = match groups.entry((repository.commit(to)?.time, from, to)) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(slot) => {
                        let commit = repository.last_change(to, file.as_bstr())?;
                        slot.insert(Missed::between(
                            self.branches,
                            &branch.name,
                            from,
                            (commit, to),
                        )?)
                    }
                };
                let guarded = self.branches.rules().paths_around(&[file.clone()].into());
                group.paths.extend(guarded.iter().map(|path| Resource::from_ref(path)));
                group.add(&file);
                group.edits.extend(edits);
            }
            for mut group in groups.into_values() {
                group.digest =
                    digest(group.edits.iter().flat_map(|edit| [&edit.commit, &edit.after]));
                seen.add(&group.edits);
                missed.push(group);
            }
        }
        Ok(missed)
    }

    /// Every edit of `line` since the commits that were `seen`, but for those of the commits to `skip`.
    pub fn edits(
        &self,
        line: &Branch,
        seen: &Seen,
        skip: &[ObjectId],
    ) -> anyhow::Result<Vec<Edit>> {
        let mut edits: Vec<Edit> = Vec::new();
        for (_, commit, changes) in self.steps(line, seen, skip)? {
            edits.extend(
                changes.iter().map(|(file, change)| Edit::of(commit, file.as_bstr(), change)),
            );
        }
        Ok(edits)
    }

    /// The runs of unseen edits on one branch. A rival's count only while they are open.
    fn runs(&self, branch: &Branch, seen: &Seen) -> anyhow::Result<Vec<(BString, Run)>> {
        let (mut ended, mut open) = (Vec::<(BString, Run)>::new(), BTreeMap::<BString, Run>::new());
        for (from, to, changes) in self.steps(branch, seen, &[])? {
            for (file, change) in changes {
                let edit = Edit::of(to, file.as_bstr(), &change);
                if seen.has(&edit) {
                    ended.extend(open.remove_entry(&file));
                } else {
                    let run = open.entry(file).or_insert(Run { from, to, edits: Vec::new() });
                    run.to = to;
                    run.edits.push(edit);
                }
            }
        }
        ended.extend(open);
        if !self.branches.is_trunk(&branch.name) && Some(&branch.name) != self.own {
            let touched =
                ended.iter().filter_map(|(file, _)| paths::around(self.paths, file.as_bstr()));
            let mut unmerged = Changes::new();
            for path in BTreeSet::from_iter(touched) {
                let changes = self.branches.unmerged_changes(Some(branch.tip), path.as_bstr())?;
                if !changes.is_empty() && !self.branches.is_outdated(branch.tip, path.as_bstr())? {
                    unmerged.extend(changes);
                }
            }
            ended.retain(|(file, _)| unmerged.contains_key(file));
        }
        Ok(ended)
    }

    /// A branch's own line of commits since what was seen, oldest first: each with its first parent,
    /// and what it changed. A merge has not changed what it took as it was from a parent that was seen.
    fn steps(
        &self,
        branch: &Branch,
        seen: &Seen,
        skip: &[ObjectId],
    ) -> anyhow::Result<Vec<(Option<ObjectId>, ObjectId, Changes)>> {
        let (branches, repository) = (self.branches, self.branches.repository);
        let mut history = seen.commits.clone();
        if !branches.is_trunk(&branch.name) {
            history.splice(..0, tips(&branches.trunks));
        }
        let is_seen = |commit: ObjectId| -> anyhow::Result<bool> {
            Ok(seen.tips.contains(&commit) || branches.is_in(history.clone(), commit)?)
        };
        let mut steps: Vec<(Option<ObjectId>, ObjectId, Changes)> = Vec::new();
        let mut next = Some(branch.tip).filter(|_| !self.paths.is_empty());
        while let Some(commit) = next
            && !is_seen(commit)?
        {
            let parents = repository.commit(commit)?.parents;
            let objects = repository.objects()?;
            next = parents.first().copied().filter(|parent| objects.has(*parent));
            if steps.len() == MISSED_CHANGES || next.is_none() {
                next = branches.merge_bases(history.clone(), commit)?.first().copied();
            }
            if skip.contains(&commit) {
                continue;
            }
            let mut changes = paths::files_under(repository, self.paths, next, Some(commit))?;
            for &parent in parents.iter().skip(1) {
                if !changes.is_empty() && is_seen(parent)? {
                    let unlike =
                        paths::files_under(repository, self.paths, Some(parent), Some(commit))?;
                    changes.retain(|file, _| unlike.contains_key(file));
                }
            }
            steps.push((next, commit, changes));
        }
        steps.reverse();
        Ok(steps)
    }
}
