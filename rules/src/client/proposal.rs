//! A commit that is put up for merging, where no hook has judged it.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use fence_common::refusal::Facts;
use fence_common::{Code, Refusal, Resource, Timestamp};
use gix::ObjectId;

use super::outgoing::{by_an_agent, judge_order};
use super::queue::{Queued, Trial, is_a_queues};
use crate::branches::{Branch, Branches};
use crate::file::{self, Found};
use crate::migrations::fix::Plan;
use crate::migrations::{Landing, Sound, Subject};
use crate::order::{CHECKED, Findings};
use crate::repo::{Refs, Repository, Update};
use crate::{Push, Pusher, Rules, combine, paths};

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
    /// If that is no trunk, the trunk that it is bound for in turn. Only what that has, has landed.
    pub stacked_for: Option<Branch>,
    /// If it is in a merge queue, what is known of its place there.
    pub queued: Option<Queued>,
    /// If it has landed by a push of several commits, the base's tip before that.
    pub landed_from: Option<ObjectId>,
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
    pub fn judge(&self, mut tips: Tips) -> anyhow::Result<Vec<Refusal>> {
        let Self { repository, commit, .. } = *self;
        let base_tip = *tips.get(&self.base).context("the base is no branch")?;
        self.require_a_sound_file(base_tip)?;
        tips.retain(|name, _| *name == self.base || !is_a_queues(name));
        let Some(Trial { onto, heads }) = self.trial(&tips, base_tip)? else {
            return self.judge_among(tips);
        };
        let is_first = repository.contains(base_tip, onto)?;
        let alone = |tip: ObjectId| Tips::from([(self.base.clone(), tip)]);
        let is_a_mere_trial =
            self.queued.is_none() && is_first && repository.commit(commit)?.parents.len() > 1;
        let is_vouched_for =
            !is_first && self.queued.is_some_and(|queued| queued.onto == Some(onto));
        let mut warnings: Vec<Refusal> = Vec::new();
        // Open branches will come after, and are no rivals in a queue.
        if !is_first {
            warnings = self.judge_among(alone(onto)).map_err(in_line)?;
        }
        if !is_vouched_for {
            warnings =
                self.judge_among(if is_a_mere_trial { tips.clone() } else { alone(base_tip) })?;
        }
        let merged = self.judge_step(Trial { onto, heads });
        merged.map_err(|error| if is_first { error } else { in_line(error) })?;
        // Unless the forge says that those ahead have runs of their own, this run is for the whole batch.
        let mut ahead = Proposal { commit: onto, queued: None, ..self.clone() };
        while !is_vouched_for && let Some(trial) = ahead.trial(&tips, base_tip)? {
            let commit = trial.onto;
            ahead.judge_step(trial)?;
            ahead.commit = commit;
        }
        Ok(warnings)
    }

    /// By Unique and Serial, as the forge's own step.
    fn judge_step(&self, Trial { onto, heads }: Trial) -> anyhow::Result<()> {
        let mut sources = Tips::from([(self.base.clone(), onto)]);
        for (number, head) in heads.into_iter().enumerate() {
            sources
                .insert(Resource::from_ref(format!("{REQUESTS}/{number}/head").as_bytes()), head);
        }
        self.judge_merge(
            sources,
            &Rules { migrations: Vec::new(), ..self.rules.clone() },
            Some(onto),
        )
    }

    /// For a commit that has landed, where the base was before.
    fn before_it_landed(&self) -> anyhow::Result<Option<ObjectId>> {
        Ok(self.landed_from.or(self.repository.commit(self.commit)?.parents.first().copied()))
    }

    /// A file that was broken before the work began is not the work's fault.
    fn require_a_sound_file(&self, base_tip: ObjectId) -> anyhow::Result<()> {
        let Self { repository, commit, .. } = *self;
        let Found::Broken(problem) = file::read(repository, Some(commit))? else { return Ok(()) };
        let start = repository.merge_base(commit, base_tip)?.filter(|start| *start != commit);
        let file = repository.compare(start, Some(commit), file::NAME.into())?;
        if file.before == file.after {
            return Ok(());
        }
        let facts =
            Facts { resource: Some(Resource::from_ref(file::NAME.as_bytes())), ..Facts::default() };
        bail!(
            Refusal::new(Code::Invalid, problem)
                .with_facts(facts)
                .with_remedy("Mend the file, and commit.")
        )
    }

    /// `None` if the commit is someone's own work, or has landed.
    fn trial(&self, tips: &Tips, base_tip: ObjectId) -> anyhow::Result<Option<Trial>> {
        let Self { repository, rules, commit, .. } = *self;
        let is_a_tip = tips.values().any(|tip| *tip == commit);
        let is_a_merge =
            matches!(repository.commit(commit)?.parents[..], [onto, _] if onto == base_tip);
        let may_be_one = self.own_branch.is_none() && (is_a_merge || !is_a_tip);
        if !(may_be_one || self.queued.is_some())
            || repository.contains(base_tip, commit)?
            || paths::differing(repository, rules.all_paths(), Some(base_tip), Some(commit))?
                .is_empty()
        {
            return Ok(None);
        }
        let remote = self.with(self.without_itself(tips.clone()));
        let branches = Branches::read(
            &remote,
            "",
            &Rules { never_rivals: Vec::new(), ..rules.clone() },
            self.now,
        )?;
        let Some(queued) = self.queued else { return Trial::recognise(&branches, commit) };
        let mut trial = Trial::of(&branches, commit, queued)?;
        if let (Some(trial), Some(said)) = (&mut trial, queued.onto)
            && !repository.contains(base_tip, said)?
            && repository.contains(commit, said)?
        {
            trial.onto = said;
        }
        Ok(trial)
    }

    /// As a branch that is merged into the base, beside the other branches of `tips`.
    fn judge_among(&self, tips: Tips) -> anyhow::Result<Vec<Refusal>> {
        let Findings { refusals, warnings } =
            self.ask_sound(&tips, |sound, landing, subject| match &self.stacked_for {
                Some(trunk) => sound.check_stacked(landing, trunk, subject),
                None => sound.check(landing, subject),
            })?;
        combine(refusals)?;
        let rules = &Rules { migrations: Vec::new(), ..self.rules.clone() };
        let mut discards = self.discards.to_vec();
        if let (Some(trunk), Some(&base_tip)) = (&self.stacked_for, tips.get(&self.base)) {
            self.judge_edits_of_numbers(trunk, base_tip)?;
            discards.push(base_tip);
        }
        Proposal { rules, discards: &discards, ..self.clone() }.judge_by_unique_and_serial(tips)?;
        Ok(warnings)
    }

    /// What stacked work does, beyond its base, to the numbered files that it has from `trunk`.
    fn judge_edits_of_numbers(&self, trunk: &Branch, base_tip: ObjectId) -> anyhow::Result<()> {
        let Self { repository, commit, .. } = *self;
        let (Some(start), false) =
            (repository.merge_base(commit, trunk.tip)?, self.discards.contains(&trunk.tip))
        else {
            return Ok(());
        };
        let then = repository.with_refs(Refs::given(
            Some(trunk.name.clone()),
            Tips::from([(trunk.name.clone(), start)]),
        ));
        let rules = Rules { guard_numbers: self.rules.guard_numbers.clone(), ..Rules::default() };
        let old = repository.merge_base(commit, base_tip)?;
        let update = [Update { name: self.base.clone(), old, new: Some(commit) }];
        Ok(judge_order(&by_an_agent(&then, &rules, &update, self.now)).map(drop)?)
    }

    /// What would mend it, as far as Sound is concerned.
    pub fn plan_a_fix(&self, tips: &Tips) -> anyhow::Result<Plan> {
        // What only a stacked base has is not to be put back.
        let is_agent = self.is_agents && self.stacked_for.is_none();
        self.ask_sound(tips, |sound, landing, subject| {
            sound.plan_a_fix(landing, Subject { is_agent, ..subject })
        })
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
        if let (true, Some(tip)) = (landing.bases == [commit], self.before_it_landed()?) {
            landing = Landing::direct(Branch { name, tip }, commit);
        }
        let also = discards.contains(&tip).then_some(landing.trunk.tip);
        let discards = &[discards, also.as_slice()].concat();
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
        let to = |name: Resource, old: Option<ObjectId>| [Update { name, old, new: Some(commit) }];

        // It has landed already, so all that is left to ask is whether it brought a number twice.
        if repository.contains(base_tip, commit)? {
            let rules = Rules { guard_serial: Vec::new(), ..rules.clone() };
            return self.judge_merge(self.without_itself(tips), &rules, self.before_it_landed()?);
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
        Ok(())
    }

    /// As the forge's merge button would make it, from `old`.
    fn judge_merge(&self, tips: Tips, rules: &Rules, old: Option<ObjectId>) -> anyhow::Result<()> {
        let landing = &[Update { name: self.base.clone(), old, new: Some(self.commit) }];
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

/// Says what the base stands for, in a refusal of work that is not first in its queue.
fn in_line(mut error: anyhow::Error) -> anyhow::Error {
    if let Some(refusal) = error.downcast_mut::<Refusal>() {
        let caveat = "That counts the requests ahead of this one in the queue. Mend it once they are merged.";
        refusal.details.push(caveat.to_owned());
    }
    error
}
