//! Putting our hooks into a harness's settings, and checking that they fire. [`setup`] does so for one
//! work tree, in files that can be committed. [`up`] does so for a whole clone, in its user's settings.

mod changes;
pub mod copies;
pub mod down;
pub mod edits;
pub mod health;
mod json;
pub mod setup;
pub mod up;
pub mod wired;
