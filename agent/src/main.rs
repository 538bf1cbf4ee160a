//! The agent's side of git-fence. A refused agent looks for a way round, so these tools make the
//! right move the easy one: stop, read again, plan again.
//!
//! [`cli`], [`mcp`] and [`harness`] are the three ways in. They call [`ops`], which stands on `db` and
//! [`review`], then [`session`] and [`git`], in that order. Nothing imports from a layer above its own.

mod cli;
#[cfg(feature = "database")]
mod db;
mod git;
mod harness;
mod mcp;
mod ops;
mod review;
mod session;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    let program = std::env::args_os().next().map(PathBuf::from).unwrap_or_default();
    match arguments.as_slice() {
        [remote, url] if program.ends_with(ops::carry::HELPER) => {
            cli::run_as_remote_helper(remote, url, None)
        }
        // An agent's git runs these two.
        [word, remote, url] if word == ops::carry::FOR_AN_AGENT => {
            cli::run_as_remote_helper(remote, url, Some(harness::default_holder()))
        }
        [word, state] if word == ops::merge::HOOK => cli::run_as_gits_hook(state),
        // It goes round the argument parser, whose exit code 2 would make a harness block the tool.
        [word, rest @ ..]
            if word == "harness" && !rest.iter().any(|flag| flag == "--help" || flag == "-h") =>
        {
            harness::handle::run(rest)
        }
        _ => cli::run(),
    }
}
