//! What Unique and Serial share. Both order work by what is in the repository, so they need no
//! token and store nothing.
//!
//! Each has a half for branches, which tells an agent early, and a half for trunks, which is the
//! guarantee. Two pushes to two branches can pass the first half at the same moment. They cannot
//! both pass the second, because git moves a trunk only from the tip that was judged.

use fence_common::Refusal;
use gix::ObjectId;

use crate::branches::{Branch, Branches};
use crate::pusher::Pusher;
use crate::repo::Update;

/// What Unique and Serial have against a push.
#[derive(Debug, Default)]
pub struct Findings {
    /// Each is a BEHIND that refuses the push.
    pub refusals: Vec<Refusal>,
    /// The same, for a pusher who is only told.
    pub warnings: Vec<Refusal>,
}

/// The surroundings in which one update is judged.
pub struct Context<'a> {
    /// The branches before the push.
    pub branches: &'a Branches<'a>,
    /// Where the push moves branches to. Any of these may land or not, so each counts as a rival
    /// beside its old tip, and none can excuse another.
    pub incoming: &'a [Branch],
    /// Who pushes.
    pub pusher: Pusher,
    /// Whether the account may change a migration that has landed. An agent's may not, even when
    /// `agent-merges` lets its merge pass as a person's.
    pub may_edit_migrations: bool,
    /// The tips that the push means to overrule.
    pub discards: &'a [ObjectId],
    /// The heads of pull requests. Listing them costs time, so it is left until they are needed.
    pub request_heads: &'a dyn Fn() -> anyhow::Result<Vec<ObjectId>>,
}

impl Context<'_> {
    /// The other branches that may be open.
    pub(crate) fn rivals(&self, update: &Update) -> anyhow::Result<Vec<&Branch>> {
        let all = self.branches.active()?.iter().chain(self.incoming);
        Ok(all.filter(|branch| branch.name != update.name).collect())
    }

    /// Refuses those who need tokens, and warns exempt users and the forge.
    pub(crate) fn object(&self, fault: Refusal, findings: &mut Findings) {
        if self.pusher.needs_tokens() {
            findings.refusals.push(fault);
        } else {
            findings.warnings.push(fault);
        }
    }
}
