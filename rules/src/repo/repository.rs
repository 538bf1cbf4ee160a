//! One repository, and the questions that the rules ask of it.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use anyhow::{Context, ensure};
use fence_common::limits::{LOOKBACK_CHANGES, LOOKBACK_COMMITS};
use gix::ObjectId;
use gix::bstr::{BStr, BString};
use gix::hash::Kind;

use super::ancestry::Ancestry;
use super::graph::{Graph, Walker};
use super::local_work::LocalWork;
use super::objects::{Commit, ObjectFolders, Objects};
use super::refs::Refs;
use super::trees::{Change, Changes, Entry};

/// How far back to look for the commit that wrote something, which is only for a message.
const BLAME_COMMITS: usize = 1000;

/// By path, and then by commit.
type Entries = HashMap<BString, HashMap<ObjectId, Option<Entry>>>;

/// A repository that is only read. Its objects are opened when a rule first needs one.
pub struct Repository {
    /// Its refs, as they are before the push.
    pub refs: Refs,
    folders: ObjectFolders,
    hash: Kind,
    objects: Rc<OnceCell<Objects>>,
    graph: RefCell<Graph>,
    entries: Rc<RefCell<Entries>>,
    local_work: Rc<LocalWork>,
}

impl Repository {
    /// Reads nothing yet.
    pub fn new(refs: Refs, folders: ObjectFolders, hash: Kind) -> Self {
        let (objects, graph, entries, local_work) = Default::default();
        Self { refs, folders, hash, objects, graph, entries, local_work }
    }

    /// The same objects, with other refs. What has been read of them is not read again.
    pub fn with_refs(&self, refs: Refs) -> Self {
        let (objects, entries) = (Rc::clone(&self.objects), Rc::clone(&self.entries));
        let local_work = Rc::clone(&self.local_work);
        Self { objects, entries, local_work, ..Self::new(refs, self.folders.clone(), self.hash) }
    }

    /// Makes a clone's other work count, also under any [other refs](Self::with_refs).
    pub fn set_local_work(&mut self, local_work: LocalWork) {
        self.local_work = Rc::new(local_work);
    }

    /// It is empty unless it has been [set](Self::set_local_work).
    pub fn local_work(&self) -> &LocalWork {
        &self.local_work
    }

    /// Its objects.
    pub fn objects(&self) -> anyhow::Result<&Objects> {
        if let Some(objects) = self.objects.get() {
            return Ok(objects);
        }
        let opened = Objects::open(&self.folders, self.hash)?;
        Ok(self.objects.get_or_init(|| opened))
    }

    /// A commit that must be there.
    pub fn commit(&self, id: ObjectId) -> anyhow::Result<Commit> {
        self.objects()?.commit(id)?.with_context(|| format!("commit {id} is missing"))
    }

    /// What a commit has at `path`. With no commit, or an object that is none, there is nothing.
    pub fn entry(&self, commit: Option<ObjectId>, path: &BStr) -> anyhow::Result<Option<Entry>> {
        let Some(commit) = commit else { return Ok(None) };
        if let Some(known) = self.entries.borrow().get(path).and_then(|known| known.get(&commit)) {
            return Ok(*known);
        }
        let objects = self.objects()?;
        let entry = if path.is_empty() {
            let top = objects.commit(commit)?.map(|commit| Entry::folder(commit.tree));
            ensure!(top.is_some() || objects.has(commit), "object {commit} is missing");
            top
        } else {
            objects.entry_at(self.entry(Some(commit), "".into())?, path)?
        };
        self.entries.borrow_mut().entry(path.to_owned()).or_default().insert(commit, entry);
        Ok(entry)
    }

    /// What two commits have at `path`.
    pub fn compare(
        &self,
        before: Option<ObjectId>,
        after: Option<ObjectId>,
        path: &BStr,
    ) -> anyhow::Result<Change> {
        Ok(Change { before: self.entry(before, path)?, after: self.entry(after, path)? })
    }

    /// The files at or beneath `path` that differ between two commits.
    pub fn changed_files(
        &self,
        before: Option<ObjectId>,
        after: Option<ObjectId>,
        path: &BStr,
    ) -> anyhow::Result<Changes> {
        self.objects()?.changed_files(path, self.compare(before, after, path)?)
    }

    /// The files at or beneath `path` in which `commit` differs from every one of `others`. Their
    /// older side is the first of those, or nothing if there are none.
    pub fn files_unlike(
        &self,
        commit: ObjectId,
        others: &[Option<ObjectId>],
        path: &BStr,
    ) -> anyhow::Result<Changes> {
        let ours = self.entry(Some(commit), path)?;
        let mut theirs: Vec<Option<Entry>> =
            others.iter().map(|other| self.entry(*other, path)).collect::<anyhow::Result<_>>()?;
        theirs.dedup();
        if theirs.contains(&ours) {
            return Ok(Changes::new());
        }
        let objects = self.objects()?;
        let unlike =
            |before: Option<Entry>| objects.changed_files(path, Change { before, after: ours });
        let mut files = unlike(theirs.first().copied().flatten())?;
        for other in theirs.into_iter().skip(1) {
            let differing = unlike(other)?;
            files.retain(|file, _| differing.contains_key(file));
        }
        Ok(files)
    }

