//! One start of the hook.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fence_common::Refusal;

use crate::settings::Policy;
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

    /// In a cluster the next push may meet another node, which knows nothing of this one's marks.
    pub fn require_lasting_marks(&self, policy: &Policy) -> Result<(), Refusal> {
        if policy.issuer.is_none() && self.stub.forge.is_in_a_cluster(&self.git_dir) {
            let cause =
                "this repository is in a Gitaly Cluster, where marks do not outlast a failover";
            return Err(Refusal::unavailable(cause).with_remedy(
                "An admin must install on every node with --marks none and --issuer.",
            ));
        }
        Ok(())
    }
}
