//! The server's side of git-fence: the hook itself, its installer and its admin commands.

mod commands;
mod forge;
mod git;
mod hook;
mod install;
mod settings;
mod slots;
mod state;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

fn main() -> ExitCode {
    let arguments: Vec<OsString> = std::env::args_os().skip(1).collect();
    match arguments.as_slice() {
        // Git starts this three times for every push, so it goes round the argument parser.
        [word, stub, rest @ ..] if word == slots::stub::COMMAND => hook::run(Path::new(stub), rest),
        _ => commands::run(),
    }
}
