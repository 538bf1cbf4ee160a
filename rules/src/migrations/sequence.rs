//! What a tool's reader makes of some folders. The checks see nothing else.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use gix::ObjectId;

use super::fault::{Fault, Kind};
use super::{chain, versions};

/// One file or folder that its tool would run.
#[derive(Clone, Debug, Default)]
pub struct Migration {
    /// From the top of the repository.
    pub path: String,
    /// What the tool runs.
    pub(super) content: Option<ObjectId>,
    /// Heads and versions count only within one line: a Django app, an Alembic branch, a subfolder
    /// of records. With none, it is in the line of its first parent.
    pub(super) line: Option<Rc<str>>,
    pub(super) version: Option<Version>,
    pub(super) node: Option<Node>,
    /// Further names that no other migration may have.
    pub(super) labels: Vec<String>,
    pub(super) trouble: Option<Trouble>,
}

/// What is wrong with one migration by itself. Each is the rest of a sentence that starts with its path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    /// We cannot tell what the tool would make of it.
    Unread(String),
    /// The tool would most likely fail on it or skip it, but that is no clash with another.
    Odd(&'static str),
    /// The tool would fail on it, or skip it.
    Flaw(&'static str),
}

/// Compares as the tool compares versions. A number is its count of digits and those digits.
pub(super) type Key = Vec<(usize, String)>;

/// A migration's place among others, for Rising and Distinct.
#[derive(Clone, Debug)]
pub(super) struct Version {
    pub key: Key,
    pub check: Check,
    /// Where the name spells it. This is empty if it does not.
    pub digits: Range<usize>,
    /// How many bytes at the end of the name only tell one migration's files apart.
    pub suffix: usize,
    /// Whether it only undoes the migration that has its version.
    pub is_undo: bool,
    /// A [label](Migration::labels) that the name gives.
    pub label: Option<String>,
}

/// What a tool asks of a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Check {
    Rising,
    Distinct,
    Nothing,
}

/// A migration's links to others, for Chain.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    /// What others call it. In its own file, that is spelt at `id.at`.
    pub id: Link,
    pub parents: Vec<Link>,
    /// These must exist and run first, but it does not take their place as a head.
    pub needs: Vec<Link>,
    /// These must exist, and it is their parent.
    pub children: Vec<Link>,
    /// These must exist, and they need it.
    pub needed_by: Vec<Link>,
    /// The ids that it stands for, as a squash.
    pub replaces: Vec<String>,
    /// For one with no parent: the part of its file to replace, and with what before and after the name.
    pub vacancy: Option<(Range<usize>, String, &'static str)>,
    /// Whether it names a migration in another folder, which may not have been read.
    pub reaches_out: bool,
}

/// An id, and where a file spells its last segment. That is empty if none does.
#[derive(Clone, Debug, Default)]
pub(super) struct Link {
    pub id: String,
    pub at: Range<usize>,
}

pub(super) fn last_segment(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

pub(super) fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Link {
    pub fn to(id: &str) -> Self {
        Self { id: id.to_owned(), at: 0..0 }
    }
}

impl Migration {
    /// The last segment of its path.
    pub fn name(&self) -> &str {
        last_segment(&self.path)
    }

    /// The same for all the files of one migration.
    pub(super) fn unit(&self) -> &str {
        &self.path[..self.path.len() - self.version.as_ref().map_or(0, |version| version.suffix)]
    }

    /// Its version as its name spells it, such as `0042` or `V1.2`.
    pub(super) fn number(&self) -> &str {
        &self.name()[..self.version.as_ref().map_or(0, |version| version.digits.end)]
    }

    /// What a new number leaves of its name.
    pub(super) fn title(&self) -> &str {
        self.name()[self.number().len()..].trim_start_matches(|c: char| c.is_ascii_digit())
    }

    pub(super) fn key(&self) -> Option<&Key> {
        self.version.as_ref().map(|version| &version.key)
    }

    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        self.node.iter().flat_map(|node| &node.parents).map(|link| link.id.as_str())
    }

    pub(super) fn is_unread(&self) -> bool {
        matches!(self.trouble, Some(Trouble::Unread(_)))
    }

    /// Whether the tool would take the two for the very same, wherever they lie.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        self.content == other.content
            && self.name() == other.name()
            && self.key().zip(other.key()).is_none_or(|(ours, theirs)| ours == theirs)
    }

    /// Whether it is `other` under a new number or parent.
    pub(super) fn succeeds(&self, other: &Self) -> bool {
        let has_moved = self.key() != other.key() || !self.parents().eq(other.parents());
        has_moved && (self.title() == other.title() || self.content == other.content)
    }
}

/// The migrations that a tool runs together, in order of path.
#[derive(Default)]
pub(super) struct Sequence {
    pub migrations: Vec<Rc<Migration>>,
    faults: OnceCell<Vec<Fault>>,
}

impl Sequence {
    pub fn new(mut migrations: Vec<Rc<Migration>>) -> Self {
        migrations.sort_by(|one, other| one.path.cmp(&other.path));
        Self { migrations, faults: OnceCell::new() }
    }

    pub fn at(&self, path: &str) -> Option<&Rc<Migration>> {
        let position = self.migrations.partition_point(|migration| migration.path.as_str() < path);
        self.migrations.get(position).filter(|migration| migration.path == path)
    }

    /// Those that `other` does not have just so.
    pub fn unlike(&self, other: &Self) -> Vec<Rc<Migration>> {
        let mut theirs = other.migrations.as_slice();
        let mut is_theirs = |ours: &Rc<Migration>| {
            if let Some(rest) = theirs.split_first().filter(|(first, _)| Rc::ptr_eq(first, ours)) {
                theirs = rest.1;
                return true;
            }
            theirs = &theirs[theirs.iter().take_while(|their| their.path < ours.path).count()..];
            let mut alike = theirs.iter().take_while(|their| their.path == ours.path);
            alike.any(|their| their.is_same_as(ours))
        };
        self.migrations.iter().filter(|ours| !is_theirs(ours)).cloned().collect()
    }

    /// What its tool would stumble on, even in an empty database.
    pub fn faults(&self) -> &[Fault] {
        self.faults.get_or_init(|| {
            let mut faults = versions::duplicates(self);
            faults.extend(chain::Chain::of(self).faults());
            for migration in &self.migrations {
                if let Some(Trouble::Flaw(flaw)) = migration.trouble {
                    faults.push(Fault::of(Kind::Flaw(flaw), &migration.path, [migration]));
                }
            }
            faults
        })
    }
}
