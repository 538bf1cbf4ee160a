//! Putting our hooks into a harness's settings, and checking that they fire.

pub mod edits;
pub mod health;
pub mod setup;
