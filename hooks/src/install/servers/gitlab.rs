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
use super::gitaly_storage;
use crate::forge::GITALY_CLUSTER_FOLDER;
use crate::install::account::Account;
use crate::install::archive;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::problem::{Problem, quoted};
use crate::install::server::{Census, Server};
use crate::install::test_push::{self, Answer};
use crate::settings::{MarksMode, Settings};
use crate::slots::stub::{GITALY_NAME, Slot, Stub, is_runnable};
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

    fn global_hooks_dir(&self) -> Option<PathBuf> {
        self.config.custom_hooks_dir().or_else(|| self.config.default_hooks_dir())
    }

    fn global_hooks(&self) -> anyhow::Result<HooksFolder> {
        if let Some(folder) = self.global_hooks_dir() {
            ensure!(
                folder.is_absolute(),
                "the global hooks' folder in {} is relative, so it depends on where Gitaly was \
                 started; make custom_hooks_dir absolute",
                self.file.display()
            );
            return Ok(HooksFolder::new("every project", folder, Layout::Gitaly));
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

    /// Other people's hooks that Gitaly runs in `slot` after the last of ours.
    fn hooks_after_ours(&self, slot: Slot) -> anyhow::Result<Vec<PathBuf>> {
        let global = self.global_hooks_dir().map(|folder| hooks_in(&folder, slot));
        let global = global.unwrap_or_default();
        let is_ours = |hook: &PathBuf| hook.ends_with(GITALY_NAME);
        let after_ours =
            |hooks: Vec<PathBuf>| hooks.into_iter().skip_while(|h| !is_ours(h)).skip(1);
        let mut later: Vec<PathBuf> = after_ours(global.clone()).collect();
        // A project's hooks run before the global ones.
        for project in self.project_folders()? {
            later.extend(after_ours([hooks_in(&project.hooks, slot), global.clone()].concat()));
        }
        later.retain(|hook| !is_ours(hook));
        later.sort();
        later.dedup();
        Ok(later)
    }

    fn note_on_the_default_folder(&self) -> Option<String> {
        let default = self.config.default_hooks_dir()?;
        let Some(custom) = self.config.custom_hooks_dir() else {
            let is_used = default.join(Slot::PreReceive.in_gitaly()).exists();
            return is_used.then(|| {
                format!(
                    "custom_hooks_dir is not set, so the hook is in Gitaly's default folder, which \
                     a new container or GitLab package may replace. To move it, first copy all of \
                     {} to the new folder: setting custom_hooks_dir turns off every hook left behind.",
                    default.display()
                )
            });
        };
        let hooks =
            ["pre-receive.d", "update.d", "post-receive.d"].into_iter().flat_map(|folder| {
                runnable_in(&default.join(folder))
                    .into_iter()
                    .filter(|hook| !hook.ends_with(GITALY_NAME))
            });
        let was_copied = |hook: &PathBuf| {
            hook.strip_prefix(&default).is_ok_and(|name| custom.join(name).exists())
        };
        let left: Vec<String> =
            hooks.filter(|hook| !was_copied(hook)).map(|h| quoted(&h)).collect();
        (!left.is_empty()).then(|| {
            format!(
                "Gitaly does not run {}, because custom_hooks_dir is set. Copy what you still \
                 need to the same place in {}.",
                left.join(", "),
                custom.display()
            )
        })
    }
}

/// What Gitaly runs in one slot of a folder of custom hooks, in its order.
fn hooks_in(folder: &Path, slot: Slot) -> Vec<PathBuf> {
    runnable_in(disk::parent_of(&folder.join(slot.in_gitaly())))
}

fn runnable_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut hooks: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    hooks.retain(|hook| is_runnable(hook) && !hook.to_string_lossy().ends_with('~'));
    hooks.sort();
    hooks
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
        let global = global.map(|folder| HooksFolder::new("every project", folder, Layout::Gitaly));
        let installed = global.filter(|folder| folder.installed().is_some());
        Ok(installed.chain(self.project_folders()?).collect())
    }

    fn census(&self) -> anyhow::Result<Census> {
        let places = self.storages().map(Path::to_owned).collect();
        Ok(Census { count: self.repositories()?.len(), places })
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
        Ok(self.hooks_after_ours(Slot::Update)?.into_iter().map(problem).collect())
    }

    fn notes(&self) -> Vec<String> {
        let later = self.hooks_after_ours(Slot::PreReceive).unwrap_or_default().into_iter();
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
        later.chain(self.note_on_the_default_folder()).chain(cluster).collect()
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
