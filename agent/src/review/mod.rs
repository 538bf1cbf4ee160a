//! Reviewed: work that was written without someone else's change to the same path is not pushed
//! until its holder has been shown that change, and has named it.
//!
//! A change is an [edit](record::Edit): a file, before and after. One [record](record::Record) keeps
//! what this work tree has seen, and one function, [`unseen`](unseen::Survey::unseen), holds the
//! remote's branches against what some work has seen. [`Review`] says what that is:
//!
//! - All work has seen the edits that its holder wrote, and those that were confirmed.
//! - It has seen what `acquire` showed its holder before it was written.
//! - It has seen the history that it was written on, unless it was written under a grant. The plan
//!   was made at the `acquire` then, and a later pull does not add to it.
//! - In its own files, it has not seen what a merge or a rebase has put beneath it since.

mod display;
mod legacy;
pub mod order;
pub mod record;
mod sights;
mod unseen;
mod work;

pub use display::{diffs, heading};
pub use work::Review;
