//! May a push take commits off a ref? The first row that fits a commit decides.
//!
//! | A commit that would leave | Fate |
//! |---|---|
//! | The local branch never had it, and it touches none of the holder's files or granted paths | It must be pulled |
//! | Its content is [proved to stay](super::rewrite), and the ref is no trunk | It may go |
//! | It was first written in this work tree, and the ref is no trunk under version 2 | It may go |
//! | Any other | It would be lost |

use std::collections::BTreeSet;

use fence_common::Resource;
use fence_common::limits::REPLACED_COMMITS;
use gix::ObjectId;
use gix::bstr::BString;

use super::journal::Journal;
use super::outgoing::{Outgoing, is_tag};
use super::rewrite::{Edit, Rewrite, copied_by};
use crate::branches::tips;
use crate::repo::{Ancestry, Authorship, Update};

/// What the pusher's side knows, and the repository does not.
pub struct Pushing<'a> {
    /// What was made in its work tree.
    pub journal: &'a Journal<'a>,
    /// The commits that the local branch has been at.
    pub had: &'a [ObjectId],
    /// The user's tracking refs, which outlast a branch that was copied from and then deleted.
    pub fetched: &'a [ObjectId],
    /// What the holder has a grant on.
    pub granted: &'a [Resource],
    /// Commits that were made here, and are all that is left of someone else's.
    pub borrowed: &'a [ObjectId],
    /// Whether a commit that was written here shows signs of another agent in the same work tree.
    pub is_anothers: &'a dyn Fn(ObjectId) -> anyhow::Result<bool>,
}

/// What becomes of an update that does not contain the tip that it replaces.
pub enum Fate {
    /// It loses nothing.
    Passes {
        /// Whether any commit is on no ref afterwards.
        drops_commits: bool,
        /// Whether those are all the work tree's own, so that no other ref had a say.
        are_all_own: bool,
        /// The commits that were made here, and that now hold the content of others'.
        borrowed: Vec<ObjectId>,
    },
    /// It lacks this many commits that the local branch never had.
    Lacks(usize),
    /// These commits would be lost, parents first, each with the files in which that is so.
    Loses(Vec<(ObjectId, BTreeSet<BString>)>),
}

