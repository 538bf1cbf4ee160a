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

use crate::harness::default_holder;
use crate::ops::{carry, merge, report};
use crate::session::code_of;
use fence_common::Code;
use fence_common::git_process::spelt;
use fence_common::text::first_line;

pub fn run() -> ExitCode {
    let cli = args::Cli::from_arguments();
    match dispatch::dispatch(&cli) {
        Ok(report) => print::report(&report, cli.json),
        Err(error) => print::failure(sandbox::explain(error, &cli), cli.json),
    }
}

/// Git starts this program as a remote helper, for an `agent`'s push or one under `git fence run`.
pub fn run_as_remote_helper(remote: &OsStr, url: &OsStr, agent: Option<String>) -> ExitCode {
    match carry::serve(spelt(remote.as_bytes()), spelt(url.as_bytes()), agent) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => print::failure(error, false),
    }
}

/// Only a verdict stops an agent's merge. If there can be none, that is said, and git goes on.
pub fn run_as_gits_hook(state: &OsStr) -> ExitCode {
    let Err(error) = merge::in_a_transaction(&state.to_string_lossy(), &default_holder()) else {
        return ExitCode::SUCCESS;
    };
    if matches!(code_of(&error), Some(Code::Fenced | Code::Behind)) {
        return print::failure(error, false);
    }
    report::note(&format!("this merge was not judged: {}", first_line(&error)));
    ExitCode::SUCCESS
}
