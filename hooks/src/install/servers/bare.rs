//! One repository with no forge: over SSH, `git http-backend` or a local path. Its state is in
//! `fence/` inside it, so it moves, is copied and is backed up with it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::forge::bare::{INSTALLED_KEY, is_fenced, repository};
use crate::git;
use crate::install::account::Account;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::problem::{Problem, quoted};
use crate::install::pushers::{self, Pushers};
use crate::install::server::{Census, Server};
use crate::install::test_push::{self, Answer};
use crate::install::{configured_hooks, push_options};
use crate::settings::Settings;
use crate::state::{Repository, State};

pub const STATE_FOLDER: &str = "fence";
/// They change which settings git reads, in one shell only.
const CONFIG_VARIABLES: [&str; 4] =
    ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "XDG_CONFIG_HOME"];

/// The git folder of a repository or of its work tree.
pub fn git_dir_of(path: &Path) -> anyhow::Result<PathBuf> {
    let folder = path.canonicalize().with_context(|| format!("cannot find {}", path.display()))?;
    let git_dir = if folder.join(".git").is_dir() { folder.join(".git") } else { folder };
    ensure!(
        git_dir.join("HEAD").is_file() && git_dir.join("objects").is_dir(),
        "{} is not a git repository; give the folder that agents push to, or make one with \
         `git init --bare`",
        path.display()
    );
    Ok(git_dir)
}

pub struct Bare {
    git_dir: PathBuf,
    account: Account,
    pushers: Pushers,
}

impl Bare {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let git_dir = git_dir_of(path)?;
        let (account, pushers) = (Account::owner_of(&git_dir)?, Pushers::of_repository(&git_dir)?);
        Ok(Self { git_dir, account, pushers })
    }

    /// A push from this shell and one over SSH must find the same hooks.
    fn configured_hooks_path(&self) -> anyhow::Result<Option<PathBuf>> {
        let question = ["--type=path", "--get", "core.hooksPath"];
        let configured = git::lookup_path(self.config().args(question))?;
        let exported: Vec<(&str, OsString)> = CONFIG_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?)))
            .collect();
        if !exported.is_empty() && self.account.uid == rustix::process::geteuid().as_raw() {
            let names: Vec<&str> = exported.iter().map(|(name, _)| *name).collect();
            ensure!(
                configured == git::lookup_path(self.config().args(question).envs(exported))?,
                "core.hooksPath depends on what this shell exports ({}), so there is no telling \
                 which hooks a push will meet. Settle it in the repository: git --git-dir {} \
                 config core.hooksPath hooks",
                names.join(", "),
                quoted(&self.git_dir)
            );
        }
        Ok(configured)
    }

    /// In a shared repository, each pusher's git reads that pusher's own global settings.
    fn hooks_path_of_one_user(&self) -> anyhow::Result<Option<Problem>> {
        let in_scope = |scope: &str| {
            git::lookup_path(self.config().args([scope, "--includes", "--get", "core.hooksPath"]))
        };
        if !self.pushers.is_a_group || in_scope("--local")?.is_some() {
            return Ok(None);
        }
        let problem = "it is set in one user's own git settings, so others push past the hook";
        let remedy = format!(
            "Run `git --git-dir {} config core.hooksPath hooks`, then the installer again.",
            quoted(&self.git_dir)
        );
        Ok(in_scope("--global")?.map(|_| Problem::new("core.hooksPath", problem, remedy)))
    }

    fn config(&self) -> std::process::Command {
        let mut git = self.account.git_in(&self.git_dir);
        git.arg("config");
        git
    }
}

impl Server for Bare {
    fn account(&self) -> &Account {
        &self.account
    }

    fn pushers(&self) -> Pushers {
        self.pushers
    }

    fn default_state(&self) -> PathBuf {
        self.git_dir.join(STATE_FOLDER)
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let configured = self.configured_hooks_path()?;
        // Receive hooks run in the git folder, so that is what a relative path starts from.
        let hooks = self.git_dir.join(configured.unwrap_or_else(|| "hooks".into()));
        let hooks = hooks.canonicalize().unwrap_or(hooks);
        ensure!(
            hooks.is_dir() || !hooks.exists(),
            "git looks for hooks in {}, which is no folder, so none can run. If core.hooksPath \
             names it, run: git --git-dir {} config core.hooksPath hooks",
            hooks.display(),
            quoted(&self.git_dir)
        );
        let is_shared = !hooks.starts_with(&self.git_dir) || hooks.iter().any(|part| part == "..");
        let mut folder = HooksFolder::new(repository(&self.git_dir).name, hooks, Layout::Plain);
        folder.shared_by = Some(if is_shared { self.git_dir.clone() } else { ".".into() });
        Ok(vec![folder])
    }

    fn census(&self) -> anyhow::Result<Census> {
        Ok(Census {
            repositories: vec![(repository(&self.git_dir).name, self.git_dir.clone())],
            places: vec![self.git_dir.clone()],
        })
    }

    fn objection_to(&self, settings: &Settings) -> Option<Problem> {
        let policy = settings.policy_for(&repository(&self.git_dir).name);
        if !self.pushers.is_a_group || policy.issuer.is_none() {
            return None;
        }
        let files = [policy.issuer_key_file, policy.issuer_ca_file];
        files.iter().flatten().find_map(|file| {
            let obstacle = self.pushers.obstacle(pushers::READ, file)?;
            Some(Problem::new(
                "settings",
                format!("{} cannot read {}", self.pushers.described(), file.display()),
                format!("The hook runs as whoever pushes, so open {} to them.", obstacle.display()),
            ))
        })
    }

    fn prepare(&self, changes: &mut Changes) -> anyhow::Result<()> {
        if !push_options::are_on(&mut self.config())? {
            changes.make("turn push options on", || push_options::turn_on(&mut self.config()))?;
        }
        Ok(())
    }

    fn activate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        if !is_fenced(&self.git_dir)? {
            let set = || git::run(self.config().args([INSTALLED_KEY, "true"])).map(drop);
            changes.make(format!("set {INSTALLED_KEY} in the repository"), set)?;
        }
        Ok(())
    }

    fn deactivate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        if is_fenced(&self.git_dir)? {
            let unset = || git::run(self.config().args(["--unset-all", INSTALLED_KEY])).map(drop);
            changes.make(format!("unset {INSTALLED_KEY} in the repository"), unset)?;
        }
        Ok(())
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        let problems = [
            push_options::problem(&mut self.config())?,
            self.hooks_path_of_one_user()?,
            configured_hooks::problem(&self.account, &mut self.config())?,
        ];
        Ok(problems.into_iter().flatten().collect())
    }

    fn try_stale_token(&self, _scratch: &Path) -> anyhow::Result<Answer> {
        test_push::with_git(&self.account, &self.git_dir)
    }

    fn locate(&self, _state: &State, _repository: &Repository) -> anyhow::Result<Option<PathBuf>> {
        Ok(Some(self.git_dir.clone()))
    }
}
