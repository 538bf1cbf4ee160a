//! The command line: it parses, calls one operation, and prints.

mod args;
mod dispatch;
mod doctor;
mod file;
mod manual;
mod print;
mod sandbox;

use std::ffi::OsStr;
use std::process::ExitCode;

use crate::ops::carry;

pub fn run() -> ExitCode {
    let cli = args::Cli::from_arguments();
    match dispatch::dispatch(&cli) {
        Ok(report) => print::report(&report, cli.json),
        Err(error) => print::failure(sandbox::explain(error, &cli), cli.json),
    }
}

/// Git starts this program as a remote helper, for a push under `git fence run`.
pub fn run_as_remote_helper(url: &OsStr) -> ExitCode {
    match carry::serve(url.to_string_lossy().into_owned()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => print::failure(error, false),
    }
}
