mod job;
mod upload;

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use fence_common::{Refusal, disk};
use job::Job;
use serde_json::json;

use super::Report;
use super::location::Location;
use crate::forges::{Forge, bare};
use crate::install::record::Record;
use crate::install::{Changes, Problem};
use crate::settings::{MarksMode, Settings, edit};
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
        return upload::write(args, &program, &std::path::absolute(folder)?, changes);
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

/// The settings file with the options applied, checked but not yet saved.
fn new_settings(options: &edit::Options, file: &Path) -> anyhow::Result<(String, Settings)> {
    let invalid = |problem: String| Refusal::invalid("settings", problem);
    let before =
        if file.exists() { disk::read_text(file).map_err(invalid)? } else { edit::NEW_FILE.into() };
    let has_issuer =
        Settings::parse(&before, file).map_err(invalid)?.default_rules().issuer.is_some();
    ensure!(
        options.marks != Some(MarksMode::None) || has_issuer || options.issuer.is_some(),
        Refusal::invalid("--issuer", "it is needed where no marks are kept")
    );
    let text = options.applied_to(&before)?;
    let settings = Settings::parse(&text, file).map_err(invalid)?;
    settings.require_usable_files().map_err(invalid)?;
    Ok((text, settings))
}

fn save_settings(changes: &mut Changes, file: &Path, text: &str) -> anyhow::Result<()> {
    if disk::read_text(file).is_ok_and(|present| present == text) {
        return Ok(());
    }
    changes.make(format!("write {}", file.display()), || Ok(disk::replace(file, text.as_bytes())?))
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
