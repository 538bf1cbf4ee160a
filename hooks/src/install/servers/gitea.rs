//! Gitea and Forgejo.
//!
//! Each repository has its own hooks, and a git template covers those made later. From version 16
//! Forgejo sets `core.hooksPath` instead, and then there is one hooks folder for all.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

use super::gitea_ini::AppIni;
use crate::forge::gitea_has_id;
use crate::git;
use crate::install::account::Account;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{DISPATCHED_FILE, HooksFolder, Layout};
use crate::install::problem::Problem;
use crate::install::push_options;
use crate::install::server::Server;
use crate::install::test_push;
use crate::state::Repository;

const TEMPLATE_KEY: &str = "init.templateDir";

pub struct Gitea {
    ini: AppIni,
    data: PathBuf,
    root: PathBuf,
    /// The forge's git has a home of its own, with this file in it.
    gitconfig: PathBuf,
    account: Account,
}

impl Gitea {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let ini = AppIni::read(file)?;
        let usual =
            ini.path().ends_with("custom/conf/app.ini").then(|| ini.path().ancestors().nth(3));
        let work =
            ini.get("", "WORK_PATH").map(Path::new).or(usual.flatten()).unwrap_or(Path::new(""));
        let data = work.join(ini.get("server", "APP_DATA_PATH").unwrap_or("data"));
        let root =
            ini.get("repository", "ROOT").map_or(data.join("gitea-repositories"), |r| work.join(r));
        let home = data.join(ini.get("git", "HOME_PATH").unwrap_or("home"));
        ensure!(
            data.is_absolute() && root.is_absolute(),
            "{} does not say where the forge keeps its data; set WORK_PATH at its top",
            file.display()
        );
        let gitconfig = home.join(".gitconfig");
        ensure!(
            gitconfig.is_file(),
            "{} does not exist; start the forge once, and run this where it runs (for Docker, \
             inside the container)",
            gitconfig.display()
        );
        let account = Account { home: Some(home), ..Account::owner_of(&gitconfig)? };
        Ok(Self { ini, data, root, gitconfig, account })
    }

    fn config(&self) -> Command {
        let mut git = self.account.git();
        git.arg("config").arg("--file").arg(&self.gitconfig);
        git
    }

    fn configured_path(&self, key: &str) -> anyhow::Result<Option<PathBuf>> {
        git::lookup_path(self.config().args(["--type=path", "--get", key]))
    }

    fn central_hooks(&self) -> anyhow::Result<Option<PathBuf>> {
        self.configured_path("core.hooksPath")
    }

    fn own_template(&self) -> PathBuf {
        self.data.join("git-fence-template")
    }

    /// An admin's own template is used, not replaced.
    fn template(&self) -> anyhow::Result<PathBuf> {
        let theirs = self.ini.template().map(PathBuf::from).or(self.configured_path(TEMPLATE_KEY)?);
        Ok(theirs.unwrap_or_else(|| self.own_template()))
    }

    /// `owner/name` and git folder, wikis included.
    fn repositories(&self) -> anyhow::Result<Vec<(String, PathBuf)>> {
        let list = |folder: &Path| -> anyhow::Result<Vec<PathBuf>> {
            let entries = std::fs::read_dir(folder).and_then(|entries| {
                entries.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<PathBuf>>>()
            });
            entries.with_context(|| format!("cannot list {}", folder.display()))
        };
        let mut found: Vec<(String, PathBuf)> = Vec::new();
        let owners = if self.root.exists() { list(&self.root)? } else { Vec::new() };
        for owner in owners.iter().filter(|owner| owner.is_dir()) {
            for git_dir in list(owner)?.into_iter().filter(|path| path.join("HEAD").is_file()) {
                let relative = git_dir.strip_prefix(&self.root)?.to_string_lossy().into_owned();
                found.extend(relative.strip_suffix(".git").map(|name| (name.to_owned(), git_dir)));
            }
        }
        found.sort();
        Ok(found)
    }

    fn template_folder(&self) -> anyhow::Result<HooksFolder> {
        Ok(HooksFolder::new("new repositories", self.template()?.join("hooks"), Layout::Template))
    }

    fn repository_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let folder = |(name, git_dir): (String, PathBuf)| {
            HooksFolder::new(name, git_dir.join("hooks"), Layout::Dispatched)
        };
        Ok(self.repositories()?.into_iter().map(folder).collect())
    }

    /// Central hooks also run each repository's, which would judge every push twice.
    fn clear_repositories(&self, changes: &mut Changes) -> anyhow::Result<()> {
        let mut folders = self.repository_folders()?;
        folders.push(self.template_folder()?);
        folders.retain(|folder| folder.installed().is_some());
        if folders.is_empty() {
            return Ok(());
        }
        changes.make("remove the hooks that single repositories had", || {
            folders.iter().try_for_each(HooksFolder::clear)
        })
    }
}

