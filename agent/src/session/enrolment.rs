//! The note by which a clone is known to be enrolled: `git fence up` has been run in it.

use std::path::PathBuf;

use fence_common::Resource;
use serde::{Deserialize, Serialize};

use super::holding::shared_folder;
use super::home::Home;
use super::stored::Stored;
use crate::git::WorkTree;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Enrolment {
    pub home: Home,
    /// The work tree in which `up` wrote the rules file. It matters only if there is no main checkout.
    pub checkout: PathBuf,
    /// The default branch, for as long as no remote names one.
    pub trunk: Option<Resource>,
    /// Whether `up` has set `fence.issuer`. The clone had no use for git-fence until then.
    pub has_set_the_issuer: bool,
    /// What `up` has done to the rules file.
    pub rules_file: Option<Rewrite>,
}

impl Stored for Enrolment {
    const VERSION: u64 = 1;
}

/// A file's text before and after. `None` is for a file that is not there.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewrite {
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Enrolment {
    pub fn path(tree: &WorkTree) -> PathBuf {
        shared_folder(tree).join("up.json")
    }

    pub fn exists(tree: &WorkTree) -> bool {
        Self::path(tree).exists()
    }

    pub fn of(tree: &WorkTree) -> anyhow::Result<Option<Self>> {
        Self::exists(tree).then(|| Self::read(&Self::path(tree))).transpose()
    }
}
