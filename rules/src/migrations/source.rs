//! How a tool's reader gets at a commit's files. What has been read is not read again.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::os::unix::ffi::OsStringExt;
use std::rc::Rc;

use anyhow::ensure;
use fence_common::git_process::{spelt, unspelt};
use fence_common::limits::{MIGRATION_FILES, MIGRATION_SOURCE_BYTES, TREE_DEPTH};
use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};
use gix::objs::tree::EntryKind;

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
    parsed: RefCell<HashMap<(ObjectId, TypeId), Rc<dyn Any>>>,
    sequences: RefCell<VecDeque<(Origin, Rc<Sequence>)>>,
    /// How many names the present reading has met.
    listed: Cell<usize>,
}

/// One folder, as a commit has it.
pub(super) struct Folder<'a> {
    source: &'a Source<'a>,
    commit: ObjectId,
    /// What it is called in the paths of its migrations.
    pub path: String,
    /// Where the commit has it.
    pub stored_at: String,
    /// Only what the newer side has anew is listed.
    change: Change,
}

impl<'r> Source<'r> {
    pub fn new(repository: &'r Repository) -> Self {
        let (parsed, sequences, listed) = Default::default();
        Self { repository, parsed, sequences, listed }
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
        let mut folders: Vec<Folder<'_>> = Vec::new();
        for (path, stored_at) in places {
            let change = Change { before: None, after: self.entry(commit, stored_at)? };
            let (path, stored_at) = (path.to_owned(), stored_at.to_owned());
            folders.push(Folder { source: self, commit, path, stored_at, change });
        }
        let contents = folders.iter().filter_map(|it| Some((it.path.clone(), it.change.after?)));
        let origin: Origin = (rule.tool.name, rule.order, contents.collect());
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
            let (path, stored_at) = (was.clone(), was.clone());
            folders.push(Folder { source: self, commit, path, stored_at, change });
        }
        self.sequence(rule, &folders)
    }

    fn sequence(&self, rule: &Rule, folders: &[Folder<'_>]) -> anyhow::Result<Sequence> {
        self.listed.set(0);
        let mut migrations = rule.tool.read(folders)?;
        for version in migrations.iter_mut().filter_map(|migration| migration.version.as_mut()) {
            version.check = match (rule.order, version.check) {
                (Some(Order::Rising), _) => Check::Rising,
                (Some(Order::Any), Check::Rising) => Check::Distinct,
                (_, check) => check,
            };
        }
        Ok(Sequence::new(migrations.into_iter().map(Rc::new).collect()))
    }
}

impl<'a> Folder<'a> {
    /// What is directly in it, in order of name.
    pub fn entries(&self) -> anyhow::Result<Vec<(String, Entry)>> {
        let differences = self.source.repository.objects()?.newer_differences(self.change)?;
        let listed = self.source.listed.get() + differences.len();
        self.source.listed.set(listed);
        ensure!(listed <= MIGRATION_FILES, "{} holds more than {MIGRATION_FILES} files", self.path);
        let named = |(name, change): (BString, Change)| {
            let name = String::from_utf8(name.into()).unwrap_or_else(|bad| spelt(bad.as_bytes()));
            Some((name, change.after?))
        };
        Ok(differences.into_iter().filter_map(named).collect())
    }

    /// Every file in it and in its subfolders that are not hidden, by its path from here.
    pub fn files_beneath(&self) -> anyhow::Result<Vec<(String, Entry)>> {
        let (mut files, mut pending) = (Vec::<(String, Entry)>::new(), vec![String::new()]);
        while let Some(start) = pending.pop() {
            ensure!(
                start.matches('/').count() <= TREE_DEPTH,
                "folders are nested beyond the limit of {TREE_DEPTH}"
            );
            for (name, entry) in self.inside(&start)?.entries()? {
                if !entry.is_folder() {
                    files.push((format!("{start}{name}"), entry));
                } else if !name.starts_with('.') {
                    pending.push(format!("{start}{name}/"));
                }
            }
        }
        Ok(files)
    }

    /// One of its subfolders. The empty path is the folder itself.
    pub fn inside(&self, path: &str) -> anyhow::Result<Self> {
        let (objects, name) = (self.source.repository.objects()?, bytes(path));
        let before = objects.entry_at(self.change.before, name.as_bstr())?;
        let change = Change { before, after: objects.entry_at(self.change.after, name.as_bstr())? };
        Ok(Self { path: self.path.clone(), stored_at: self.stored_at.clone(), change, ..*self })
    }

    /// What is at `path` beneath `top`, which is one of its entries, or else beneath the folder itself.
    pub fn find(&self, top: Option<Entry>, path: &str) -> anyhow::Result<Option<Entry>> {
        self.source.repository.objects()?.entry_at(top.or(self.change.after), bytes(path).as_bstr())
    }

    /// What its commit has at a path from the top of the repository.
    pub fn elsewhere(&self, path: &str) -> anyhow::Result<Option<Entry>> {
        self.source.entry(self.commit, path)
    }

    pub fn path_of(&self, name: &str) -> String {
        [&self.path, "/", name].concat()
    }

    /// What `parse` makes of a file. An error is the rest of a sentence that starts with its path.
    pub fn parsed<T: 'static>(
        &self,
        file: Entry,
        parse: fn(&[u8]) -> Result<T, String>,
    ) -> anyhow::Result<Rc<Result<T, String>>> {
        if !matches!(file.kind, EntryKind::Blob | EntryKind::BlobExecutable) {
            return Ok(Rc::new(Err("is not a plain file".into())));
        }
        let (key, mut parsed) = ((file.id, TypeId::of::<T>()), self.source.parsed.borrow_mut());
        if let Some(Ok(known)) = parsed.get(&key).cloned().map(Rc::downcast) {
            return Ok(known);
        }
        let result = Rc::new(self.source.text(file.id)?.and_then(|text| parse(&text)));
        parsed.insert(key, result.clone());
        Ok(result)
    }
}
