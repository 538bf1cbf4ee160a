//! Does a rewrite keep the content of the commits that it drops, as a squash or a rebase does?
//!
//! An edit adds some lines to a file and removes others. Each of those is *kept* if
//!
//! 1. the new tip has the line as the edit left it, or
//! 2. the *keepers*, which are the new commits and those of the trunks, do the same to it as often as
//!    the dropped commits had done, whatever they do to it afterwards, or
//! 3. a later dropped commit took it back. That commit's edit must then be kept in its place.
//!
//! A file's existence and mode, the order of its lines, and the whole of a file that is not text,
//! count as lines do. A merge has edited only what none of its parents has. No merge is tried, so no
//! merge driver has a say. What is lost here is only *not proved* to be kept.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use super::lines::{Content, Effect, Feature};
use crate::branches::Branches;
use crate::paths;
use crate::repo::{Change, Entry};

/// A new file that shares this percentage of its lines with one that has gone is that file, renamed.
const RENAME_LIKENESS: usize = 50;

/// What one commit did to one file.
#[derive(Clone, Debug)]
pub struct Edit {
    /// The commit.
    pub commit: ObjectId,
    /// The file's path.
    pub file: BString,
    /// The file before and after. For a merge, the older side is the first parent's.
    pub change: Change,
}

/// One ref's move from a history to another that does not contain it.
pub struct Rewrite<'a> {
    /// The branches around it.
    pub branches: &'a Branches<'a>,
    /// The tip that is replaced.
    pub old: ObjectId,
    /// The tip that replaces it. For a ref that is deleted, that of its trunk.
    pub new: Option<ObjectId>,
    /// The commits that leave, parents first.
    pub dropped: &'a [ObjectId],
    /// The commits that stay, and that `old` lacks.
    pub keepers: &'a [ObjectId],
}

impl Rewrite<'_> {
    /// The edits of the `wanted` commits, which are among the dropped, that are not kept.
    pub fn lost(&self, wanted: &[ObjectId]) -> anyhow::Result<Vec<Edit>> {
        let dropped = Edits::of(self.branches, self.dropped)?;
        let proof = Proof { rewrite: self, keepers: OnceCell::new(), effects: RefCell::default() };
        // For each edit that must be kept, the wanted edit on whose behalf that is so.
        let mut needed: Vec<Option<usize>> = (0..dropped.all.len())
            .map(|index| wanted.contains(&dropped.all[index].commit).then_some(index))
            .collect();
        let mut lost: BTreeSet<usize> = BTreeSet::new();
        for index in 0..dropped.all.len() {
            let Some(owner) = needed[index] else { continue };
            match proof.successors(&dropped, index)? {
                Some(later) => later.into_iter().for_each(|at| _ = needed[at].get_or_insert(owner)),
                None => _ = lost.insert(owner),
            }
        }
        Ok(lost.into_iter().map(|index| dropped.all[index].clone()).collect())
    }
}

/// Those of `others` that have an edit which `commit` makes too, as it does after a squash, a copy of
/// their files, or a conflict that was settled their way.
pub(super) fn copied_by(
    branches: &Branches<'_>,
    commit: ObjectId,
    others: &[ObjectId],
) -> anyhow::Result<Vec<ObjectId>> {
    let (repository, mut copied) = (branches.repository, Vec::<ObjectId>::new());
    if others.is_empty() {
        return Ok(copied);
    }
    let (objects, ours) = (repository.objects()?, branches.written_by(commit, "".into())?);
    let files: BTreeSet<BString> = ours.keys().cloned().collect();
    let read = |change: &Change| {
        anyhow::Ok([Content::read(objects, change.before)?, Content::read(objects, change.after)?])
    };
    for &other in others {
        let [parent] = repository.commit(other)?.parents[..] else { continue };
        if !objects.has(parent) {
            continue;
        }
        for (file, theirs) in paths::files_under(repository, &files, Some(parent), Some(other))? {
            let Some(ours) = ours.get(&file) else { continue };
            let ([their_before, their_after], [before, after]) = (read(&theirs)?, read(ours)?);
            // What it added tells an edit best. What it removed may have been another version.
            let mut telling = their_before.effect(&their_after);
            let adds = telling.values().any(|growth| *growth > 0);
            telling.retain(|_, growth| (*growth > 0) == adds);
            let is_as_it_left = |content: &Content| {
                telling.keys().all(|feature| (content.count(*feature) > 0) == adds)
            };
            if is_as_it_left(&after) && !is_as_it_left(&before) {
                copied.push(other);
                break;
            }
        }
    }
    Ok(copied)
}

/// The edits of some commits, in their order.
struct Edits {
    all: Vec<Edit>,
    by_file: HashMap<BString, Vec<usize>>,
}

impl Edits {
    fn of(branches: &Branches<'_>, commits: &[ObjectId]) -> anyhow::Result<Self> {
        let mut edits = Self { all: Vec::new(), by_file: HashMap::new() };
        for &commit in commits {
            for (file, change) in branches.written_by(commit, "".into())? {
                edits.by_file.entry(file.clone()).or_default().push(edits.all.len());
                edits.all.push(Edit { commit, file, change });
            }
        }
        Ok(edits)
    }

    fn to(&self, file: &BStr) -> impl Iterator<Item = (usize, &Edit)> {
        self.by_file.get(file).into_iter().flatten().map(|index| (*index, &self.all[*index]))
    }
}

struct Proof<'a> {
    rewrite: &'a Rewrite<'a>,
    /// Most files are just as they were, and the keepers need not be read for those.
    keepers: OnceCell<Edits>,
    effects: RefCell<HashMap<(ObjectId, BString), Rc<Effect>>>,
}

