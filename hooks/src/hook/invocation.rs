//! One start of the hook.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fence_common::Refusal;

use crate::slots::chain;
use crate::slots::stub::Stub;
use crate::state::State;

pub struct Invocation<'a> {
    pub stub: Stub,
    pub stub_path: &'a Path,
    pub arguments: &'a [OsString],
    pub git_dir: PathBuf,
    pub state: State,
}

impl Invocation<'_> {
    /// Runs the hook that was in this slot before ours, if there was one.
    pub fn run_earlier_hook(&self, input: Option<&[u8]>) -> Result<ExitCode, Refusal> {
        chain::run(self.stub_path, self.stub.slot, self.arguments, input)
    }
}
