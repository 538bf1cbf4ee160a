//! A repository that exists twice: as objects on disk for the rules, and as plain maps for a test.

use std::collections::{BTreeMap, BTreeSet};

use fence_common::{Resource, Timestamp};
use gix::ObjectId;
use gix::objs::{Kind, Write};

use crate::repo::{ObjectFolders, Refs, Repository, Update};
use crate::{Examined, HashKind, Push, Pusher, Rules};

pub const NOW: i64 = 1_800_000_000;

/// Content by path.
pub type Files = BTreeMap<String, String>;

pub struct Commit {
    pub parents: Vec<ObjectId>,
    pub files: Files,
    pub time: i64,
}

pub struct World {
    folder: tempfile::TempDir,
    pub store: gix::odb::Handle,
    pub commits: BTreeMap<ObjectId, Commit>,
    pub branches: BTreeMap<String, ObjectId>,
    /// The date of the next commit.
    pub clock: i64,
}

fn full(branch: &str) -> Resource {
    Resource::from_ref(format!("refs/heads/{branch}").as_bytes())
}

impl World {
    /// `main` has one empty commit.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = gix::odb::at(folder.path(), HashKind::Sha1).unwrap();
        let (commits, branches) = Default::default();
        let mut world = Self { folder, store, commits, branches, clock: NOW - 100_000 };
        let root = world.commit(&[], Files::new());
        world.branches.insert("main".into(), root);
        world
    }

    fn tree(&self, files: &Files) -> ObjectId {
        let mut folders: BTreeMap<&str, Files> = BTreeMap::new();
        let mut entries = BTreeMap::new();
        for (path, content) in files {
            match path.split_once('/') {
                Some((name, rest)) => {
                    drop(folders.entry(name).or_default().insert(rest.into(), content.clone()))
                }
                None => {
                    let id = self.store.write_buf(Kind::Blob, content.as_bytes()).unwrap();
                    entries.insert(path.clone(), (format!("100644 {path}\0"), id));
                }
            }
        }
        for (name, files) in folders {
            entries.insert(format!("{name}/"), (format!("40000 {name}\0"), self.tree(&files)));
        }
        let bytes: Vec<u8> = entries
            .values()
            .flat_map(|(head, id)| [head.as_bytes(), id.as_bytes()].concat())
            .collect();
        self.store.write_buf(Kind::Tree, &bytes).unwrap()
    }

    pub fn commit(&mut self, parents: &[ObjectId], files: Files) -> ObjectId {
        let lines: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
        let who = format!("T <t@example.com> {} +0000", self.clock);
        let text = format!(
            "tree {}\n{lines}author {who}\ncommitter {who}\n\n{}\n",
            self.tree(&files),
            self.commits.len()
        );
        let id = self.store.write_buf(Kind::Commit, text.as_bytes()).unwrap();
        self.commits.insert(id, Commit { parents: parents.to_vec(), files, time: self.clock });
        self.clock += 1;
        id
    }

    /// A commit on `parent` that writes one file.
    pub fn write(&mut self, parent: ObjectId, path: &str, content: &str) -> ObjectId {
        let mut files = self.files(parent).clone();
        files.insert(path.into(), content.into());
        self.commit(&[parent], files)
    }

    pub fn files(&self, commit: ObjectId) -> &Files {
        &self.commits[&commit].files
    }

    pub fn main(&self) -> ObjectId {
        self.branches["main"]
    }

    pub fn set(&mut self, branch: &str, tip: ObjectId) {
        self.branches.insert(branch.into(), tip);
    }

    pub fn ancestors(&self, tips: &[ObjectId]) -> BTreeSet<ObjectId> {
        let (mut found, mut pending) = (BTreeSet::new(), tips.to_vec());
        while let Some(commit) = pending.pop() {
            if found.insert(commit) {
                pending.extend(&self.commits[&commit].parents);
            }
        }
        found
    }

    /// Newest first.
    pub fn merge_bases(&self, commit: ObjectId, tips: &[ObjectId]) -> Vec<ObjectId> {
        let common = &self.ancestors(&[commit]) & &self.ancestors(tips);
        let older: BTreeSet<ObjectId> =
            common.iter().flat_map(|id| self.commits[id].parents.clone()).collect();
        let mut bases = Vec::from_iter(&common - &older);
        bases.sort_by_key(|id| std::cmp::Reverse((self.commits[id].time, *id)));
        bases
    }

    pub fn repository(&self) -> Repository {
        let tips = self.branches.iter().map(|(name, tip)| (full(name), *tip)).collect();
        let objects = self.folder.path().to_owned();
        let folders =
            ObjectFolders { quarantine: None, info: objects.join("info"), stored: vec![objects] };
        Repository::new(Refs::given(Some(full("main")), tips), folders, HashKind::Sha1)
    }

    /// Examines a push that moves each branch to its commit, or deletes it.
    pub fn push<T>(
        &self,
        rules: &Rules,
        pusher: Pusher,
        moves: &[(&str, Option<ObjectId>)],
        then: impl FnOnce(Examined<'_>) -> T,
    ) -> T {
        let update = |(name, new): &(&str, Option<ObjectId>)| Update {
            name: full(name),
            old: self.branches.get(*name).copied(),
            new: *new,
        };
        let push = Push {
            repository: &self.repository(),
            rules,
            reads_rules_file: true,
            updates: &moves.iter().map(update).collect::<Vec<_>>(),
            proposals: &[],
            pusher,
            has_token: true,
            discards: &[],
            requests_folder: None,
            now: Timestamp(NOW as u64 * 1000),
        };
        then(push.examine().unwrap())
    }
}

pub fn rules(lines: &str) -> Rules {
    crate::file::parse(format!("version = 1\n{lines}").as_bytes()).unwrap()
}

pub fn seeds(count: u64) -> std::ops::Range<u64> {
    std::env::var("FENCE_SEED")
        .map_or(0..count, |seed| seed.parse().map(|seed| seed..seed + 1).unwrap())
}
