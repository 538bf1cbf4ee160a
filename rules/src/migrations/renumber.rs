//! Which of the work's migrations get which new numbers. A refusal and `check --fix` both ask this.

use std::collections::BTreeMap;
use std::rc::Rc;

use fence_common::Resource;

use super::fault::Fault;
use super::judge::{Case, Sound};
use super::merge::Landing;
use super::rivals::Claim;
use super::sequence::{Migration, parent_of};

pub(super) struct Renumbered {
    pub migration: Rc<Migration>,
    /// As a name starts with it.
    pub number: String,
    pub path: String,
}

impl Case<'_> {
    /// The migration that gives way in a fault. Of two that are the work's own, it is the last.
    pub(super) fn own_part_of<'f>(&self, fault: &'f Fault) -> Option<&'f Rc<Migration>> {
        fault.migrations.iter().rfind(|migration| self.outcome.is_own(migration))
    }

    /// The work's own migrations that must move: those at fault, and so as to keep their order, the later.
    fn moving(&self) -> Vec<&Rc<Migration>> {
        let mut at_fault: Vec<&Rc<Migration>> =
            self.rivalries.iter().map(|(ours, _)| ours).collect();
        at_fault.extend(self.outcome.faults.iter().filter_map(|fault| self.own_part_of(fault)));
        at_fault.retain(|migration| !migration.number().is_empty());
        let mut moving: Vec<&Rc<Migration>> = self.outcome.own.iter().collect();
        moving.retain(|ours| {
            let is_after = |other: &&Rc<Migration>| {
                other.line == ours.line && (other.key(), other.unit()) <= (ours.key(), ours.unit())
            };
            !is_undo(ours) && !ours.number().is_empty() && at_fault.iter().any(is_after)
        });
        moving.sort_by_key(|migration| (migration.key(), migration.unit()));
        moving
    }

    /// The migration that an undo script of the work's goes with: one of its version, and if there are
    /// several, the one whose name is most like its own.
    fn undone_by(&self, undo: &Migration) -> Option<&Rc<Migration>> {
        let own = self.outcome.own.iter().filter(|it| !is_undo(it));
        let likeness = |other: &&Rc<Migration>| {
            let (ours, theirs) = (undo.title().bytes(), other.title().bytes());
            let same = |(a, b): &(u8, u8)| a == b;
            ours.clone().zip(theirs.clone()).take_while(same).count()
                + ours.rev().zip(theirs.rev()).take_while(same).count()
        };
        own.filter(|other| other.key() == undo.key()).max_by_key(likeness)
    }
}

fn is_undo(migration: &Migration) -> bool {
    migration.version.as_ref().is_some_and(|version| version.is_undo)
}

impl Renumbered {
    fn new(migration: &Rc<Migration>, digits: &str) -> Self {
        let (name, place) =
            (migration.name(), migration.version.as_ref().map_or(0..0, |it| it.digits.clone()));
        // The name of a class cannot hold a dot, and whoever wrote underscores wants them kept.
        let wants_underscores = name[place.clone()].contains('_') || super::tools::is_a_class(name);
        let digits = if wants_underscores { digits.replace('.', "_") } else { digits.to_owned() };
        let number = format!("{}{digits}", &name[..place.start]);
        let path = format!("{}/{number}{}", parent_of(&migration.path), &name[place.end..]);
        Self { migration: Rc::clone(migration), number, path }
    }
}

impl Sound<'_> {
    pub(super) fn renumbering(
        &self,
        landing: &Landing,
        case: &Case<'_>,
        own_branch: Option<&Resource>,
    ) -> anyhow::Result<Vec<Renumbered>> {
        let (outcome, moving) = (&case.outcome, case.moving());
        let mut lines: BTreeMap<Option<&str>, Vec<&Rc<Migration>>> = BTreeMap::new();
        moving.iter().for_each(|migration| {
            lines.entry(migration.line.as_deref()).or_default().push(migration)
        });
        let mut renumbered: Vec<Renumbered> = Vec::new();
        for (line, moving) in lines {
            let mut taken = outcome.after.migrations.clone();
            taken.retain(|migration| !moving.iter().any(|other| Rc::ptr_eq(other, migration)));
            // A branch that is stacked on this one has the same migrations, and will follow.
            let is_own = |claim: &Claim| {
                Some(&claim.branch.name) == own_branch
                    || moving.iter().any(|it| it.is_same_as(&claim.migration))
            };
            let free =
                self.free_numbers(outcome.rule, &outcome.places, landing, (line, &taken), &is_own)?;
            let undos = outcome.own.iter().filter(|it| is_undo(it));
            for (files, digits) in
                moving.chunk_by(|a, b| a.unit() == b.unit()).zip(free.into_iter().flatten())
            {
                let goes_along = |undo: &&Rc<Migration>| {
                    case.undone_by(undo).is_some_and(|it| it.unit() == files[0].unit())
                };
                let all = files.iter().copied().chain(undos.clone().filter(goes_along));
                renumbered.extend(all.map(|migration| Renumbered::new(migration, &digits)));
            }
        }
        Ok(renumbered)
    }
}
