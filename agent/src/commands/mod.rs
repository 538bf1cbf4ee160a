//! The subcommands, one file each. MCP calls the same functions.

pub mod acquire;
#[cfg(feature = "database")]
mod db;
mod doctor;
pub mod file;
mod manual;
pub mod push;
pub mod release;
mod run;
pub mod show;
pub mod status;
mod timeline;

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Parser, Subcommand};
use fence_common::wire::ErrorBody;
use fence_common::{Failure, Refusal};
use serde_json::json;

use crate::harness::setup;
use crate::report::Report;
use crate::session::{Session, default_holder};

/// Take turns on a shared repository, and be told when your turn is over.
#[derive(Parser)]
#[command(
    name = "git-fence",
    version,
    after_help = "\
Exit codes: 2 INVALID, 3 FENCED, 4 HELD, 5 UNAVAILABLE, 6 NO-LEASE, 7 DENIED, 1 anything else.
Settings: FENCE_ISSUER or fence.issuer, FENCE_KEY_FILE or fence.keyFile, FENCE_CA_FILE or fence.caFile, fence.scope."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON instead of text
    #[arg(long, global = true, help_heading = "Common")]
    json: bool,
    /// Who you are [default: $FENCE_HOLDER, the harness's session, or $USER]
    #[arg(long, global = true, help_heading = "Common")]
    holder: Option<String>,
}

#[derive(Subcommand)]
enum Command {
    /// Take resources and the current branch, and show what is there now
    Acquire(acquire::Args),
    /// Show what is there now, and who put it there
    Show(show::Args),
    /// Push a branch under your grant, without dropping anyone's commits
    Push(push::Args),
    /// Run a command under a grant, and stop it if the grant is lost
    Run(run::Args),
    /// Extend your lease
    Renew {
        /// The new length of the lease
        #[arg(long, value_parser = humantime::parse_duration)]
        ttl: Option<Duration>,
    },
    /// Give up some resources, or all
    Release(release::Args),
    /// Ask the issuer what you hold
    Status,
    /// Print a shared file, and on standard error its SHA-256
    Read(file::ReadArgs),
    /// Replace a shared file with standard input, unless it has changed
    Write(file::WriteArgs),
    /// Line up what happened to a resource or a holder
    Timeline(timeline::Args),
    /// Check the settings, the issuer and the remote
    Doctor,
    /// Fence a database's migrations
    #[cfg(feature = "database")]
    Db(db::Args),
    /// Wire a harness's hooks, MCP server and instructions into this work tree
    Setup(setup::Args),
    /// Handle one harness event from standard input. The harness runs this
    Harness {
        /// `summary` removes the lease claims from a compaction summary
        #[arg(value_parser = ["claude-code", "codex", "generic", "summary"])]
        harness: String,
    },
    /// Serve these commands as MCP tools, on standard input and output
    Mcp,
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

pub fn run() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // The parser repeats what it was given, and a misplaced URL may hold a password.
        let text = error.to_string();
        if !(error.use_stderr() && text.contains("://") && text.contains('@')) {
            error.exit()
        }
        clap::Error::raw(
            error.kind(),
            "a URL is out of place; set DATABASE_URL, or give --database-url\n",
        )
        .exit()
    });
    let (text, exit_code) = match dispatch(&cli) {
        Ok(report) if cli.json && !report.json.is_null() => {
            (format!("{}\n", report.json), report.exit_code)
        }
        Ok(report) => (report.text(), report.exit_code),
        Err(error) => {
            let failure = Failure::of(error.as_ref());
            let exit_code = failure.exit_code();
            if !cli.json {
                let _ = writeln!(std::io::stderr(), "{}", failure.message);
                return ExitCode::from(exit_code);
            }
            let other = |_| json!({"error": failure});
            let json = error
                .downcast::<Refusal>()
                .map_or_else(other, |refusal| json!(ErrorBody::from(refusal)));
            (format!("{json}\n"), exit_code)
        }
    };
    let _ = std::io::stdout().write_all(text.as_bytes());
    ExitCode::from(exit_code)
}

fn dispatch(cli: &Cli) -> anyhow::Result<Report> {
    let session =
        || Session::open(Path::new("."), &cli.holder.clone().unwrap_or_else(default_holder));
    match &cli.command {
        Command::Acquire(args) => acquire::run(&session()?, args),
        Command::Show(args) => show::run(&session()?, args),
        Command::Push(args) => push::run(&session()?, args),
        Command::Run(args) => run::run(&session()?, args),
        Command::Renew { ttl } => status::renew(&session()?, *ttl),
        Command::Release(args) => release::run(&session()?, args),
        Command::Status => status::run(&session()?),
        Command::Read(args) => file::read(args, cli.json),
        Command::Write(args) => match session() {
            Err(refusal) if refusal.facts.field.as_deref() == Some("folder") => {
                file::write(None, args)
            }
            session => file::write(Some(&session?), args),
        },
        Command::Timeline(args) => timeline::run(&session()?, args, cli.holder.as_deref()),
        Command::Doctor => doctor::run(&session()?),
        #[cfg(feature = "database")]
        Command::Db(args) => db::run(session, args),
        Command::Setup(args) => setup::run(&session()?.tree, args),
        Command::Harness { .. } => {
            Err(Refusal::invalid("harness", "it must be the first argument").into())
        }
        Command::Mcp => crate::mcp::serve(cli.holder.clone()),
        Command::Completions { shell } => manual::completions(*shell),
        Command::Man => manual::man_page(),
    }
}
