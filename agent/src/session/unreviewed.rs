//! The changes that local work was written without, until someone has read and named them. They
//! belong to the work tree and not to a holder, so taking another name does not shed them.

use std::path::PathBuf;

use fence_common::limits::MISSED_CHANGES;
use fence_common::refusal::Facts;
use fence_common::text::listed;
use fence_common::{Code, Refusal, Resource};
use serde::{Deserialize, Serialize};

use super::holding::state_folder;
use super::stored::Stored;
use crate::git::missed::{Missed, digest};
use crate::git::{WorkTree, diff};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Unreviewed {
    pub changes: Vec<Missed>,
    /// Whether a harness has put them before the model.
    pub is_told: bool,
}

impl Stored for Unreviewed {
    const VERSION: u64 = 1;
}

impl Unreviewed {
    pub fn path(tree: &WorkTree) -> PathBuf {
        state_folder(tree).join("unreviewed.json")
    }

    pub fn of(tree: &WorkTree) -> anyhow::Result<Self> {
        Self::read(&Self::path(tree))
    }

    pub fn add(tree: &WorkTree, found: Vec<Missed>) -> anyhow::Result<()> {
        if found.is_empty() {
            return Ok(());
        }
        Self::update(&Self::path(tree), |unreviewed| {
            for missed in found {
                let is_same =
                    |known: &Missed| known.path == missed.path && known.digest == missed.digest;
                if !unreviewed.changes.iter().any(is_same) {
                    unreviewed.changes.push(missed);
                    unreviewed.is_told = false;
                }
            }
            unreviewed.changes.drain(..unreviewed.changes.len().saturating_sub(MISSED_CHANGES));
        })
    }

    /// Stands for all the changes. It must be printed only after their diff.
    pub fn id(&self) -> String {
        digest(self.changes.iter().map(|missed| &missed.digest))
    }

    /// The paths that have changes, each once.
    pub fn paths(&self) -> Vec<Resource> {
        let mut paths: Vec<Resource> =
            self.changes.iter().map(|missed| missed.path.clone()).collect();
        paths.sort();
        paths.dedup();
        paths
    }

    /// The versions of the files in all the changes.
    pub fn versions(&self) -> Vec<String> {
        self.changes.iter().flat_map(|missed| missed.versions.clone()).collect()
    }

    /// BEHIND, with the diff and then the id. `None` if there is nothing to review.
    pub fn refusal(&self, tree: &WorkTree) -> Option<Refusal> {
        let first = self.changes.first()?;
        let cause = format!(
            "your work under {} was written without what others have done there: {}",
            listed(&self.paths(), 3),
            diff::heading(first),
        );
        let remedy = format!(
            "Read these changes. If they already do what you meant to do, drop your work. If not, \
             take them in and make your work fit after them. Only then confirm it: git fence reviewed {}",
            self.id(),
        );
        let facts = Facts { resource: Some(first.path.clone()), ..Facts::default() };
        let mut refusal = Refusal::new(Code::Behind, cause).with_facts(facts).with_remedy(remedy);
        refusal.details = diff::lines(tree, &self.changes);
        Some(refusal)
    }

    /// BEHIND if there is anything to review.
    pub fn require_none(tree: &WorkTree) -> anyhow::Result<()> {
        match Self::of(tree)?.refusal(tree) {
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }
}
