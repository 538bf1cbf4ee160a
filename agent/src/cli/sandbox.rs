//! Tells a sandbox from an outage. UNAVAILABLE says that trying again is safe, and in a sandbox an
//! agent would then try for ever.

use std::path::Path;

use fence_common::{Code, Refusal};

use super::args::Cli;
use crate::harness::default_holder;
use crate::session::locks::{self, OUT_OF_THE_SANDBOX};
use crate::session::{Session, code_of};

/// How the kernel refuses a socket to a program that may have none.
const FORBIDDEN: &str = "Operation not permitted";

pub fn explain(error: anyhow::Error, cli: &Cli) -> anyhow::Error {
    if code_of(&error) != Some(Code::Unavailable) {
        return error;
    }
    let cause =
        error.downcast_ref::<Refusal>().map(|refusal| refusal.cause.clone()).unwrap_or_default();
    let session = Session::open(Path::new("."), &cli.holder.clone().unwrap_or_else(default_holder));
    let is_shut_in = |session: Session| {
        locks::require_writable(&session.store).is_err_and(|refusal| refusal.code == Code::Denied)
    };
    if cause.contains(FORBIDDEN) || session.is_ok_and(is_shut_in) {
        return Refusal::new(Code::Denied, cause).with_remedy(OUT_OF_THE_SANDBOX).into();
    }
    error
}
