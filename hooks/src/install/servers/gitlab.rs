//! GitLab, through Gitaly's custom hooks.
//!
//! Gitaly may hand a hook a throw-away snapshot of the repository, and it neither moves nor backs
//! up extra files in one. So marks are kept outside, under `GL_REPOSITORY`, which lasts through
//! renames and transfers.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fence_common::disk;

use super::gitaly_config::Config;
use super::{gitaly_hooks, gitaly_ref_lock, gitaly_storage};
use crate::forge::GITALY_CLUSTER_FOLDER;
use crate::install::account::Account;
use crate::install::archive;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::problem::Problem;
use crate::install::server::{Census, Server};
use crate::install::test_push::{self, Answer};
use crate::settings::{MarksMode, Settings};
use crate::slots::stub::{GITALY_NAME, Slot, Stub};
use crate::state::{Repository, State};

pub const DEFAULT_CONFIG: &str = "/var/opt/gitlab/gitaly/config.toml";
/// The folder of a single project's hooks, within its repository.
const PROJECT_HOOKS: &str = "custom_hooks";

pub struct Gitlab {
    file: PathBuf,
    config: Config,
    account: Account,
    /// Searching a large storage takes a while, so it is done once.
    repositories: OnceCell<Vec<PathBuf>>,
}

impl Gitlab {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let config = Config::read(file)?;
        let storage = config.storage.iter().map(|s| s.path.as_path()).find(|path| path.exists());
        let storage = storage.with_context(|| {
            format!("{} names no [[storage]] that exists on this host", file.display())
        })?;
        let account = Account { git: config.git(), ..Account::owner_of(storage)? };
        Ok(Self { account, file: file.to_owned(), config, repositories: OnceCell::new() })
    }

    fn storages(&self) -> impl Iterator<Item = &Path> {
        self.config.storage.iter().map(|storage| storage.path.as_path())
    }

    fn repositories(&self) -> anyhow::Result<&[PathBuf]> {
        if let Some(found) = self.repositories.get() {
            return Ok(found);
        }
        let mut found: Vec<PathBuf> = Vec::new();
        for storage in self.storages() {
            found.extend(gitaly_storage::repositories(storage)?);
        }
        Ok(self.repositories.get_or_init(|| found))
    }

    /// Praefect makes this folder with a node's first repository.
    fn is_in_a_cluster(&self) -> bool {
        self.storages().any(|storage| storage.join(GITALY_CLUSTER_FOLDER).exists())
    }

    /// We do not run `config_command`: it fetches secrets, in an environment that only Gitaly has.
    fn unseen_settings(&self) -> Option<Problem> {
        if self.config.config_command.is_empty() {
            return None;
        }
        Some(Problem::new(
            self.file.to_string_lossy(),
            "its config_command can give Gitaly other hooks and storages than the file names",
            "Copy the file within its folder. In the copy, remove config_command, and write out \
             what it sets under [hooks], [git], [gitlab-shell] and [[storage]], if anything. Then \
             run the installer with --gitlab COPY.",
        ))
    }

    fn global_hooks(&self) -> anyhow::Result<HooksFolder> {
        if let Some(folder) = self.config.global_hooks_dir() {
            ensure!(
                folder.is_absolute(),
                "the global hooks' folder in {} is relative, so it depends on where Gitaly was \
                 started; make custom_hooks_dir absolute",
                self.file.display()
            );
            let has_ref_lock = gitaly_ref_lock::is_wanted(&self.config);
            let layout = if has_ref_lock { Layout::GitalyWithRefLock } else { Layout::Gitaly };
            return Ok(HooksFolder::new("every project", folder, layout));
        }
        let usual = disk::parent_of(&self.file).join("custom_hooks");
        bail!(
            "Gitaly runs no global hooks until custom_hooks_dir is set, and {file} does not set it.\n\
             With the Linux package or Docker that file is generated, so add this to \
             /etc/gitlab/gitlab.rb\n(or the `hooks` entry to the gitaly['configuration'] that is there):\n\n\
             \x20   gitaly['configuration'] = {{\n\
             \x20     hooks: {{\n\
             \x20       custom_hooks_dir: '{usual}',\n\
             \x20     }},\n\
             \x20   }}\n\n\
             and run `gitlab-ctl reconfigure`. With a source install, add this to {file}:\n\n\
             \x20   [hooks]\n\
             \x20   custom_hooks_dir = \"{usual}\"\n\n\
             and restart Gitaly. Then run this command again.",
            file = self.file.display(),
            usual = usual.display(),
        )
    }
}

impl Server for Gitlab {
    fn account(&self) -> &Account {
        &self.account
    }

    fn default_state(&self) -> PathBuf {
        disk::parent_of(&self.file).join("git-fence")
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        Ok(vec![self.global_hooks()?])
    }

