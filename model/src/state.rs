//! One moment of the whole system.

use std::collections::BTreeSet;

use fence_rules::ObjectId;

use crate::commits::{Author, Id};
use crate::issuer::Issuer;

/// What a token can be for: the trunk, two branches and the guarded path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    Main,
    One,
    Two,
    Path,
}

pub const REFS: [Name; 3] = [Name::Main, Name::One, Name::Two];

/// Where each of [`REFS`] points.
pub type Tips = [Option<Id>; 3];
/// One for each [`Name`].
pub type Marks = [Option<Mark>; 4];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mark {
    pub token: u8,
    pub history: History,
}

/// What `guard-history` keeps in a mark.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct History {
    pub tip: Option<ObjectId>,
    pub base: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Update {
    pub name: Name,
    pub old: Option<Id>,
    pub new: Option<Id>,
}

/// Who pushes, and what the hook knows of its grant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Sender {
    pub author: Author,
    /// What the issuer says that the token covers, if it was asked.
    pub granted: Option<&'static [Name]>,
}

impl Sender {
    pub fn token(self) -> Option<u8> {
        if let Author::Agent(token) = self.author { Some(token) } else { None }
    }

    pub fn is_agent(self) -> bool {
        matches!(self.author, Author::Agent(_) | Author::AgentWithoutToken)
    }
}

/// What pre-receive leaves for the last hook about one update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Note {
    pub changes_the_path: bool,
    pub history: History,
}

/// An update that has passed pre-receive. From there on each update of a push goes its own way,
/// which covers atomic pushes, pushes that land in part, and every order of their refs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Landing {
    pub sender: Sender,
    pub update: Update,
    pub note: Note,
    pub stage: Stage,
    /// For the checker alone: whether it writes to the path, by the checker's own reckoning.
    pub writes_the_path: bool,
    /// For the checker alone: whether a mark has risen for it.
    pub has_raised_a_mark: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// The forge or another hook may still refuse it.
    Judged,
    /// It has passed Gitaly's update hook, and the hook under git's lock is still to come.
    BetweenHooks,
    /// It has passed the last hook, and is in flight.
    Cleared,
    /// The same, but nobody waits for it any more.
    Forgotten,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub issuer: Issuer,
    pub tips: Tips,
    pub marks: Marks,
    /// On GitLab, each ref's mark as it was before the last update hook, in case that update fails.
    pub set_aside: [Option<Mark>; 3],
    /// In order, so that two ways to one moment give one state.
    pub landings: Vec<Landing>,
    /// Every state that the refs have been in. Work may be built on any of them.
    pub fetched: BTreeSet<Tips>,
    pub pushes_left: u8,
    pub merges_left: u8,
    pub record: Record,
}

/// What the checker remembers. Nothing in the system can see it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Record {
    /// For each [`Name`], the highest token under which a write has landed, or 0.
    pub landed: [u8; 4],
    /// The commits that have landed, and that their authors have not taken back.
    pub owed: BTreeSet<Id>,
    /// One bit for each promise that a step has broken.
    pub broken: u16,
}
