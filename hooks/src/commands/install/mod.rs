mod job;
mod settings_file;
mod summary;
mod upload;

use std::path::PathBuf;

use anyhow::{Context, bail};
use fence_common::Refusal;
use job::Job;
use summary::report;

use super::location::Location;
use super::report::Report;
use super::{checks, proof};
use crate::forge::Forge;
use crate::install::changes::Changes;
use crate::install::record::Record;
use crate::install::servers::{self, bare};
use crate::settings::edit;
use crate::slots::stub::{Slot, Stub};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Say what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Take the hook out and put earlier hooks back. Settings and marks are kept
    #[arg(long, conflicts_with_all = ["ghes", "project_tar", "url"])]
    uninstall: bool,
    /// The fence-hook that the server will run [default: this one]
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    #[command(flatten)]
    proof: proof::Options,
    #[command(flatten)]
    location: Location,
    /// GitHub Enterprise Server: write the chroot and the script to upload
    #[arg(long, value_name = "OUT_DIR", help_heading = "Server")]
    #[arg(group = "server", conflicts_with = "url")]
    ghes: Option<PathBuf>,
    /// With --gitlab: write a tar for `gitaly hooks set`, in place of the global hook
    #[arg(long, value_name = "OUT.tar", help_heading = "Server")]
    #[arg(requires = "gitlab", conflicts_with = "url")]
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
        return upload::write(&args.options, &program, &std::path::absolute(folder)?, changes);
    }
    let Some((forge, source)) = args.location.target()? else {
        let options = "--bare REPO, --gitlab, --gitea APP_INI, --forgejo APP_INI, --gitolite \
            or --ghes OUT_DIR";
        bail!(Refusal::invalid("server", format!("name one with {options}")));
    };
    if args.options.scope.is_some() && forge != Forge::Bare {
        let problem = "on a forge each repository's scope is its name; to change one, set \
            `scope` under [[repository]]";
        bail!(Refusal::invalid("--scope", problem));
    }
    let server = servers::open(forge, &source)?;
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
        // Repositories that are out of sight would keep their hooks.
        if matches!(forge, Forge::Gitea | Forge::Forgejo)
            && let Some(problem) = checks::vanished_repositories(&server.census()?, &job.state)
        {
            bail!("{problem}");
        }
        job.uninstall(&server.folders_to_clear()?)?;
        let place = if forge == Forge::Gitlab { " on this host" } else { "" };
        let kept = format!(
            "The fence is off{place}. Its settings and marks stay in {}.",
            job.state.root().display()
        );
        let again = (job.state.root() != server.default_state())
            .then(|| "To use them again, install with that as --state.".to_owned());
        return Ok(report(&job.changes, [kept].into_iter().chain(again).collect(), &[]));
    }
    let is_global = || {
        server
            .hooks_folders()
            .is_ok_and(|folders| folders.iter().any(|folder| folder.installed().is_some()))
    };
    let record = Record::new(forge, source, args.project_tar.is_some() && !is_global());
    match &args.project_tar {
        Some(tar) => job.for_one_project(&args.options, &record, tar),
        None => job.install(&args.options, &args.proof, &record),
    }
}
