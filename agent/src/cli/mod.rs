//! The command line: it parses, calls one operation, and prints.

mod args;
mod dispatch;
mod doctor;
mod file;
mod manual;
mod print;
mod sandbox;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::process::ExitCode;

use crate::ops::carry;
use fence_common::git_process::spelt;

pub fn run() -> ExitCode {
    let cli = args::Cli::from_arguments();
    match dispatch::dispatch(&cli) {
        Ok(report) => print::report(&report, cli.json),
        Err(error) => print::failure(sandbox::explain(error, &cli), cli.json),
    }
}

/// Git starts this program as a remote helper, for a push under `git fence run`.
pub fn run_as_remote_helper(remote: &OsStr, url: &OsStr) -> ExitCode {
    match carry::serve(spelt(remote.as_bytes()), spelt(url.as_bytes())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => print::failure(error, false),
    }
}
