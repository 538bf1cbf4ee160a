//! Trunks and branches, and the three notions that the rules are built on.
//!
//! - A branch's **own changes** are the files that differ both from its merge base with the nearest
//!   trunk and from that trunk's tip. So merging a trunk in, or rebasing onto it, adds none.
//! - Its **unmerged changes** are those, less the ones that a trunk has held since that merge base.
//!   So a branch that was squashed has none, even after the trunk edits the file again.
//! - It is **open** under a path if it is no trunk, has unmerged changes there, and its tip was
//!   committed within `idle-after`. It is not if `never-rivals` names it, or if it is only a draft
//!   that the trunk has [gone past](Branches::is_outdated).

use std::cell::{OnceCell, RefCell};
use std::collections::hash_map::Entry as Slot;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use fence_common::{Resource, Timestamp};
use gix::ObjectId;
use gix::bstr::{BStr, BString};

use crate::repo::{Ancestry, Changes, Repository, branch_name, split_namespace};
use crate::rules::Rules;

/// A branch, and where it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Branch {
    /// Its full name.
    pub name: Resource,
    /// Its tip.
    pub tip: ObjectId,
}

impl Branch {
    /// Whether it is [local work](crate::repo::LocalWork), which no remote has.
    pub fn is_local(&self) -> bool {
        !self.name.is_ref()
    }

    /// Its name as clients see it, such as `feat/x`.
    pub fn short_name(&self) -> &str {
        branch_name(&self.name).unwrap_or(self.name.as_str())
    }
}

/// Where a commit's history leaves the trunks.
#[derive(Clone, Debug)]
pub struct Fork {
    /// The merge bases, newest first. Unrelated histories have none.
    pub bases: Vec<ObjectId>,
    /// The nearest trunks: those that have one of the bases, or all if there is no base.
    pub trunks: Vec<Branch>,
}

impl Fork {
    /// The newest merge base.
    pub fn base(&self) -> Option<ObjectId> {
        self.bases.first().copied()
    }
}

/// The branches of one namespace, as they are before the push.
pub struct Branches<'r> {
    /// The repository that they are in.
    pub repository: &'r Repository,
    /// The trunks that exist. The default branch comes first, and the others in order of name.
    pub trunks: Vec<Branch>,
    /// The present time.
    pub now: Timestamp,
    namespace: String,
    /// The default branch, and those that would take its place.
    defaults: Vec<Resource>,
    rules: Rules,
    /// A tip that was committed before this second is idle.
    idle_before: i64,
    others: OnceCell<Vec<Branch>>,
    active: OnceCell<Vec<Branch>>,
    /// For each commit that no trunk has, the tips of the branches that are built on it.
    built_on: OnceCell<HashMap<ObjectId, Vec<ObjectId>>>,
    /// By their tips.
    histories: RefCell<HashMap<Vec<ObjectId>, Ancestry>>,
    forks: RefCell<HashMap<ObjectId, Rc<Fork>>>,
    /// What each trunk commit wrote, by path and then by commit.
    written: RefCell<HashMap<BString, HashMap<ObjectId, Changes>>>,
}

fn heads_of(repository: &Repository, namespace: &str) -> anyhow::Result<Vec<Branch>> {
    let folder = Resource::from_ref(format!("{namespace}refs/heads").as_bytes());
    Ok(repository
        .refs
        .beneath(&folder)?
        .into_iter()
        .map(|(name, tip)| Branch { name, tip })
        .collect())
}

/// The tips of `branches`.
pub fn tips<'b>(branches: impl IntoIterator<Item = &'b Branch>) -> Vec<ObjectId> {
    branches.into_iter().map(|branch| branch.tip).collect()
}

