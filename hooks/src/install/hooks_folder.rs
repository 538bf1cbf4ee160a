//! One hooks folder: placing our stubs in it, clearing them, and checking that they would run.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fence_common::{Timestamp, disk};
use rustix::fs::{StatVfsMountFlags, statvfs};

use super::problem::Problem;
use crate::slots::chain;
use crate::slots::stub::{Slot, Stub, is_runnable};

pub const DISPATCHED_FILE: &str = "pre-receive.d/git-fence";
pub const REGENERATE_HOOKS: &str =
    "Resynchronise the hooks in the forge's admin panel, or run `admin regenerate hooks`.";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Git runs both stubs itself.
    Plain,
    /// The forge owns `pre-receive`, and runs what is in `pre-receive.d`.
    Dispatched,
    /// What new repositories start from. The forge adds its `pre-receive` later.
    Template,
    /// Gitaly runs what is in `pre-receive.d` and `update.d`.
    Gitaly,
    /// The same, and git's settings name a reference-transaction hook of ours.
    GitalyWithRefLock,
}

#[derive(Clone, Debug)]
pub struct HooksFolder {
    /// What it covers, for messages.
    pub label: String,
    pub hooks: PathBuf,
    pub layout: Layout,
    /// The bare repository that we are fencing, since others may use this folder too.
    pub shared_by: Option<PathBuf>,
}

pub fn create_folders(path: &Path) -> io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    missing.into_iter().rev().try_for_each(disk::create_folder)
}

impl HooksFolder {
    pub fn new(label: impl Into<String>, hooks: PathBuf, layout: Layout) -> Self {
        Self { label: label.into(), hooks, layout, shared_by: None }
    }

    /// In the order of placing: pre-receive must find the hook that it hands a push to.
    fn files(&self) -> Vec<(Slot, PathBuf)> {
        let named = |slot: Slot| (slot, self.hooks.join(slot.name()));
        let in_gitaly = |slot: Slot| (slot, self.hooks.join(slot.in_gitaly()));
        match self.layout {
            Layout::Plain => vec![named(Slot::Transaction), named(Slot::PreReceive)],
            Layout::Dispatched | Layout::Template => {
                vec![named(Slot::Transaction), (Slot::PreReceive, self.hooks.join(DISPATCHED_FILE))]
            }
            Layout::Gitaly => [Slot::Update, Slot::PreReceive].map(in_gitaly).into(),
            Layout::GitalyWithRefLock => {
                [Slot::Transaction, Slot::Update, Slot::PreReceive].map(in_gitaly).into()
            }
        }
    }

    /// A stub of ours that is here and serves this repository.
    pub fn installed(&self) -> Option<Stub> {
        let stub = self.files().iter().find_map(|(_, path)| Stub::read(path).ok().flatten())?;
        self.shared_by.as_ref().is_none_or(|user| stub.users.contains(user)).then_some(stub)
    }

    /// Other people's hooks that [`place`](Self::place) would move aside and keep running.
    pub fn earlier_hooks(&self) -> Vec<PathBuf> {
        let files = self.files().into_iter().map(|(_, path)| path);
        files.filter(|path| path.exists() && matches!(Stub::read(path), Ok(None))).collect()
    }

    /// Puts a stub like `model` in each slot. At no moment is a slot empty or half written.
    pub fn place(&self, model: &Stub) -> anyhow::Result<()> {
        self.require_no_links_to_earlier_hooks()?;
        for (slot, path) in self.files() {
            let present = Stub::read(&path)?;
            let mut users = present.as_ref().map(|stub| stub.users.clone()).unwrap_or_default();
            users.extend(self.shared_by.clone().filter(|user| !users.contains(user)));
            let stub = Stub { slot, users, ..model.clone() };
            if stub.is_exactly_in(&path) && is_runnable(&path) {
                continue;
            }
            create_folders(disk::parent_of(&path))
                .with_context(|| format!("cannot create the folder of {}", path.display()))?;
            if present.is_none() && path.symlink_metadata().is_ok() {
                ensure!(
                    disk::parent_of(&path) == self.hooks,
                    "{} is someone else's file",
                    path.display()
                );
                self.keep(slot, &path)
                    .with_context(|| format!("cannot keep {}", path.display()))?;
            }
            self.write(&path, &stub)?;
        }
        Ok(())
    }

    /// With `update` a link to `pre-receive`, replacing one hook would silently replace both.
    fn require_no_links_to_earlier_hooks(&self) -> anyhow::Result<()> {
        for hook in self.earlier_hooks() {
            for link in fs::read_dir(&self.hooks)?.flatten().map(|entry| entry.path()) {
                ensure!(
                    !link.read_link().is_ok_and(|target| target.file_name() == hook.file_name()
                        && link.canonicalize().ok() == hook.canonicalize().ok()
                        && link != hook),
                    "{} is a link to {}, and would stop working. Give that script a name that is no hook's, and link both to it",
                    link.display(),
                    hook.display()
                );
            }
        }
        Ok(())
    }

