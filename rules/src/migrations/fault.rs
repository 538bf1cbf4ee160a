//! What a check finds.

use std::rc::Rc;

use super::sequence::Migration;

/// One reason for which a tool would fail, or skip a migration.
#[derive(Clone, Debug)]
pub(super) struct Fault {
    pub kind: Kind,
    /// The version, id or line that it is about. With the kind, this tells a fault from others.
    pub about: String,
    pub migrations: Vec<Rc<Migration>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// The migrations have one version.
    SameVersion,
    /// They have one id.
    SameId,
    /// They have one label.
    SameLabel,
    /// The first is new, and comes before the second, which has landed.
    Late,
    /// The first is new, and is the second, which has just landed, under another version.
    Copy,
    /// It names a migration that is not there.
    Missing,
    /// They wait for each other.
    Cycle,
    /// Each is a head of one line.
    Heads,
    /// See [`Trouble::Flaw`](super::sequence::Trouble::Flaw).
    Flaw(&'static str),
}

impl Fault {
    pub fn of<'m>(
        kind: Kind,
        about: &str,
        migrations: impl IntoIterator<Item = &'m Rc<Migration>>,
    ) -> Self {
        Self {
            kind,
            about: about.to_owned(),
            migrations: migrations.into_iter().cloned().collect(),
        }
    }

    /// A third head, or a third use of a version, makes a fault that was there already a new one.
    fn weight(&self) -> usize {
        match self.kind {
            Kind::SameVersion | Kind::SameId | Kind::SameLabel | Kind::Heads => {
                self.migrations.len()
            }
            Kind::Late | Kind::Copy | Kind::Missing | Kind::Cycle | Kind::Flaw(_) => 1,
        }
    }
}

/// Those of `faults` that `others` lack, or have less of.
pub(super) fn beyond(faults: &[Fault], others: &[Fault]) -> Vec<Fault> {
    let weights: std::collections::HashMap<(Kind, &str), usize> =
        others.iter().map(|other| ((other.kind, other.about.as_str()), other.weight())).collect();
    let is_new =
        |fault: &&Fault| weights.get(&(fault.kind, fault.about.as_str())) < Some(&fault.weight());
    faults.iter().filter(is_new).cloned().collect()
}
