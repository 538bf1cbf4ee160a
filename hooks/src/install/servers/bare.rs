//! One repository with no forge: over SSH, `git http-backend` or a local path. Its state is in
//! `fence/` inside it, so it moves, is copied and is backed up with it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};

use crate::forge::bare::{INSTALLED_KEY, is_fenced, repository};
use crate::git;
use crate::install::account::Account;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::problem::Problem;
use crate::install::push_options;
use crate::install::server::Server;
use crate::state::Repository;

pub const STATE_FOLDER: &str = "fence";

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

/// In a repository that a group shares, the hook runs as whoever pushes.
pub fn require_reachable_by_all(git_dir: &Path, program: &Path) -> anyhow::Result<()> {
    const SHARED: u32 = 0o2020;
    let repository = git_dir.metadata()?;
    if repository.mode() & SHARED != SHARED {
        return Ok(());
    }
    for path in program.ancestors() {
        let metadata = path.metadata()?;
        let needed = if metadata.gid() == repository.gid() { 0o010 } else { 0o001 };
        ensure!(
            metadata.mode() & needed != 0,
            "others push to this repository, and {} keeps them from running the hook; give a --prefix that they can reach",
            path.display()
        );
    }
    Ok(())
}

pub struct Bare {
    git_dir: PathBuf,
    account: Account,
}

impl Bare {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let git_dir = git_dir_of(path)?;
        Ok(Self { account: Account::owner_of(&git_dir)?, git_dir })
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

    fn default_state(&self) -> PathBuf {
        self.git_dir.join(STATE_FOLDER)
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let configured =
            git::lookup_path(self.config().args(["--type=path", "--get", "core.hooksPath"]))?;
        // Receive hooks run in the git folder, so that is what a relative path starts from.
        let hooks = self.git_dir.join(configured.unwrap_or_else(|| "hooks".into()));
        let hooks = hooks.canonicalize().unwrap_or(hooks);
        let is_shared = !hooks.starts_with(&self.git_dir) || hooks.iter().any(|part| part == "..");
        let mut folder = HooksFolder::new(repository(&self.git_dir).name, hooks, Layout::Plain);
        folder.shared_by = Some(if is_shared { self.git_dir.clone() } else { ".".into() });
        Ok(vec![folder])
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
        Ok(push_options::problem(&mut self.config())?.into_iter().collect())
    }

    fn test_repository(&self, _scratch: &Path) -> anyhow::Result<PathBuf> {
        Ok(self.git_dir.clone())
    }

    fn locate(&self, _repository: &Repository) -> Option<PathBuf> {
        Some(self.git_dir.clone())
    }
}