impl Outgoing<'_> {
    /// Judges `update`, which [replaces](Self::replaced_by) the tip `old`.
    pub fn fate(
        &self,
        update: &Update,
        old: ObjectId,
        pushing: &Pushing<'_>,
    ) -> anyhow::Result<Fate> {
        let (branches, repository) = (self.branches, self.branches.repository);
        let objects = repository.objects()?;
        let Some(old) = objects.has(old).then(|| objects.peel(old)).transpose()?.flatten() else {
            return Ok(Fate::Loses(Vec::new()));
        };
        let (new, is_trunk) = (Vec::from_iter(update.new), branches.is_trunk(&update.name));
        let staying =
            if is_trunk { new.clone() } else { [new.clone(), self.staying(update)?].concat() };
        let dropped = repository.commits_beyond(staying.clone(), old)?;
        // To delete a ref, one need not have had it.
        let mut never_had: BTreeSet<ObjectId> = BTreeSet::new();
        if update.new.is_some() {
            never_had.extend(repository.commits_beyond([&new, pushing.had].concat(), old)?);
        }
        let owner = Owner::of(self, update, old, pushing)?;

        let mut at_stake: Vec<ObjectId> = Vec::new();
        for &commit in &dropped {
            let may_go = match (never_had.contains(&commit), is_trunk) {
                (false, false) => owner.began(commit)?,
                (false, true) => !branches.rules().is_version_2 && owner.surely_wrote(commit)?,
                (true, false) => owner.is_touched_by(commit)? && owner.surely_wrote(commit)?,
                (true, true) => false,
            };
            at_stake.extend((!may_go).then_some(commit));
        }
        let mut keepers: BTreeSet<ObjectId> = BTreeSet::new();
        for tip in staying.iter().filter(|_| !at_stake.is_empty()) {
            keepers.extend(repository.commits_beyond(vec![old], *tip)?);
        }
        let (keepers, tip) = (
            Vec::from_iter(keepers),
            update.new.or(tips(&branches.fork(old)?.trunks).first().copied()),
        );
        let rewrite = Rewrite { branches, old, new: tip, dropped: &dropped, keepers: &keepers };
        let mut lost: Vec<(ObjectId, BTreeSet<BString>)> = Vec::new();
        if is_trunk || is_tag(&update.name) || dropped.len() > REPLACED_COMMITS {
            for commit in &at_stake {
                lost.push((*commit, branches.files_of(*commit)?));
            }
        } else if !at_stake.is_empty() {
            let mut edits: Vec<Edit> = Vec::new();
            for edit in rewrite.lost(&at_stake)? {
                let is_own = !never_had.contains(&edit.commit) && owner.wrote_alone(&edit)?;
                edits.extend((!is_own).then_some(edit));
            }
            // A commit that changes nothing can only be seen to stay in a copy, or in a squash of others.
            let mut empty: Vec<ObjectId> = Vec::new();
            for &commit in &at_stake {
                let is_empty = repository.commit(commit)?.parents.len() < 2
                    && branches.files_of(commit)?.is_empty();
                empty.extend(is_empty.then_some(commit));
            }
            if empty == at_stake {
                empty.retain(|commit| !owner.remade.contains(commit));
                lost.extend(empty.into_iter().map(|commit| (commit, BTreeSet::new())));
            }
            let commits = edits.chunk_by(|one, next| one.commit == next.commit);
            lost.extend(commits.map(|edits| {
                (edits[0].commit, edits.iter().map(|edit| edit.file.clone()).collect())
            }));
        }
        for (commit, _) in &lost {
            if !never_had.contains(commit)
                || (owner.is_touched_by(*commit)? && !owner.surely_wrote(*commit)?)
            {
                return Ok(Fate::Loses(lost));
            }
        }
        if !lost.is_empty() {
            return Ok(Fate::Lacks(never_had.len()));
        }
        // "Update branch" brings a trunk's commits and a merge, which have no content to lose. A merge
        // further down is only squashed with the rest.
        for &commit in &never_had {
            let is_a_merge = repository.commit(commit)?.parents.len() > 1;
            let is_news = if is_a_merge { commit == old } else { !owner.is_touched_by(commit)? };
            if is_news || !dropped.contains(&commit) {
                return Ok(Fate::Lacks(never_had.len()));
            }
        }
        let borrowed = owner.borrowed(&rewrite, &at_stake)?;
        Ok(Fate::Passes {
            drops_commits: !dropped.is_empty(),
            are_all_own: at_stake.is_empty(),
            borrowed,
        })
    }
}

/// The one who pushes an update, and what is theirs.
struct Owner<'a> {
    outgoing: &'a Outgoing<'a>,
    pushing: &'a Pushing<'a>,
    /// The files that the update's new tip has changed.
    files: BTreeSet<BString>,
    /// The commits that its new commits were made from.
    remade: BTreeSet<ObjectId>,
    /// The unmerged commits of others that the user has fetched of late, with their dates.
    fetched: BTreeSet<(ObjectId, i64)>,
}

impl<'a> Owner<'a> {
    fn of(
        outgoing: &'a Outgoing<'a>,
        update: &Update,
        old: ObjectId,
        pushing: &'a Pushing<'a>,
    ) -> anyhow::Result<Self> {
        let branches = outgoing.branches;
        let mut remade: BTreeSet<ObjectId> = BTreeSet::new();
        if let Some(new) = update.new {
            for commit in branches.repository.commits_beyond(vec![old], new)? {
                remade.extend(pushing.journal.lineage(commit)?);
            }
        }
        let (mut trunks, mut fetched) =
            (Ancestry::of(tips(&branches.trunks)), BTreeSet::<(ObjectId, i64)>::new());
        for &tip in pushing.fetched {
            if branches.is_recent(tip)? {
                for commit in branches.repository.commits_outside(&mut trunks, tip)? {
                    let found = branches.repository.objects()?.commit(commit)?;
                    let theirs = found.filter(|_| pushing.journal.place(commit).is_none());
                    fetched.extend(theirs.map(|found| (commit, found.time)));
                }
            }
        }
        Ok(Self { outgoing, pushing, files: branches.own_files(update.new)?, remade, fetched })
    }

