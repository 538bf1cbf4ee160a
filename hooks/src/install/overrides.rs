//! Git settings by which one repository differs from the rest of its server, so that a push to it
//! goes past the hooks or arrives without its token.

use std::path::Path;
use std::process::Command;

use super::account::Account;
use super::problem::Problem;
use super::{configured_hooks, push_options};
use crate::git;

const HOOKS_KEY: &str = "core.hooksPath";
/// A repository's `config` that has none of these, in any letter case, changes nothing for us.
const WORDS: [&str; 4] = ["hook", "pushoptions", "include", "worktreeconfig"];

/// What the server's git is set to for a repository that has no settings of its own.
pub struct Overrides<'a> {
    account: &'a Account,
    hooks_path: Option<Vec<u8>>,
    has_push_options: bool,
    has_configured_hooks: bool,
    /// Whether the server's own settings have an `includeIf`, which can single out any repository.
    has_conditions: bool,
}

fn config(account: &Account, git_dir: &Path) -> Command {
    let mut git = account.git_in(git_dir);
    git.arg("config");
    git
}

impl<'a> Overrides<'a> {
    pub fn new(account: &'a Account) -> anyhow::Result<Self> {
        let config = || config(account, Path::new("/dev/null"));
        Ok(Self {
            account,
            hooks_path: git::lookup(config().args(["--get", HOOKS_KEY]))?,
            has_push_options: push_options::are_on(&mut config())?,
            has_configured_hooks: configured_hooks::problem(account, &mut config())?.is_some(),
            has_conditions: git::lookup(config().args(["--get-regexp", r"^includeif\."]))?
                .is_some(),
        })
    }

    /// Starting git for each of a forge's repositories is slow, so it is asked only where it may
    /// have something to say.
    pub fn problem(&self, name: &str, git_dir: &Path) -> Option<Problem> {
        let own = std::fs::read(git_dir.join("config")).unwrap_or_default();
        let own = String::from_utf8_lossy(&own).to_lowercase();
        if !self.has_conditions && !WORDS.iter().any(|word| own.contains(word)) {
            return None;
        }
        self.ask_git(name, git_dir).unwrap_or_else(|error| {
            Some(Problem::new(name, format!("{error:#}"), "Mend that repository's git settings."))
        })
    }

    fn ask_git(&self, name: &str, git_dir: &Path) -> anyhow::Result<Option<Problem>> {
        let config = || config(self.account, git_dir);
        let remove = |key: &str| -> anyhow::Result<String> {
            let answer = git::run(config().args(["--show-origin", "--null", "--get", key]))?;
            let answer = String::from_utf8_lossy(&answer);
            let origin = answer.split('\0').next().unwrap_or_default();
            Ok(format!("Remove {key} from {}.", origin.trim_start_matches("file:")))
        };
        if git::lookup(config().args(["--get", HOOKS_KEY]))? != self.hooks_path {
            let problem = format!("its own {HOOKS_KEY} sends git past the server's hooks and ours");
            return Ok(Some(Problem::new(name, problem, remove(HOOKS_KEY)?)));
        }
        if self.has_push_options && !push_options::are_on(&mut config())? {
            let problem = "push options are off for it, so no token can arrive";
            return Ok(Some(Problem::new(name, problem, remove(push_options::KEY)?)));
        }
        if self.has_configured_hooks {
            return Ok(None);
        }
        let found = configured_hooks::problem(self.account, &mut config())?;
        Ok(found.map(|found| Problem { subject: format!("{name}, {}", found.subject), ..found }))
    }
}