    fn keep(&self, slot: Slot, hook: &Path) -> io::Result<()> {
        let hooks = self.hooks.canonicalize()?;
        let folder = chain::kept_folder(&hooks);
        disk::create_folder(&folder)?;
        chain::link_neighbours(&hooks)?;
        let kept = folder.join(slot.name());
        // Someone has put a newer hook over ours. That one is to run, and the older is not lost.
        if kept.symlink_metadata().is_ok() {
            fs::rename(&kept, kept.with_extension(format!("replaced-{}", Timestamp::now().0)))?;
        }
        match hook.read_link() {
            Ok(target) => std::os::unix::fs::symlink(target, kept),
            Err(_) => fs::hard_link(hook, &kept).or_else(|_| fs::copy(hook, &kept).map(drop)),
        }
    }

    /// Staged outside `pre-receive.d`, where a forge would run even a dotfile.
    fn write(&self, path: &Path, stub: &Stub) -> anyhow::Result<()> {
        let content = stub.render()?;
        let write = || -> io::Result<()> {
            let mut staged = tempfile::NamedTempFile::with_prefix_in(".git-fence-", &self.hooks)?;
            staged.write_all(content.as_bytes())?;
            disk::take_after(staged.as_file(), &self.hooks.metadata()?, 0)?;
            staged.as_file().set_permissions(Permissions::from_mode(0o755))?;
            Ok(staged.into_temp_path().persist(path)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Takes our stubs out and puts earlier hooks back, unless other repositories need the stubs.
    pub fn clear(&self) -> anyhow::Result<()> {
        let folder = chain::kept_folder(&self.hooks.canonicalize().unwrap_or(self.hooks.clone()));
        for (slot, path) in self.files().into_iter().rev() {
            let Some(mut stub) = Stub::read(&path)? else { continue };
            stub.users.retain(|user| Some(user) != self.shared_by.as_ref());
            let kept = folder.join(slot.name());
            if self.shared_by.is_some() && !stub.users.is_empty() {
                self.write(&path, &stub)?;
            } else if kept.symlink_metadata().is_ok() && disk::parent_of(&path) == self.hooks {
                fs::rename(&kept, &path)
                    .with_context(|| format!("cannot restore {}", path.display()))?;
            } else {
                fs::remove_file(&path)
                    .with_context(|| format!("cannot remove {}", path.display()))?;
            }
        }
        if Slot::OF_GIT.iter().all(|slot| folder.join(slot.name()).symlink_metadata().is_err()) {
            let entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            entries
                .filter(|entry| entry.path().is_symlink())
                .for_each(|e| drop(fs::remove_file(e.path())));
            let _ = fs::remove_dir(&folder);
        }
        Ok(())
    }

    /// The first reason why a push here would not meet the hook that uses `state`.
    pub fn problem(&self, state: &Path) -> Option<Problem> {
        let reinstall = |problem: String| Some(Problem::reinstall(&self.label, problem));
        if statvfs(&self.hooks)
            .is_ok_and(|volume| volume.f_flag.contains(StatVfsMountFlags::NOEXEC))
        {
            let problem = format!("{} is on a volume mounted noexec", self.hooks.display());
            return Some(Problem::new(
                &self.label,
                problem,
                "Mount it with exec: no hook can run there.",
            ));
        }
        for (_, path) in self.files().into_iter().rev() {
            let shown = path.display();
            let stub = match Stub::read(&path) {
                Ok(Some(stub)) => stub,
                Ok(None) if path.exists() => return reinstall(format!("{shown} is not our hook")),
                Ok(None) => return reinstall(format!("{shown} is missing")),
                Err(error) => return reinstall(format!("{error:#}")),
            };
            if !is_runnable(&path) {
                return reinstall(format!("{shown} has lost its run bit"));
            } else if !stub.is_exactly_in(&path) {
                return reinstall(format!(
                    "{shown} has been edited, or saved with other line endings or a BOM"
                ));
            } else if !is_runnable(&stub.program) {
                return reinstall(format!(
                    "{shown} starts {}, which cannot be run",
                    stub.program.display()
                ));
            } else if stub.state.is_absolute() && stub.state != state {
                return reinstall(format!(
                    "{shown} uses another state folder, {}",
                    stub.state.display()
                ));
            }
        }
        let dispatcher = self.hooks.join(Slot::PreReceive.name());
        if self.layout != Layout::Dispatched || is_runnable(&dispatcher) {
            return None;
        }
        let problem =
            format!("the forge's own {} is missing or cannot be run", dispatcher.display());
        Some(Problem::new(&self.label, problem, REGENERATE_HOOKS))
    }
}
