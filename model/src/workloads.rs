//! What the agents, a person and the forge may try, and under which rules.
//!
//! One search with every kind of push would not end, so each workload has the kinds that bear on
//! its promises.

use crate::commits::{Author, Commits, Id};
use crate::promises::Promise::{self, *};
use crate::state::Name::{self, *};
use crate::state::Tips;

/// What a push does to one ref, starting from the refs as its author once fetched them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Edit {
    /// Adds a commit that leaves the guarded path alone. A missing branch starts from the trunk.
    Commit(Name),
    /// The same, with a migration that has the next number.
    Migrate(Name),
    /// Points the first ref where the second was: a fast-forward, a rewind or a copy.
    Reset(Name, Name),
    /// Merges the second ref into the first.
    Merge(Name, Name),
    Squash(Name, Name),
    Delete(Name),
}

use Edit::*;

impl Edit {
    /// The ref and its new tip. `None` if the edit makes no sense from `tips`.
    pub fn make(
        self,
        commits: &mut Commits,
        author: Author,
        tips: Tips,
    ) -> Option<(Name, Option<Id>)> {
        let tip = |name: Name| tips[name as usize];
        let start = |name: Name| tip(name).or(tip(Main));
        let (name, new) = match self {
            Commit(name) => (name, commits.plain(author, start(name)?)),
            Migrate(name) => (name, commits.migration(author, start(name))),
            Reset(name, to) => (name, tip(to)?),
            Merge(name, from) | Squash(name, from) if commits.contains(tip(name), tip(from)?) => {
                return None;
            }
            Merge(name, from) => (name, commits.merge(author, tip(name)?, tip(from)?)),
            Squash(name, from) => (name, commits.squash(author, tip(name)?, tip(from)?)),
            Delete(name) => return Some((name, None)),
        };
        Some((name, Some(new)))
    }
}

pub type Pushes = &'static [&'static [Edit]];

#[derive(Clone, Copy)]
pub struct Workload {
    pub name: &'static str,
    /// Lines of a rules file.
    pub rules: &'static str,
    /// What an agent may acquire.
    pub grants: &'static [&'static [Name]],
    /// Every push is forced. It may be built on the refs as they were at any earlier moment.
    pub with_a_token: Pushes,
    pub without_a_token: Pushes,
    pub by_a_person: Pushes,
    pub by_the_forge: Pushes,
    /// Whether a push may have stalled before pre-receive, and so name a tip that the ref has left.
    pub has_late_pushes: bool,
    /// Whether the branch `one` starts with a person's unmerged commit.
    pub has_unmerged_work: bool,
    /// Whether the default branch starts with a person's new commit, and `two` as a copy of it.
    pub has_a_copy: bool,
    pub promises: &'static [Promise],
}

pub const EVERYTHING: &[Name] = &[Main, One, Two, Path];

pub const TOKENS: Workload = Workload {
    name: "tokens",
    rules: "guard-path = ['db']",
    grants: &[&[One, Path], &[Two, Path], &[One]],
    with_a_token: &[&[Commit(One)], &[Reset(One, One)], &[Migrate(One)], &[Migrate(Two)]],
    without_a_token: &[&[Commit(One)], &[Migrate(Two)]],
    by_a_person: &[],
    by_the_forge: &[],
    has_late_pushes: true,
    has_unmerged_work: true,
    has_a_copy: false,
    promises: &[Rising, Exclusive, Fenced, Harmless, Genuine],
};

/// A part of [`TOKENS`], for the windows that are open on a single ref.
pub const ONE_REF: Workload = Workload {
    grants: &[&[One]],
    with_a_token: &[&[Commit(One)], &[Reset(One, One)]],
    without_a_token: &[],
    ..TOKENS
};

pub const HISTORY: Workload = Workload {
    name: "history",
    rules: "guard-history = true\nguard-ref = ['*']",
    grants: &[EVERYTHING],
    with_a_token: &[
        &[Commit(One)],
        &[Commit(Main)],
        &[Reset(One, Main)],
        &[Delete(One)],
        &[Reset(Two, One)],
        &[Reset(Main, One)],
        &[Reset(Main, Main)],
        &[Merge(Main, One), Delete(One)],
        &[Reset(Main, Main), Delete(One)],
    ],
    without_a_token: &[&[Delete(One)]],
    by_a_person: &[],
    by_the_forge: &[&[Merge(Main, One)]],
    has_late_pushes: true,
    has_unmerged_work: true,
    has_a_copy: false,
    promises: &[Fenced, Harmless, Kept],
};

/// The branch `two` is a trunk too.
pub const TRUNKS: Workload = Workload {
    name: "trunks",
    rules: "guard-history = true\nguard-ref = ['*']\ntrunk = ['main', 'two']",
    with_a_token: &[
        &[Commit(Main)],
        &[Reset(Main, Main)],
        &[Reset(Two, Two)],
        &[Reset(Two, Main)],
        &[Reset(Main, Two)],
        &[Merge(Two, One)],
        &[Delete(Two)],
        &[Delete(One)],
    ],
    without_a_token: &[],
    by_the_forge: &[],
    has_late_pushes: false,
    has_a_copy: true,
    ..HISTORY
};

pub const NUMBERS: Workload = Workload {
    name: "numbers",
    rules: "guard-path = ['db']\nguard-numbers = ['db']",
    grants: &[EVERYTHING],
    with_a_token: &[
        &[Migrate(One)],
        &[Migrate(Two)],
        &[Migrate(Main)],
        &[Merge(One, Main)],
        &[Merge(Main, One), Delete(One)],
    ],
    without_a_token: &[],
    by_a_person: &[&[Migrate(Main)], &[Merge(Main, Two)]],
    by_the_forge: &[&[Merge(Main, One)], &[Squash(Main, Two)]],
    has_late_pushes: false,
    has_unmerged_work: false,
    has_a_copy: false,
    promises: &[Fenced, Unique],
};

pub const SERIAL: Workload = Workload {
    name: "serial",
    rules: "guard-serial = ['db']",
    with_a_token: &[
        &[Migrate(One)],
        &[Migrate(Two)],
        &[Migrate(Main)],
        &[Merge(One, Main)],
        &[Reset(Two, One)],
    ],
    by_a_person: &[&[Migrate(Main)]],
    promises: &[Fenced, Serial],
    ..NUMBERS
};
