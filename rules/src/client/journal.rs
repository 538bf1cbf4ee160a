//! Which commits were made in a work tree, and from which earlier ones, as its reflog tells.
//!
//! An amend, a squash, a rebase and a cherry-pick all make a new commit of an old one. So to learn
//! whose work a commit is, or when that was written, one follows its *lineage* back.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use gix::ObjectId;

use super::rewrite::copied_by;
use crate::branches::{Branches, tips};
use crate::repo::{Ancestry, Authorship, Commit};

/// The commits that a ref has been at, each with git's note of how it got there. The newest is first.
pub type Reflog = Vec<(ObjectId, String)>;

/// Lists the commits that the clone's branches have been at. It is called only to trace a lineage.
pub type PastTips<'a> = Box<dyn Fn() -> anyhow::Result<Vec<ObjectId>> + 'a>;

/// How HEAD came to a commit.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// By `git commit`, a revert or a real merge.
    Wrote,
    /// By making a copy of another commit.
    Replayed,
    Reset,
    /// By a checkout, a fast-forward, or anything that is not known.
    Moved,
}

impl Step {
    fn of(message: &str) -> Self {
        let (action, detail) = message.split_once(": ").unwrap_or((message, ""));
        let steps =
            ["pick", "squash", "fixup", "reword", "edit", "continue", "merge", "cherry-pick"];
        let step = action.rsplit_once(" (").and_then(|(_, step)| step.strip_suffix(')'));
        match action {
            _ if detail == "fast-forward" => Self::Moved,
            "commit" | "commit (initial)" | "commit (amend)" | "commit (merge)" | "revert" => {
                Self::Wrote
            }
            _ if detail.starts_with("Merge made by ") && step.is_none() => Self::Wrote,
            "cherry-pick" | "am" => Self::Replayed,
            _ if step.is_some_and(|step| steps.contains(&step)) => Self::Replayed,
            "reset" => Self::Reset,
            _ => Self::Moved,
        }
    }
}

/// The commit that was made last, by the reflog of HEAD.
pub fn last_made(log: &Reflog) -> Option<ObjectId> {
    let is_made = |how: &str| matches!(Step::of(how), Step::Wrote | Step::Replayed);
    log.iter().find(|(_, how)| is_made(how)).map(|(commit, _)| *commit)
}

/// The reflog of one work tree's HEAD.
pub struct Journal<'a> {
    /// The remote's branches.
    pub branches: &'a Branches<'a>,
    past_tips: PastTips<'a>,
    /// The oldest comes first.
    entries: Vec<(ObjectId, Step)>,
    /// The entry that made each commit that was made here.
    places: HashMap<ObjectId, usize>,
    known: OnceCell<Vec<Known>>,
    sources: RefCell<HashMap<ObjectId, Vec<ObjectId>>>,
}

/// A commit that another may have been made from.
struct Known {
    commit: ObjectId,
    /// The first entry that had it.
    since: usize,
    time: i64,
    authorship: Authorship,
    /// Whether it is recent, and in no trunk.
    is_open: bool,
}

impl<'a> Journal<'a> {
    /// `log` is the reflog of HEAD.
    pub fn new(branches: &'a Branches<'a>, log: &Reflog, past_tips: PastTips<'a>) -> Self {
        let mut entries: Vec<(ObjectId, Step)> =
            log.iter().rev().map(|(commit, how)| (*commit, Step::of(how))).collect();
        // `git worktree add` leaves an entry with no note, and then one like that of a stash.
        if let (Some((_, "")), Some((_, step @ Step::Reset))) =
            (log.last().map(|(id, how)| (id, how.as_str())), entries.get_mut(1))
        {
            *step = Step::Moved;
        }
        let mut places: HashMap<ObjectId, usize> = HashMap::new();
        for (place, (commit, step)) in entries.iter().enumerate() {
            if matches!(step, Step::Wrote | Step::Replayed) {
                places.entry(*commit).or_insert(place);
            }
        }
        Self {
            branches,
            past_tips,
            entries,
            places,
            known: OnceCell::new(),
            sources: RefCell::default(),
        }
    }

    /// Higher for a commit that was made later. `None` if it was not made here, or too long ago.
    pub fn place(&self, commit: ObjectId) -> Option<usize> {
        self.places.get(&commit).copied()
    }

    /// The commit that was made last.
    pub fn latest(&self) -> Option<ObjectId> {
        self.places.values().max().map(|place| self.entries[*place].0)
    }

    /// The commits that were written here, and are neither copies nor merges of others.
    pub fn written(&self) -> anyhow::Result<Vec<ObjectId>> {
        let mut written: Vec<ObjectId> = Vec::new();
        for (commit, _) in self.entries.iter().filter(|(_, step)| *step == Step::Wrote) {
            written.extend(
                (self.branches.repository.commit(*commit)?.parents.len() < 2).then_some(*commit),
            );
        }
        Ok(written)
    }

