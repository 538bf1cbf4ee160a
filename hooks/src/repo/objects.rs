//! Commits and trees, including those of a push that are still in quarantine.
//!
//! `gix::open` would not see the quarantine, so the object folders are opened one by one. That
//! also keeps `refs/replace` from changing what the rules see.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use fence_common::limits::OBJECT_BYTES;
use gix::bstr::ByteSlice;
use gix::hash::Kind;
use gix::objs::tree::EntryKind;
use gix::objs::{self, Find};
use gix::{ObjectId, oid};

/// How many tags may point at one another.
const TAG_DEPTH: usize = 32;
const PACK_CACHE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: EntryKind,
    pub id: ObjectId,
}

pub type Tree = BTreeMap<Vec<u8>, Entry>;

pub struct Objects {
    stores: Vec<gix::odb::Handle>,
    commit_graph: Option<gix::commitgraph::Graph>,
}

impl Find for Objects {
    fn try_find<'a>(
        &self,
        id: &oid,
        buffer: &'a mut Vec<u8>,
    ) -> gix::Result<Option<objs::Data<'a>>> {
        use gix::objs::Exists;
        // The last store needs no asking, and is the only one that may look at the disk again.
        let Some((last, others)) = self.stores.split_last() else { return Ok(None) };
        others.iter().find(|store| store.exists(id)).unwrap_or(last).try_find(id, buffer)
    }
}

impl Objects {
    /// Opens the folders that git names in a hook's environment.
    pub fn open(git_dir: &Path, hash: Kind) -> anyhow::Result<Self> {
        let own = git_dir.join("objects");
        let first = std::env::var_os("GIT_OBJECT_DIRECTORY").filter(|folder| !folder.is_empty());
        let first = first.map_or(own.clone(), PathBuf::from);
        let others = std::env::var_os("GIT_ALTERNATE_OBJECT_DIRECTORIES").unwrap_or_default();
        let mut stores: Vec<gix::odb::Handle> = Vec::new();
        for folder in [first].into_iter().chain(split_folders(others.as_bytes())?) {
            let options = gix::odb::store::init::Options {
                alloc_limit_bytes: Some(OBJECT_BYTES),
                ..Default::default()
            };
            let store = gix::odb::at_opts(&folder, hash, None, options);
            let mut store = store.with_context(|| format!("cannot open {}", folder.display()))?;
            // Neighbouring commits are deltas of one another, and a walk reads them in turn.
            store.set_pack_cache(|| {
                Box::new(gix::odb::pack::cache::lru::StaticLinkedList::<64>::new(PACK_CACHE_BYTES))
            });
            stores.push(store);
        }
        // Or every old object would make the quarantine list its folder again.
        if let [quarantine, _, ..] = stores.as_mut_slice() {
            quarantine.refresh_never();
        }
        Ok(Self {
            stores,
            commit_graph: gix::commitgraph::at(own.join("info"), hash, Some(OBJECT_BYTES)).ok(),
        })
    }

    fn read<'a>(&self, id: ObjectId, buffer: &'a mut Vec<u8>) -> anyhow::Result<objs::Data<'a>> {
        self.try_find(&id, buffer)
            .map_err(|e| {
                anyhow!("cannot read object {id} (the limit is {OBJECT_BYTES} bytes): {e}")
            })?
            .with_context(|| format!("object {id} is missing"))
    }

    pub fn has(&self, id: ObjectId) -> bool {
        use gix::objs::Exists;
        self.stores.iter().any(|store| store.exists(&id))
    }

    /// Whether the object is only in the push's quarantine.
    pub fn is_new(&self, id: ObjectId) -> bool {
        use gix::objs::Exists;
        matches!(self.stores.as_slice(), [_, old @ ..] if !old.is_empty() && !old.iter().any(|store| store.exists(&id)))
    }

    /// The commit that `id` is or tags. `None` if that is a tree or a blob.
    pub fn peel(&self, mut id: ObjectId) -> anyhow::Result<Option<ObjectId>> {
        let mut buffer: Vec<u8> = Vec::new();
        for _ in 0..TAG_DEPTH {
            let object = self.read(id, &mut buffer)?;
            id = match object.kind {
                objs::Kind::Commit => return Ok(Some(id)),
                objs::Kind::Tree | objs::Kind::Blob => return Ok(None),
                objs::Kind::Tag => objs::TagRefIter::from_bytes(object.data, id.kind())
                    .target_id()
                    .map_err(|error| anyhow!("cannot read tag {id}: {error}"))?,
            };
        }
        bail!("tags are nested beyond the limit of {TAG_DEPTH}")
    }

    /// A commit's top folder. `None` if `id` is no commit.
    pub fn root(&self, id: ObjectId) -> anyhow::Result<Option<Entry>> {
        let mut buffer: Vec<u8> = Vec::new();
        let Some(mut commit) = self.read(id, &mut buffer)?.try_into_commit_iter() else {
            return Ok(None);
        };
        let tree = commit.tree_id().map_err(|error| anyhow!("cannot read commit {id}: {error}"))?;
        Ok(Some(Entry { kind: EntryKind::Tree, id: tree }))
    }

    /// What is in a folder. Anything else holds nothing.
    pub fn children(&self, folder: Option<Entry>) -> anyhow::Result<Tree> {
        let Some(Entry { kind: EntryKind::Tree, id }) = folder else { return Ok(Tree::new()) };
        let mut buffer: Vec<u8> = Vec::new();
        let entries = self.read(id, &mut buffer)?.try_into_tree_iter();
        let mut tree = Tree::new();
        for entry in entries.with_context(|| format!("object {id} is not a tree"))? {
            let entry = entry.map_err(|error| anyhow!("cannot read tree {id}: {error}"))?;
            let child = Entry { kind: entry.mode.kind(), id: entry.oid.to_owned() };
            tree.insert(entry.filename.to_vec(), child);
        }
        Ok(tree)
    }

    /// The newest commits that `commit` shares with any of `others`.
    pub fn merge_bases(
        &self,
        commit: ObjectId,
        others: &[ObjectId],
    ) -> anyhow::Result<Vec<ObjectId>> {
        if others.is_empty() {
            return Ok(Vec::new());
        }
        let mut graph = gix::revwalk::Graph::new(self, self.commit_graph.as_ref());
        let bases = gix::revision::plumbing::merge_base(commit, others, &mut graph)
            .map_err(|error| anyhow!("cannot find the merge base of {commit}: {error}"))?;
        Ok(bases.into_iter().flatten().collect())
    }

    /// Whether `commit` is in the history of any of `tips`.
    pub fn is_in(&self, commit: ObjectId, tips: &[ObjectId]) -> anyhow::Result<bool> {
        Ok(self.merge_bases(commit, tips)?.contains(&commit))
    }
}

/// Git separates folders with `:`, and quotes one that holds a `:` as C would.
fn split_folders(mut list: &[u8]) -> anyhow::Result<Vec<PathBuf>> {
    let mut folders: Vec<PathBuf> = Vec::new();
    while !list.is_empty() {
        let (folder, used) = if list.starts_with(b"\"") {
            let (folder, used) = gix::quote::ansi_c::undo(list.as_bstr())
                .map_err(|error| anyhow!("cannot read the list of object folders: {error}"))?;
            (folder.to_vec(), used)
        } else {
            let end = list.find_byte(b':').unwrap_or(list.len());
            (list[..end].to_vec(), end)
        };
        folders.extend((!folder.is_empty()).then(|| OsStr::from_bytes(&folder).into()));
        list = list.get(used + 1..).unwrap_or_default();
    }
    Ok(folders)
}
