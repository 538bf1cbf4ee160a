//! What git runs. Pre-receive judges a push; reference-transaction compares again and raises the
//! marks while git holds the ref's lock. `docs/architecture.md` says why it takes both.

pub mod chain;
mod flight;
#[cfg(test)]
mod fuzz;
mod input;
mod landing;
mod note;
mod options;
mod pre_receive;
mod probe;
mod process;
mod push;
mod survey;
mod transaction;

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fence_common::Refusal;
pub use note::sweep as sweep_notes;
pub use probe::TRANSACTION_PROOF;

use crate::forges::Forge;
use crate::state::State;
use crate::stub::{Slot, Stub};

/// One start of the hook.
pub struct Invocation<'a> {
    stub: Stub,
    stub_path: &'a Path,
    arguments: &'a [OsString],
    git_dir: PathBuf,
    state: State,
}

pub fn run(stub_path: &Path, arguments: &[OsString]) -> ExitCode {
    let stub = match Stub::read(stub_path) {
        Ok(Some(stub)) => stub,
        Ok(None) => {
            return refuse(Forge::Bare, &Refusal::invalid("hook", "only git runs this command"));
        }
        Err(error) => return refuse(Forge::Bare, &undecided(&error)),
    };
    let git_dir = PathBuf::from(std::env::var_os("GIT_DIR").unwrap_or_else(|| ".".into()));
    // Absolute, so that an admin can find a file that a refusal names.
    let git_dir = std::path::absolute(&git_dir).unwrap_or(git_dir);
    let state = State::at(git_dir.join(&stub.state));
    let invocation = Invocation { stub, stub_path, arguments, git_dir, state };
    let outcome = match invocation.stub.slot {
        Slot::PreReceive => pre_receive::run(&invocation),
        Slot::Transaction => transaction::run(&invocation),
    };
    outcome.unwrap_or_else(|refusal| refuse(invocation.stub.forge, &refusal))
}

fn refuse(forge: Forge, refusal: &Refusal) -> ExitCode {
    let prefix = forge.refusal_prefix();
    let lines: Vec<String> = refusal.to_string().lines().map(|l| format!("{prefix}{l}")).collect();
    say(&lines.join("\n"));
    ExitCode::from(refusal.code.exit_code())
}

/// A pusher who has hung up must not change the verdict, as `eprintln!` would by panicking.
fn say(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}

/// Closed: whatever keeps the hook from deciding is UNAVAILABLE.
fn undecided(error: &anyhow::Error) -> Refusal {
    Refusal::unavailable(format!("{error:#}"))
}