impl<'r> Branches<'r> {
    /// Finds the trunks. `namespace` is a prefix of ref names, and is usually empty.
    pub fn read(
        repository: &'r Repository,
        namespace: &str,
        rules: &Rules,
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let idle_before = (now.0 / 1000).saturating_sub(rules.idle_after().as_secs());
        let mut branches = Self {
            repository,
            trunks: Vec::new(),
            now,
            namespace: namespace.to_owned(),
            defaults: repository.refs.default_branches(namespace)?,
            rules: rules.clone(),
            idle_before: idle_before.cast_signed(),
            others: OnceCell::new(),
            active: OnceCell::new(),
            built_on: OnceCell::new(),
            histories: RefCell::default(),
            forks: RefCell::default(),
            written: RefCell::default(),
        };
        if !rules.trunk.is_empty() {
            let heads = heads_of(repository, namespace)?.into_iter();
            let (mut trunks, others): (Vec<Branch>, Vec<Branch>) =
                heads.partition(|branch| branches.is_trunk(&branch.name));
            trunks.sort_by_key(|trunk| {
                (!branches.defaults.contains(&trunk.name), trunk.name.clone())
            });
            (branches.trunks, branches.others) = (trunks, others.into());
        } else if let Some(name) = branches.defaults.last().cloned() {
            branches.trunks.extend(repository.refs.tip(&name)?.map(|tip| Branch { name, tip }));
        }
        Ok(branches)
    }

    /// Whether a ref of this name is a trunk, or would be one if it existed.
    pub fn is_trunk(&self, name: &Resource) -> bool {
        self.defaults.contains(name)
            || self.rules.trunk.iter().any(|glob| glob.matches(&split_namespace(name).1))
    }

    /// The rules that they were read under.
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    /// Every branch that is no trunk.
    pub fn others(&self) -> anyhow::Result<&[Branch]> {
        if let Some(others) = self.others.get() {
            return Ok(others);
        }
        let mut others = heads_of(self.repository, &self.namespace)?;
        others.retain(|branch| !self.is_trunk(&branch.name));
        Ok(self.others.get_or_init(|| others))
    }

    /// Whether a commit was committed within `idle-after`.
    pub fn is_recent(&self, commit: ObjectId) -> anyhow::Result<bool> {
        let commit = self.repository.objects()?.commit(commit)?;
        Ok(commit.is_some_and(|commit| commit.time >= self.idle_before))
    }

    /// Whether a branch of this name can be open: it is no trunk, and `never-rivals` does not name it.
    pub(crate) fn may_be_a_rival(&self, name: &Resource) -> bool {
        let (_, short) = split_namespace(name);
        !self.is_trunk(name) && !self.rules.never_rivals.iter().any(|glob| glob.matches(&short))
    }

    /// The branches that may be open: their tips are recent, and are not known to be in a trunk.
    pub fn active(&self) -> anyhow::Result<&[Branch]> {
        if let Some(active) = self.active.get() {
            return Ok(active);
        }
        let mut history = Ancestry::of(tips(&self.trunks));
        let mut active: Vec<Branch> = Vec::new();
        let local = self.repository.local_work().tips.iter();
        let local =
            Vec::from_iter(local.map(|(name, tip)| Branch { name: name.clone(), tip: *tip }));
        for branch in self.others()?.iter().chain(&local) {
            if self.may_be_a_rival(&branch.name)
                && self.is_recent(branch.tip)?
                && !self.repository.is_surely_in(&mut history, branch.tip)?
            {
                active.push(branch.clone());
            }
        }
        Ok(self.active.get_or_init(|| active))
    }

