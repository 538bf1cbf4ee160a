use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fence_common::Refusal;
use fence_common::disk::{self, Disk, RealDisk};
use fence_common::marks::Marks;
use fence_common::text::counted;
use serde_json::json;

use super::location::Location;
use super::{Report, doctor, status};
use crate::forges::{Forge, Server, bare, ghes, gitlab};
use crate::git;
use crate::install::record::Record;
use crate::install::site::{Layout, Site};
use crate::install::{Changes, Problem, proof, with_progress};
use crate::settings::{self, MarksMode, Settings, edit};
use crate::state::State;
use crate::stub::{Slot, Stub};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take the hook out and put earlier hooks back. Settings and marks are kept
    #[arg(long, conflicts_with_all = ["ghes", "project_tar"])]
    uninstall: bool,
    /// The fence-hook that the server will run [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    #[command(flatten)]
    location: Location,
    /// GitHub Enterprise Server: write the chroot and the script to upload
    #[arg(long, value_name = "OUT_DIR", group = "server", help_heading = "Server")]
    ghes: Option<PathBuf>,
    /// With --gitlab: write a tar for `gitaly hooks set`, in place of the global hook
    #[arg(long, value_name = "OUT.tar", requires = "gitlab", help_heading = "Server")]
    project_tar: Option<PathBuf>,
    #[command(flatten)]
    options: edit::Options,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let program = match &args.program {
        Some(program) => std::path::absolute(program)?,
        None => std::env::current_exe().context("cannot find this program; give --program")?,
    };
    let changes = Changes { is_dry_run: args.dry_run, made: Vec::new() };
    if let Some(folder) = &args.ghes {
        return package_for_ghes(args, &program, &std::path::absolute(folder)?, changes);
    }
    let Some((forge, source)) = args.location.target()? else {
        let options = "--bare REPO, --gitlab, --gitea APP_INI, --forgejo APP_INI, --gitolite or --ghes OUT_DIR";
        bail!(Refusal::invalid("server", format!("name one with {options}")));
    };
    if args.options.scope.is_some() && forge != Forge::Bare {
        let problem = "on a forge each repository's scope is its name; to change one, set `scope` under [[repository]]";
        bail!(Refusal::invalid("--scope", problem));
    }
    let server = forge.server(&source)?;
    let state = args.location.state_for(server.as_ref())?;
    let stub = Stub {
        slot: Slot::PreReceive,
        forge,
        program,
        state: if forge == Forge::Bare {
            bare::STATE_FOLDER.into()
        } else {
            state.root().to_owned()
        },
        users: Vec::new(),
    };
    let mut job = Job { server: server.as_ref(), state, stub, changes };
    if args.uninstall {
        job.uninstall(&server.sites()?)?;
        let kept = format!(
            "The fence is off. Its settings and marks stay in {}.",
            job.state.root().display()
        );
        let again = (job.state.root() != server.default_state())
            .then(|| "To use them again, install with that as --state.".to_owned());
        return Ok(report(&job.changes, [kept].into_iter().chain(again).collect(), &[]));
    }
    let is_global =
        || server.sites().is_ok_and(|sites| sites.iter().any(|site| site.installed().is_some()));
    let record = Record::new(forge, source, args.project_tar.is_some() && !is_global());
    match &args.project_tar {
        Some(tar) => job.for_one_project(&args.options, &record, tar),
        None => job.install(&args.options, &record),
    }
}

struct Job<'a> {
    server: &'a dyn Server,
    state: State,
    stub: Stub,
    changes: Changes,
}

