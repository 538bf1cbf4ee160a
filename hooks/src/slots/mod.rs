//! The files in a repository's hook slots: our stub, and the hook that was there before it.

pub mod chain;
pub mod stub;
