//! The JSON that the issuer takes and gives. `docs/protocol.md` describes it for other languages.
//!
//! Requests refuse unknown fields, so that a misspelt `ttl_ms` cannot pass for the default.
//! Answers allow them, so that an old client reads a newer issuer.

mod answers;
mod events;
mod git;
mod incidents;
mod push;
mod requests;

pub use answers::{Blocker, ErrorBody, Grant, Lease, LeasesPage, State, Waiter};
pub use events::{Event, EventKind, EventsPage};
pub use git::{
    DISCARD_OPTION, EXPLAIN_OPTION, PROBE_NOT_ENFORCED, PROBE_REFS, PROBE_SCOPE, PROOF_OPTION,
    RECEIPT, REPLACES_OPTION, TOKEN_OPTION,
};
pub use incidents::{End, Incident, IncidentsPage, RefusedWrite, Silence};
pub use push::{PushFacts, RefChange};
pub use requests::{Acquire, Check, Credentials, Marked, Refused, Release, Renew, Revoke};