impl Job<'_> {
    fn install(&mut self, options: &edit::Options, record: &Record) -> anyhow::Result<Report> {
        let sites = self.server.sites()?;
        let is_first = sites.iter().all(|site| site.installed().is_none());
        let (text, settings) = new_settings(options, &self.state.settings_file())?;
        self.require_marks_not_lost(&sites)?;
        self.server.prepare(&mut self.changes)?;
        self.prepare_state(&text, record)?;
        let mut problems = self.place(&sites)?;
        self.server.activate(&mut self.changes)?;
        if self.changes.is_dry_run {
            return Ok(report(&self.changes, Vec::new(), &[]));
        }
        if let Some(failure) = doctor::prove(self.stub.forge, self.server, &self.state) {
            // A hook that does not work may be refusing everybody.
            let cause = sites.iter().find_map(|site| site.problem(self.state.root()));
            problems.extend(cause.into_iter().chain([failure]));
            let mut closing = vec!["The fence is NOT working.".to_owned()];
            if is_first {
                self.uninstall(&sites)?;
                closing.push("The hooks have been taken out again.".to_owned());
            }
            return Ok(report(&self.changes, closing, &problems));
        }
        // New repositories may have appeared before the template was on.
        let sites = self.server.sites()?;
        sites
            .iter()
            .filter(|site| site.installed().is_none())
            .for_each(|site| drop(site.place(&self.stub)));
        problems.extend(doctor::coverage(self.server, &self.state, &sites)?);
        let mut closing = self.summary(&settings);
        closing.push(match problems.len() {
            0 => "Proved: a push with a stale token was refused as FENCED.".to_owned(),
            _ => "The fence does NOT cover everything yet.".to_owned(),
        });
        Ok(report(&self.changes, closing, &problems))
    }

    /// Hooks with no state folder behind them are a partial restore, not a new installation.
    fn require_marks_not_lost(&self, sites: &[Site]) -> Result<(), Refusal> {
        let is_in_use =
            sites.iter().filter_map(Site::installed).any(|stub| stub.state == self.stub.state);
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

    fn for_one_project(
        &mut self,
        options: &edit::Options,
        record: &Record,
        tar: &Path,
    ) -> anyhow::Result<Report> {
        let (text, settings) = new_settings(options, &self.state.settings_file())?;
        self.prepare_state(&text, record)?;
        let mut closing: Vec<String> = Vec::new();
        if !self.changes.is_dry_run {
            let account = self.server.account();
            let scratch = proof::scratch_folder(account, self.state.root())?;
            Site::new("", scratch.path().to_owned(), Layout::Gitaly).place(&self.stub)?;
            let hook = scratch.path().join(gitlab::HOOK_FILE);
            proof::prove(
                Forge::Gitlab,
                account,
                &proof::repository_running(account, scratch.path(), &hook)?,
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
            format!("Then, in a clone, this must be refused as FENCED: {}", proof::BY_HAND),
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
    fn place(&mut self, sites: &[Site]) -> anyhow::Result<Vec<Problem>> {
        for hook in sites.iter().flat_map(Site::earlier_hooks) {
            self.changes
                .made
                .push(format!("keep {} running, from beside its folder", hook.display()));
        }
        let mut problems: Vec<Problem> = Vec::new();
        self.changes.make(format!("put the hook in {}", described(sites)), || {
            for site in with_progress("installing", sites) {
                if let Err(error) = site.place(&self.stub) {
                    problems.push(Problem::reinstall(&site.label, format!("{error:#}")));
                }
            }
            // One sync for all, in place of several for each repository.
            let written = sites.last().filter(|site| site.hooks.exists());
            Ok(written.map_or(Ok(()), |site| RealDisk.sync_everything(&site.hooks))?)
        })?;
        Ok(problems)
    }

    fn uninstall(&mut self, sites: &[Site]) -> anyhow::Result<()> {
        let clear = || with_progress("uninstalling", sites).try_for_each(Site::clear);
        self.changes.make(format!("take the hook out of {}", described(sites)), clear)?;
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

fn described(sites: &[Site]) -> String {
    match sites {
        [only] => only.hooks.display().to_string(),
        many => counted(many.len(), "hooks folder", "hooks folders"),
    }
}

/// The settings file with the options applied, checked but not yet saved.
fn new_settings(options: &edit::Options, file: &Path) -> anyhow::Result<(String, Settings)> {
    let invalid = |problem: String| Refusal::invalid("settings", problem);
    let before = if file.exists() {
        settings::read_text(file).map_err(invalid)?
    } else {
        edit::NEW_FILE.into()
    };
    let has_issuer =
        Settings::parse(&before, file).map_err(invalid)?.default_rules().issuer.is_some();
    ensure!(
        options.marks != Some(MarksMode::None) || has_issuer || options.issuer.is_some(),
        Refusal::invalid("--issuer", "it is needed where no marks are kept")
    );
    let text = options.applied_to(&before)?;
    let settings = Settings::parse(&text, file).map_err(invalid)?;
    for rules in settings.all_rules() {
        rules.client(std::time::Duration::ZERO).map_err(|refusal| invalid(refusal.cause))?;
    }
    Ok((text, settings))
}

fn save_settings(changes: &mut Changes, file: &Path, text: &str) -> anyhow::Result<()> {
    if settings::read_text(file).is_ok_and(|present| present == text) {
        return Ok(());
    }
    changes.make(format!("write {}", file.display()), || Ok(disk::replace(file, text.as_bytes())?))
}

fn package_for_ghes(
    args: &Args,
    program: &Path,
    folder: &Path,
    mut changes: Changes,
) -> anyhow::Result<Report> {
    let file = State::at(folder.to_owned()).settings_file();
    let marks = args.options.marks.or(Some(MarksMode::None));
    let (text, _) = new_settings(&edit::Options { marks, ..args.options.clone() }, &file)?;
    let program = if program.exists() { program.to_owned() } else { std::env::current_exe()? };
    let environment = ghes::environment(&program, &text, &file)?;
    let (tarball, script) = (folder.join(ghes::ENVIRONMENT_FILE), folder.join(ghes::SCRIPT_FILE));
    changes.make(format!("write {} and {}", tarball.display(), script.display()), || {
        fs::create_dir_all(folder)?;
        fs::write(&script, ghes::SCRIPT)?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        // It may hold the hook's key.
        let mut output = File::create(&tarball)?;
        output.set_permissions(Permissions::from_mode(0o600))?;
        Ok(output.write_all(&environment.into_tar_gz()?)?)
    })?;
    save_settings(&mut changes, &file, &text)?;
    let closing = vec![
        "No repository is fenced yet. Upload the tarball as a pre-receive hook environment, commit"
            .to_owned(),
        "the script to a repository on the server, and add a pre-receive hook from the two."
            .to_owned(),
        format!("Then, in a clone, this must be refused as FENCED: {}", proof::BY_HAND),
    ];
    Ok(report(&changes, closing, &[]))
}

fn report(changes: &Changes, closing: Vec<String>, problems: &[Problem]) -> Report {
    let verb = if changes.is_dry_run { "would" } else { "done:" };
    let closing =
        if changes.is_dry_run { vec!["Dry run: nothing was changed.".to_owned()] } else { closing };
    let json = json!({
        "ok": problems.is_empty(),
        "dry_run": changes.is_dry_run,
        "changes": changes.made,
        "problems": problems,
        "summary": closing,
    });
    let made = changes.made.iter().map(|change| format!("{verb} {change}"));
    let lines =
        made.chain(problems.iter().map(|problem| format!("problem: {problem}"))).chain(closing);
    Report::new(json, lines.collect()).failed_if(!problems.is_empty())
}
