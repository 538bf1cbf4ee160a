//! The steps of an install on a server that runs on this machine, in their order.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::Path;

use anyhow::Context;
use fence_common::Refusal;
use fence_common::disk::{self, Disk, RealDisk};
use fence_common::marks::Marks;
use fence_common::text::counted;

use super::settings_file::{new_settings, save_settings};
use super::summary::report;
use crate::commands::report::Report;
use crate::commands::{doctor, status};
use crate::forge::Forge;
use crate::git;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{GITALY_FILE, HooksFolder, Layout};
use crate::install::problem::Problem;
use crate::install::progress::with_progress;
use crate::install::record::Record;
use crate::install::server::Server;
use crate::install::servers::{bare, gitlab};
use crate::install::test_push;
use crate::settings::{Settings, edit};
use crate::slots::stub::Stub;
use crate::state::State;

pub struct Job<'a> {
    pub server: &'a dyn Server,
    pub state: State,
    pub stub: Stub,
    pub changes: Changes,
}

impl Job<'_> {
    pub fn install(&mut self, options: &edit::Options, record: &Record) -> anyhow::Result<Report> {
        let folders = self.server.hooks_folders()?;
        let is_first = folders.iter().all(|folder| folder.installed().is_none());
        let (text, settings) = self.checked_settings(options)?;
        self.require_marks_not_lost(&folders)?;
        self.server.prepare(&mut self.changes)?;
        self.prepare_state(&text, record)?;
        let mut problems = self.place(&folders)?;
        self.server.activate(&mut self.changes)?;
        if self.changes.is_dry_run {
            return Ok(report(&self.changes, Vec::new(), &[]));
        }
        if let Some(failure) = doctor::prove(self.stub.forge, self.server, &self.state) {
            // A hook that does not work may be refusing everybody.
            let cause = folders.iter().find_map(|folder| folder.problem(self.state.root()));
            problems.extend(cause.into_iter().chain([failure]));
            let mut closing = vec!["The fence is NOT working.".to_owned()];
            if is_first {
                self.uninstall(&folders)?;
                closing.push("The hooks have been taken out again.".to_owned());
            }
            return Ok(report(&self.changes, closing, &problems));
        }
        // New repositories may have appeared before the template was on.
        let folders = self.server.hooks_folders()?;
        folders
            .iter()
            .filter(|folder| folder.installed().is_none())
            .for_each(|folder| drop(folder.place(&self.stub)));
        problems.extend(doctor::coverage(self.server, &self.state, &folders)?);
        let mut closing = self.summary(&settings);
        closing.push(match problems.len() {
            0 if settings.default_policy().warn => {
                "Proved: the hook runs, and would refuse a stale token.".to_owned()
            }
            0 => "Proved: a push with a stale token was refused as FENCED.".to_owned(),
            _ => "The fence does NOT cover everything yet.".to_owned(),
        });
        Ok(report(&self.changes, closing, &problems))
    }

    fn checked_settings(&self, options: &edit::Options) -> anyhow::Result<(String, Settings)> {
        let (text, settings) = new_settings(options, &self.state.settings_file())?;
        self.server
            .account()
            .require_readable(&settings)
            .map_err(|problem| Refusal::invalid("settings", problem))?;
        Ok((text, settings))
    }

    /// Hooks with no state folder behind them are a partial restore, not a new installation.
    fn require_marks_not_lost(&self, folders: &[HooksFolder]) -> Result<(), Refusal> {
        let is_in_use = folders
            .iter()
            .filter_map(HooksFolder::installed)
            .any(|stub| stub.state == self.stub.state);
        if is_in_use && !self.state.marks_root().exists() && !self.state.settings_file().exists() {
            let cause = format!(
                "the hook is installed, but its settings and marks in {} have vanished",
                self.state.root().display()
            );
            return Err(Refusal::unavailable(cause).with_remedy(
                "Restore them. To start afresh, with no marks, run with --uninstall first.",
            ));
        }
        Ok(())
    }

    pub fn for_one_project(
        &mut self,
        options: &edit::Options,
        record: &Record,
        tar: &Path,
    ) -> anyhow::Result<Report> {
        let (text, settings) = self.checked_settings(options)?;
        self.prepare_state(&text, record)?;
        let mut closing: Vec<String> = Vec::new();
        if !self.changes.is_dry_run {
            let account = self.server.account();
            let scratch = test_push::scratch_folder(account, self.state.root())?;
            HooksFolder::new("", scratch.path().to_owned(), Layout::Gitaly).place(&self.stub)?;
            let hook = scratch.path().join(GITALY_FILE);
            test_push::prove(
                Forge::Gitlab,
                account,
                &test_push::repository_running(account, scratch.path(), &hook)?,
            )?;
            closing = self.summary(&settings);
        }
        let content = gitlab::project_tar(&self.stub)?;
        self.changes.make(format!("write {}", tar.display()), || Ok(fs::write(tar, content)?))?;
        closing.extend([
            "No project is fenced yet. For each, run this; it replaces the project's custom hooks:"
                .to_owned(),
            format!(
                "  gitaly hooks set --storage STORAGE --repository RELATIVE_PATH --config {} < {}",
                record.source.display(),
                tar.display()
            ),
            format!("Then, in a clone, this must be refused as FENCED: {}", test_push::BY_HAND),
        ]);
        Ok(report(&self.changes, closing, &[]))
    }

    fn prepare_state(&mut self, settings: &str, record: &Record) -> anyhow::Result<()> {
        let (state, account) = (&self.state, self.server.account());
        let known = Record::read(state)?;
        if !state.root().exists() {
            self.changes.make(format!("create {}", state.root().display()), || {
                fs::create_dir_all(disk::parent_of(state.root()))?;
                disk::create_folder(state.root())?;
                if record.forge != Forge::Bare {
                    fs::set_permissions(state.root(), Permissions::from_mode(0o750))?;
                }
                Ok(())
            })?;
        }
        if !self.changes.is_dry_run {
            // Only a new installation starts empty. Marks that have vanished stay an error.
            if known.is_none() {
                if rustix::process::geteuid().is_root() {
                    chown(state.root(), Some(account.uid), Some(account.gid))?;
                }
                Marks::create(&state.marks_root())?;
            }
            if known.as_ref() != Some(record) {
                record.write(state)?;
            }
            Marks::open(&state.marks_root())?;
            if record.forge == Forge::Bare {
                bare::require_reachable_by_all(disk::parent_of(state.root()), &self.stub.program)?;
            }
            git::run(account.command(&self.stub.program).arg("--version")).with_context(|| {
                format!(
                    "the server's account (uid {}) must be able to run the hook; choose a --prefix \
                     that it can reach, on a volume that is not mounted noexec",
                    account.uid
                )
            })?;
        }
        save_settings(&mut self.changes, &state.settings_file(), settings)
    }

    /// One repository that cannot be written to does not stop the rest.
    fn place(&mut self, folders: &[HooksFolder]) -> anyhow::Result<Vec<Problem>> {
        for hook in folders.iter().flat_map(HooksFolder::earlier_hooks) {
            self.changes
                .made
                .push(format!("keep {} running, from beside its folder", hook.display()));
        }
        let mut problems: Vec<Problem> = Vec::new();
        self.changes.make(format!("put the hook in {}", described(folders)), || {
            for folder in with_progress("installing", folders) {
                if let Err(error) = folder.place(&self.stub) {
                    problems.push(Problem::reinstall(&folder.label, format!("{error:#}")));
                }
            }
            // One sync for all, in place of several for each repository.
            let written = folders.last().filter(|folder| folder.hooks.exists());
            Ok(written.map_or(Ok(()), |folder| RealDisk.sync_everything(&folder.hooks))?)
        })?;
        Ok(problems)
    }

    pub fn uninstall(&mut self, folders: &[HooksFolder]) -> anyhow::Result<()> {
        let clear = || with_progress("uninstalling", folders).try_for_each(HooksFolder::clear);
        self.changes.make(format!("take the hook out of {}", described(folders)), clear)?;
        self.server.deactivate(&mut self.changes)
    }

    fn summary(&self, settings: &Settings) -> Vec<String> {
        let mut lines = status::describe(&self.state, self.stub.forge, settings);
        // Not a failure: the issuer may simply be started next.
        lines.extend(
            doctor::issuer_problems(settings).iter().map(|problem| format!("warning: {problem}")),
        );
        lines
    }
}

fn described(folders: &[HooksFolder]) -> String {
    match folders {
        [only] => only.hooks.display().to_string(),
        many => counted(many.len(), "hooks folder", "hooks folders"),
    }
}
