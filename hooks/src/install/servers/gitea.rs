//! Gitea and Forgejo.
//!
//! Each repository has its own hooks, and a git template covers those made later. From version 16
//! Forgejo sets `core.hooksPath` instead, and then there is one hooks folder for all.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};

use super::gitea_dispatchers;
use super::gitea_ini::{AppIni, GIT_SECTION};
use crate::forge::gitea_has_id;
use crate::git;
use crate::install::account::Account;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{DISPATCHED_FILE, HooksFolder, Layout};
use crate::install::overrides::Overrides;
use crate::install::problem::Problem;
use crate::install::server::{Census, Server};
use crate::install::test_push::{self, Answer};
use crate::install::{configured_hooks, push_options};
use crate::slots::stub::is_runnable;
use crate::state::{Repository, State};

const TEMPLATE_KEY: &str = "init.templateDir";
const HOOKS_KEY: &str = "core.hooksPath";
/// Where Gitea and Forgejo keep repositories unless told. Forgejo once used Gitea's name too.
const DEFAULT_ROOTS: [&str; 2] = ["gitea-repositories", "forgejo-repositories"];

pub struct Gitea {
    ini: AppIni,
    data: PathBuf,
    /// `ROOT`, or if that is not set, each folder that it may stand for.
    roots: Vec<PathBuf>,
    /// The forge's git has a home of its own, with this file in it.
    gitconfig: PathBuf,
    account: Account,
}

impl Gitea {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let ini = AppIni::read(file)?;
        let mut work = PathBuf::from(ini.get("", "WORK_PATH")?.unwrap_or_default());
        if work.as_os_str().is_empty() && ini.path().ends_with("custom/conf/app.ini") {
            work.extend(ini.path().ancestors().nth(3));
        }
        let data = work.join(ini.get("server", "APP_DATA_PATH")?.as_deref().unwrap_or("data"));
        let roots = match ini.get("repository", "ROOT")? {
            Some(root) => vec![work.join(root)],
            None => DEFAULT_ROOTS.map(|name| data.join(name)).into(),
        };
        let home = data.join(ini.get("git", "HOME_PATH")?.as_deref().unwrap_or("home"));
        ensure!(
            data.is_absolute() && roots.iter().all(|root| root.is_absolute()),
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
        let git = ini.get("git", "PATH")?.as_deref().unwrap_or("git").into();
        let account = Account { home: Some(home), git, ..Account::owner_of(&gitconfig)? };
        Ok(Self { ini, data, roots, gitconfig, account })
    }

    /// The folder of the repositories, which the forge makes with its first one.
    fn root(&self) -> anyhow::Result<Option<&Path>> {
        let present: Vec<&PathBuf> =
            self.roots.iter().filter(|root| root.symlink_metadata().is_ok()).collect();
        let names: Vec<String> = self.roots.iter().map(|root| root.display().to_string()).collect();
        match present.as_slice() {
            [root] => Ok(Some(root)),
            [] if DEFAULT_ROOTS.iter().all(|name| !self.data.join(name).exists()) => Ok(None),
            [] => bail!(
                "there is no folder {}, though the forge has repositories in {}; mend ROOT under [repository] in {}",
                names.join(" or "),
                self.data.display(),
                self.ini.path().display()
            ),
            _ => bail!(
                "cannot tell whether the forge uses {}; set ROOT under [repository] in {} to the \
                 one that it does",
                names.join(" or "),
                self.ini.path().display()
            ),
        }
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
        let hooks = self.configured_path(HOOKS_KEY)?;
        ensure!(
            hooks.as_ref().is_none_or(|hooks| hooks.is_absolute()),
            "{HOOKS_KEY} in {} is relative, so it names no one folder; make it absolute",
            self.gitconfig.display()
        );
        ensure!(
            hooks.is_some() || self.ini.get(GIT_SECTION, HOOKS_KEY)?.is_none(),
            "{} sets {HOOKS_KEY}, which the forge has not taken up yet; restart the forge first",
            self.ini.path().display()
        );
        Ok(hooks)
    }

