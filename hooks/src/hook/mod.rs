//! What git runs. Pre-receive judges a push. A second hook compares again and raises the marks as
//! late as the server allows: reference-transaction, or on GitLab the update hook.
//! `docs/architecture.md` says why it takes both.

mod flight;
#[cfg(test)]
mod fuzz;
mod gitaly;
mod handoff;
mod input;
mod invocation;
mod issuer;
mod landing;
mod note;
mod options;
mod output;
mod pre_receive;
pub mod probe;
mod process;
mod push;
mod repository;
mod transaction;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fence_common::Refusal;
use fence_rules::undecided;
use invocation::Invocation;
pub use note::sweep as sweep_notes;
use output::refuse;

use crate::forge::Forge;
use crate::slots::stub::{Slot, Stub};
use crate::state::State;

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
        Slot::Update => gitaly::update::run(&invocation),
        Slot::Transaction if invocation.stub.forge == Forge::Gitlab => {
            gitaly::ref_lock::run(&invocation)
        }
        Slot::Transaction => transaction::run(&invocation),
    };
    outcome.unwrap_or_else(|refusal| refuse(invocation.stub.forge, &refusal))
}
