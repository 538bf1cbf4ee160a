//! Which numbers are taken in a folder of migrations, and which is free.

use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap, HashSet};

use fence_common::Resource;
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use crate::branches::{Branch, Branches};
use crate::migration::{Migration, Number};
use crate::paths;
use crate::repo::{Change, Entry, Listing, join};

/// One folder of migrations, across all branches.
pub struct Folder<'a> {
    /// The branches that it is on.
    pub branches: &'a Branches<'a>,
    /// Its path.
    pub path: &'a BStr,
}

/// The folders that `guard-numbers` names at or near `resource`, and `resource` itself if most of what
/// is in it has a number.
pub fn folders_near(
    branches: &Branches<'_>,
    resource: &Resource,
) -> anyhow::Result<BTreeSet<BString>> {
    let (patterns, trunk) =
        (&branches.rules().guard_numbers, branches.trunks.first().map(|trunk| trunk.tip));
    let mut folders = paths::matching(branches.repository, patterns, trunk)?;
    folders.extend(patterns.iter().filter_map(|pattern| pattern.literal()));
    folders.retain(|folder| Resource::from_ref(folder).overlaps(resource));
    let path = BString::from(resource.to_ref());
    let folder = Folder { branches, path: path.as_bstr() };
    if 2 * folder.migrations(trunk)?.len() > folder.listing(trunk)?.len() {
        folders.insert(path);
    }
    Ok(folders)
}

impl Folder<'_> {
    /// The path of a migration in it.
    pub fn path_of(&self, migration: &Migration) -> BString {
        join(self.path, migration.name.as_bstr())
    }

    /// The migration that `file`, a path beneath this folder, is or is part of.
    pub fn migration_of(&self, file: &BStr) -> Option<Migration> {
        let inside = file.strip_prefix(self.path.as_bytes())?.strip_prefix(b"/")?;
        Migration::named(inside.split_str("/").next()?.as_bstr())
    }

    /// What a commit has in it, by name.
    pub fn listing(&self, commit: Option<ObjectId>) -> anyhow::Result<Listing> {
        let repository = self.branches.repository;
        repository.objects()?.listing(repository.entry(commit, self.path)?)
    }

    /// The migrations that a commit has.
    pub fn migrations(&self, commit: Option<ObjectId>) -> anyhow::Result<Vec<Migration>> {
        Ok(self
            .listing(commit)?
            .keys()
            .filter_map(|name| Migration::named(name.as_bstr()))
            .collect())
    }

    /// The migrations that each of `branches` has and the first trunk lacks. Some were merged and
    /// then renamed or removed, which [`is_unmerged`](Self::is_unmerged) takes longer to tell.
    pub fn beyond_the_trunk<'b>(
        &self,
        branches: impl IntoIterator<Item = &'b Branch>,
    ) -> anyhow::Result<Vec<(&'b Branch, Migration)>> {
        let repository = self.branches.repository;
        let before =
            repository.entry(self.branches.trunks.first().map(|trunk| trunk.tip), self.path)?;
        // Most branches leave the folder as some trunk commit had it, so few are distinct.
        let mut known: HashMap<Option<Entry>, Vec<Migration>> = HashMap::new();
        let mut found: Vec<(&Branch, Migration)> = Vec::new();
        for branch in branches {
            let after = repository.entry(Some(branch.tip), self.path)?;
            let added = match known.entry(after) {
                Slot::Occupied(known) => known.into_mut(),
                Slot::Vacant(slot) => {
                    let mut names =
                        repository.objects()?.newer_differences(Change { before, after })?;
                    names.retain(|_, change| change.before.is_none());
                    slot.insert(
                        names.keys().filter_map(|name| Migration::named(name.as_bstr())).collect(),
                    )
                }
            };
            found.extend(added.iter().map(|migration| (branch, migration.clone())));
        }
        Ok(found)
    }

    /// Whether `migration` is among the unmerged changes of `branch`.
    pub fn is_unmerged(&self, branch: &Branch, migration: &Migration) -> anyhow::Result<bool> {
        let changes = self.branches.unmerged_changes(Some(branch.tip), self.path)?;
        let is_its = |file: &BString| self.migration_of(file.as_bstr()).as_ref() == Some(migration);
        Ok(changes.keys().any(is_its) && !self.branches.is_outdated(branch.tip, self.path)?)
    }

    /// The migration with the highest number on the trunks, on open branches and in `commits`.
    pub fn highest(&self, commits: &[ObjectId]) -> anyhow::Result<Option<Migration>> {
        let mut certain: Vec<Migration> = Vec::new();
        for commit in self.branches.trunks.iter().map(|trunk| &trunk.tip).chain(commits) {
            certain.extend(self.migrations(Some(*commit))?);
        }
        let highest = certain.into_iter().max_by(|one, other| one.number.cmp(&other.number));
        let mut pending = self.beyond_the_trunk(self.branches.active()?)?;
        pending.retain(|(_, migration)| {
            highest.as_ref().is_none_or(|top| migration.number > top.number)
        });
        pending.sort_by(|(_, one), (_, other)| other.number.cmp(&one.number));
        for (branch, migration) in pending {
            if self.is_unmerged(branch, &migration)? {
                return Ok(Some(migration));
            }
        }
        Ok(highest)
    }

    /// The first number above all that are taken there. `None` if none is.
    pub fn next_free(&self, commits: &[ObjectId]) -> anyhow::Result<Option<BString>> {
        let Some(highest) = self.highest(commits)? else { return Ok(None) };
        Ok(Some(self.first_after(highest, &self.withdrawn()?).spelt_number().to_owned()))
    }

    /// The numbers that the first trunk has lately had, and has no longer. They may have been applied.
    pub(crate) fn withdrawn(&self) -> anyhow::Result<HashSet<Number>> {
        let (repository, mut numbers) = (self.branches.repository, HashSet::<Number>::new());
        let Some(trunk) = self.branches.trunks.first() else { return Ok(numbers) };
        for (older, newer) in repository.latest_changes(trunk.tip, self.path)? {
            let backwards = repository.compare(Some(newer), Some(older), self.path)?;
            let lost = repository.objects()?.newer_differences(backwards)?;
            numbers.extend(
                lost.keys().filter_map(|name| Some(Migration::named(name.as_bstr())?.number)),
            );
        }
        Ok(numbers)
    }

    /// `migration`, under the first number after its own that is not `withdrawn`.
    pub(crate) fn first_after(
        &self,
        mut migration: Migration,
        withdrawn: &HashSet<Number>,
    ) -> Migration {
        while let Some(next) = Migration::named(
            migration.renumbered(migration.next_number(self.branches.now).as_bstr()).as_bstr(),
        ) {
            migration = next;
            if !withdrawn.contains(&migration.number) {
                break;
            }
        }
        migration
    }
}