impl Server for Gitea {
    fn account(&self) -> &Account {
        &self.account
    }

    fn default_state(&self) -> PathBuf {
        self.data.join("git-fence")
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        if let Some(hooks) = self.central_hooks()? {
            return Ok(vec![HooksFolder::new("every repository", hooks, Layout::Dispatched)]);
        }
        Ok([self.template_folder()?].into_iter().chain(self.repository_folders()?).collect())
    }

    fn activate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        if self.central_hooks()?.is_some() {
            return self.clear_repositories(changes);
        }
        let template = self.template()?;
        // The forge copies app.ini's [git.config] here when it starts. Doing it now spares a restart.
        if self.configured_path(TEMPLATE_KEY)?.as_ref() != Some(&template) {
            let set = || git::run(self.config().arg(TEMPLATE_KEY).arg(&template)).map(drop);
            changes.make(format!("set {TEMPLATE_KEY} in {}", self.gitconfig.display()), set)?;
        }
        if self.ini.template().is_none() {
            let description = format!("set {TEMPLATE_KEY} in {}", self.ini.path().display());
            changes.make(description, || self.ini.add_template(&template))?;
        }
        Ok(())
    }

    fn deactivate(&self, changes: &mut Changes) -> anyhow::Result<()> {
        self.clear_repositories(changes)?;
        if self.configured_path(TEMPLATE_KEY)? == Some(self.own_template()) {
            let unset = || git::run(self.config().args(["--unset-all", TEMPLATE_KEY])).map(drop);
            changes.make(format!("unset {TEMPLATE_KEY} in {}", self.gitconfig.display()), unset)?;
        }
        if self.ini.template().map(PathBuf::from) == Some(self.own_template()) {
            let description = format!("unset {TEMPLATE_KEY} in {}", self.ini.path().display());
            changes.make(description, || self.ini.remove_template())?;
        }
        Ok(())
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        let mut problems: Vec<Problem> =
            push_options::problem(&mut self.config())?.into_iter().collect();
        if self.central_hooks()?.is_none() && self.configured_path(TEMPLATE_KEY)?.is_none() {
            problems
                .push(Problem::reinstall("new repositories", format!("{TEMPLATE_KEY} is not set")));
        }
        for (name, git_dir) in self.repositories()? {
            let config = std::fs::read_to_string(git_dir.join("config")).unwrap_or_default();
            if config.lines().any(|line| line.trim_start().to_lowercase().starts_with("hookspath"))
            {
                problems.push(Problem::new(
                    name,
                    "its own core.hooksPath sends git past the forge's hooks and ours",
                    format!("Remove core.hooksPath from {}.", git_dir.join("config").display()),
                ));
            }
        }
        Ok(problems)
    }

    fn test_repository(&self, scratch: &Path) -> anyhow::Result<PathBuf> {
        match self.repositories()?.into_iter().next() {
            Some((_, git_dir)) => Ok(git_dir),
            None => {
                let hooks = self.central_hooks()?.unwrap_or(self.template()?.join("hooks"));
                test_push::repository_running(&self.account, scratch, &hooks.join(DISPATCHED_FILE))
            }
        }
    }

    fn locate(&self, repository: &Repository) -> Option<PathBuf> {
        Some(self.root.join(format!("{}.git", repository.name)))
            .filter(|path| gitea_has_id(path, repository))
    }
}