    /// The same, once a push has moved branches to `incoming`.
    pub(crate) fn active_after<'b>(
        &'b self,
        incoming: &'b [Branch],
    ) -> anyhow::Result<Vec<&'b Branch>> {
        let moving: BTreeSet<&Resource> = incoming.iter().map(|branch| &branch.name).collect();
        let staying = self.active()?.iter().filter(|branch| !moving.contains(&branch.name));
        Ok(staying.chain(incoming).collect())
    }

    /// The merge bases of `commit` with `tips`. The walk from those tips is kept for the next call.
    pub fn merge_bases(
        &self,
        tips: Vec<ObjectId>,
        commit: ObjectId,
    ) -> anyhow::Result<Vec<ObjectId>> {
        let mut histories = self.histories.borrow_mut();
        let history = histories.entry(tips).or_insert_with_key(|tips| Ancestry::of(tips.clone()));
        self.repository.merge_bases(history, commit)
    }

    /// Whether any of `tips` contains `commit`. The walk is kept, as for the merge bases.
    pub fn is_in(&self, tips: Vec<ObjectId>, commit: ObjectId) -> anyhow::Result<bool> {
        Ok(self.merge_bases(tips, commit)? == [commit])
    }

    /// Where `commit` leaves the trunks.
    pub fn fork(&self, commit: ObjectId) -> anyhow::Result<Rc<Fork>> {
        if let Some(fork) = self.forks.borrow().get(&commit) {
            return Ok(Rc::clone(fork));
        }
        let bases = self.merge_bases(tips(&self.trunks), commit)?;
        let mut trunks: Vec<Branch> = Vec::new();
        for trunk in &self.trunks {
            let mut is_nearest = bases.is_empty() || self.trunks.len() == 1;
            for base in &bases {
                is_nearest = is_nearest || self.is_in(vec![trunk.tip], *base)?;
            }
            if is_nearest {
                trunks.push(trunk.clone());
            }
        }
        let fork = Rc::new(Fork { bases, trunks });
        self.forks.borrow_mut().insert(commit, Rc::clone(&fork));
        Ok(fork)
    }

    /// The own changes of `tip` at or beneath `path`. Their older side is the merge base's.
    pub fn own_changes(&self, tip: Option<ObjectId>, path: &BStr) -> anyhow::Result<Changes> {
        let Some(tip) = tip else { return Ok(Changes::new()) };
        // A merge base costs a walk, and most branches have the path just as the trunk has it.
        if let [only] = self.trunks.as_slice()
            && self.repository.entry(Some(only.tip), path)?
                == self.repository.entry(Some(tip), path)?
        {
            return Ok(Changes::new());
        }
        let fork = self.fork(tip)?;
        let mut others: Vec<Option<ObjectId>> = vec![fork.base()];
        others.extend(fork.bases.iter().skip(1).copied().chain(tips(&fork.trunks)).map(Some));
        self.repository.files_unlike(tip, &others, path)
    }

    /// The unmerged changes of `tip` at or beneath `path`.
    pub fn unmerged_changes(&self, tip: Option<ObjectId>, path: &BStr) -> anyhow::Result<Changes> {
        let mut changes = self.own_changes(tip, path)?;
        let (Some(tip), false) = (tip, changes.is_empty()) else { return Ok(changes) };
        let mut written = self.written.borrow_mut();
        let written = written.entry(path.to_owned()).or_default();
        let mut history = Ancestry::of(vec![tip]);
        for trunk in &self.trunks {
            for commit in self.repository.commits_outside(&mut history, trunk.tip)? {
                let files = match written.entry(commit) {
                    Slot::Occupied(known) => known.into_mut(),
                    Slot::Vacant(slot) => slot.insert(self.written_by(commit, path)?),
                };
                for (file, held) in files {
                    if changes.get(file).is_some_and(|ours| ours.after == held.after)
                        && !self.repository.is_in(&mut history, commit)?
                    {
                        changes.remove(file);
                    }
                }
                if changes.is_empty() {
                    return Ok(changes);
                }
            }
        }
        Ok(changes)
    }

    /// The files that `commit` has as none of its parents has them.
    pub fn written_by(&self, commit: ObjectId, path: &BStr) -> anyhow::Result<Changes> {
        let objects = self.repository.objects()?;
        match objects.commit(commit)? {
            // At the edge of a shallow clone there is nothing to compare with.
            Some(found) if found.parents.iter().all(|parent| objects.has(*parent)) => {
                let parents: Vec<Option<ObjectId>> = found.parents.into_iter().map(Some).collect();
                self.repository.files_unlike(commit, &parents, path)
            }
            _ => Ok(Changes::new()),
        }
    }

    /// The names of all those files.
    pub fn files_of(&self, commit: ObjectId) -> anyhow::Result<BTreeSet<BString>> {
        Ok(self.written_by(commit, "".into())?.into_keys().collect())
    }

    /// The names of the files in all the own changes of `tip`.
    pub fn own_files(&self, tip: Option<ObjectId>) -> anyhow::Result<BTreeSet<BString>> {
        Ok(self.own_changes(tip, "".into())?.into_keys().collect())
    }

    /// The commits of `tip` that no branch has, parents first.
    pub fn unpushed(&self, tip: Option<ObjectId>) -> anyhow::Result<Vec<ObjectId>> {
        let Some(tip) = tip else { return Ok(Vec::new()) };
        let pushed = self.merge_bases(tips(self.trunks.iter().chain(self.others()?)), tip)?;
        self.repository.commits_beyond(pushed, tip)
    }

    /// The branches that `tip` is built on or has merged, each as far as `tip` contains it.
    pub fn taken_in(&self, tip: ObjectId) -> anyhow::Result<Vec<Branch>> {
        let everything = || anyhow::Ok(self.trunks.iter().chain(self.others()?));
        let mut taken_in: Vec<Branch> = Vec::new();
        for tip in
            [self.fork(tip)?.bases.clone(), self.merge_bases(tips(everything()?), tip)?].concat()
        {
            let likeliest =
                self.trunks.iter().chain(self.others()?.iter().filter(|branch| branch.tip == tip));
            for branch in likeliest.chain(self.others()?) {
                if self.is_in(vec![branch.tip], tip)? {
                    taken_in.push(Branch { name: branch.name.clone(), tip });
                    break;
                }
            }
        }
        taken_in.dedup();
        Ok(taken_in)
    }

    /// The branches that are open under `path`, with their unmerged changes there.
    pub fn open_under(&self, path: &BStr) -> anyhow::Result<Vec<(Branch, Changes)>> {
        let mut open: Vec<(Branch, Changes)> = Vec::new();
        for branch in self.active()? {
            let changes = self.unmerged_changes(Some(branch.tip), path)?;
            if !changes.is_empty() && !self.is_outdated(branch.tip, path)? {
                open.push((branch.clone(), changes));
            }
        }
        Ok(open)
    }

    /// What `head` lacks under `path` of the first of `bases`, unless it lacks nothing of one of them.
    pub fn lag<'b>(
        &self,
        head: Option<ObjectId>,
        bases: &'b [Branch],
        path: &BStr,
    ) -> anyhow::Result<Option<(&'b Branch, Changes)>> {
        let mut lag: Option<(&Branch, Changes)> = None;
        for base in bases {
            let shared = self.merge_bases(Vec::from_iter(head), base.tip)?.first().copied();
            let lacking = self.repository.files_unlike(base.tip, &[shared, head], path)?;
            if lacking.is_empty() {
                return Ok(None);
            }
            lag.get_or_insert((base, lacking));
        }
        Ok(lag)
    }

    /// Whether each of the nearest trunks has changed `path` since `tip` left it.
    pub fn is_behind(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<bool> {
        let fork = self.fork(tip)?;
        let mut bases: Vec<Option<ObjectId>> = vec![fork.base()];
        bases.extend(fork.bases.iter().skip(1).copied().map(Some));
        for trunk in &fork.trunks {
            for base in &bases {
                let content = self.repository.compare(*base, Some(trunk.tip), path)?;
                if content.before == content.after {
                    return Ok(false);
                }
            }
        }
        Ok(!fork.trunks.is_empty())
    }

    /// Whether what `tip` has under `path` is a draft that the trunk has gone past, so that building
    /// on it would bring old content back. That is so if a branch that continued it was squashed.
    /// Under Serial it is so whenever it is behind, since it must be made again before it can land.
    pub fn is_outdated(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<bool> {
        if !self.is_behind(tip, path)? {
            return Ok(false);
        }
        if self.rules.guard_serial.iter().any(|pattern| pattern.match_around(path).is_some()) {
            return Ok(true);
        }
        for continuation in self.built_on()?.get(&tip).into_iter().flatten() {
            if self.was_squashed(*continuation)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn built_on(&self) -> anyhow::Result<&HashMap<ObjectId, Vec<ObjectId>>> {
        if let Some(built_on) = self.built_on.get() {
            return Ok(built_on);
        }
        let mut trunks = Ancestry::of(tips(&self.trunks));
        let mut built_on: HashMap<ObjectId, Vec<ObjectId>> = HashMap::new();
        for tip in tips(self.active()?) {
            for commit in self.repository.commits_outside(&mut trunks, tip)? {
                built_on.entry(commit).or_default().extend((commit != tip).then_some(tip));
            }
        }
        Ok(self.built_on.get_or_init(|| built_on))
    }

    /// Whether a trunk has taken in all of a branch's work by a squash or a rebase, although it
    /// lacks the commits. A branch whose commits change no file has nothing to recognise it by.
    pub fn was_squashed(&self, tip: ObjectId) -> anyhow::Result<bool> {
        let all_files = BStr::new("");
        let work = self.repository.compare(self.fork(tip)?.base(), Some(tip), all_files)?;
        Ok(work.before != work.after && self.unmerged_changes(Some(tip), all_files)?.is_empty())
    }
}
