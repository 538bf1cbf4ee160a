//! The subcommands, one file each.

mod keygen;
mod leases;
mod options;
mod output;
mod recover;
mod revoke;
mod serve;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use fence_common::Failure;

/// Serves grants with rising tokens over HTTP, for the git-fence hook to hold pushes to.
#[derive(Parser)]
#[command(name = "fence-issuer", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the issuer
    Serve(serve::Args),
    /// Make a key, print it once, and add its hash to a keys file
    Keygen(keygen::Args),
    /// List the current grants, and who waits
    Leases(leases::Args),
    /// End someone's grant
    Revoke(revoke::Args),
    /// After a restore: end every grant, and raise the counter
    Recover(recover::Args),
}

pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Serve(args) => serve::run(&args),
        Command::Keygen(args) => keygen::run(&args),
        Command::Leases(args) => leases::run(&args),
        Command::Revoke(args) => revoke::run(&args),
        Command::Recover(args) => recover::run(&args),
    };
    crate::log::flush();
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let failure = Failure::of(error.as_ref());
    let _ = writeln!(std::io::stderr(), "{}", failure.message);
    ExitCode::from(failure.exit_code())
}
