//! What this work tree remembers of versions of files, whichever holder is using it.

use std::path::PathBuf;

use fence_common::Holder;
use fence_common::limits::SIGHT_VERSIONS;
use serde::{Deserialize, Serialize};

use super::holding::state_folder;
use super::stored::Stored;
use crate::git::WorkTree;

/// In each list, the oldest comes first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Known {
    /// Those that were shown in a diff and then confirmed.
    pub confirmed: Vec<String>,
    /// Who first pushed each. Git's reflog cannot tell two agents in one work tree apart.
    pub pushed: Vec<(String, Holder)>,
}

impl Stored for Known {
    const VERSION: u64 = 1;
}

impl Known {
    fn path(tree: &WorkTree) -> PathBuf {
        state_folder(tree).join("known.json")
    }

    pub fn of(tree: &WorkTree) -> anyhow::Result<Self> {
        Self::read(&Self::path(tree))
    }

    pub fn add_confirmed(tree: &WorkTree, versions: Vec<String>) -> anyhow::Result<()> {
        Self::update(&Self::path(tree), |known| {
            known.confirmed.extend(versions);
            keep_the_newest(&mut known.confirmed);
        })
    }

    pub fn add_pushed(
        tree: &WorkTree,
        holder: &Holder,
        mut versions: Vec<String>,
    ) -> anyhow::Result<()> {
        versions.truncate(SIGHT_VERSIONS);
        Self::update(&Self::path(tree), |known| {
            versions.retain(|version| known.pushed.iter().all(|(older, _)| older != version));
            known.pushed.extend(versions.into_iter().map(|version| (version, holder.clone())));
            keep_the_newest(&mut known.pushed);
        })
    }
}

fn keep_the_newest<T>(list: &mut Vec<T>) {
    list.drain(..list.len().saturating_sub(SIGHT_VERSIONS));
}
