//! `guard-history`: a fresh token is not enough to throw away what someone else put on a ref.
//!
//! Commits may leave a ref if a trunk keeps them. Git may land any part of a push and refuse the
//! rest, so a trunk that the same push moves keeps only what it has both before and after. For the
//! same reason, what a trunk takes in from another ref is never the token's own to take off again.
//!
//! Two pushes at once do not see each other. If two trunks could each let a commit go because the
//! other has it, both would. So a trunk counts only on the trunks that come before it, and the default
//! branch on none.

use std::collections::HashSet;

use fence_common::marks::{History, Mark};
use fence_common::refusal::Facts;
use fence_common::{Code, Refusal, Token};
use gix::ObjectId;

use crate::branches::{Branch, Branches};
use crate::repo::{Objects, Update, branch_name};

/// A push that puts more new commits than this on a trunk is not looked through, and counts as
/// taking work in.
const NEW_COMMITS: usize = 1000;

/// What becomes of an update under a token.
pub enum Verdict {
    /// It may land, and its mark must then remember this.
    Keeps(History),
    /// It would drop someone else's commits.
    Drops(Refusal),
}

/// The history rule, for the updates of one push.
pub struct HistoryRule<'a> {
    branches: &'a Branches<'a>,
    /// For each trunk in turn, its tip after the push. `None` if the push deletes it.
    after: Vec<Option<ObjectId>>,
}

impl<'a> HistoryRule<'a> {
    /// `updates` are all those of the push.
    pub fn new(branches: &'a Branches<'a>, updates: &[&Update]) -> Self {
        let after = |trunk: &Branch| {
            let update = updates.iter().find(|update| update.name == trunk.name);
            update.map_or(Some(trunk.tip), |update| update.new)
        };
        Self { branches, after: branches.trunks.iter().map(after).collect() }
    }

    /// The tips of the trunks' histories that `update` can count on, whichever part of the push lands.
    pub(crate) fn staying(&self, update: &Update) -> anyhow::Result<Vec<ObjectId>> {
        let (trunks, mut tips) =
            (self.branches.trunks.iter().zip(&self.after), Vec::<ObjectId>::new());
        for (trunk, after) in trunks.take_while(|(trunk, _)| trunk.name != update.name) {
            match *after {
                Some(after) if after == trunk.tip => tips.push(after),
                Some(after) => tips.extend(self.branches.merge_bases(vec![trunk.tip], after)?),
                None => {}
            }
        }
        Ok(tips)
    }

    fn stays_in_a_trunk(&self, commit: ObjectId, update: &Update) -> anyhow::Result<bool> {
        self.branches.is_in(self.staying(update)?, commit)
    }

    /// The newest part of the history of `commit` that the ref has after `update`.
    fn kept_of(&self, commit: ObjectId, update: &Update) -> anyhow::Result<Option<ObjectId>> {
        let repository = self.branches.repository;
        let Some(new) = update.new else { return Ok(None) };
        match repository.objects()?.peel(new)? {
            Some(new) => repository.merge_base(commit, new),
            None => Ok(None),
        }
    }

    /// Whether `update` would drop commits, whoever pushed them. Deleting a branch that a trunk has
    /// taken in does not, even if that was by a squash.
    pub fn drops_commits(&self, update: &Update) -> anyhow::Result<bool> {
        let Some(old) = update.old else { return Ok(false) };
        let Some(old) = self.branches.repository.objects()?.peel(old)? else { return Ok(false) };
        if self.kept_of(old, update)? == Some(old) || self.stays_in_a_trunk(old, update)? {
            return Ok(false);
        }
        let deletes_a_branch = update.new.is_none()
            && branch_name(&update.name).is_some()
            && !self.branches.is_trunk(&update.name);
        // Another update of this push could take the squashed work off its trunk again.
        let trunks_stand_still =
            self.branches.trunks.iter().map(|trunk| Some(trunk.tip)).eq(self.after.iter().copied());
        Ok(!(deletes_a_branch && trunks_stand_still && self.branches.was_squashed(old)?))
    }

    /// Whether `update` gives a trunk a commit that the repository already had. That commit may
    /// then leave its own ref, and the trunk is all that keeps it.
    fn takes_work_in(&self, update: &Update) -> anyhow::Result<bool> {
        if !self.branches.is_trunk(&update.name) {
            return Ok(false);
        }
        let repository = self.branches.repository;
        let mut pending: Vec<ObjectId> = update.new.into_iter().collect();
        let mut seen: HashSet<ObjectId> = HashSet::new();
        while let Some(commit) = pending.pop() {
            if !seen.insert(commit) {
                continue;
            }
            if repository.objects()?.is_new(commit) && seen.len() <= NEW_COMMITS {
                pending.extend(repository.commit(commit)?.parents);
            } else if !self.branches.is_in(update.old.into_iter().collect(), commit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Judges an update under `token`. `discards` are the tips that the push means to replace.
    pub fn judge(
        &self,
        update: &Update,
        mark: Option<&Mark>,
        token: Token,
        discards: &[ObjectId],
    ) -> anyhow::Result<Verdict> {
        let keeps = |base: Option<ObjectId>| {
            let base = if self.takes_work_in(update)? { update.new } else { base };
            let hex = |id: Option<ObjectId>| id.map(|id| id.to_string());
            Ok(Verdict::Keeps(History { tip: hex(update.new), base: hex(base) }))
        };
        let objects = self.branches.repository.objects()?;
        let Some(old) = update.old else { return keeps(None) };
        // Under version 2, what has reached a trunk is everybody's.
        let is_shared = self.branches.rules().is_version_2 && self.branches.is_trunk(&update.name);
        let mark = mark.filter(|_| !is_shared);
        let Some(base) = foreign_base(objects, old, mark, token) else { return keeps(None) };
        let mut kept: Option<ObjectId> = None;
        if let Some(commit) = objects.peel(base)? {
            kept = self.kept_of(commit, update)?;
            if kept == Some(commit) || self.stays_in_a_trunk(commit, update)? {
                return keeps(kept);
            }
        }
        if discards.contains(&old) {
            return keeps(kept);
        }
        let cause = format!(
            "this push would drop commits from {} that are not known as the work of your token \
             {token}, up to {}",
            update.name,
            base.to_hex_with_len(12),
        );
        let facts =
            Facts { resource: Some(update.name.clone()), token: Some(token), ..Facts::default() };
        Ok(Verdict::Drops(Refusal::new(Code::Fenced, cause).with_facts(facts)))
    }
}

/// The newest commit on the ref that is not this token's own work.
fn foreign_base(
    objects: &Objects,
    old: ObjectId,
    mark: Option<&Mark>,
    token: Token,
) -> Option<ObjectId> {
    let is_where_it_left_it =
        |mark: &&Mark| mark.token == token && mark.history.tip == Some(old.to_string());
    let Some(mark) = mark.filter(is_where_it_left_it) else { return Some(old) };
    let base = ObjectId::from_hex(mark.history.base.as_ref()?.as_bytes()).ok();
    base.filter(|base| base.kind() == old.kind() && objects.has(*base)).or(Some(old))
}
