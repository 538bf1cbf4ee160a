//! What a push may do. The hook and `git fence` both decide with this crate.
//!
//! It is handed the repository, the updates, the options, the marks and the time. It reads no
//! environment, writes nothing, and knows no forge.
//!
//! # Why a push that passes is safe
//!
//! An agent can stall between any check of its lease and its write, so the lease cannot protect
//! anything. The repository has to refuse the write. It does so in four ways:
//!
//! 1. **A stale token** ([`tokens`]). Every grant has a higher token than those before it, and each
//!    guarded ref and [path](paths) keeps a *mark*, the highest token that has written to it. A
//!    lower token is FENCED. So once the next holder has written, the stalled one cannot.
//! 2. **A fresh token with an old plan** ([`history`]). Acquiring again gives a token that passes.
//!    It is still not enough to drop commits that someone else pushed.
//! 3. **Stale work on a branch of its own** ([`migrations`], [`unique`], [`serial`]). Two branches can
//!    each be sound, and still give a trunk migrations that their tool cannot run, or a lock file that
//!    git has patched together. That is BEHIND, even for the merge button.
//! 4. **Not knowing** ([`undecided`]). What cannot be read is UNAVAILABLE, and never a yes.
//!
//! A verdict is given before git moves any ref, and git may then land only some of a push's refs.
//! So no update is ever passed on the strength of another update in the same push. A verdict can
//! also grow old while the push stalls. Git moves a ref only from the tip that was judged, which
//! keeps the verdicts on content true for that ref. The caller must do the same for tokens, by
//! calling [`tokens::judge`] again under a lock and storing [`tokens::raised`] before the ref moves.
//!
//! # The order of the calls
//!
//! 1. [`Push::examine`] finds what the push writes, and the caller reads the marks of that.
//! 2. [`tokens::judge`] holds the token against the marks.
//! 3. [`Examined::judge_history`] and [`Examined::judge_order`] judge the content.
//! 4. [`Examined::notices`] says what a push that passes does to the rules themselves.
//!
//! [`client`] is how `git fence` makes the same calls before it sends a push.
//!
//! [`branches`] defines the words that the rules on content share.

#![warn(missing_docs)]

mod bounds;
pub mod branches;
pub mod client;
pub mod coverage;
pub mod explain;
mod faults;
pub mod file;
pub mod history;
pub mod merges;
pub mod migration;
pub mod migrations;
pub mod numbers;
pub mod order;
pub mod paths;
pub mod patterns;
mod push;
mod pusher;
pub mod repo;
pub mod repo_rules;
mod rules;
pub mod serial;
#[cfg(test)]
mod tests;
pub mod tokens;
pub mod unique;

pub use faults::{combine, undecided};
pub use gix::ObjectId;
pub use gix::bstr;
pub use gix::hash::Kind as HashKind;
pub use push::{Examined, Push, RefChange};
pub use pusher::Pusher;
pub use rules::Rules;
