//! The rules as `git fence` applies them, to a copy of the remote's refs.
//!
//! [`Outgoing`] judges a push before it is sent, and [`Proposal`] a commit before it is merged. Both
//! call the hook's own code. Only on history do they know more than the hook, which cannot tell where a
//! commit was written: [`drops`] decides what may leave a ref, by the work tree's [`journal`] and by
//! whether a [`rewrite`] keeps its content.

mod audit;
pub mod drops;
pub mod journal;
mod lines;
mod outgoing;
mod proposal;
pub mod queue;
pub mod rewrite;

pub use audit::Audit;
pub use outgoing::Outgoing;
pub use proposal::Proposal;
