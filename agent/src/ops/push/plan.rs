//! Whether a ref may move from where the holder knows it to be: it may if nobody else's work is lost.

use anyhow::bail;
use fence_common::refusal::Facts;
use fence_common::{Code, Refusal};

use super::targets::Target;
use crate::git::remote::Remote;
use crate::git::send::Move;
use crate::git::snapshot::{Snapshot, object_id};
use crate::git::{equivalents, short_id};
use crate::session::holding::{Branch, Position};

/// The shortest start of an id that `--discard` takes.
const ID_DIGITS: usize = 7;

/// The move that a push is about to make.
pub struct Plan {
    /// The ref's full name.
    pub name: String,
    pub from: Position,
    pub to: Position,
    pub rewrites: bool,
}

impl Plan {
    pub fn as_move(&self) -> Move {
        Move {
            name: self.name.clone(),
            from: self.from.tip.clone(),
            to: self.to.tip.clone(),
            may_rewrite: true,
        }
    }

    pub fn while_sending(&self) -> Branch {
        Branch { recorded: self.from.clone(), attempted: Some(self.to.clone()) }
    }

    pub fn if_refused(&self) -> Branch {
        Branch { recorded: self.from.clone(), attempted: None }
    }

    pub fn if_landed(&self) -> Branch {
        Branch { recorded: self.to.clone(), attempted: None }
    }
}

pub struct Planner<'a> {
    pub remote: &'a Remote<'a>,
    /// The remote's default branch.
    pub trunk: Option<&'a str>,
    /// The tips that the holder has said that it means to replace.
    pub discards: &'a [String],
}

impl Planner<'_> {
    pub fn plan(&self, target: &Target, from: Position) -> anyhow::Result<Plan> {
        let rewrites = from.tip.as_deref().is_some_and(|tip| !self.keeps(target, tip));
        let mut to = Position { tip: target.object.clone(), base: from.base.clone() };
        if let (Some(tip), Some(base)) = (&from.tip, &from.base)
            && rewrites
            && !self.keeps(target, base)
        {
            to.base = self.base_after_dropping(target, tip, base)?;
        }
        Ok(Plan { name: target.name.clone(), from, to, rewrites })
    }

    /// Whether the ref still has `id` after the push.
    fn keeps(&self, target: &Target, id: &str) -> bool {
        match &target.object {
            Some(object) if target.is_tag() => object == id,
            Some(commit) => self.remote.tree.contains(commit, id),
            None => false,
        }
    }

    /// The push takes `base` off the ref, and this holder did not push that. If that is allowed,
    /// this gives the newest commit of others that is left.
    fn base_after_dropping(
        &self,
        target: &Target,
        tip: &str,
        base: &str,
    ) -> anyhow::Result<Option<String>> {
        let tree = self.remote.tree;
        let kept = target.object.as_ref().and_then(|new| tree.lookup(&["merge-base", base, new]));
        if self.discards.iter().any(|named| named.len() >= ID_DIGITS && tip.starts_with(named)) {
            return Ok(kept);
        }
        if !self.discards.is_empty() {
            let problem = format!("it is not the id of the tip that you read on {}", target.name);
            bail!(Refusal::invalid("--discard", problem));
        }
        if target.is_tag() && target.object.is_some() {
            let problem = format!("the remote has {} at {} already", target.name, short_id(tip));
            bail!(Refusal::invalid("tag", problem).with_remedy("Give yours another name."));
        }
        // A trunk's own history is never rewritten unasked.
        if self.trunk != Some(&target.name) {
            self.remote.fetch()?;
            let trunk = self.trunk.and_then(|trunk| tree.commit_id(&self.remote.tracking(trunk)));
            let trunk = trunk.map(|tip| tip.to_string());
            if trunk.as_ref().is_some_and(|trunk| tree.contains(trunk, base))
                || (!target.is_tag() && self.was_squashed(base))
            {
                return Ok(kept);
            }
            if let Some(new) = &target.object
                && let Some(copies) = equivalents::find(tree, base, new, trunk.as_deref())
            {
                return Ok(copies.into_iter().next().or(kept));
            }
        }
        let cause = format!(
            "this push would drop commits from {} that you did not push, up to {}",
            target.name,
            short_id(base)
        );
        let facts = Facts { resource: Some(target.resource()), ..Facts::default() };
        bail!(Refusal::new(Code::Fenced, cause).with_facts(facts))
    }

    /// Whether a trunk has taken in all the work up to `commit`, although it lacks the commits.
    fn was_squashed(&self, commit: &str) -> bool {
        let snapshot = Snapshot::read(self.remote, self.trunk);
        let answer =
            snapshot.and_then(|snapshot| snapshot.branches()?.was_squashed(object_id(commit)?));
        answer.unwrap_or(false)
    }
}