    /// `commit` and all that it was made from, oldest first.
    pub fn lineage(&self, commit: ObjectId) -> anyhow::Result<Vec<ObjectId>> {
        let (mut lineage, mut next) = (vec![commit], 0_usize);
        while let Some(&commit) = lineage.get(next) {
            let sources = self.sources(commit)?.into_iter();
            lineage.extend(Vec::from_iter(sources.filter(|source| !lineage.contains(source))));
            next += 1;
        }
        lineage.sort_by_key(|commit| self.place(*commit));
        Ok(lineage)
    }

    /// The commit in which the unpushed work of `commit` began, and the pushed one that this was made
    /// from, if any. `was_sent` knows those that were pushed and have since been replaced.
    pub fn origin(
        &self,
        commit: ObjectId,
        was_sent: impl Fn(ObjectId) -> bool,
    ) -> anyhow::Result<(ObjectId, Option<ObjectId>)> {
        let lineage = self.lineage(commit)?;
        for pair in lineage.windows(2).rev() {
            if was_sent(pair[0]) || self.branches.unpushed(Some(pair[0]))?.is_empty() {
                return Ok((pair[1], Some(pair[0])));
            }
        }
        Ok((lineage[0], None))
    }

    /// Whether a `lineage` began in this work tree, and never left it.
    pub fn began_here(&self, lineage: &[ObjectId]) -> bool {
        let first = lineage.first().and_then(|commit| self.place(*commit));
        first.is_some_and(|place| self.entries[place].1 == Step::Wrote)
    }

    /// The commit that `commit` amends, and the earlier ones whose authorship or whose edits it has.
    fn sources(&self, commit: ObjectId) -> anyhow::Result<Vec<ObjectId>> {
        let Some(place) = self.place(commit) else { return Ok(Vec::new()) };
        if let Some(known) = self.sources.borrow().get(&commit) {
            return Ok(known.clone());
        }
        let (branches, repository) = (self.branches, self.branches.repository);
        let (made, authorship) =
            (repository.commit(commit)?, repository.objects()?.authorship(commit)?);
        let is_replayed = self.entries[place].1 == Step::Replayed;
        let may_be_a_twin = is_replayed || authorship.time != made.time;
        let (mut sources, mut others): (Vec<ObjectId>, Vec<ObjectId>) = Default::default();
        if let Some(&(previous, _)) = self.entries[..place].last()
            && repository.commit(previous)?.parents == made.parents
        {
            sources.push(previous);
        }
        for earlier in self.known()?.iter().filter(|it| it.since < place && it.time <= made.time) {
            let is_a_twin = may_be_a_twin && earlier.authorship == authorship;
            // A replay copies its twin even where that is in its history, as after a revert.
            if (is_a_twin && is_replayed)
                || ((is_a_twin || earlier.is_open)
                    && !branches.is_in(vec![commit], earlier.commit)?)
            {
                if is_a_twin { &mut sources } else { &mut others }.push(earlier.commit);
            }
        }
        sources.extend(copied_by(branches, commit, &others)?);
        self.sources.borrow_mut().insert(commit, sources.clone());
        Ok(sources)
    }

    /// The commits that HEAD or a branch of this clone has been at, and their unmerged history.
    fn known(&self) -> anyhow::Result<&[Known]> {
        if let Some(known) = self.known.get() {
            return Ok(known);
        }
        let (branches, repository) = (self.branches, self.branches.repository);
        let (objects, mut trunks) = (repository.objects()?, Ancestry::of(tips(&branches.trunks)));
        // What only another work tree has had may have been there from the start.
        let mut pending: Vec<(usize, ObjectId)> =
            (self.past_tips)()?.into_iter().map(|tip| (0, tip)).collect();
        pending.extend(self.entries.iter().map(|(commit, _)| *commit).enumerate().rev());
        let (mut known, mut visited) = (Vec::<Known>::new(), HashSet::<ObjectId>::new());
        while let Some((since, commit)) = pending.pop() {
            if visited.insert(commit)
                && let Some(Commit { time, parents, .. }) = objects.commit(commit)?
            {
                let is_unmerged = !repository.is_surely_in(&mut trunks, commit)?;
                pending.extend(
                    parents.into_iter().filter(|_| is_unmerged).map(|parent| (since, parent)),
                );
                let (authorship, is_open) =
                    (objects.authorship(commit)?, is_unmerged && branches.is_recent(commit)?);
                known.push(Known { commit, since, time, authorship, is_open });
            }
        }
        Ok(self.known.get_or_init(|| known))
    }

    /// Whether `stash` was made here. Making one leaves a reset that moves nothing.
    pub fn has_stashed(&self, stash: ObjectId) -> anyhow::Result<bool> {
        let head = self.branches.repository.commit(stash)?.parents.first().copied();
        let is_its_reset = |pair: &[(ObjectId, Step)]| {
            Some(pair[0].0) == head && pair[1] == (pair[0].0, Step::Reset)
        };
        Ok(self.entries.windows(2).any(is_its_reset))
    }
}
