//! Looking into trees, and comparing them.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

use anyhow::{anyhow, ensure};
use fence_common::limits::{TREE_DEPTH, TREE_ENTRIES};
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};
use gix::objs::TreeRefIter;
use gix::objs::tree::{EntryKind, EntryRef};

use super::OverLimit;
use super::objects::Objects;

/// A file or a folder. Two with equal entries have equal content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Entry {
    /// A file, a program, a link, a submodule or a folder.
    pub kind: EntryKind,
    /// Its content.
    pub id: ObjectId,
}

/// What one name holds on the two sides of a comparison. `None` is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Change {
    /// On the older side.
    pub before: Option<Entry>,
    /// On the newer side.
    pub after: Option<Entry>,
}

/// Changes, by name or by path.
pub type Changes = BTreeMap<BString, Change>;

/// What is in a folder, by name.
pub type Listing = BTreeMap<BString, Entry>;

impl Entry {
    /// The entry of the tree `id`.
    pub fn folder(id: ObjectId) -> Self {
        Self { kind: EntryKind::Tree, id }
    }

    /// Whether it is a file with just this content.
    pub fn is_a_file_with(&self, content: &[u8]) -> bool {
        gix::objs::compute_hash(self.id.kind(), gix::objs::Kind::Blob, content)
            .is_ok_and(|id| id == self.id)
    }

    /// Whether it is a folder.
    pub fn is_folder(&self) -> bool {
        self.kind == EntryKind::Tree
    }
}

impl From<EntryRef<'_>> for Entry {
    fn from(entry: EntryRef<'_>) -> Self {
        Self { kind: entry.mode.kind(), id: entry.oid.to_owned() }
    }
}

impl Change {
    /// The same change, with a folder on either side counted as nothing.
    fn of_file(self) -> Self {
        let file = |entry: Option<Entry>| entry.filter(|entry| !entry.is_folder());
        Self { before: file(self.before), after: file(self.after) }
    }
}

/// The path of `name` in `folder`. The top folder's path is empty.
pub fn join(folder: &BStr, name: &BStr) -> BString {
    if folder.is_empty() {
        name.to_owned()
    } else {
        [folder.as_bytes(), b"/", name.as_bytes()].concat().into()
    }
}

/// A tree's bytes. Anything but a folder holds nothing.
struct Folder(Option<(ObjectId, std::rc::Rc<[u8]>)>);

impl Folder {
    fn read(objects: &Objects, entry: Option<Entry>) -> anyhow::Result<Self> {
        match entry.filter(Entry::is_folder) {
            Some(Entry { id, .. }) => Ok(Self(Some((id, objects.tree(id)?)))),
            None => Ok(Self(None)),
        }
    }

    fn entries(&self) -> impl Iterator<Item = anyhow::Result<EntryRef<'_>>> {
        self.entries_from(0)
    }

    /// `offset` is where an entry starts, in bytes.
    fn entries_from(&self, offset: usize) -> impl Iterator<Item = anyhow::Result<EntryRef<'_>>> {
        self.0.iter().flat_map(move |(id, bytes)| {
            TreeRefIter::from_bytes(&bytes[offset..], id.kind())
                .map(move |entry| entry.map_err(|error| anyhow!("cannot read tree {id}: {error}")))
        })
    }

    /// How many bytes of whole entries the two start with alike. A folder of migrations grows at
    /// its end, so this spares the reading of nearly all of it.
    fn shared_start(&self, other: &Self) -> usize {
        const CHUNK: usize = 256;
        let (Some((id, ours)), Some((_, theirs))) = (&self.0, &other.0) else { return 0 };
        let chunks = ours.chunks_exact(CHUNK).zip(theirs.chunks_exact(CHUNK));
        let alike = &ours[..CHUNK * chunks.take_while(|(ours, theirs)| ours == theirs).count()];
        // An entry is a mode and a name, a zero, and an id.
        let mut start: usize = 0;
        while let Some(zero) = alike[start..].find_byte(0) {
            let end = start + zero + 1 + id.kind().len_in_bytes();
            if end > alike.len() {
                break;
            }
            start = end;
        }
        start
    }
}

impl Objects {
    /// What is at `path` beneath `top`.
    pub fn entry_at(&self, top: Option<Entry>, path: &BStr) -> anyhow::Result<Option<Entry>> {
        let mut found = top;
        for name in path.split_str("/").filter(|name| !name.is_empty()) {
            let folder = Folder::read(self, found.take())?;
            for entry in folder.entries() {
                let entry = entry?;
                if entry.filename == name {
                    found = Some(entry.into());
                    break;
                }
            }
        }
        Ok(found)
    }

