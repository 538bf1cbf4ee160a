//! Single objects, including those of a push that are still in quarantine.
//!
//! `gix::open` would not see the quarantine, so the object folders are opened one by one. That
//! also keeps `refs/replace` from changing what the rules see.

use std::cell::{Cell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, anyhow, bail, ensure};
use fence_common::limits::OBJECT_BYTES;
use gix::ObjectId;
use gix::hash::Kind;
use gix::objs::commit::ref_iter::Token;
use gix::objs::{self, Exists, Find, FindHeader};
use gix::odb::pack::cache::lru::StaticLinkedList;

use super::OverLimit;

/// How many tags may point at one another.
const TAG_DEPTH: usize = 32;
const PACK_CACHE_BYTES: usize = 8 << 20;
/// The size of the trees that are kept once they are read. When it is reached, all are forgotten.
const KEPT_TREE_BYTES: usize = 8 << 20;
const KEPT_COMMITS: usize = 32;

/// Where a repository keeps its objects.
#[derive(Clone, Debug)]
pub struct ObjectFolders {
    /// What came with the push that is being judged.
    pub quarantine: Option<PathBuf>,
    /// What the repository had before. Their alternates are followed.
    pub stored: Vec<PathBuf>,
    /// The folder that holds the commit-graph, if there is one.
    pub info: PathBuf,
}

/// What the rules need of a commit.
#[derive(Clone, Debug)]
pub struct Commit {
    /// Its top folder.
    pub tree: ObjectId,
    /// Its parents, in order.
    pub parents: Vec<ObjectId>,
    /// When it was committed, in seconds since 1970.
    pub time: i64,
}

/// Who wrote a commit, when and under which subject. A rebase or a cherry-pick keeps all of that.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Authorship {
    /// Like `Name <address>`.
    pub author: String,
    /// In seconds since 1970.
    pub time: i64,
    /// The first line of its message.
    pub subject: String,
}

/// Reads objects by their ids.
pub struct Objects {
    quarantine: Option<gix::odb::Handle>,
    stored: Vec<gix::odb::Handle>,
    /// Whether the object that was read last was in the quarantine. Its neighbours are likely to be
    /// in the same place, and asking the wrong one costs a system call.
    was_in_quarantine: Cell<bool>,
    commit_graph: Option<gix::commitgraph::Graph>,
    buffer: RefCell<Vec<u8>>,
    /// A trunk's folder is compared with many others, and each rule walks the same changes.
    trees: RefCell<gix::hashtable::HashMap<ObjectId, Rc<[u8]>>>,
    tree_bytes: Cell<usize>,
    /// The first commits that were read, which are the tips that every rule asks about.
    commits: RefCell<gix::hashtable::HashMap<ObjectId, Commit>>,
    /// To be sure that the repository lacks an object, gix lists its packs again. So that is asked once.
    are_new: RefCell<gix::hashtable::HashMap<ObjectId, bool>>,
}

fn open_store(folder: &Path, hash: Kind) -> anyhow::Result<gix::odb::Handle> {
    let options = gix::odb::store::init::Options {
        alloc_limit_bytes: Some(OBJECT_BYTES),
        ..Default::default()
    };
    let store = gix::odb::at_opts(folder, hash, None, options);
    let mut store = store.with_context(|| format!("cannot open {}", folder.display()))?;
    // Neighbouring commits are deltas of one another, and a walk reads them in turn.
    store.set_pack_cache(|| Box::new(StaticLinkedList::<64>::new(PACK_CACHE_BYTES)));
    Ok(store)
}

fn find<'a>(
    store: &gix::odb::Handle,
    id: ObjectId,
    buffer: &'a mut Vec<u8>,
) -> anyhow::Result<Option<objs::Data<'a>>> {
    store.try_find(&id, buffer).map_err(|error| match store.try_header(&id) {
        Ok(Some(header)) if header.size > OBJECT_BYTES as u64 => {
            OverLimit(format!("{} {id} is over the limit of {OBJECT_BYTES} bytes", header.kind))
                .into()
        }
        _ => anyhow!("cannot read object {id}: {error}"),
    })
}

