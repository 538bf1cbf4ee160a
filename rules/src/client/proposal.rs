//! A commit that is put up for merging, where no hook has judged it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use fence_common::{Code, Refusal, Resource, Timestamp};
use gix::ObjectId;

use super::outgoing::{by_an_agent, judge_order};
use crate::branches::{Branch, Branches};
use crate::file::{self, Found};
use crate::migrations::fix::Plan;
use crate::migrations::{Landing, Sound, Subject};
use crate::order::{CHECKED, Findings};
use crate::repo::{Refs, Repository, Update};
use crate::{Push, Pusher, Rules, combine};

/// Where the head of a trial merge is shown to the rules, as a pull request's head would be.
const REQUESTS: &str = "refs/requests";

/// A commit, and where it is meant to go.
#[derive(Clone)]
pub struct Proposal<'a> {
    /// A repository that has its objects. Of its refs, only the name of the default branch is read.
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
    /// Whether it is taken for an agent's work.
    pub is_agents: bool,
    /// Whether a person reads the verdict.
    pub is_read_by_a_person: bool,
    /// The present time.
    pub now: Timestamp,
}

type Tips = BTreeMap<Resource, ObjectId>;

impl Proposal<'_> {
    /// Judges it by the rules file's validity, Sound, Unique and Serial, and gives the warnings. `tips`
    /// are the remote's branches.
    pub fn judge(&self, tips: Tips) -> anyhow::Result<Vec<Refusal>> {
        if let Found::Broken(problem) = file::read(self.repository, Some(self.commit))? {
            bail!(Refusal::new(Code::Invalid, problem).with_remedy("Mend the file, and commit."));
        }
        let Findings { refusals, warnings } =
            self.ask_sound(&tips, |sound, landing, subject| sound.check(landing, subject))?;
        combine(refusals)?;
        let rules = &Rules { migrations: Vec::new(), ..self.rules.clone() };
        Proposal { rules, ..self.clone() }.judge_by_unique_and_serial(tips)?;
        Ok(warnings)
    }

    /// What would mend it, as far as Sound is concerned.
    pub fn plan_a_fix(&self, tips: &Tips) -> anyhow::Result<Plan> {
        self.ask_sound(tips, |sound, landing, subject| sound.plan_a_fix(landing, subject))
    }

    fn ask_sound<T>(
        &self,
        tips: &Tips,
        question: impl FnOnce(&Sound<'_>, &Landing, Subject<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let Self { commit, discards, is_read_by_a_person, .. } = *self;
        let (name, tip) =
            (self.base.clone(), *tips.get(&self.base).context("the base is no branch")?);
        // The default branch stays what it is, since advice must name any other base.
        let default_branch = self.repository.refs.default_branch("")?.unwrap_or(name.clone());
        let mut rules = self.rules.clone();
        rules.trunk.extend(
            glob::Pattern::escape(name.as_str()).parse().ok().filter(|_| name != default_branch),
        );
        let repository = self
            .repository
            .with_refs(Refs::given(Some(default_branch), self.without_itself(tips.clone())));
        let branches = Branches::read(&repository, "", &rules, self.now)?;
        let mut landing =
            Landing::by_a_merge(&branches, Branch { name: name.clone(), tip }, commit)?;
        // It has landed already, so all that is left to ask is whether it brought a fault.
        if let (true, Some(&tip)) =
            (landing.bases == [commit], repository.commit(commit)?.parents.first())
        {
            landing = Landing::direct(Branch { name, tip }, commit);
        }
        let discards = if discards.contains(&tip) { &[landing.trunk.tip] } else { discards };
        let subject = Subject {
            is_agent: self.is_agents,
            is_read_by_a_person,
            discards,
            own_branch: self.own_branch.as_ref(),
        };
        question(&Sound::new(&branches, &[]), &landing, subject)
    }

    fn judge_by_unique_and_serial(&self, mut tips: Tips) -> anyhow::Result<()> {
        let Self { repository, rules, commit, discards, .. } = *self;
        let base_tip = *tips.get(&self.base).context("the base is no branch")?;
        let parents = repository.commit(commit)?.parents;
        let to = |name: Resource, old: Option<ObjectId>| [Update { name, old, new: Some(commit) }];
        let landing = to(self.base.clone(), parents.first().copied());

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
        judge_order(&Push { pusher, has_token: false, requests_folder: Some(REQUESTS), ..push })?;
        Ok(())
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
