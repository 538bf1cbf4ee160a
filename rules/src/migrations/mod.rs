//! Sound: no update, by anyone, gives a trunk migrations that clash with each other, so that their own
//! tool would fail or skip one.
//!
//! A [tool](tools) is a reader, which turns a folder into [`Migration`]s. It reads git objects, and
//! never runs a project's code. The rest knows no tool:
//!
//! | Step | Where |
//! |---|---|
//! | What the trunk has, and what it would have after the merge | `merge`, `moves` |
//! | The three checks: Chain, Rising and Distinct | `chain`, `versions` |
//! | Which faults are new, and which landed migrations change | `outcome` |
//! | Which numbers other branches hold, and what comes next | `rivals`, `next` |
//! | Who is refused, who is warned, and in which words | `judge`, `wording` |
//! | How the work's own migrations move after the trunk's | `fix`, `copies`, `renumber`, `reparent` |

mod audit;
mod chain;
mod copies;
pub mod discover;
mod fault;
pub mod fix;
mod folder;
mod judge;
mod merge;
mod moves;
mod next;
mod outcome;
mod python;
mod renumber;
mod reparent;
mod rivals;
mod rule;
mod sequence;
mod source;
pub mod tools;
mod versions;
mod wording;

pub use audit::Replay;
pub use judge::{Sound, Subject};
pub use merge::Landing;
pub use next::Next;
pub use rule::{FrozenFor, Order, Paths, Rule};
pub use sequence::Migration;
pub use tools::Tool;
