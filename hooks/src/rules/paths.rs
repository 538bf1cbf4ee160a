//! `guard-path`: which guarded paths does a branch update change?
//!
//! A trunk changes a path when its content there changes. Another branch does when its *own
//! changes* there do: the entries that differ both from its merge base with the nearest trunk and
//! from that trunk's tip. So merging or rebasing onto a trunk changes nothing, and only tips and
//! merge bases are ever compared.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap};

use anyhow::ensure;
use fence_common::Resource;
use fence_common::limits::{TREE_DEPTH, TREE_ENTRIES};
use gix::ObjectId;
use gix::objs::tree::EntryKind;
use sha2::{Digest, Sha256};

use super::trunks::Trunks;
use crate::repo::{Entry, Objects, Tree, Update};

/// What a commit has at each guarded path.
type Contents = Vec<Option<Entry>>;
/// A digest of a branch's own changes beneath one path. `None` if it has none.
type OwnChanges = Option<[u8; 32]>;

pub struct PathJudge<'a> {
    objects: &'a Objects,
    paths: &'a [Resource],
    contents: HashMap<ObjectId, Contents>,
}

impl<'a> PathJudge<'a> {
    pub fn new(objects: &'a Objects, paths: &'a [Resource]) -> Self {
        Self { objects, paths, contents: HashMap::new() }
    }

    /// The positions, among the guarded paths, of those that `update` changes.
    pub fn changed(&mut self, update: &Update, trunks: &Trunks<'_>) -> anyhow::Result<Vec<usize>> {
        // A trunk that does not exist yet starts as a branch of the others.
        if update.old.is_some() && trunks.includes(&update.name) {
            return Ok(differing(&self.contents(update.old)?, &self.contents(update.new)?));
        }
        let tips = trunks.tips_other_than(&update.name);
        let is_absent = vec![update.new.is_none(); self.paths.len()];
        let old = self.own_changes(update.old, &tips, &is_absent)?;
        let had_none: Vec<bool> = old.iter().map(Option::is_none).collect();
        Ok(differing(&old, &self.own_changes(update.new, &tips, &had_none)?))
    }

    fn contents(&mut self, commit: Option<ObjectId>) -> anyhow::Result<Contents> {
        let Some(commit) = commit else { return Ok(vec![None; self.paths.len()]) };
        if let Some(known) = self.contents.get(&commit) {
            return Ok(known.clone());
        }
        let root = self.objects.root(commit)?;
        let mut folders: HashMap<Option<ObjectId>, Tree> = HashMap::new();
        let mut contents = Contents::new();
        for path in self.paths {
            let mut entry = root;
            for segment in path.to_ref().split(|byte| *byte == b'/') {
                let folder = entry.filter(|entry| entry.kind == EntryKind::Tree);
                let children = match folders.entry(folder.map(|folder| folder.id)) {
                    Slot::Occupied(slot) => slot.into_mut(),
                    Slot::Vacant(slot) => slot.insert(self.objects.children(folder)?),
                };
                entry = children.get(segment).copied();
            }
            contents.push(entry);
        }
        self.contents.insert(commit, contents.clone());
        Ok(contents)
    }

    /// Where the other side has none, the first change found settles it: `first_will_do`.
    fn own_changes(
        &mut self,
        commit: Option<ObjectId>,
        trunk_tips: &[ObjectId],
        first_will_do: &[bool],
    ) -> anyhow::Result<Vec<OwnChanges>> {
        let none = vec![None; self.paths.len()];
        let Some(commit) = commit else { return Ok(none) };
        let ours = self.contents(Some(commit))?;
        let mut entries_left = TREE_ENTRIES;
        // A merge base costs a walk over every new commit, and most pushes need none: a path is
        // either as the trunk has it, or holds a file that the server has never seen.
        if let [only] = trunk_tips {
            let trunk = self.contents(Some(*only))?;
            let mut found = none;
            let mut differing = (0..ours.len()).filter(|index| ours[*index] != trunk[*index]);
            let unsettled = differing.find(|index| {
                let goal = first_will_do[*index].then_some(Goal::FirstNewFile);
                let walk = goal
                    .map(|goal| self.walk(goal, ours[*index], &[trunk[*index]], &mut entries_left));
                // An error here comes up again below.
                found[*index] = walk.and_then(Result::ok).flatten();
                found[*index].is_none()
            });
            if unsettled.is_none() {
                return Ok(found);
            }
        }
        let theirs = self.yardsticks(commit, trunk_tips)?.into_iter().map(|id| self.contents(id));
        let mut theirs: Vec<Contents> = theirs.collect::<Result<_, _>>()?;
        theirs.dedup();
        let compare = |(index, ours): (usize, Option<Entry>)| {
            let theirs: Vec<Option<Entry>> =
                theirs.iter().map(|contents| contents[index]).collect();
            self.walk(
                if first_will_do[index] { Goal::First } else { Goal::All },
                ours,
                &theirs,
                &mut entries_left,
            )
        };
        ours.into_iter().enumerate().map(compare).collect()
    }