impl Objects {
    pub(super) fn open(folders: &ObjectFolders, hash: Kind) -> anyhow::Result<Self> {
        let open = |folder: &PathBuf| open_store(folder, hash);
        let mut quarantine = folders.quarantine.as_ref().map(open).transpose()?;
        if let Some(quarantine) = &mut quarantine {
            // Otherwise every old object would make the quarantine list its folder again.
            quarantine.refresh_never();
        }
        Ok(Self {
            quarantine,
            stored: folders.stored.iter().map(open).collect::<anyhow::Result<_>>()?,
            was_in_quarantine: Cell::new(true),
            commit_graph: gix::commitgraph::at(&folders.info, hash, Some(OBJECT_BYTES)).ok(),
            buffer: RefCell::default(),
            trees: RefCell::default(),
            tree_bytes: Cell::new(0),
            commits: RefCell::default(),
            are_new: RefCell::default(),
        })
    }

    /// The repository's one store, if the object that was read last was there. A wrong guess costs more than a
    /// right one saves, so none is made for a small push.
    fn likely_store(&self) -> Option<&gix::odb::Handle> {
        match self.stored.as_slice() {
            [only]
                if !self.was_in_quarantine.get() && self.commits.borrow().len() == KEPT_COMMITS =>
            {
                Some(only)
            }
            _ => None,
        }
    }

    /// The store that has the object. For a missing one, it is the last.
    fn store_of(&self, id: ObjectId) -> anyhow::Result<&gix::odb::Handle> {
        let (last, others) = self.stored.split_last().context("there is no folder of objects")?;
        if self.quarantine.is_none() && others.is_empty() {
            return Ok(last);
        }
        if let Some(store) = self.likely_store()
            && store.exists(&id)
        {
            return Ok(store);
        }
        let quarantine = self.quarantine.as_ref().filter(|quarantine| quarantine.exists(&id));
        self.was_in_quarantine.set(quarantine.is_some());
        Ok(quarantine.or_else(|| others.iter().find(|store| store.exists(&id))).unwrap_or(last))
    }

