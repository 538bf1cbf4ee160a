//! gitolite, which links the files of one common folder into every repository's hooks.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};

use crate::git;
use crate::install::account::Account;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::overrides::Overrides;
use crate::install::problem::Problem;
use crate::install::server::{Census, Server};
use crate::install::test_push::{self, Answer};
use crate::install::{configured_hooks, push_options};
use crate::slots::stub::{Slot, is_runnable_stub};
use crate::state::{Repository, State};

pub struct Gitolite {
    home: PathBuf,
    account: Account,
    common_hooks: PathBuf,
    base: PathBuf,
}

impl Gitolite {
    /// `home` is the hosting user's.
    pub fn open(home: &Path) -> anyhow::Result<Self> {
        let rc = home.join(".gitolite.rc");
        let owner = Account::owner_of(&rc).context("run this as gitolite's hosting user")?;
        let account = Account { home: Some(home.to_owned()), ..owner };
        let setting =
            |name: &str| git::lookup_path(account.command("gitolite").args(["query-rc", name]));
        let code = setting("LOCAL_CODE")?.or(setting("GL_ADMIN_BASE")?);
        Ok(Self {
            common_hooks: code.context("gitolite did not name its folder")?.join("hooks/common"),
            base: setting("GL_REPO_BASE")?
                .context("gitolite did not name its repositories' folder")?,
            home: home.to_owned(),
            account,
        })
    }

    fn config(&self) -> Command {
        let mut git = self.account.git();
        git.arg("config").arg("--file").arg(self.home.join(".gitconfig"));
        git
    }

    fn names(&self) -> anyhow::Result<Vec<String>> {
        ensure!(self.base.is_dir(), "gitolite's repositories are not in {}", self.base.display());
        let listed = git::run(self.account.command("gitolite").arg("list-phy-repos"))?;
        Ok(String::from_utf8_lossy(&listed).lines().map(str::to_owned).collect())
    }

    fn git_dir(&self, name: &str) -> PathBuf {
        self.base.join(format!("{name}.git"))
    }

    /// Every repository's file in each of our two slots, and whether it links to the common one.
    fn slots(&self) -> anyhow::Result<Vec<(String, PathBuf, bool)>> {
        let slots_of = |name: String| {
            Slot::OF_GIT.map(|slot| {
                let path = self.git_dir(&name).join("hooks").join(slot.name());
                let is_common =
                    path.read_link().is_ok_and(|to| to == self.common_hooks.join(slot.name()));
                (name.clone(), path, is_common)
            })
        };
        Ok(self.names()?.into_iter().flat_map(slots_of).collect())
    }
}

impl Server for Gitolite {
    fn account(&self) -> &Account {
        &self.account
    }

    fn default_state(&self) -> PathBuf {
        self.home.join("git-fence")
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        Ok(vec![HooksFolder::new("every repository", self.common_hooks.clone(), Layout::Plain)])
    }

    fn census(&self) -> anyhow::Result<Census> {
        let repositories =
            self.names()?.iter().map(|name| (name.clone(), self.git_dir(name))).collect();
        Ok(Census { repositories, places: vec![self.base.clone()] })
    }

    fn prepare(&self, changes: &mut Changes) -> anyhow::Result<()> {
        if let Some((_, path, _)) =
            self.slots()?.iter().find(|(_, path, common)| !common && path.exists())
        {
            bail!(
                "gitolite would overwrite {} with the common hook. Move it to {}, where it will \
                 keep running, and try again",
                path.display(),
                self.common_hooks.display()
            );
        }
        if !push_options::are_on(&mut self.config())? {
            changes.make("turn push options on", || push_options::turn_on(&mut self.config()))?;
        }
        Ok(())
    }

    fn activate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        changes.make("run `gitolite setup --hooks-only`", || {
            git::run(self.account.command("gitolite").args(["setup", "--hooks-only"])).map(drop)
        })
    }

    fn deactivate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        changes.make("remove the repositories' links to them", || {
            let mut dangling =
                self.slots()?.into_iter().filter(|(_, path, common)| *common && !path.exists());
            Ok(dangling.try_for_each(|(_, path, _)| std::fs::remove_file(path))?)
        })
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        let uncovered = self.slots()?.into_iter().filter(|(_, path, _)| !is_runnable_stub(path));
        let uncovered = uncovered.map(|(name, path, _)| {
            Problem::reinstall(name, format!("{} is not our hook", path.display()))
        });
        let mut problems: Vec<Problem> = uncovered.collect();
        problems.extend(push_options::problem(&mut self.config())?);
        problems.extend(configured_hooks::problem(&self.account, &mut self.config())?);
        let overrides = Overrides::new(&self.account)?;
        for name in self.names()? {
            problems.extend(overrides.problem(&name, &self.git_dir(&name)));
        }
        Ok(problems)
    }

    fn try_stale_token(&self, _scratch: &Path) -> anyhow::Result<Answer> {
        let git_dir =
            self.git_dir(self.names()?.first().context("gitolite has no repository yet")?);
        test_push::with_git(&self.account, &git_dir)
    }

    fn locate(&self, _state: &State, repository: &Repository) -> anyhow::Result<Option<PathBuf>> {
        ensure!(self.base.is_dir(), "{} does not exist", self.base.display());
        Ok(Some(self.git_dir(&repository.name)).filter(|path| path.is_dir()))
    }
}
