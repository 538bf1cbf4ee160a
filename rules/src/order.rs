//! What Sound, Unique and Serial share. They order work by what is in the repository, so they need no
//! token and store nothing.
//!
//! Each has a half for branches, which tells an agent early, and a half for trunks, which is the
//! guarantee. Two pushes to two branches can pass the first half at the same moment. They cannot
//! both pass the second, because git moves a trunk only from the tip that was judged.

use fence_common::Refusal;
use gix::ObjectId;
use gix::bstr::BStr;

use crate::branches::{Branch, Branches, tips};
use crate::pusher::Pusher;
use crate::repo::Update;

/// The name under which `git fence check` proposes a commit. No push can propose one under it.
pub(crate) const CHECKED: &str = "refs/checked";

/// What Sound, Unique and Serial have against a push.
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
    /// Where the push moves branches to. Any of these may land or not, so each counts as a rival,
    /// and none can excuse another.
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

    /// Under version 2, whether the work that `update` has at `ours` came before that of `rival` at
    /// `theirs`. What is being pushed has not. What is [checked](CHECKED) was pushed already, as its
    /// rival was, and no repository records in which order. So their dates decide, and then their ids.
    /// Only a clone knows the order of its own work.
    pub(crate) fn came_first(
        &self,
        update: &Update,
        ours: &BStr,
        rival: &Branch,
        theirs: &BStr,
    ) -> anyhow::Result<bool> {
        if self.branches.repository.local_work().came_later(&rival.name, ours) {
            return Ok(true);
        }
        let is_checked = update.name.as_str() == CHECKED;
        let (true, Some(tip)) = (self.branches.rules().is_version_2 && is_checked, update.new)
        else {
            return Ok(false);
        };
        let starts = self.start_of(tip, ours)?.zip(self.start_of(rival.tip, theirs)?);
        Ok(starts.is_some_and(|(ours, theirs)| ours < theirs))
    }

    /// The date and id of the first unmerged commit of `tip` that writes `path`.
    fn start_of(&self, tip: ObjectId, path: &BStr) -> anyhow::Result<Option<(i64, ObjectId)>> {
        let repository = self.branches.repository;
        for commit in repository.commits_beyond(tips(&self.branches.trunks), tip)? {
            if !self.branches.written_by(commit, path)?.is_empty() {
                return Ok(Some((repository.objects()?.authorship(commit)?.time, commit)));
            }
        }
        Ok(None)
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
