//! What a trunk would have once some work is merged into it.

use std::rc::Rc;

use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};

use super::rule::Rule;
use super::sequence::{Migration, Sequence};
use super::source::{Place, Source, bytes};
use crate::branches::{Branch, Branches};
use crate::repo::{Change, Changes, join};

/// Some work, and the trunk that it is bound for.
#[derive(Clone, Debug)]
pub struct Landing {
    /// As it is now.
    pub trunk: Branch,
    /// The merge bases of the two, newest first.
    pub bases: Vec<ObjectId>,
    /// The work.
    pub tip: ObjectId,
}

impl Landing {
    /// The trunk is moved to `tip`.
    pub fn direct(trunk: Branch, tip: ObjectId) -> Self {
        Self { bases: vec![trunk.tip], trunk, tip }
    }

    /// `tip` is merged into the trunk.
    pub fn by_a_merge(
        branches: &Branches<'_>,
        trunk: Branch,
        tip: ObjectId,
    ) -> anyhow::Result<Self> {
        Ok(Self { bases: branches.merge_bases(vec![trunk.tip], tip)?, trunk, tip })
    }

    pub(super) fn base(&self) -> Option<ObjectId> {
        self.bases.first().copied()
    }

    /// The files that the work changes in `places`. `None` if the trunk has changed none meanwhile.
    fn changes(&self, source: &Source<'_>, places: &[Place]) -> anyhow::Result<Option<Changes>> {
        let (repository, mut is_behind) = (source.repository, false);
        for Place { was, .. } in places {
            let folder =
                repository.compare(self.base(), Some(self.trunk.tip), bytes(was).as_bstr())?;
            is_behind |= folder.before != folder.after;
        }
        if !is_behind {
            return Ok(None);
        }
        let mut all = Changes::new();
        for Place { path, was } in places {
            let since = |base: Option<ObjectId>| {
                let before = repository.entry(base, bytes(was).as_bstr())?;
                let change = Change { before, after: source.entry(self.tip, path)? };
                repository.objects()?.changed_files(bytes(path).as_bstr(), change)
            };
            let mut changes = since(self.base())?;
            for base in self.bases.iter().skip(1) {
                let others = since(Some(*base))?;
                changes.retain(|file, _| others.contains_key(file));
            }
            all.extend(changes);
        }
        Ok(Some(all))
    }

    /// What the trunk would have in `places`, where it now has `landed`.
    pub(super) fn result(
        &self,
        source: &Source<'_>,
        rule: &Rule,
        places: &[Place],
        landed: &Sequence,
    ) -> anyhow::Result<Rc<Sequence>> {
        let work = source.work(rule, places, self.tip)?;
        let Some(changes) = self.changes(source, places)? else { return Ok(work) };
        let (changed, mut result): (Vec<Rc<Migration>>, Vec<Rc<Migration>>) =
            landed.migrations.iter().cloned().partition(|it| change_of(&changes, it).is_some());
        for ours in &work.migrations {
            let Some(change) = change_of(&changes, ours) else { continue };
            let theirs = changed.iter().find(|theirs| theirs.path == ours.path);
            match theirs.filter(|theirs| !theirs.is_same_as(ours)) {
                // The work was squashed into the trunk, which has changed it since.
                Some(theirs) if self.has_held(source, self.trunk.tip, self.tip, &ours.path)? => {
                    result.push(Rc::clone(theirs));
                }
                // Each side has made a migration of this name.
                Some(theirs)
                    if change.before.is_none()
                        && !self.has_held(source, self.tip, self.trunk.tip, &ours.path)? =>
                {
                    result.extend([theirs, ours].map(Rc::clone));
                }
                _ => result.push(Rc::clone(ours)),
            }
        }
        Ok(Rc::new(Sequence::new(result)))
    }

    /// Whether `side` has, at some time since the bases, had `path` as `other` has it now.
    fn has_held(
        &self,
        source: &Source<'_>,
        side: ObjectId,
        other: ObjectId,
        path: &str,
    ) -> anyhow::Result<bool> {
        let wanted = source.entry(other, path)?;
        for commit in source.repository.commits_beyond(self.bases.clone(), side)?.into_iter().rev()
        {
            if source.entry(commit, path)? == wanted {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// The change of a migration's file, or of the first file in its folder that has one.
pub(super) fn change_of<'c>(changes: &'c Changes, migration: &Migration) -> Option<&'c Change> {
    let path = bytes(&migration.path);
    changes.get(&path).or_else(|| {
        let folder = join(path.as_bstr(), "".into());
        let (file, change) = changes.range::<BString, _>(&folder..).next()?;
        file.starts_with(&folder).then_some(change)
    })
}
