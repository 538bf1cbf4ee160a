//! The agent's side of git-fence. A refused agent looks for a way round, so these tools make the
//! right move the easy one: stop, read again, plan again.

mod commands;
mod config;
#[cfg(feature = "database")]
mod db;
mod files;
mod git;
mod harness;
mod holding;
mod mcp;
mod remote;
mod report;
mod send;
mod session;
mod supervise;
mod survey;

use std::ffi::OsString;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match arguments.as_slice() {
        // It goes round the argument parser, whose exit code 2 would make a harness block the tool.
        [word, rest @ ..]
            if word == "harness" && !rest.iter().any(|flag| flag == "--help" || flag == "-h") =>
        {
            harness::run(rest)
        }
        _ => commands::run(),
    }
}