    fn own_template(&self) -> PathBuf {
        self.data.join("git-fence-template")
    }

    /// An admin's own template is used, not replaced.
    fn template(&self) -> anyhow::Result<PathBuf> {
        let theirs = self.ini.template()?.or(self.configured_path(TEMPLATE_KEY)?);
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
        // What cannot be looked at, such as a link to a missing volume, may hide repositories.
        let is_folder = |path: &Path| {
            let metadata = path.metadata().map(|metadata| metadata.is_dir());
            metadata.with_context(|| format!("cannot look into {}", path.display()))
        };
        let Some(root) = self.root()? else { return Ok(Vec::new()) };
        let mut found: Vec<(String, PathBuf)> = Vec::new();
        for owner in list(root)? {
            if owner.ends_with("lost+found") || !is_folder(&owner)? {
                continue;
            }
            for git_dir in list(&owner)? {
                let relative = git_dir.strip_prefix(root)?.to_string_lossy().into_owned();
                if let Some(name) = relative.strip_suffix(".git")
                    && is_folder(&git_dir)?
                    && !matches!(git_dir.join("HEAD").try_exists(), Ok(false))
                {
                    found.push((name.to_owned(), git_dir));
                }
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

    fn census(&self) -> anyhow::Result<Census> {
        let places = self.root()?.map_or_else(|| self.roots.clone(), |root| vec![root.to_owned()]);
        Ok(Census { repositories: self.repositories()?, places })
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
        if self.ini.template()?.is_none() {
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
        if self.ini.template()? == Some(self.own_template()) {
            let description = format!("unset {TEMPLATE_KEY} in {}", self.ini.path().display());
            changes.make(description, || self.ini.remove_template())?;
        }
        Ok(())
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        let mut problems: Vec<Problem> =
            push_options::problem(&mut self.config())?.into_iter().collect();
        problems.extend(configured_hooks::problem(&self.account, &mut self.config())?);
        let template = self.template()?;
        if self.central_hooks()?.is_none()
            && self.configured_path(TEMPLATE_KEY)?.as_ref() != Some(&template)
        {
            let problem = format!("{TEMPLATE_KEY} is not set to {}", template.display());
            problems.push(Problem::reinstall("new repositories", problem));
        }
        let overrides = Overrides::new(&self.account)?;
        let mut ordinary: Vec<(String, PathBuf)> = Vec::new();
        for (name, git_dir) in self.repositories()? {
            match overrides.problem(&name, &git_dir) {
                Some(problem) => problems.push(problem),
                None => ordinary.push((name, git_dir)),
            }
        }
        if self.central_hooks()?.is_none() {
            ordinary
                .retain(|(_, git_dir)| is_runnable(&git_dir.join("hooks").join(DISPATCHED_FILE)));
            problems.extend(gitea_dispatchers::problems(&self.account, &ordinary));
        }
        Ok(problems)
    }

    fn try_stale_token(&self, scratch: &Path) -> anyhow::Result<Answer> {
        let git_dir = match self.repositories()?.into_iter().next() {
            Some((_, git_dir)) => git_dir,
            None => {
                let hooks = self.central_hooks()?.unwrap_or(self.template()?.join("hooks"));
                test_push::repository_running(&self.account, scratch, &hooks.join(DISPATCHED_FILE))?
            }
        };
        test_push::with_git(&self.account, &git_dir)
    }

    fn locate(&self, _state: &State, repository: &Repository) -> anyhow::Result<Option<PathBuf>> {
        let root = self.root()?.context("the forge's folder of repositories does not exist")?;
        let git_dir = root.join(format!("{}.git", repository.name));
        Ok(gitea_has_id(&git_dir, repository).then_some(git_dir))
    }
}
