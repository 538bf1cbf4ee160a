//! The admin's commands, one file each.

mod check_settings;
mod checks;
mod doctor;
mod export;
mod idle_rules;
mod import;
mod install;
mod location;
mod log;
mod proof;
mod prune;
mod report;
mod reset;
mod status;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use fence_common::text::printable;
use fence_common::{Failure, Refusal};
use serde_json::{Value, json};

/// Refuses git pushes that carry a stale token. These commands install and look after the hook.
#[derive(Parser)]
#[command(name = "fence-hook", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON instead of text
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Put the hook in the path of every push, and test that it refuses a stale one
    Install(Box<install::Args>),
    /// Show the rules and the marks
    Status(status::Args),
    /// Show what the hook has decided
    Log(log::Args),
    /// Lower or forget one mark
    Reset(reset::Args),
    /// Check that the hook would run for every repository, and say how to mend what would not
    Doctor(doctor::Args),
    /// Check a settings file, and with --apply put it in place
    CheckSettings(check_settings::Args),
    /// Forget old marks of refs that no longer exist
    Prune(prune::Args),
    /// Write the marks to standard output, as JSON Lines
    Export(export::Args),
    /// Read marks from an export. No mark is ever lowered
    Import(import::Args),
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let outcome = match cli.command {
        Command::Install(args) => install::run(&args),
        Command::Status(args) => status::run(&args),
        Command::Log(args) => log::run(&args),
        Command::Reset(args) => reset::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::CheckSettings(args) => check_settings::run(&args),
        Command::Prune(args) => prune::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Import(args) => import::run(&args),
    };
    match outcome {
        Ok(report) => {
            let text: String = match (cli.json, &report.json) {
                (_, Value::Null) => String::new(),
                (true, json) => format!("{json}\n"),
                (false, _) => {
                    report.lines.iter().map(|line| format!("{}\n", printable(line))).collect()
                }
            };
            let _ = std::io::stdout().write_all(text.as_bytes());
            ExitCode::from(u8::from(report.is_failure))
        }
        Err(error) => fail(error, cli.json),
    }
}

fn fail(error: anyhow::Error, as_json: bool) -> ExitCode {
    let failure = match error.downcast::<fence_common::marks::Error>() {
        Ok(error) => Failure::of(&Refusal::from(error)),
        Err(error) => Failure::of(error.as_ref()),
    };
    let _ = if as_json {
        writeln!(std::io::stdout(), "{}", json!({"error": failure}))
    } else {
        writeln!(std::io::stderr(), "{}", failure.message)
    };
    ExitCode::from(failure.exit_code())
}
