//! What must never happen. All of it is reckoned from the model's own commits, and none by the rules.

use crate::commits::{Author, Commits, Files, Id};
use crate::issuer::Standing;
use crate::state::{Landing, Name, Sender, State, Tips, Update};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Rising,
    Exclusive,
    Fenced,
    Harmless,
    Genuine,
    Unique,
    /// The half of Serial that is about the forge's merges.
    Serial,
    /// What `guard-history` is for: a commit that has landed stays on some ref, unless its author
    /// takes it back.
    Kept,
    /// Not promised: a mark rises only for an update that lands.
    NoMarkWithoutAWrite,
    /// Not promised: two branches never have one number.
    UniqueAcrossBranches,
    /// Not promised: of two branches with unmerged changes, one has all of the other's.
    OneLine,
}

impl Promise {
    pub fn bit(self) -> u16 {
        1 << self as u16
    }
}

impl State {
    pub fn require(&mut self, promise: Promise, is_kept: bool) {
        if !is_kept {
            self.record.broken |= promise.bit();
        }
    }
}

pub fn after_a_grant(state: &mut State) {
    let Some((new, earlier)) = state.issuer.grants.split_last() else { return };
    let rises = earlier.iter().all(|old| old.token < new.token);
    let overlaps =
        earlier.iter().any(|old| old.standing == Standing::Live && old.overlaps(new.covers));
    state.require(Promise::Rising, rises);
    state.require(Promise::Exclusive, !overlaps);
}

/// Whether `update` changes the trunk's migrations, or brings one that the repository lacks.
pub fn writes_the_path(commits: &Commits, tips: Tips, update: Update) -> bool {
    let Some(new) = update.new.map(|id| commits.files(id)) else { return false };
    if update.name == Name::Main {
        return update.old.map(|id| commits.files(id)) != Some(new);
    }
    let present = || tips.iter().flatten().chain(&update.old);
    new.iter().any(|file| present().all(|tip| !commits.files(*tip).contains(file)))
}

/// A ref counts as guarded here once a token has written to it, on a server that keeps marks.
pub fn after_pre_receive(state: &mut State, landing: &Landing) {
    if !landing.sender.is_agent() {
        return;
    }
    let grant = landing.sender.token().and_then(|token| state.issuer.current(token));
    let covers = |name: Name| grant.is_some_and(|grant| grant.covers.contains(&name));
    let name = landing.update.name;
    let is_genuine = (covers(name) || state.marks[name as usize].is_none())
        && (covers(Name::Path) || !landing.writes_the_path);
    state.require(Promise::Genuine, is_genuine);
}

/// `before` is where the refs were until `landing` moved one.
pub fn after_a_landing(state: &mut State, commits: &Commits, before: Tips, landing: &Landing) {
    let Landing { sender, update, writes_the_path, .. } = *landing;
    if sender.is_agent() {
        check_fenced(state, sender, update.name);
        if writes_the_path {
            check_fenced(state, sender, Name::Path);
        }
    }
    check_kept(state, commits, sender.author, before[update.name as usize], update.new);

    let [main, one, two] = state.tips.map(|tip| tip.map(|id| commits.files(id).clone()));
    let [main, one, two] = [main, one, two].map(Option::unwrap_or_default);
    let (one, two) = (&one - &main, &two - &main);
    state.require(Promise::Unique, !has_a_number_twice(&main));
    state.require(Promise::UniqueAcrossBranches, !has_a_number_twice(&(&one | &two)));
    state.require(Promise::OneLine, one.is_subset(&two) || two.is_subset(&one));
    if sender.author == Author::Forge {
        // Someone must have had all of these files before them, and made a commit of just that.
        let is_written_whole =
            |id: Id| commits.author(id) != Author::Forge && *commits.files(id) == main;
        let seen = state.fetched.iter().flatten().flat_map(|tip| commits.history(*tip));
        let is_serial = !writes_the_path || seen.into_iter().any(is_written_whole);
        state.require(Promise::Serial, is_serial);
    }
}

/// A write that no grant covers counts as one under the token 0.
fn check_fenced(state: &mut State, sender: Sender, name: Name) {
    let is_covered = sender.granted.is_none_or(|granted| granted.contains(&name));
    let token = if is_covered { sender.token().unwrap_or(0) } else { 0 };
    let highest = state.record.landed[name as usize];
    state.require(Promise::Fenced, token >= highest);
    state.record.landed[name as usize] = highest.max(token);
}

fn check_kept(state: &mut State, commits: &Commits, by: Author, old: Option<Id>, new: Option<Id>) {
    let is_own = |id: &Id| commits.author(*id) == by;
    for taken_back in commits.history(old).filter(|id| is_own(id) && !commits.contains(new, *id)) {
        state.record.owed.remove(&taken_back);
    }
    state.record.owed.extend(commits.history(new).filter(is_own));
    let is_on_a_ref = |id: &Id| state.tips.iter().any(|tip| commits.contains(*tip, *id));
    let is_kept = state.record.owed.iter().all(is_on_a_ref);
    state.require(Promise::Kept, is_kept);
}

fn has_a_number_twice(files: &Files) -> bool {
    files.iter().zip(files.iter().skip(1)).any(|((one, _), (next, _))| one == next)
}
