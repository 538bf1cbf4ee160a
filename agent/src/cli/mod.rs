//! The command line: it parses, calls one operation, and prints.

mod args;
mod dispatch;
mod doctor;
mod file;
mod manual;
mod print;

use std::process::ExitCode;

pub fn run() -> ExitCode {
    let cli = args::Cli::from_arguments();
    match dispatch::dispatch(&cli) {
        Ok(report) => print::report(&report, cli.json),
        Err(error) => print::failure(error, cli.json),
    }
}
