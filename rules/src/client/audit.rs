//! What the rules would have made of a trunk's past.

use std::collections::BTreeMap;

use fence_common::{Refusal, Timestamp};
use gix::ObjectId;

use super::outgoing::by_an_agent;
use crate::branches::{Branch, Branches};
use crate::migrations::Replay;
use crate::order::Findings;
use crate::repo::{Refs, Repository, Update};
use crate::{Push, Pusher, Rules, combine, paths};

/// The verdicts on a trunk's first-parent history, newest first.
#[derive(Debug, Default)]
pub struct Audit {
    /// How many commits were replayed.
    pub commits: usize,
    /// How many of them change migrations.
    pub judged: usize,
    /// Those that would have been refused.
    pub refused: Vec<(ObjectId, Refusal)>,
    /// Those that would have passed with a warning.
    pub warned: Vec<(ObjectId, Refusal)>,
    /// The folders that were followed back, and where each had been.
    pub moves: Vec<(String, String)>,
}

impl Audit {
    /// Replays up to `limit` commits under Sound and Unique, each as a push to the trunk by a person or
    /// by an agent. Serial is left out, since history does not keep the branches that it is about.
    pub fn of(
        repository: &Repository,
        rules: &Rules,
        trunk: &Branch,
        (limit, is_agent): (usize, bool),
        now: Timestamp,
    ) -> anyhow::Result<Self> {
        let at = |tip: ObjectId| {
            let tips = BTreeMap::from([(trunk.name.clone(), tip)]);
            repository.with_refs(Refs::given(Some(trunk.name.clone()), tips))
        };
        let unique = Rules { guard_numbers: rules.guard_numbers.clone(), ..Rules::default() };
        let pusher = Pusher { is_exempt: !is_agent, ..Pusher::default() };
        let today = at(trunk.tip);
        let branches = Branches::read(&today, "", rules, now)?;
        let (mut replay, mut audit, mut commit) =
            (Replay::new(&branches), Self::default(), trunk.tip);
        for parent in repository.first_parents(trunk.tip).skip(1).take(limit) {
            let (name, parent) = (trunk.name.clone(), parent?);
            let mut findings =
                replay.judge(Branch { name: name.clone(), tip: parent }, commit, is_agent)?;
            if !paths::differing(repository, &unique.guard_numbers, Some(parent), Some(commit))?
                .is_empty()
            {
                let (then, update) =
                    (at(parent), [Update { name, old: Some(parent), new: Some(commit) }]);
                let push = Push { pusher, ..by_an_agent(&then, &unique, &update, now) };
                findings
                    .get_or_insert_default()
                    .refusals
                    .extend(push.examine()?.judge_order(pusher)?.refusals);
            }
            audit.commits += 1;
            audit.judged += usize::from(findings.is_some());
            let Findings { refusals, warnings } = findings.unwrap_or_default();
            match combine(refusals) {
                Err(refusal) => audit.refused.push((commit, refusal)),
                Ok(()) => {
                    audit.warned.extend(combine(warnings).err().map(|warning| (commit, warning)))
                }
            }
            commit = parent;
        }
        Ok(Self { moves: replay.moves, ..audit })
    }
}