    fn walk(
        &self,
        goal: Goal,
        ours: Option<Entry>,
        theirs: &[Option<Entry>],
        entries_left: &mut usize,
    ) -> anyhow::Result<OwnChanges> {
        let mut walk = Walk { objects: self.objects, digest: None, goal, entries_left };
        walk.compare(b"", ours, theirs, 0)?;
        Ok(walk.digest.map(|digest| digest.finalize().into()))
    }

    /// The merge bases, and the tips of the trunks that they are on. `None` is the empty commit,
    /// which stands in for the merge base of unrelated histories.
    fn yardsticks(
        &self,
        commit: ObjectId,
        tips: &[ObjectId],
    ) -> anyhow::Result<Vec<Option<ObjectId>>> {
        let bases = self.objects.merge_bases(commit, tips)?;
        if bases.is_empty() {
            return Ok([None].into_iter().chain(tips.iter().copied().map(Some)).collect());
        }
        let mut found: Vec<Option<ObjectId>> = bases.iter().copied().map(Some).collect();
        for tip in tips {
            for base in &bases {
                if tips.len() == 1 || self.objects.is_in(*base, &[*tip])? {
                    found.push(Some(*tip));
                    break;
                }
            }
        }
        Ok(found)
    }
}

fn differing<T: PartialEq>(old: &[T], new: &[T]) -> Vec<usize> {
    old.iter().zip(new).enumerate().filter(|(_, (old, new))| old != new).map(|(i, _)| i).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Goal {
    All,
    First,
    /// Content that came with this push, and so cannot be in any merge base.
    FirstNewFile,
}

/// Digests every file in which our side differs from all of theirs, skipping equal folders.
struct Walk<'a> {
    objects: &'a Objects,
    digest: Option<Sha256>,
    goal: Goal,
    entries_left: &'a mut usize,
}

impl Walk<'_> {
    fn compare(
        &mut self,
        path: &[u8],
        ours: Option<Entry>,
        theirs: &[Option<Entry>],
        depth: usize,
    ) -> anyhow::Result<()> {
        if theirs.contains(&ours) || (self.goal != Goal::All && self.digest.is_some()) {
            return Ok(());
        }
        ensure!(depth <= TREE_DEPTH, "folders are nested beyond the limit of {TREE_DEPTH}");
        let file = |entry: Option<Entry>| entry.filter(|entry| entry.kind != EntryKind::Tree);
        let is_new =
            |entry: Entry| entry.kind != EntryKind::Commit && self.objects.is_new(entry.id);
        if theirs.iter().all(|entry| file(*entry) != file(ours))
            && (self.goal != Goal::FirstNewFile || file(ours).is_some_and(is_new))
        {
            let digest = self.digest.get_or_insert_default();
            digest.update(path);
            digest.update(file(ours).map_or(0, |entry| entry.kind as u32).to_be_bytes());
            digest.update(file(ours).as_ref().map_or(&[][..], |entry| entry.id.as_bytes()));
        }
        let ours = self.objects.children(ours)?;
        let theirs = theirs.iter().map(|entry| self.objects.children(*entry));
        let theirs: Vec<Tree> = theirs.collect::<Result<_, _>>()?;
        // A name that we lack differs from all of theirs only if the first of them has it.
        let names: BTreeSet<&Vec<u8>> =
            ours.keys().chain(theirs.iter().take(1).flat_map(Tree::keys)).collect();
        ensure!(
            names.len() <= *self.entries_left,
            "more entries differ than the limit of {TREE_ENTRIES}"
        );
        *self.entries_left -= names.len();
        for name in names {
            let theirs: Vec<Option<Entry>> =
                theirs.iter().map(|tree| tree.get(name).copied()).collect();
            self.compare(
                &[path, b"/", name].concat(),
                ours.get(name).copied(),
                &theirs,
                depth + 1,
            )?;
        }
        Ok(())
    }
}
