//! The server's side of git-fence: the hook itself, its installer and its admin commands.

mod commands;
mod decisions;
mod forges;
mod git;
mod hook;
mod install;
mod repo;
mod rules;
mod settings;
mod state;
mod stub;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match arguments.as_slice() {
        // Git starts this three times for every push, so it goes round the argument parser.
        [word, stub, rest @ ..] if word == stub::COMMAND => hook::run(Path::new(stub), rest),
        _ => commands::run(),
    }
}