    fn project_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let folder = |git_dir: &PathBuf| {
            HooksFolder::new(git_dir.to_string_lossy(), git_dir.join(PROJECT_HOOKS), Layout::Gitaly)
        };
        let folders = self.repositories()?.iter().map(folder);
        Ok(folders.filter(|folder| folder.installed().is_some()).collect())
    }

    /// Gitaly may still use its default folder, if it has not been restarted.
    fn folders_to_clear(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let global =
            self.config.custom_hooks_dir().into_iter().chain(self.config.default_hooks_dir());
        let global = global
            .map(|folder| HooksFolder::new("every project", folder, Layout::GitalyWithRefLock));
        let installed = global.filter(|folder| folder.installed().is_some());
        Ok(installed.chain(self.project_folders()?).collect())
    }

    fn census(&self) -> anyhow::Result<Census> {
        let places = self.storages().map(Path::to_owned).collect();
        let named = |git_dir: &PathBuf| (git_dir.display().to_string(), git_dir.clone());
        Ok(Census { repositories: self.repositories()?.iter().map(named).collect(), places })
    }

    fn objection_to(&self, settings: &Settings) -> Option<Problem> {
        let keeps_marks =
            settings.all_policies().any(|policy| policy.enabled && policy.marks == MarksMode::File);
        (keeps_marks && self.is_in_a_cluster()).then(|| {
            Problem::new(
                "Gitaly Cluster",
                "this host is one of its nodes, and marks that are kept here would be lost in a \
                 failover",
                "Install on every node with --marks none and --issuer, and say what needs a token \
                 with --guard-ref or --guard-path.",
            )
        })
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        let problem = |hook: PathBuf| {
            Problem::new(
                hook.to_string_lossy(),
                "it runs after our update hook, so a push that it refuses has already raised marks",
                format!(
                    "Give it a name that sorts before {GITALY_NAME}. If it is a global hook and \
                     ours is a project's, fence every project instead: run --uninstall, and \
                     install without --project-tar."
                ),
            )
        };
        let later = gitaly_hooks::after_ours(&self.config, &self.project_folders()?, Slot::Update);
        let ref_lock = self.config.global_hooks_dir();
        let ref_lock = ref_lock.and_then(|hooks| gitaly_ref_lock::problem(&self.config, &hooks));
        Ok(later.into_iter().map(problem).chain(ref_lock).chain(self.unseen_settings()).collect())
    }

    fn notes(&self, state: &State) -> Vec<String> {
        let projects = self.project_folders().unwrap_or_default();
        let later = gitaly_hooks::after_ours(&self.config, &projects, Slot::PreReceive).into_iter();
        let later = later.map(|hook| {
            format!(
                "{} runs after our pre-receive hook. Its refusals raise no mark, but the log \
                 shows those pushes as passed.",
                hook.display()
            )
        });
        let cluster = self.is_in_a_cluster().then(|| {
            "This host is one node of a Gitaly Cluster. Each of the others needs the same install."
                .to_owned()
        });
        let default_folder = gitaly_hooks::note_on_the_default_folder(&self.config);
        let ref_lock = gitaly_ref_lock::note(&self.config, state);
        later.chain(default_folder).chain(ref_lock).chain(cluster).collect()
    }

    fn try_stale_token(&self, scratch: &Path) -> anyhow::Result<Answer> {
        let folders = self.global_hooks().into_iter().chain(self.project_folders()?);
        let installed = folders.into_iter().find(|folder| folder.installed().is_some());
        let folder = installed.context("the hook is in none of Gitaly's folders")?;
        test_push::as_gitaly(&self.account, scratch, &folder.hooks)
    }

    fn locate(&self, state: &State, repository: &Repository) -> anyhow::Result<Option<PathBuf>> {
        let relative = gitaly_storage::relative_path(state, repository)?;
        let mut places = self.storages().map(|storage| storage.join(&relative));
        if let Some(git_dir) = places.find(|git_dir| git_dir.is_dir()) {
            return Ok(Some(git_dir));
        }
        ensure!(!self.is_in_a_cluster(), "in a Gitaly Cluster, only Praefect knows where it lies");
        // This fails if a storage is missing or closed to us.
        self.repositories()?;
        Ok(None)
    }
}

/// What `gitaly hooks set` takes to fence one project.
pub fn project_tar(model: &Stub) -> anyhow::Result<Vec<u8>> {
    let mut archive = archive::Archive::default();
    for slot in [Slot::PreReceive, Slot::Update] {
        let content = Stub { slot, ..model.clone() }.render()?.into_bytes();
        archive.add(&Path::new(PROJECT_HOOKS).join(slot.in_gitaly()), content, 0o755);
    }
    archive.into_tar()
}
