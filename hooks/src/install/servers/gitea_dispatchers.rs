//! Each of Gitea's repositories has a `hooks/pre-receive` of the forge's, which runs our hook among
//! others. Someone may have replaced or edited it in just one of them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::install::account::Account;
use crate::install::hooks_folder::REGENERATE_HOOKS;
use crate::install::problem::Problem;
use crate::install::test_push;
use crate::slots::stub::is_runnable;

/// Only running a script shows what it does, so each different one gets a test push. The first
/// repository's is left out, since the test that ends `install` and `doctor` runs it.
pub fn problems(account: &Account, repositories: &[(String, PathBuf)]) -> Vec<Problem> {
    let mut runs_ours: BTreeMap<Vec<u8>, bool> = BTreeMap::new();
    let mut problems: Vec<Problem> = Vec::new();
    for (name, git_dir) in repositories {
        let path = git_dir.join("hooks/pre-receive");
        // One that is missing or cannot be run is named with its hooks folder.
        let (true, Ok(script)) = (is_runnable(&path), std::fs::read(&path)) else { continue };
        let is_first = runs_ours.is_empty();
        let works = runs_ours
            .entry(script)
            .or_insert_with(|| is_first || test_push::with_git(account, git_dir).is_ok());
        if !*works {
            let problem = format!("a stale token was not refused through {}", path.display());
            let remedy = format!("Move what you need of it into pre-receive.d. {REGENERATE_HOOKS}");
            problems.push(Problem::new(name, problem, remedy));
        }
    }
    problems
}