/// By how many `effects` change `feature` in the direction of `growth`, in all.
fn times(effects: &[Rc<Effect>], feature: Feature, growth: i64) -> i64 {
    let each = effects.iter().filter_map(|effect| effect.get(&feature));
    each.map(|theirs| (theirs * growth.signum()).max(0)).sum()
}

impl Proof<'_> {
    /// The later edits that must be kept in place of the one at `index`. `None` if that is lost.
    fn successors(&self, dropped: &Edits, index: usize) -> anyhow::Result<Option<Vec<usize>>> {
        let Rewrite { branches, old, new, .. } = *self.rewrite;
        let (repository, edit) = (branches.repository, &dropped.all[index]);
        let file = repository.compare(Some(old), new, edit.file.as_bstr())?;
        if file.after.is_some() && (file.after == file.before || file.after == edit.change.after) {
            return Ok(Some(Vec::new()));
        }
        let name = self.name_now(edit, file)?;
        let at_the_tip = self.content(repository.entry(new, name.as_bstr())?)?;
        let (after, effect) = (self.content(edit.change.after)?, self.effect(edit)?);
        let (so_far, later): (Vec<_>, Vec<_>) =
            dropped.to(edit.file.as_bstr()).partition(|(at, _)| *at <= index);
        let done = self.effects(so_far.into_iter())?;
        let redone = self.effects(self.keepers()?.to(name.as_bstr()))?;
        let afterwards = self.effects(later.iter().copied())?;
        let is_repeated = |feature: Feature, growth: i64| after.count(feature) - growth.max(0) > 0;
        let has_other_lines =
            effect.iter().any(|(feature, growth)| !is_repeated(*feature, *growth));

        let mut successors: BTreeSet<usize> = BTreeSet::new();
        for (&feature, &growth) in effect.iter() {
            let stands = (at_the_tip.count(feature) - after.count(feature)) * growth >= 0;
            if stands || times(&redone, feature, growth) >= times(&done, feature, growth) {
                continue;
            }
            // In a squash, one commit's `}` cancels another's, so their count proves nothing.
            let may_have_cancelled = has_other_lines
                && is_repeated(feature, growth)
                && times(&done, feature, -growth) + times(&afterwards, feature, -growth) > 0;
            let takes_it_back =
                |effect: &Rc<Effect>| effect.get(&feature).is_some_and(|back| back * growth < 0);
            match afterwards.iter().position(takes_it_back) {
                _ if may_have_cancelled => {}
                Some(position) => _ = successors.insert(later[position].0),
                None => return Ok(None),
            }
        }
        // What removes the file may have renamed it, so the files that it adds are needed too.
        let removals = successors.iter().map(|at| &dropped.all[*at]);
        let removers: Vec<ObjectId> =
            removals.filter(|edit| edit.change.after.is_none()).map(|edit| edit.commit).collect();
        for (at, other) in dropped.all.iter().enumerate().filter(|_| !removers.is_empty()) {
            if other.change.before.is_none() && removers.contains(&other.commit) {
                successors.insert(at);
            }
        }
        Ok(Some(successors.into_iter().collect()))
    }

    /// What the keepers call the file of `edit`. `file` is what the two tips have under its old name.
    fn name_now(&self, edit: &Edit, file: Change) -> anyhow::Result<BString> {
        let mut best: (usize, &BString) = (RENAME_LIKENESS - 1, &edit.file);
        if file.before.is_some() && file.after.is_none() {
            let Rewrite { branches, old, .. } = *self.rewrite;
            let gone = self.content(file.before)?;
            for added in self.keepers()?.all.iter().filter(|edit| edit.change.before.is_none()) {
                if branches.repository.entry(Some(old), added.file.as_bstr())?.is_none() {
                    let likeness = gone.likeness(&self.content(added.change.after)?);
                    if likeness > best.0 || (likeness == best.0 && added.file == edit.file) {
                        best = (likeness, &added.file);
                    }
                }
            }
        }
        Ok(best.1.clone())
    }

    fn keepers(&self) -> anyhow::Result<&Edits> {
        if let Some(keepers) = self.keepers.get() {
            return Ok(keepers);
        }
        let keepers = Edits::of(self.rewrite.branches, self.rewrite.keepers)?;
        Ok(self.keepers.get_or_init(|| keepers))
    }

    fn content(&self, entry: Option<Entry>) -> anyhow::Result<Content> {
        Content::read(self.rewrite.branches.repository.objects()?, entry)
    }

    fn effects<'e>(
        &self,
        edits: impl Iterator<Item = (usize, &'e Edit)>,
    ) -> anyhow::Result<Vec<Rc<Effect>>> {
        edits.map(|(_, edit)| self.effect(edit)).collect()
    }

    /// What `edit` does, as seen from every parent of its commit.
    fn effect(&self, edit: &Edit) -> anyhow::Result<Rc<Effect>> {
        let key = (edit.commit, edit.file.clone());
        if let Some(known) = self.effects.borrow().get(&key) {
            return Ok(Rc::clone(known));
        }
        let repository = self.rewrite.branches.repository;
        let after = self.content(edit.change.after)?;
        let mut effect = self.content(edit.change.before)?.effect(&after);
        for parent in repository.commit(edit.commit)?.parents.into_iter().skip(1) {
            let before = self.content(repository.entry(Some(parent), edit.file.as_bstr())?)?;
            // A repeated line that both sides have added is more than either had, and is no edit.
            effect.retain(|feature, growth| {
                let (then, now) = (before.count(*feature), after.count(*feature));
                if *growth > 0 { then == 0 && now == *growth } else { then > 0 && now == 0 }
            });
        }
        let effect = Rc::new(effect);
        self.effects.borrow_mut().insert(key, Rc::clone(&effect));
        Ok(effect)
    }
}
