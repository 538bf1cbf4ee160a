//! Follows a folder of migrations to its new place, so that moving it is not taken for removing some
//! migrations and adding others.

use std::collections::{BTreeMap, HashSet};

use fence_common::git_process::spelt;
use gix::ObjectId;

use super::merge::Landing;
use super::rule::Rule;
use super::sequence::Sequence;
use super::source::{Place, Source};
use crate::repo::Change;

/// Where the trunk and the work have the migrations that one of them has in `folder`.
pub(super) fn place_of(
    source: &Source<'_>,
    rule: &Rule,
    landing: &Landing,
    folder: &str,
) -> anyhow::Result<Place> {
    let read = |folder: &str, commit: ObjectId| source.work(rule, &[Place::at(folder)], commit);
    let (landed, work) = (read(folder, landing.trunk.tip)?, read(folder, landing.tip)?);
    let mut place = Place::at(folder);
    // A name like `0001_initial.py` proves little by itself.
    let are_most = |count: usize, of: &Sequence| 2 * count > of.migrations.len();
    match (landed.migrations.is_empty(), work.migrations.is_empty()) {
        (false, true) => {
            let is_added = |change: &Change| change.before.is_none();
            if let Some((path, count)) = other_home(source, landing, (folder, &landed), is_added)?
                && are_most(count, &landed)
                && read(&path, landing.trunk.tip)?.migrations.is_empty()
            {
                place.path = path;
            }
        }
        (true, false) => {
            let is_removed = |change: &Change| change.after.is_none();
            if let Some((was, count)) = other_home(source, landing, (folder, &work), is_removed)?
                && are_most(count, &*read(&was, landing.trunk.tip)?)
                && read(&was, landing.tip)?.migrations.is_empty()
            {
                place.was = was;
            }
        }
        _ => {}
    }
    Ok(place)
}

/// The folder in which the work has added, or removed, most files with the names in `sequence`, and
/// how many.
fn other_home(
    source: &Source<'_>,
    landing: &Landing,
    (folder, sequence): (&str, &Sequence),
    counts: fn(&Change) -> bool,
) -> anyhow::Result<Option<(String, usize)>> {
    let names: HashSet<&str> =
        sequence.migrations.iter().map(|it| &it.path[folder.len() + 1..]).collect();
    let changes = source.repository.changed_files(landing.base(), Some(landing.tip), "".into())?;
    let mut votes: BTreeMap<String, usize> = BTreeMap::new();
    for file in changes.iter().filter(|(_, change)| counts(change)).map(|(file, _)| spelt(file)) {
        for (slash, _) in file.match_indices('/') {
            let (home, inside) = (&file[..slash], &file[slash + 1..]);
            // A migration may be a folder of files.
            if names.contains(inside)
                || inside.split('/').next().is_some_and(|top| names.contains(top))
            {
                *votes.entry(home.to_owned()).or_default() += 1;
            }
        }
    }
    Ok(votes.into_iter().max_by_key(|(_, votes)| *votes))
}