    fn read<'a>(&self, id: ObjectId, buffer: &'a mut Vec<u8>) -> anyhow::Result<objs::Data<'a>> {
        find(self.store_of(id)?, id, buffer)?.with_context(|| format!("object {id} is missing"))
    }

    /// Whether the object is in the repository or in the push.
    pub fn has(&self, id: ObjectId) -> bool {
        self.quarantine.iter().chain(&self.stored).any(|store| store.exists(&id))
    }

    /// Whether the object is in the push. The repository may have it too.
    pub(crate) fn came_with_the_push(&self, id: ObjectId) -> bool {
        self.quarantine.as_ref().is_some_and(|quarantine| quarantine.exists(&id))
    }

    /// Whether the object came with the push, and the repository did not have it before. That takes several
    /// system calls, which is too much for each commit of a long walk.
    pub fn is_new(&self, id: ObjectId) -> bool {
        if self.quarantine.is_none() {
            return false;
        }
        let is_new =
            || self.came_with_the_push(id) && !self.stored.iter().any(|store| store.exists(&id));
        *self.are_new.borrow_mut().entry(id).or_insert_with(is_new)
    }

    /// The commit that `id` is or tags. `None` if that is a tree or a blob.
    pub fn peel(&self, mut id: ObjectId) -> anyhow::Result<Option<ObjectId>> {
        if self.commits.borrow().contains_key(&id) {
            return Ok(Some(id));
        }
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

    /// `None` if `id` is no commit, or is missing, as beyond the edge of a shallow clone.
    pub fn commit(&self, id: ObjectId) -> anyhow::Result<Option<Commit>> {
        if let Some(commit) = self.commits.borrow().get(&id) {
            return Ok(Some(commit.clone()));
        }
        let commit = self.read_commit(id)?;
        let mut kept = self.commits.borrow_mut();
        if kept.len() < KEPT_COMMITS {
            kept.extend(commit.clone().map(|commit| (id, commit)));
        }
        Ok(commit)
    }

    fn read_commit(&self, id: ObjectId) -> anyhow::Result<Option<Commit>> {
        let unreadable =
            |error: &dyn std::fmt::Display| anyhow!("cannot read commit {id}: {error}");
        if let Some(graph) = &self.commit_graph
            && let Some(commit) = graph.commit_by_id(id)
        {
            let mut parents: Vec<ObjectId> = Vec::new();
            for parent in commit.iter_parents() {
                parents.push(graph.id_at(parent.map_err(|error| unreadable(&error))?).to_owned());
            }
            let time = commit.committer_timestamp().cast_signed();
            return Ok(Some(Commit { tree: commit.root_tree_id().to_owned(), parents, time }));
        }
        let mut buffer = self.buffer.borrow_mut();
        // A walk reads so many commits that asking first where each one is would slow it by a tenth.
        let mut object = match self.likely_store() {
            Some(store) => find(store, id, &mut buffer)?,
            None => None,
        };
        if object.is_none() {
            object = find(self.store_of(id)?, id, &mut buffer)?;
        }
        let Some(fields) = object.and_then(|object| object.try_into_commit_iter()) else {
            return Ok(None);
        };
        let mut commit = Commit { tree: id.kind().empty_tree(), parents: Vec::new(), time: 0 };
        for field in fields {
            match field.map_err(|error| unreadable(&error))? {
                Token::Tree { id } => commit.tree = id,
                Token::Parent { id } => commit.parents.push(id),
                Token::Committer { signature } => {
                    commit.time = signature.seconds();
                    break;
                }
                _ => {}
            }
        }
        Ok(Some(commit))
    }

    /// The name of a commit's author.
    pub fn author(&self, id: ObjectId) -> anyhow::Result<String> {
        let mut buffer: Vec<u8> = Vec::new();
        let commit = self.read(id, &mut buffer)?.try_into_commit_iter();
        let author = commit.and_then(|commit| commit.author().ok());
        Ok(author.map(|author| author.name.to_string()).unwrap_or_default())
    }

    /// The authorship of a commit.
    pub fn authorship(&self, id: ObjectId) -> anyhow::Result<Authorship> {
        let mut buffer: Vec<u8> = Vec::new();
        let commit = self.read(id, &mut buffer)?.try_into_commit_iter();
        let author = commit.and_then(|commit| commit.author().ok());
        let message = commit.and_then(|commit| commit.message().ok()).unwrap_or_default();
        Ok(Authorship {
            author: author.map(|who| format!("{} <{}>", who.name, who.email)).unwrap_or_default(),
            time: author.map_or(0, |who| who.seconds()),
            subject: message.to_string().lines().next().unwrap_or_default().to_owned(),
        })
    }

    /// The content of a file. `None` if it is longer than `max_bytes`.
    pub fn blob(&self, id: ObjectId, max_bytes: usize) -> anyhow::Result<Option<Vec<u8>>> {
        let header = self.store_of(id)?.try_header(&id);
        let header = header.map_err(|error| anyhow!("cannot read object {id}: {error}"))?;
        if header.is_some_and(|header| header.size > max_bytes as u64) {
            return Ok(None);
        }
        Ok(Some(self.read(id, &mut Vec::new())?.data.to_vec()))
    }

    /// The same, but `None` if the file is missing, as it may be in a partial clone.
    pub(crate) fn blob_if_there(
        &self,
        id: ObjectId,
        max_bytes: usize,
    ) -> anyhow::Result<Option<Option<Vec<u8>>>> {
        // Asking first where each is and how large would take as long again as reading them.
        if let Some(store) = self.stored.first()
            && let Ok(Some(object)) = find(store, id, &mut self.buffer.borrow_mut())
        {
            return Ok(Some((object.data.len() <= max_bytes).then(|| object.data.to_vec())));
        }
        self.blob(id, max_bytes)
            .map(Some)
            .or_else(|error| if self.has(id) { Err(error) } else { Ok(None) })
    }

    /// A tree as git stores it.
    pub(super) fn tree(&self, id: ObjectId) -> anyhow::Result<Rc<[u8]>> {
        if id.is_empty_tree() {
            return Ok(Rc::default());
        }
        let mut trees = self.trees.borrow_mut();
        if let Some(bytes) = trees.get(&id) {
            return Ok(Rc::clone(bytes));
        }
        let mut buffer = self.buffer.borrow_mut();
        let object = self.read(id, &mut buffer)?;
        ensure!(object.kind == objs::Kind::Tree, "object {id} is not a tree");
        let bytes: Rc<[u8]> = object.data.into();
        if self.tree_bytes.get() + bytes.len() > KEPT_TREE_BYTES {
            trees.clear();
            self.tree_bytes.set(0);
        }
        self.tree_bytes.set(self.tree_bytes.get() + bytes.len());
        trees.insert(id, Rc::clone(&bytes));
        Ok(bytes)
    }
}
