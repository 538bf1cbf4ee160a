//! Distinct and Rising: the two checks on versions.

use std::collections::HashSet;
use std::rc::Rc;

use super::fault::{Fault, Kind};
use super::sequence::{Check, Key, Migration, Sequence};

/// What two migrations must not share. An undo script shares its version with what it undoes.
pub(super) type Slot<'m> = (Option<&'m str>, &'m Key, bool);

pub(super) fn slot(migration: &Migration) -> Option<Slot<'_>> {
    let version = migration.version.as_ref().filter(|version| version.check != Check::Nothing)?;
    Some((migration.line.as_deref(), &version.key, version.is_undo))
}

/// Distinct: no version is there twice, and no id or label either.
pub(super) fn duplicates(sequence: &Sequence) -> Vec<Fault> {
    let all = || sequence.migrations.iter();
    let slots = all().filter_map(|migration| Some((slot(migration)?, migration)));
    let labels =
        all().flat_map(|migration| migration.labels.iter().map(move |label| (label, migration)));
    let mut faults: Vec<Fault> = Vec::new();
    for (slot, sharing) in shared(slots.collect()) {
        faults.push(Fault::of(Kind::SameVersion, &format!("{slot:?}"), sharing));
    }
    for (label, sharing) in shared(labels.collect()) {
        faults.push(Fault::of(Kind::SameLabel, label, sharing));
    }
    faults
}

/// Each of the values that more than one migration has.
fn shared<T: Ord + Copy>(mut values: Vec<(T, &Rc<Migration>)>) -> Vec<(T, Vec<&Rc<Migration>>)> {
    values.sort_by_key(|(value, _)| *value);
    let mut found: Vec<(T, Vec<&Rc<Migration>>)> = Vec::new();
    for group in values.chunk_by(|one, other| one.0 == other.0).filter(|group| group.len() > 1) {
        let mut sharing: Vec<&Rc<Migration>> = group.iter().map(|(_, having)| *having).collect();
        // Two sides of a merge can each have made a file of one name, and those are two migrations.
        sharing.dedup_by(|one, other| one.unit() == other.unit() && one.path != other.path);
        if sharing.len() > 1 {
            found.push((group[0].0, sharing));
        }
    }
    found
}

/// Its version, if that must rise.
pub(super) fn rising(migration: &Migration) -> Option<&Key> {
    let version = migration.version.as_ref()?;
    (version.check == Check::Rising && !version.is_undo).then_some(&version.key)
}

/// Rising: a version that the trunk lacked is above the newest that it keeps. `added` is what `after`
/// has anew. One that takes the place of the oldest is a new baseline, which is meant to be skipped.
pub(super) fn late(before: &Sequence, after: &Sequence, added: &[Rc<Migration>]) -> Vec<Fault> {
    let newest = before.migrations.iter().filter_map(|landed| rising(landed)).max();
    let mut suspects: Vec<&Rc<Migration>> =
        added.iter().filter(|new| rising(new).is_some_and(|key| Some(key) < newest)).collect();
    if suspects.is_empty() {
        return Vec::new();
    }
    let had: HashSet<&Key> = before.migrations.iter().filter_map(|landed| rising(landed)).collect();
    let is_kept =
        |migration: &&Rc<Migration>| rising(migration).is_some_and(|key| had.contains(key));
    let kept = || after.migrations.iter().filter(is_kept);
    let Some(newest_kept) = kept().max_by_key(|kept| kept.key()) else { return Vec::new() };
    let oldest_kept = kept().filter_map(|kept| kept.key()).min();
    let has_a_new_start = had.iter().copied().min() < oldest_kept;
    suspects.retain(|new| {
        !is_kept(new)
            && new.key() < newest_kept.key()
            && !(has_a_new_start && new.key() < oldest_kept)
    });
    suspects.into_iter().map(|new| Fault::of(Kind::Late, &new.path, [new, newest_kept])).collect()
}
