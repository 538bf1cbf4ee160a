//! The steps of an install on a server that runs on this machine, in their order.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail};
use fence_common::Refusal;
use fence_common::disk::{self, Disk, RealDisk};
use fence_common::marks::Marks;
use fence_common::text::counted;

use super::settings_file::{new_settings, save_settings};
use super::summary::report;
use crate::commands::idle_rules::Findings;
use crate::commands::proof::{self, Proof};
use crate::commands::report::Report;
use crate::commands::{checks, status};
use crate::forge::Forge;
use crate::git;
use crate::install::changes::Changes;
use crate::install::hooks_folder::{HooksFolder, Layout};
use crate::install::problem::{Problem, quoted};
use crate::install::progress::with_progress;
use crate::install::record::Record;
use crate::install::server::Server;
use crate::install::servers::gitlab;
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
    pub fn install(
        &mut self,
        options: &edit::Options,
        proof_options: &proof::Options,
        record: &Record,
    ) -> anyhow::Result<Report> {
        // If the repositories cannot be found, this stops the install before anything changes.
        self.server.census()?;
        let folders = self.folders()?;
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
        let proof = match Proof::on_this_host(record.forge, self.server, &self.state) {
            Ok(proof) => proof,
            Err(failure) => {
                let cause = folders.iter().find_map(|folder| folder.problem(self.state.root()));
                problems.extend(cause.into_iter().chain([failure]));
                let mut closing = vec!["The fence is NOT working.".to_owned()];
                // A hook that does not work may be refusing everybody.
                if is_first {
                    self.uninstall(&folders)?;
                    closing.push("The hooks have been taken out again.".to_owned());
                }
                return Ok(proof::with_proved(report(&self.changes, closing, &problems), None));
            }
        };
        // New repositories may have appeared before the template was on.
        let (census, folders) = (self.server.census()?, self.folders()?);
        for folder in folders.iter().filter(|folder| folder.installed().is_none()) {
            let _ = folder.place(&self.stub);
        }
        problems.extend(checks::coverage(self.server, &self.state, &folders)?);
        problems.extend(checks::closed_state(&self.state, self.server.pushers()));
        let mut closing = self.summary(&settings);
        closing.extend(census.doubt().map(|doubt| format!("warning: {doubt}")));
        let Findings { problems: headless, warnings } =
            Findings::of(self.server, &self.state, record.forge, &settings, &census);
        closing.extend(
            headless
                .iter()
                .map(ToString::to_string)
                .chain(warnings)
                .map(|it| format!("warning: {it}")),
        );
        let proof = proof.extended(proof_options, self.server, &self.state);
        let proof = proof.map_err(|problem| problems.push(problem)).ok();
        match proof {
            None => closing.push("The hook is installed, but the fence is NOT proved.".to_owned()),
            Some(_) if !problems.is_empty() => {
                closing.push("The fence does NOT cover everything yet.".to_owned());
            }
            Some(proof) => {
                if record.forge != Forge::Bare {
                    closing.push(format!("The hook is in place for {census}, and for later ones."));
                }
                closing.extend(proof.claims(&self.stub));
            }
        }
        let mut report = report(&self.changes, closing, &problems);
        report.json["repositories"] = census.repositories.len().into();
        Ok(proof::with_proved(report, proof))
    }

    /// Projects that have our stubs themselves are brought up to date too.
    fn folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        let mut folders = self.server.hooks_folders()?;
        folders.extend(checks::fenced_projects(self.server, &self.state)?);
        Ok(folders)
    }

    fn checked_settings(&self, options: &edit::Options) -> anyhow::Result<(String, Settings)> {
        let (text, settings) = new_settings(options, &self.state.settings_file())?;
        self.server
            .account()
            .require_readable(&settings)
            .map_err(|problem| Refusal::invalid("settings", problem))?;
        let objection = self.server.account().old_git().or(self.server.objection_to(&settings));
        if let Some(Problem { subject, problem, remedy }) = objection {
            bail!(Refusal::invalid(subject, problem).with_remedy(remedy));
        }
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
        let projects = checks::fenced_projects(self.server, &self.state)?;
        self.require_marks_not_lost(&projects)?;
        self.prepare_state(&text, record)?;
        let problems = if projects.is_empty() { Vec::new() } else { self.place(&projects)? };
        let mut closing: Vec<String> = Vec::new();
        if !self.changes.is_dry_run {
            let account = self.server.account();
            let scratch = test_push::scratch_folder(account, self.state.root())?;
            HooksFolder::new("", scratch.path().to_owned(), Layout::Gitaly).place(&self.stub)?;
            test_push::as_gitaly(account, scratch.path(), scratch.path())?;
            closing = self.summary(&settings);
        }
        let content = gitlab::project_tar(&self.stub)?;
        self.changes.make(format!("write {}", tar.display()), || Ok(fs::write(tar, content)?))?;
        closing.extend([
            match projects.len() {
                0 => "No project is fenced yet.".to_owned(),
                count => format!("{} the hook.", counted(count, "project has", "projects have")),
            },
            "To fence one, run this. It replaces all of the project's custom hooks:".to_owned(),
            format!(
                "  gitaly hooks set --storage STORAGE --repository RELATIVE_PATH --config {} < {}",
                quoted(&record.source),
                quoted(tar)
            ),
            "Then prove it, with the project's URL:".to_owned(),
            proof::command_to_prove(&self.stub),
        ]);
        Ok(report(&self.changes, closing, &problems))
    }

    fn prepare_state(&mut self, settings: &str, record: &Record) -> anyhow::Result<()> {
        let (state, account) = (&self.state, self.server.account());
        let known = Record::read(state)?;
        if !state.root().exists() {
            self.changes.make(format!("create {}", state.root().display()), || {
                fs::create_dir_all(disk::parent_of(state.root()))?;
                disk::create_folder(state.root())?;
                if record.forge == Forge::Bare {
                    // Whoever may add objects must be able to raise marks.
                    let objects = disk::parent_of(state.root()).join("objects").metadata()?;
                    disk::take_after(&File::open(state.root())?, &objects, 0o2777)?;
                } else {
                    fs::set_permissions(state.root(), Permissions::from_mode(0o750))?;
                }
                Ok(())
            })?;
        }
        if !self.changes.is_dry_run {
            // Only a new installation starts empty. Marks that have vanished stay an error.
            if known.is_none() {
                if rustix::process::geteuid().is_root() {
                    self.server.pushers().take_over(state.root())?;
                }
                Marks::create(&state.marks_root())?;
            }
            if known.as_ref() != Some(record) {
                record.write(state)?;
            }
            Marks::open(&state.marks_root())?;
            if let Some(problem) = checks::closed_program(&self.stub.program, self.server.pushers())
            {
                bail!("{problem}");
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
        if !folders.is_empty() {
            self.changes.make(format!("take the hook out of {}", described(folders)), clear)?;
        }
        self.server.deactivate(&mut self.changes)
    }

    fn summary(&self, settings: &Settings) -> Vec<String> {
        let mut lines = status::describe(&self.state, self.stub.forge, settings);
        lines.extend(self.server.notes(&self.state).iter().map(|note| format!("note: {note}")));
        // Not a failure: the issuer may simply be started next.
        lines.extend(
            checks::issuer_problems(settings).iter().map(|problem| format!("warning: {problem}")),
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
