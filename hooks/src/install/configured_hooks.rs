//! Hooks that are named in git's settings, as git allows from version 2.54.
//!
//! Git runs all of them, and then the one in the hooks folder, even after one has refused. So ours
//! would raise marks for an update that another reference-transaction hook has already refused.

use std::process::Command;

use fence_common::git_version::GitVersion;

use super::account::Account;
use super::problem::Problem;
use crate::git;
use crate::slots::stub::Slot;

const FIRST_VERSION: GitVersion = GitVersion(2, 54);

/// `config` is a `git config` command that is already aimed at the server's settings.
pub fn problem(account: &Account, config: &mut Command) -> anyhow::Result<Option<Problem>> {
    let event = format!("^{}$", Slot::Transaction.name());
    let found =
        git::lookup(config.args(["--name-only", "--get-regexp", r"^hook\..*\.event$", &event]))?;
    let Some(keys) = found else { return Ok(None) };
    if account.git_version().is_some_and(|version| version < FIRST_VERSION) {
        return Ok(None);
    }
    Ok(Some(Problem::new(
        String::from_utf8_lossy(&keys).replace('\n', ", "),
        "git runs our reference-transaction hook even after this one has refused, so a refused \
         push would raise marks",
        "Take it out of git's settings, put its script in the hooks folder as \
         `reference-transaction`, and run the installer again, which keeps it running before ours.",
    )))
}
