//! How a tool's reader gets at a folder's files. Each reading starts from the last one of that folder,
//! so a second commit costs only what differs in it.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::ensure;
use fence_common::git_process::spelt;
use fence_common::limits::{MIGRATION_FILES, TREE_DEPTH};
use gix::ObjectId;
use gix::bstr::ByteSlice;
use gix::objs::tree::EntryKind;

use super::source::{Source, bytes};
use super::tools::Tool;
use crate::repo::{Change, Changes, Entry, OverLimit};

/// What has been read so far.
#[derive(Default)]
pub(super) struct Kept {
    parsed: RefCell<HashMap<(ObjectId, TypeId), Rc<dyn Any>>>,
    /// By what was made, and by the tool, the folder and whatever else that depends on.
    readings: RefCell<HashMap<(TypeId, String), Reading>>,
    /// How many names the reading of the present sequence has met.
    pub listed: Cell<usize>,
}

/// What a reader made of each name in one tree.
#[derive(Default)]
struct Reading {
    tree: Option<Entry>,
    /// How many names it has.
    names: usize,
    items: BTreeMap<String, Rc<dyn Any>>,
    subfolders: BTreeSet<String>,
}

/// How far down a reader looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    /// At the files and folders directly in it.
    Top,
    /// At the files in it and in its subfolders that are not hidden.
    Beneath,
}

/// One folder, as a commit has it.
pub(super) struct Folder<'a> {
    source: &'a Source<'a>,
    tool: &'static Tool,
    commit: ObjectId,
    /// What it is called in the paths of its migrations.
    pub path: String,
    /// Where the commit has it.
    pub stored_at: String,
    /// Only what the newer side has anew is listed.
    change: Change,
}

impl Reading {
    /// `start` is the path of its tree, as `read` is to be given it.
    fn take_in<T: 'static>(
        &mut self,
        differences: Changes,
        start: &str,
        reach: Reach,
        read: impl Fn(&str, Entry) -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<()> {
        let mut new: Vec<(String, Rc<dyn Any>)> = Vec::with_capacity(differences.len());
        for (name, Change { after, .. }) in differences {
            let path = name
                .to_str()
                .map_or_else(|_| [start, &spelt(&name)].concat(), |name| [start, name].concat());
            self.items.remove(&path);
            self.subfolders.remove(&path);
            match after {
                Some(entry) if reach == Reach::Top || !entry.is_folder() => {
                    new.extend(
                        read(&path, entry)?.map(|item| (path, Rc::new(item) as Rc<dyn Any>)),
                    );
                }
                Some(_) if !name.starts_with(b".") => _ = self.subfolders.insert(path),
                _ => {}
            }
        }
        if self.items.is_empty() {
            self.items = BTreeMap::from_iter(new);
        } else {
            self.items.extend(new);
        }
        Ok(())
    }
}

impl<'a> Folder<'a> {
    pub fn new(
        source: &'a Source<'a>,
        tool: &'static Tool,
        commit: ObjectId,
        (path, stored_at): (&str, &str),
        change: Change,
    ) -> Self {
        Self {
            source,
            tool,
            commit,
            path: path.to_owned(),
            stored_at: stored_at.to_owned(),
            change,
        }
    }

    /// What `read` makes of each entry, which it is given with its path from here. Its answer may depend
    /// on nothing else but `context`.
    pub fn each<T: 'static>(
        &self,
        reach: Reach,
        context: &str,
        read: impl Fn(&str, Entry) -> anyhow::Result<Option<T>>,
    ) -> anyhow::Result<Vec<Rc<T>>> {
        let (objects, kept) = (self.source.repository.objects()?, &self.source.kept);
        let (mut items, mut pending) = (Vec::<Rc<T>>::new(), vec![String::new()]);
        while let Some(start) = pending.pop() {
            let (change, is_whole) = (self.inside(&start)?.change, self.change.before.is_none());
            let key = (
                TypeId::of::<T>(),
                format!("{} {reach:?} {:?} {start:?} {context}", self.tool, self.path),
            );
            let mut reading = is_whole
                .then(|| kept.readings.borrow_mut().remove(&key))
                .flatten()
                .unwrap_or_default();
            let differences = match is_whole {
                true => objects.differences(Change { before: reading.tree, ..change })?,
                false => objects.newer_differences(change)?,
            };
            let had = differences.values().filter(|it| is_whole && it.before.is_some()).count();
            reading.names =
                reading.names + differences.values().filter(|it| it.after.is_some()).count() - had;
            kept.listed.set(kept.listed.get() + reading.names);
            ensure!(
                kept.listed.get() <= MIGRATION_FILES && start.matches('/').count() <= TREE_DEPTH,
                OverLimit(format!(
                    "{} is over the limit of {MIGRATION_FILES} files, or of {TREE_DEPTH} folders deep",
                    self.path
                ))
            );
            reading.take_in(differences, &start, reach, &read)?;
            items.extend(reading.items.values().filter_map(|item| Rc::clone(item).downcast().ok()));
            pending.extend(reading.subfolders.iter().map(|path| format!("{path}/")));
            if is_whole {
                kept.readings.borrow_mut().insert(key, Reading { tree: change.after, ..reading });
            }
        }
        Ok(items)
    }

    /// What is directly in it.
    pub fn entries(&self) -> anyhow::Result<BTreeMap<String, Entry>> {
        let listing = self.source.repository.objects()?.listing(self.change.after)?;
        Ok(listing.into_iter().map(|(name, entry)| (spelt(&name), entry)).collect())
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
        let (key, mut parsed) =
            ((file.id, TypeId::of::<T>()), self.source.kept.parsed.borrow_mut());
        if let Some(Ok(known)) = parsed.get(&key).cloned().map(Rc::downcast) {
            return Ok(known);
        }
        let result = Rc::new(self.source.text(file.id)?.and_then(|text| parse(&text)));
        parsed.insert(key, result.clone());
        Ok(result)
    }
}
