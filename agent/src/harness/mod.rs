//! The programs that run agents. An [adapter](adapters) turns a harness's payloads into [events](event),
//! and the [`policy`] knows none of them.

mod adapters;
pub mod caller;
mod event;
pub mod handle;
mod policy;
mod summary;
pub mod wiring;

use adapters::ALL;

use crate::session::config::variable;

/// Who is asking, when `--holder` does not say.
pub fn default_holder() -> String {
    variable("FENCE_HOLDER")
        .or_else(|| ALL.iter().find_map(|harness| harness.holder_in_shell()))
        .or_else(|| variable("USER"))
        .unwrap_or_else(|| "agent".into())
}

/// Whether a harness has started this command for its model.
pub fn is_in_a_harness() -> bool {
    ALL.iter().any(|harness| harness.holder_in_shell().is_some())
}