    /// Whether `commit` was first written in this work tree.
    fn began(&self, commit: ObjectId) -> anyhow::Result<bool> {
        let lineage = self.lineage(commit)?;
        Ok(self.pushing.journal.began_here(&lineage) && !self.is_borrowed(&lineage))
    }

    fn is_borrowed(&self, lineage: &[ObjectId]) -> bool {
        lineage.iter().any(|commit| self.pushing.borrowed.contains(commit))
    }

    /// As the journal's, after the fetched commits that it was made from. Those leave no trace in a reflog
    /// if they were squashed, or picked without a commit.
    fn lineage(&self, commit: ObjectId) -> anyhow::Result<Vec<ObjectId>> {
        let (branches, journal) = (self.outgoing.branches, self.pushing.journal);
        let (objects, lineage) = (branches.repository.objects()?, journal.lineage(commit)?);
        let ours: Vec<Authorship> =
            lineage.iter().map(|id| objects.authorship(*id)).collect::<anyhow::Result<_>>()?;
        let mut fetched: Vec<ObjectId> = Vec::new();
        for &made in lineage.iter().filter(|id| journal.place(**id).is_some()) {
            let (time, mut earlier) =
                (branches.repository.commit(made)?.time, Vec::<ObjectId>::new());
            for &(other, their_time) in &self.fetched {
                earlier.extend((their_time <= time).then_some(other));
            }
            for other in copied_by(branches, made, &earlier)? {
                // Someone else's copy of this work keeps its authorship.
                if !ours.contains(&objects.authorship(other)?)
                    && !branches.is_in(vec![made], other)?
                {
                    fetched.push(other);
                }
            }
        }
        Ok([fetched, lineage].concat())
    }

    /// Whether a commit that holds others' work too has only own work in the file of `edit`.
    fn wrote_alone(&self, edit: &Edit) -> anyhow::Result<bool> {
        let (lineage, journal) = (self.lineage(edit.commit)?, self.pushing.journal);
        let mut has_written_it = false;
        for &commit in &lineage {
            if self.outgoing.branches.files_of(commit)?.contains(&edit.file) {
                if journal.place(commit).is_none() {
                    return Ok(false);
                }
                has_written_it = has_written_it || self.began(commit)?;
            }
        }
        Ok(has_written_it && !self.is_borrowed(&lineage))
    }

    /// Agents can share a work tree. So a commit of a trunk, or of another local branch, is not the
    /// pusher's if it shows signs of another, unless the push amends or squashes it.
    fn surely_wrote(&self, commit: ObjectId) -> anyhow::Result<bool> {
        let first = self.pushing.journal.lineage(commit)?[0];
        Ok(self.began(commit)?
            && (self.remade.contains(&commit) || !(self.pushing.is_anothers)(first)?))
    }

    /// Whether `commit` writes one of the holder's files, or under one of its granted paths.
    fn is_touched_by(&self, commit: ObjectId) -> anyhow::Result<bool> {
        let is_granted = |file: &BString| {
            self.pushing.granted.iter().any(|path| path.covers(&Resource::from_ref(file)))
        };
        Ok(self
            .outgoing
            .branches
            .files_of(commit)?
            .iter()
            .any(|file| self.files.contains(file) || is_granted(file)))
    }

    /// A commit that was made from another's shows that in its lineage. One into which another's was
    /// folded does not, and is taken to be the first that was made here and writes the same file.
    fn borrowed(
        &self,
        rewrite: &Rewrite<'_>,
        others: &[ObjectId],
    ) -> anyhow::Result<Vec<ObjectId>> {
        let (branches, journal) = (self.outgoing.branches, self.pushing.journal);
        let mut unclaimed: BTreeSet<BString> = BTreeSet::new();
        for commit in others.iter().filter(|commit| !self.remade.contains(*commit)) {
            unclaimed.extend(branches.files_of(*commit)?);
        }
        let mut made_here: Vec<ObjectId> = rewrite.keepers.to_vec();
        made_here.retain(|commit| journal.place(*commit).is_some());
        made_here.sort_by_key(|commit| journal.place(*commit));
        let mut borrowed: Vec<ObjectId> = Vec::new();
        for commit in made_here {
            let rest = &unclaimed - &branches.files_of(commit)?;
            borrowed.extend((rest.len() < unclaimed.len()).then_some(commit));
            unclaimed = rest;
        }
        Ok(borrowed)
    }
}