    /// The commit in the history of `tip` that made `path` what it is there. If that is too far
    /// back to be worth finding, it is `tip` itself.
    pub fn last_change(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<ObjectId> {
        let (objects, wanted) = (self.objects()?, self.entry(Some(tip), path)?);
        let mut commit = tip;
        'older: for _ in 0..BLAME_COMMITS {
            for parent in self.commit(commit)?.parents {
                if objects.has(parent) && self.entry(Some(parent), path)? == wanted {
                    commit = parent;
                    continue 'older;
                }
            }
            return Ok(commit);
        }
        Ok(tip)
    }

    /// `tip` and its first parents, as far as the repository has them.
    pub fn first_parents(&self, tip: ObjectId) -> impl Iterator<Item = anyhow::Result<ObjectId>> {
        let mut next = Some(tip);
        std::iter::from_fn(move || {
            let id = next.take()?;
            let commit = self.objects().and_then(|objects| objects.commit(id)).transpose()?;
            Some(commit.map(|commit| {
                next = commit.parents.first().copied();
                id
            }))
        })
    }

    /// The latest steps of a trunk that changed `path`, each as its older and its newer commit.
    pub(crate) fn latest_changes(
        &self,
        tip: ObjectId,
        path: &BStr,
    ) -> anyhow::Result<Vec<(ObjectId, ObjectId)>> {
        let (mut steps, mut newer) = (Vec::<(ObjectId, ObjectId)>::new(), tip);
        for older in self.first_parents(tip).skip(1).take(LOOKBACK_COMMITS) {
            let older = older?;
            let change = self.compare(Some(older), Some(newer), path)?;
            steps.extend((change.before != change.after).then_some((older, newer)));
            if steps.len() == LOOKBACK_CHANGES {
                break;
            }
            newer = older;
        }
        Ok(steps)
    }

    fn walk<T>(
        &self,
        walk: impl FnOnce(&mut Walker<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        walk(&mut Walker { objects: self.objects()?, graph: &mut self.graph.borrow_mut() })
    }

    /// The newest commits that `commit` shares with `history`, newest first.
    pub fn merge_bases(
        &self,
        history: &mut Ancestry,
        commit: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let mut bases = self.walk(|walker| history.merge_bases(walker, commit))?;
        // A shallow clone may name a commit that it does not have.
        let objects = self.objects()?;
        bases.retain(|base| objects.has(*base));
        Ok(bases)
    }

    /// The newest commit that two commits share.
    pub fn merge_base(&self, one: ObjectId, other: ObjectId) -> anyhow::Result<Option<ObjectId>> {
        Ok(self.merge_bases(&mut Ancestry::of(vec![other]), one)?.first().copied())
    }

    /// Whether `commit` is in `history`.
    pub fn is_in(&self, history: &mut Ancestry, commit: ObjectId) -> anyhow::Result<bool> {
        self.walk(|walker| history.contains(walker, commit))
    }

    /// As [`is_in`](Self::is_in), but cheaper, and it may say no where dates run backwards.
    pub fn is_surely_in(&self, history: &mut Ancestry, commit: ObjectId) -> anyhow::Result<bool> {
        self.walk(|walker| history.surely_contains(walker, commit))
    }

    /// Whether `commit` is `tip` or one of its ancestors.
    pub fn contains(&self, tip: ObjectId, commit: ObjectId) -> anyhow::Result<bool> {
        self.is_in(&mut Ancestry::of(vec![tip]), commit)
    }

    /// The commits of `tip` that all of `others` lack, parents first.
    pub fn commits_beyond(
        &self,
        others: Vec<ObjectId>,
        tip: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let objects = self.objects()?;
        let outside = self.commits_outside(&mut Ancestry::of(others), tip)?;
        let mut unvisited: HashSet<ObjectId> = outside.into_iter().collect();
        let (mut ordered, mut pending) = (Vec::<ObjectId>::new(), vec![(tip, false)]);
        while let Some((commit, has_parents_listed)) = pending.pop() {
            if has_parents_listed {
                ordered.push(commit);
            } else if unvisited.remove(&commit)
                && let Some(found) = objects.commit(commit)?
            {
                pending.push((commit, true));
                pending.extend(found.parents.into_iter().rev().map(|parent| (parent, false)));
            }
        }
        Ok(ordered)
    }

    /// Every commit of `tip` that `history` lacks. Where dates run backwards there may be a few more.
    pub fn commits_outside(
        &self,
        history: &mut Ancestry,
        tip: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        self.walk(|walker| history.lacks(walker, tip))
    }
}
