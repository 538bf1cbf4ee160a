//! Every commit that the search has made, as a small number and as real git objects.
//!
//! A commit only ever adds migrations, so a merge has the files of both sides and never conflicts.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use fence_rules::{HashKind, ObjectId};
use gix::objs::{Kind, Write};

/// The guarded folder.
pub const PATH: &str = "db";
/// The present, in seconds since 1970. Every commit is a little older.
pub const NOW: u64 = 1_800_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Author {
    /// The agent that has this token.
    Agent(u8),
    AgentWithoutToken,
    /// An exempt user.
    Person,
    Forge,
}

/// The content of the guarded folder: each migration's number, and who wrote it.
pub type Files = BTreeSet<(u8, Author)>;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Content {
    author: Author,
    parents: Vec<Id>,
    files: Files,
}

struct Commit {
    content: Content,
    object: ObjectId,
    /// Itself, and all that is before it.
    history: BTreeSet<Id>,
}

pub struct Commits {
    folder: tempfile::TempDir,
    store: gix::odb::loose::Store,
    all: Vec<Commit>,
    ids: HashMap<Content, Id>,
    trees: HashMap<Files, ObjectId>,
}

impl Commits {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = gix::odb::loose::Store::at(folder.path(), HashKind::Sha1);
        Self { folder, store, all: Vec::new(), ids: HashMap::new(), trees: HashMap::new() }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    fn get(&self, id: Id) -> &Commit {
        &self.all[id.0 as usize]
    }

    pub fn object(&self, id: Id) -> ObjectId {
        self.get(id).object
    }

    pub fn author(&self, id: Id) -> Author {
        self.get(id).content.author
    }

    pub fn files(&self, id: Id) -> &Files {
        &self.get(id).content.files
    }

    /// The commits that `tip` contains.
    pub fn history(&self, tip: Option<Id>) -> impl Iterator<Item = Id> {
        tip.into_iter().flat_map(|tip| self.get(tip).history.iter().copied())
    }

    pub fn contains(&self, tip: Option<Id>, commit: Id) -> bool {
        tip.is_some_and(|tip| self.get(tip).history.contains(&commit))
    }

    /// A commit on `parent` that leaves the guarded folder alone.
    pub fn plain(&mut self, author: Author, parent: Id) -> Id {
        self.make(Content { author, parents: vec![parent], files: self.files(parent).clone() })
    }

    /// A commit that adds a migration, with the next number after those of `parent`.
    pub fn migration(&mut self, author: Author, parent: Option<Id>) -> Id {
        let mut files = parent.map(|parent| self.files(parent).clone()).unwrap_or_default();
        files.insert((files.last().map_or(1, |(number, _)| number + 1), author));
        self.make(Content { author, parents: parent.into_iter().collect(), files })
    }

    pub fn merge(&mut self, author: Author, ours: Id, theirs: Id) -> Id {
        let files = self.files(ours) | self.files(theirs);
        self.make(Content { author, parents: vec![ours, theirs], files })
    }

    pub fn squash(&mut self, author: Author, ours: Id, theirs: Id) -> Id {
        let files = self.files(ours) | self.files(theirs);
        self.make(Content { author, parents: vec![ours], files })
    }

    fn make(&mut self, content: Content) -> Id {
        if let Some(id) = self.ids.get(&content) {
            return *id;
        }
        let id = Id(self.all.len() as u32);
        let mut history: BTreeSet<Id> = [id].into();
        let mut text = format!("tree {}\n", self.tree(&content.files));
        for parent in &content.parents {
            history.extend(self.history(Some(*parent)));
            text += &format!("parent {}\n", self.object(*parent));
        }
        let time = NOW - 1000 + history.len() as u64;
        let who = format!("{:?} <model@example.com> {time} +0000", content.author);
        text += &format!("author {who}\ncommitter {who}\n\nWork\n");
        let object = self.write(Kind::Commit, text.as_bytes());
        self.ids.insert(content.clone(), id);
        self.all.push(Commit { content, object, history });
        id
    }

    fn tree(&mut self, files: &Files) -> ObjectId {
        if let Some(tree) = self.trees.get(files) {
            return *tree;
        }
        let names: BTreeSet<String> =
            files.iter().map(|(number, author)| format!("{number}_{author:?}.sql")).collect();
        let entry = |mode: &str, name: &str, id: ObjectId| {
            [format!("{mode} {name}\0").as_bytes(), id.as_bytes()].concat()
        };
        let file = |name: &String| entry("100644", name, self.write(Kind::Blob, name.as_bytes()));
        let folder = self.write(Kind::Tree, &names.iter().flat_map(file).collect::<Vec<u8>>());
        let tree = self.write(Kind::Tree, &entry("40000", PATH, folder));
        self.trees.insert(files.clone(), tree);
        tree
    }

    fn write(&self, kind: Kind, bytes: &[u8]) -> ObjectId {
        self.store.write_buf(kind, bytes).unwrap()
    }
}