    /// What is directly in a folder.
    pub fn listing(&self, folder: Option<Entry>) -> anyhow::Result<Listing> {
        let named = |entry: EntryRef<'_>| (entry.filename.to_owned(), Entry::from(entry));
        Folder::read(self, folder)?.entries().map(|entry| entry.map(named)).collect()
    }

    /// The names directly in two folders that hold different things.
    pub fn differences(&self, folders: Change) -> anyhow::Result<Changes> {
        self.line_up(folders, true)
    }

    /// The same, but only among the names that the newer folder has. An old branch lacks most of a
    /// trunk's migrations, and listing those would cost more than all the rest.
    pub(crate) fn newer_differences(&self, folders: Change) -> anyhow::Result<Changes> {
        self.line_up(folders, false)
    }

    fn line_up(&self, folders: Change, wants_removals: bool) -> anyhow::Result<Changes> {
        let mut found = Changes::new();
        if folders.before == folders.after {
            return Ok(found);
        }
        let (before, after) =
            (Folder::read(self, folders.before)?, Folder::read(self, folders.after)?);
        if before.0.is_none() {
            // A map is built much faster from all of its entries at once.
            let added = |entry: EntryRef<'_>| {
                (entry.filename.to_owned(), Change { before: None, after: Some(entry.into()) })
            };
            return after.entries().map(|entry| entry.map(added)).collect();
        }
        let start = before.shared_start(&after);
        let (mut olds, mut news) = (before.entries_from(start), after.entries_from(start));
        let (mut old, mut new) = (olds.next().transpose()?, news.next().transpose()?);
        // Both are in git's order, so one pass lines them up.
        loop {
            let order = match (&old, &new) {
                (None, None) => break,
                (_, None) if !wants_removals => break,
                (Some(old), Some(new)) if old == new => Ordering::Equal,
                (Some(old), Some(new)) => old.cmp(new).then(Ordering::Less),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            match (order, old, new) {
                (Ordering::Less, Some(old), new)
                    if wants_removals || new.is_some_and(|new| new.filename == old.filename) =>
                {
                    found.entry(old.filename.to_owned()).or_default().before = Some(old.into());
                }
                (Ordering::Greater, _, Some(new)) => {
                    found.entry(new.filename.to_owned()).or_default().after = Some(new.into());
                }
                _ => {}
            }
            if order.is_le() {
                old = olds.next().transpose()?;
            }
            if order.is_ge() {
                new = news.next().transpose()?;
            }
        }
        found.retain(|_, change| change.before != change.after);
        Ok(found)
    }

    /// Visits `path` and whatever differs beneath it, folders first. `visit` says whether to go
    /// into what it was shown, or breaks the walk off. The result says whether it did that.
    pub fn walk_changes(
        &self,
        path: &BStr,
        change: Change,
        mut visit: impl FnMut(&BStr, Change) -> ControlFlow<(), bool>,
    ) -> anyhow::Result<bool> {
        let mut pending: Vec<(BString, Change, usize)> = vec![(path.to_owned(), change, 0)];
        let mut compared: usize = 0;
        while let Some((path, change, depth)) = pending.pop() {
            if change.before == change.after {
                continue;
            }
            ensure!(
                depth <= TREE_DEPTH,
                OverLimit(format!("folders are nested beyond the limit of {TREE_DEPTH}"))
            );
            match visit(path.as_bstr(), change) {
                ControlFlow::Break(()) => return Ok(true),
                ControlFlow::Continue(false) => continue,
                ControlFlow::Continue(true) => {}
            }
            let inside = self.differences(change)?;
            compared += inside.len();
            ensure!(
                compared <= TREE_ENTRIES,
                OverLimit(format!("more entries differ than the limit of {TREE_ENTRIES}"))
            );
            for (name, change) in inside {
                pending.push((join(path.as_bstr(), name.as_bstr()), change, depth + 1));
            }
        }
        Ok(false)
    }

    /// Every file at or beneath `path` that differs.
    pub fn changed_files(&self, path: &BStr, change: Change) -> anyhow::Result<Changes> {
        let mut files = Changes::new();
        self.walk_changes(path, change, |path, change| {
            let file = change.of_file();
            if file.before != file.after {
                files.insert(path.to_owned(), file);
            }
            ControlFlow::Continue(true)
        })?;
        Ok(files)
    }

    /// Whether the newer side has a file whose content came with the push.
    pub fn has_new_file(&self, change: Change) -> anyhow::Result<bool> {
        self.walk_changes("".into(), change, |_, change| match change.after {
            Some(entry) if entry.is_folder() => ControlFlow::Continue(true),
            Some(entry) if entry.kind != EntryKind::Commit && self.is_new(entry.id) => {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(false),
        })
    }
}
