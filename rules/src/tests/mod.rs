//! The rules on histories that are built in place. The end-to-end tests show the same on real git.

mod ancestry;
mod oracle;
mod pushes;
mod sound;
pub(crate) mod world;
