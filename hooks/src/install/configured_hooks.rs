//! Hooks that are named in git's settings, as git allows from version 2.54.
//!
//! Git runs all of them, and then the one in the hooks folder, even after one has refused. So ours
//! would raise marks for an update that another reference-transaction hook has already refused.

use std::process::Command;

use super::account::Account;
use super::problem::Problem;
use crate::git;
use crate::slots::stub::Slot;

const FIRST_VERSION: [u32; 2] = [2, 54];

/// `config` is a `git config` command that is already aimed at the server's settings.
pub fn problem(account: &Account, config: &mut Command) -> anyhow::Result<Option<Problem>> {
    let event = format!("^{}$", Slot::Transaction.name());
    let found =
        git::lookup(config.args(["--name-only", "--get-regexp", r"^hook\..*\.event$", &event]))?;
    let Some(keys) = found else { return Ok(None) };
    let version = String::from_utf8_lossy(&git::run(account.git().arg("version"))?).into_owned();
    let version: Vec<u32> =
        version.split([' ', '.']).filter_map(|word| word.parse().ok()).collect();
    if version.as_slice() < FIRST_VERSION.as_slice() {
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
