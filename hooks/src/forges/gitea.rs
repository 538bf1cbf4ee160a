//! Gitea, and Forgejo, which tells its hooks the same things.
//!
//! Each repository has its own hooks, and a git template covers those made later. From version 16
//! Forgejo sets `core.hooksPath` instead, and then there is one hooks folder for all.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use fence_common::Resource;

use super::gitea_ini::AppIni;
use super::{Identity, Server, variable};
use crate::git::{self, Account};
use crate::install::site::{DISPATCHED_FILE, Layout, Site};
use crate::install::{Changes, Problem, proof, push_options};
use crate::state::Repository;

const ID_FILE: &str = "git-fence-id";
const TEMPLATE_KEY: &str = "init.templateDir";

pub fn identify() -> Option<Identity> {
    let is_forge_made = variable("SSH_ORIGINAL_COMMAND").as_deref() == Some("gitea-internal");
    // A wiki has its repository's id. The names' letter case varies from push to push.
    let is_wiki = variable("GITEA_REPO_IS_WIKI").as_deref() == Some("true");
    let id = format!("{}-{}", if is_wiki { "wiki" } else { "repo" }, variable("GITEA_REPO_ID")?);
    let mut name =
        format!("{}/{}", variable("GITEA_REPO_USER_NAME")?, variable("GITEA_REPO_NAME")?)
            .to_lowercase();
    if is_wiki && !name.ends_with(".wiki") {
        name.push_str(".wiki");
    }
    Some(Identity {
        repository: Repository { id: Some(id), name },
        user: variable("GITEA_PUSHER_NAME"),
        is_forge_made,
    })
}

/// Names are reused after a rename, so only this tells `prune` which repository marks belong to.
pub fn leave_id(git_dir: &Path, repository: &Repository) {
    if let Some(id) = repository.id.as_ref().filter(|_| !has_id(git_dir, repository)) {
        let _ = std::fs::write(git_dir.join(ID_FILE), id);
    }
}

fn has_id(git_dir: &Path, repository: &Repository) -> bool {
    std::fs::read_to_string(git_dir.join(ID_FILE)).ok() == repository.id
}

pub fn can_guard(name: &Resource) -> bool {
    !["refs/pull/", "refs/for/"].iter().any(|own| name.as_str().starts_with(own))
}

/// Asks git, because Forgejo with central hooks still runs a repository's `pre-receive.d`, but no
/// longer its reference-transaction.
pub fn transaction_hook(git_dir: &Path) -> anyhow::Result<PathBuf> {
    let mut git = git::inherited(git_dir);
    git.args(["rev-parse", "--git-path", "hooks/reference-transaction"]);
    git::lookup_path(&mut git)?.context("git did not say where its hooks are")
}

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

    fn template_site(&self) -> anyhow::Result<Site> {
        Ok(Site::new("new repositories", self.template()?.join("hooks"), Layout::Template))
    }

    fn repository_sites(&self) -> anyhow::Result<Vec<Site>> {
        let site = |(name, git_dir): (String, PathBuf)| {
            Site::new(name, git_dir.join("hooks"), Layout::Dispatched)
        };
        Ok(self.repositories()?.into_iter().map(site).collect())
    }

    /// Central hooks also run each repository's, which would judge every push twice.
    fn clear_repositories(&self, changes: &mut Changes) -> anyhow::Result<()> {
        let mut sites = self.repository_sites()?;
        sites.push(self.template_site()?);
        sites.retain(|site| site.installed().is_some());
        if sites.is_empty() {
            return Ok(());
        }
        changes.make("remove the hooks that single repositories had", || {
            sites.iter().try_for_each(Site::clear)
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

    fn sites(&self) -> anyhow::Result<Vec<Site>> {
        if let Some(hooks) = self.central_hooks()? {
            return Ok(vec![Site::new("every repository", hooks, Layout::Dispatched)]);
        }
        Ok([self.template_site()?].into_iter().chain(self.repository_sites()?).collect())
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

    fn proving_ground(&self, scratch: &Path) -> anyhow::Result<PathBuf> {
        match self.repositories()?.into_iter().next() {
            Some((_, git_dir)) => Ok(git_dir),
            None => {
                let hooks = self.central_hooks()?.unwrap_or(self.template()?.join("hooks"));
                proof::repository_running(&self.account, scratch, &hooks.join(DISPATCHED_FILE))
            }
        }
    }

    fn locate(&self, repository: &Repository) -> Option<PathBuf> {
        Some(self.root.join(format!("{}.git", repository.name)))
            .filter(|path| has_id(path, repository))
    }
}
