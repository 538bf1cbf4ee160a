//! A commit that is put up for merging, where no hook has judged it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use fence_common::{Code, Refusal, Resource, Timestamp};
use gix::ObjectId;

use super::outgoing::{by_an_agent, judge_order};
use crate::file::{self, Found};
use crate::order::CHECKED;
use crate::repo::{Refs, Repository, Update};
use crate::{Push, Pusher, Rules};

/// Where the head of a trial merge is shown to the rules, as a pull request's head would be.
const REQUESTS: &str = "refs/requests";

/// A commit, and where it is meant to go.
pub struct Proposal<'a> {
    /// A repository that has its objects. Its refs are not read.
    pub repository: &'a Repository,
    /// The rules in force.
    pub rules: &'a Rules,
    /// The commit.
    pub commit: ObjectId,
    /// The remote's copy of its branch, which must not count as its own rival.
    pub own_branch: Option<Resource>,
    /// The branch that it is to be merged into.
    pub base: Resource,
    /// The tips that a person means to overrule.
    pub discards: &'a [ObjectId],
    /// The present time.
    pub now: Timestamp,
}

type Tips = BTreeMap<Resource, ObjectId>;

impl Proposal<'_> {
    /// Judges it by the rules file's validity, Unique and Serial. `tips` are the remote's branches.
    pub fn judge(&self, mut tips: Tips) -> anyhow::Result<()> {
        let Self { repository, rules, commit, discards, .. } = *self;
        let base_tip = *tips.get(&self.base).context("the base is no branch")?;
        let parents = repository.commit(commit)?.parents;
        let to = |name: Resource, old: Option<ObjectId>| [Update { name, old, new: Some(commit) }];
        let landing = to(self.base.clone(), parents.first().copied());
        if let Found::Broken(problem) = file::read(repository, Some(commit))? {
            bail!(Refusal::new(Code::Invalid, problem).with_remedy("Mend the file, and commit."));
        }

        // It has landed already, so all that is left to ask is whether it brought a number twice.
        if repository.contains(base_tip, commit)? {
            let rules = Rules { guard_serial: Vec::new(), ..rules.clone() };
            return self.judge_merge(self.without_itself(tips), &rules, &landing);
        }
        // What is not pushed yet comes after all that is, as it would in a push.
        if let Some(name) =
            self.own_branch.clone().filter(|name| rules.is_version_2 && *name != self.base)
        {
            let old = tips.get(&name).copied();
            if old.map(|old| repository.contains(old, commit)).transpose()? != Some(true) {
                let (remote, update) = (self.with(tips.clone()), to(name, old));
                judge_order(&Push { discards, ..by_an_agent(&remote, rules, &update, self.now) })?;
            }
        }
        tips = self.without_itself(tips);
        // Another trunk can excuse a branch that may be meant for it. This one is meant for the base.
        let proposals = &to(Resource::from_ref(CHECKED.as_bytes()), None);
        for tips in [tips.clone(), Tips::from([(self.base.clone(), base_tip)])] {
            judge_order(&Push {
                proposals,
                discards,
                ..by_an_agent(&self.with(tips), rules, &[], self.now)
            })?;
        }

        // A forge's trial merge is up to date by its making, which would hide that its head is not.
        if let (None, [trunk, head]) = (&self.own_branch, parents.as_slice())
            && repository.contains(base_tip, *trunk)?
        {
            tips.insert(Resource::from_ref(format!("{REQUESTS}/0/head").as_bytes()), *head);
            self.judge_merge(tips, rules, &landing)?;
        }
        Ok(())
    }

    /// As the forge's merge button would make it.
    fn judge_merge(&self, tips: Tips, rules: &Rules, landing: &[Update]) -> anyhow::Result<()> {
        let (remote, pusher) =
            (self.with(tips), Pusher { is_forge_made: true, ..Pusher::default() });
        let push = by_an_agent(&remote, rules, landing, self.now);
        Ok(judge_order(&Push {
            pusher,
            has_token: false,
            requests_folder: Some(REQUESTS),
            ..push
        })?)
    }

    fn without_itself(&self, mut tips: Tips) -> Tips {
        tips.retain(|name, tip| {
            let is_trunk =
                *name == self.base || self.rules.trunk.iter().any(|glob| glob.matches(name));
            is_trunk || !(Some(name) == self.own_branch.as_ref() || *tip == self.commit)
        });
        tips
    }

    fn with(&self, tips: Tips) -> Repository {
        self.repository.with_refs(Refs::given(Some(self.base.clone()), tips))
    }
}
