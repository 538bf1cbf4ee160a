//! What the hook, the issuer and the agent's tools must agree on: the [words](words), the
//! [refusals](refusal), the issuer's [wire types](wire) and [client](client), and the
//! [marks](marks) that make a stale write fail.
//!
//! # Limitations
//!
//! Linux only. [`marks`] needs a file system on which `flock`, `rename` and `fsync` keep their
//! promises.

#![warn(missing_docs)]

pub mod advice;
pub mod client;
pub mod disk;
pub mod git_process;
pub mod git_version;
pub mod limits;
pub mod marks;
pub mod process;
pub mod refusal;
pub mod text;
pub mod time;
pub mod tls;
pub mod wire;
pub mod words;

pub use refusal::{Code, Failure, Refusal, UNAVAILABLE_IS_NO_VERDICT};
pub use time::Timestamp;
pub use words::{Holder, Malformed, Proof, RequestId, Resource, Scope, Token};
