//! Reads the sequences that commits have. The last few are kept.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use fence_common::git_process::unspelt;
use fence_common::limits::MIGRATION_SOURCE_BYTES;
use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};

use super::folder::{Folder, Kept};
use super::rule::{Order, Rule};
use super::sequence::{Check, Sequence};
use crate::repo::{Change, Entry, Repository};

/// Enough for a trunk, a branch's two tips, and the same again with every Django app.
const KEPT_SEQUENCES: usize = 6;

/// One folder of a sequence. `was` is where the trunk has it, which differs only if it is being moved.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Place {
    pub path: String,
    pub was: String,
}

impl Place {
    pub fn at(path: &str) -> Self {
        Self { path: path.to_owned(), was: path.to_owned() }
    }
}

/// The bytes of a path.
pub(super) fn bytes(path: &str) -> BString {
    unspelt(path).into_vec().into()
}

/// What a sequence was read from.
type Origin = (&'static str, Option<Order>, Vec<(String, Entry)>);

pub(super) struct Source<'r> {
    pub repository: &'r Repository,
    /// What its folders have read.
    pub kept: Kept,
    sequences: RefCell<VecDeque<(Origin, Rc<Sequence>)>>,
}

impl<'r> Source<'r> {
    pub fn new(repository: &'r Repository) -> Self {
        Self { repository, kept: Kept::default(), sequences: RefCell::default() }
    }

    pub fn entry(&self, commit: ObjectId, path: &str) -> anyhow::Result<Option<Entry>> {
        self.repository.entry(Some(commit), bytes(path).as_bstr())
    }

    /// The content of a file. The error is the rest of a sentence that starts with its path.
    pub fn text(&self, id: ObjectId) -> anyhow::Result<Result<Vec<u8>, String>> {
        Ok(match self.repository.objects()?.blob_if_there(id, MIGRATION_SOURCE_BYTES)? {
            Some(Some(text)) => Ok(text),
            Some(None) => Err(format!("is over the limit of {MIGRATION_SOURCE_BYTES} bytes")),
            None => Err("is left out of this clone".into()),
        })
    }

    /// What the trunk at `commit` has in `places`.
    pub fn landed(
        &self,
        rule: &Rule,
        places: &[Place],
        commit: ObjectId,
    ) -> anyhow::Result<Rc<Sequence>> {
        self.read(rule, places.iter().map(|place| (&*place.path, &*place.was)), commit)
    }

    /// What the work at `commit` has there.
    pub fn work(
        &self,
        rule: &Rule,
        places: &[Place],
        commit: ObjectId,
    ) -> anyhow::Result<Rc<Sequence>> {
        self.read(rule, places.iter().map(|place| (&*place.path, &*place.path)), commit)
    }

    fn read<'p>(
        &self,
        rule: &Rule,
        places: impl Iterator<Item = (&'p str, &'p str)>,
        commit: ObjectId,
    ) -> anyhow::Result<Rc<Sequence>> {
        let (mut folders, mut contents) = (Vec::<Folder<'_>>::new(), Vec::<(String, Entry)>::new());
        for (path, stored_at) in places {
            let change = Change { before: None, after: self.entry(commit, stored_at)? };
            contents.extend(change.after.map(|entry| (path.to_owned(), entry)));
            folders.push(Folder::new(self, rule.tool, commit, (path, stored_at), change));
        }
        let origin: Origin = (rule.tool.name, rule.order, contents);
        let mut kept = self.sequences.borrow_mut();
        let known = kept.iter().position(|(its, _)| *its == origin).and_then(|at| kept.remove(at));
        let sequence = match known {
            Some((_, sequence)) => sequence,
            None => Rc::new(self.sequence(rule, &folders)?),
        };
        kept.truncate(KEPT_SEQUENCES - 1);
        kept.push_front((origin, Rc::clone(&sequence)));
        Ok(sequence)
    }

    /// The migrations that `commit` has in `places`, and that `other` lacks or has otherwise.
    pub fn beyond(
        &self,
        rule: &Rule,
        places: &[Place],
        other: ObjectId,
        commit: ObjectId,
    ) -> anyhow::Result<Sequence> {
        let mut folders: Vec<Folder<'_>> = Vec::new();
        for Place { was, .. } in places {
            let change =
                self.repository.compare(Some(other), Some(commit), bytes(was).as_bstr())?;
            folders.push(Folder::new(self, rule.tool, commit, (was, was), change));
        }
        self.sequence(rule, &folders)
    }

    fn sequence(&self, rule: &Rule, folders: &[Folder<'_>]) -> anyhow::Result<Sequence> {
        self.kept.listed.set(0);
        let mut migrations = rule.tool.read(folders)?;
        for migration in migrations.iter_mut().filter(|_| rule.order.is_some()) {
            let Some(version) = &mut Rc::make_mut(migration).version else { continue };
            version.check = match (rule.order, version.check) {
                (Some(Order::Rising), _) => Check::Rising,
                (_, Check::Rising) => Check::Distinct,
                (_, check) => check,
            };
        }
        Ok(Sequence::new(migrations))
    }
}
