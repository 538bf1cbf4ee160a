//! Which rules are on. The server's settings and the rules file both come down to this.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::time::Duration;

use fence_common::Resource;
use fence_common::limits::IDLE_AFTER_DEFAULT;
use gix::bstr::{BString, ByteSlice};
use serde::Serialize;

use crate::migrations::Rule;
use crate::patterns::{Age, PathPattern, RefGlob};

/// The rules of one repository. By default only marks guard anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Rules {
    /// Refs that need a token even before they have a mark.
    pub guard_ref: Vec<RefGlob>,
    /// Paths that need a token, on every branch.
    pub guard_path: Vec<PathPattern>,
    /// Folders in which no two migrations may have one number.
    pub guard_numbers: Vec<PathPattern>,
    /// Paths whose changes must form one line. They need a token too.
    pub guard_serial: Vec<PathPattern>,
    /// Branches that count like the default branch.
    pub trunk: Vec<RefGlob>,
    /// Whether dropping someone else's commits takes more than a token.
    pub guard_history: bool,
    /// How long after its last commit a branch stops counting as open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_after: Option<Age>,
    /// Branches that never count as open, such as those of dependency bots.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub never_rivals: Vec<RefGlob>,
    /// Folders of migrations that must stay [sound](crate::migrations). Only a rules file has these.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub migrations: Vec<Rule>,
    /// Whether they come from a rules file of version 2. Of two rivals the later then gives way, a
    /// trunk is rewound only by naming its tip, and `git fence push` acquires what it needs.
    #[serde(skip)]
    pub is_version_2: bool,
}

impl Rules {
    /// `idle-after`, or its default.
    pub fn idle_after(&self) -> Duration {
        self.idle_after.map_or(IDLE_AFTER_DEFAULT, |age| age.0)
    }

    /// The paths that need a token.
    pub fn token_paths(&self) -> impl Iterator<Item = &PathPattern> + Clone {
        self.guard_path.iter().chain(&self.guard_serial)
    }

    /// The paths that any rule is about.
    pub fn all_paths(&self) -> impl Iterator<Item = &PathPattern> + Clone {
        let records = self.migrations.iter().filter(|rule| !rule.tool.is_run);
        self.turn_paths().chain(records.flat_map(Rule::patterns))
    }

    /// The paths on which agents take turns, and review each other's changes. Records are not among
    /// them, since only their numbers can clash.
    pub fn turn_paths(&self) -> impl Iterator<Item = &PathPattern> + Clone {
        let run = self.migrations.iter().filter(|rule| rule.tool.is_run);
        self.token_paths().chain(&self.guard_numbers).chain(run.flat_map(Rule::patterns))
    }

    /// Those of these paths that `files` are, or lie in.
    pub fn paths_around(&self, files: &BTreeSet<BString>) -> BTreeSet<BString> {
        let matches = self.turn_paths().flat_map(|pattern| {
            files.iter().filter_map(|file| pattern.match_around(file.as_bstr()))
        });
        matches.map(ToOwned::to_owned).collect()
    }

    /// Whether a ref or a path needs a token even if it has no mark.
    pub fn wants_a_token(&self, resource: &Resource) -> bool {
        let path = resource.to_ref();
        self.guard_ref.iter().any(|glob| glob.matches(resource))
            || self.token_paths().any(|pattern| pattern.match_around(path.as_bstr()).is_some())
    }

    /// Whether Sound, Unique or Serial is on, which judge even those who need no token.
    pub fn orders_work(&self) -> bool {
        !(self.migrations.is_empty()
            && self.guard_numbers.is_empty()
            && self.guard_serial.is_empty())
    }

    /// Whether any rule needs to know which branches are trunks.
    pub fn looks_at_trunks(&self) -> bool {
        self.guard_history || self.all_paths().next().is_some()
    }

    /// Each thing that they guard, in the rules file's words.
    pub fn entries(&self) -> Vec<String> {
        fn each<T: Display>(key: &'static str, list: &[T]) -> Vec<String> {
            list.iter().map(|entry| format!("{key} {entry}")).collect()
        }
        [
            Vec::from_iter(self.is_version_2.then(|| "version 2".to_owned())),
            each("[[migrations]]", &self.migrations),
            each("guard-numbers", &self.guard_numbers),
            each("guard-serial", &self.guard_serial),
            each("guard-path", &self.guard_path),
            each("guard-ref", &self.guard_ref),
            each("trunk", &self.trunk),
            Vec::from_iter(self.guard_history.then(|| "guard-history".to_owned())),
        ]
        .concat()
    }

    /// The sets of rules that a push must pass when a rules file adds to these, the server's.
    ///
    /// That is usually one set with the rules of both. But more trunks, a shorter `idle-after` or
    /// fewer rivals would loosen the server's rules, so then those are also applied by themselves.
    pub fn with_file(&self, file: &Self) -> Vec<Self> {
        fn union<T: Clone + PartialEq>(ours: &[T], theirs: &[T]) -> Vec<T> {
            ours.iter()
                .chain(theirs.iter().filter(|entry| !ours.contains(entry)))
                .cloned()
                .collect()
        }
        let both = Self {
            guard_ref: union(&self.guard_ref, &file.guard_ref),
            guard_path: union(&self.guard_path, &file.guard_path),
            guard_numbers: union(&self.guard_numbers, &file.guard_numbers),
            guard_serial: union(&self.guard_serial, &file.guard_serial),
            trunk: union(&self.trunk, &file.trunk),
            guard_history: self.guard_history || file.guard_history,
            idle_after: file.idle_after.or(self.idle_after),
            never_rivals: union(&self.never_rivals, &file.never_rivals),
            migrations: union(&self.migrations, &file.migrations),
            is_version_2: self.is_version_2 || file.is_version_2,
        };
        let keeps_the_rivals = !(self.orders_work() && file.is_version_2);
        if both.trunk == self.trunk && both.idle_after() >= self.idle_after() && keeps_the_rivals {
            vec![both]
        } else {
            vec![self.clone(), both]
        }
    }
}
