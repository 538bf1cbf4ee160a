//! Who is refused, and who is only warned.
//!
//! | What the work does | An agent | A person, or the forge for one |
//! |---|---|---|
//! | Gives a trunk a fault, or is checked and would | Refused | Refused, unless overruled |
//! | Changes a branch's folder so that its merge would | Refused | Warned |
//! | Takes the number of another open branch | Refused; in a check, warned | Warned |
//! | Edits, renames or removes a landed migration | Refused | Warned, or refused if it is frozen for everyone |
//! | Has a migration that cannot be read | Warned | Warned |

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use fence_common::Resource;
use fence_common::git_process::spelt;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::fault::{Kind, beyond};
use super::merge::{Landing, change_of};
use super::next::Withdrawn;
use super::outcome::{Outcome, outcomes};
use super::rivals::{Claim, Claims, Rivalry};
use super::rule::{FrozenFor, Rule};
use super::sequence::Migration;
use super::source::{Source, bytes};
use super::versions::slot;
use super::wording::{Objection, Reader};
use crate::branches::{Branch, Branches, tips};
use crate::order::{Context, Findings};
use crate::paths::{self, moves_a_trunk};
use crate::repo::{Changes, Update, branch_name};

/// Sound, for the branches of one repository. It keeps what it reads, so one serves a whole push.
pub struct Sound<'a> {
    pub(super) branches: &'a Branches<'a>,
    /// Where a push moves branches to.
    pub(super) incoming: &'a [Branch],
    pub(super) source: Source<'a>,
    pub(super) claims: RefCell<Claims>,
    pub(super) withdrawn: RefCell<Withdrawn>,
    /// Its words then leave out who wrote what and which number is free, which take long to find.
    pub(super) is_about_the_past: bool,
}

/// Whose work a check judges, and who reads its verdict.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject<'a> {
    /// Whether landed migrations are frozen for it as they are for agents.
    pub is_agent: bool,
    /// Whether the reader is a person, who is told the override.
    pub is_read_by_a_person: bool,
    /// The trunks' tips that a person means to overrule.
    pub discards: &'a [ObjectId],
    /// The remote's copy of the work's branch, which is no rival.
    pub own_branch: Option<&'a Resource>,
}

/// One sequence's outcome, and the numbers that the work takes from others there.
pub(super) struct Case<'a> {
    pub outcome: Outcome<'a>,
    pub rivalries: Vec<Rivalry>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Refuse,
    Warn,
    Pass,
}

/// The answers that one subject gets.
struct Stance {
    faults: Answer,
    rivals: Answer,
    /// To an edit of what is frozen for agents, and of what is frozen for everyone.
    edits: [Answer; 2],
}

fn answer(is_overruled: bool, is_refused: bool) -> Answer {
    match (is_overruled, is_refused) {
        (true, _) => Answer::Pass,
        (false, true) => Answer::Refuse,
        (false, false) => Answer::Warn,
    }
}

impl Case<'_> {
    pub fn is_frozen_for_agents(&self) -> bool {
        self.outcome.rule.frozen_for() != FrozenFor::Nobody
    }

    fn is_clean(&self) -> bool {
        let has_edits = self.is_frozen_for_agents() && !self.outcome.altered.is_empty();
        self.outcome.faults.is_empty() && self.rivalries.is_empty() && !has_edits
    }
}

impl<'a> Sound<'a> {
    /// `incoming` are the tips that a push moves branches to.
    pub fn new(branches: &'a Branches<'a>, incoming: &'a [Branch]) -> Self {
        let (claims, withdrawn) = Default::default();
        let source = Source::new(branches.repository);
        Self { branches, incoming, source, claims, withdrawn, is_about_the_past: false }
    }

    /// What `landing` does to the sequences of `rules` that have a folder which `is_judged`.
    pub(super) fn cases<'r>(
        &self,
        rules: &'r [Rule],
        landing: &Landing,
        is_judged: &dyn Fn(&String) -> bool,
        is_own: &dyn Fn(&Claim) -> bool,
    ) -> anyhow::Result<Vec<Case<'r>>> {
        let mut cases: Vec<Case<'r>> = Vec::new();
        for rule in rules {
            let mut folders = rule.folders(self.source.repository, landing.base(), landing.tip)?;
            folders.retain(is_judged);
            for outcome in outcomes(&self.source, rule, landing, &folders)? {
                cases.push(Case { rivalries: self.rivalries(landing, &outcome, is_own)?, outcome });
            }
        }
        Ok(cases)
    }

    /// Judges some work as if it landed now.
    pub fn check(&self, landing: &Landing, subject: Subject<'_>) -> anyhow::Result<Findings> {
        let is_own = |claim: &Claim| Some(&claim.branch.name) == subject.own_branch;
        let cases = self.cases(&self.branches.rules().migrations, landing, &|_| true, &is_own)?;
        self.verdict_of_a_check(landing, &cases, subject)
    }

    /// The same, for work that is merged into another branch on its way to `trunk`. What only that branch
    /// has has not landed, so it may be edited, and new versions may come before it.
    pub fn check_stacked(
        &self,
        landing: &Landing,
        trunk: &Branch,
        subject: Subject<'_>,
    ) -> anyhow::Result<Findings> {
        let is_own = |claim: &Claim| Some(&claim.branch.name) == subject.own_branch;
        let mut cases =
            self.cases(&self.branches.rules().migrations, landing, &|_| true, &is_own)?;
        let has_landed =
            |it: &Rc<Migration>| !matches!(self.source.entry(trunk.tip, &it.path), Ok(None));
        let mut edits: Vec<Vec<Rc<Migration>>> = Vec::new();
        for Case { outcome, .. } in &mut cases {
            outcome
                .faults
                .retain(|fault| fault.kind != Kind::Late || has_landed(&fault.migrations[1]));
            edits.push(
                std::mem::take(&mut outcome.altered).into_iter().filter(has_landed).collect(),
            );
        }
        let mut findings = self.verdict_of_a_check(landing, &cases, subject)?;
        for (Case { outcome, rivalries }, altered) in cases.iter_mut().zip(edits) {
            (outcome.faults, outcome.doubtful, *rivalries) = Default::default();
            outcome.altered = altered;
        }
        let landing = Landing { trunk: trunk.clone(), ..landing.clone() };
        let Findings { refusals, warnings } = self.verdict_of_a_check(&landing, &cases, subject)?;
        findings.refusals.extend(refusals);
        findings.warnings.extend(warnings);
        Ok(findings)
    }

    pub(super) fn verdict_of_a_check(
        &self,
        landing: &Landing,
        cases: &[Case<'_>],
        subject: Subject<'_>,
    ) -> anyhow::Result<Findings> {
        let is_overruled = subject.discards.contains(&landing.trunk.tip);
        let edits = [subject.is_agent, true].map(|is_refused| answer(is_overruled, is_refused));
        let stance = Stance { faults: answer(is_overruled, true), rivals: Answer::Warn, edits };
        let (reader, mut findings) =
            (Reader::Checker(subject.is_read_by_a_person), Findings::default());
        self.give(landing, cases, &stance, (reader, subject.own_branch), &mut findings)?;
        Ok(findings)
    }

    /// Judges one update of a push.
    pub(crate) fn judge(
        &self,
        context: &Context<'_>,
        update: &Update,
        findings: &mut Findings,
    ) -> anyhow::Result<()> {
        let Some(tip) = update.new else { return Ok(()) };
        let found = match self.flaws_of_a_new_trunk(update, tip)? {
            None => self.cases_of(update, tip)?,
            flaws => flaws,
        };
        let Some((landing, cases)) = found else { return Ok(()) };
        let (pusher, is_a_person) = (context.pusher, context.may_edit_migrations);
        let is_named = context.discards.contains(&landing.trunk.tip);
        let lands = self.branches.is_trunk(&update.name);
        let stance = Stance {
            faults: answer(is_named && is_a_person, lands || pusher.needs_tokens()),
            rivals: answer(is_named && is_a_person, pusher.needs_tokens()),
            // Where nobody is exempt, naming the tip is the only way that a person has.
            edits: [false, lands]
                .map(|also| answer(is_named && !pusher.is_agent, !is_a_person || also)),
        };
        let reader = Reader::Pusher { is_a_person, is_the_forge: pusher.is_forge_made };
        self.give(&landing, &cases, &stance, (reader, Some(&update.name)), findings)
    }

    /// What a new trunk's tool would stumble on, unless some trunk has the same now. A trunk's past is no
    /// excuse, since it holds commits that were never its tip.
    fn flaws_of_a_new_trunk(
        &self,
        update: &Update,
        tip: ObjectId,
    ) -> anyhow::Result<Option<(Landing, Vec<Case<'a>>)>> {
        let mut first: Option<(Landing, Vec<Case<'a>>)> = None;
        if update.old.is_some() || !self.branches.is_trunk(&update.name) {
            return Ok(None);
        }
        for trunk in &self.branches.trunks {
            let landing = Landing::direct(trunk.clone(), tip);
            let mut cases =
                self.cases(&self.branches.rules().migrations, &landing, &|_| true, &|_| true)?;
            for Case { outcome, .. } in &mut cases {
                let by_order = beyond(&outcome.faults, outcome.after.faults());
                (outcome.faults, outcome.altered) =
                    (beyond(&outcome.faults, &by_order), Vec::new());
            }
            if cases.iter().all(Case::is_clean) {
                return Ok(None);
            }
            first.get_or_insert((landing, cases));
        }
        Ok(first)
    }

    /// What `update` does to the trunk that it moves, or is bound for.
    fn cases_of(
        &self,
        update: &Update,
        tip: ObjectId,
    ) -> anyhow::Result<Option<(Landing, Vec<Case<'a>>)>> {
        let folders = self.folders_changed_by(update)?;
        if folders.is_empty() {
            return Ok(None);
        }
        let is_own = |claim: &Claim| claim.branch.name == update.name;
        let mut first: Option<(Landing, Vec<Case<'a>>)> = None;
        // A branch that is equally near to several trunks may be meant for any, so one of them will do.
        for landing in self.landings(update, tip)? {
            let rules = &self.branches.rules().migrations;
            let mut cases =
                self.cases(rules, &landing, &|folder| folders.contains(folder), &is_own)?;
            for case in &mut cases {
                self.leave_out_what_was_pushed_before(update, &landing, case)?;
            }
            let is_clean = cases.iter().all(Case::is_clean);
            if is_clean || first.is_none() {
                first = Some((landing, cases));
            }
            if is_clean {
                break;
            }
        }
        Ok(first)
    }

    fn folders_changed_by(&self, update: &Update) -> anyhow::Result<BTreeSet<String>> {
        let (branches, mut folders) = (self.branches, BTreeSet::<String>::new());
        let patterns = branches.rules().migrations.iter().flat_map(Rule::patterns);
        for path in paths::touched(branches, patterns, update)? {
            let is_changed = if update.old.is_none() && branch_name(&update.name).is_some() {
                paths::changes(branches, update, path.as_bstr())?
            } else {
                let folder = branches.repository.compare(update.old, update.new, path.as_bstr())?;
                folder.before != folder.after
            };
            folders.extend(is_changed.then(|| spelt(&path)));
        }
        Ok(folders)
    }

    fn landings(&self, update: &Update, tip: ObjectId) -> anyhow::Result<Vec<Landing>> {
        let itself =
            |old: ObjectId| Landing::direct(Branch { name: update.name.clone(), tip: old }, tip);
        if moves_a_trunk(self.branches, update) {
            return Ok(Vec::from_iter(update.old.map(itself)));
        }
        let fork = self.branches.fork(tip)?;
        if self.branches.is_trunk(&update.name) {
            // It starts with what it has taken from the others.
            return Ok(Vec::from_iter(fork.base().map(itself)));
        }
        fork.trunks
            .iter()
            .map(|trunk| Landing::by_a_merge(self.branches, trunk.clone(), tip))
            .collect()
    }

    /// A branch keeps a number that it had, and an edit that is on the server was judged when it came.
    fn leave_out_what_was_pushed_before(
        &self,
        update: &Update,
        landing: &Landing,
        case: &mut Case<'_>,
    ) -> anyhow::Result<()> {
        let (branches, Case { outcome, rivalries }) = (self.branches, case);
        if branch_name(&update.name).is_none()
            || (rivalries.is_empty() && outcome.altered.is_empty())
        {
            return Ok(());
        }
        let mut earlier = branches.merge_bases(tips(branches.others()?), landing.tip)?;
        earlier.extend(update.old);
        for commit in earlier {
            let had = self.source.work(outcome.rule, &outcome.places, commit)?;
            rivalries.retain(|(ours, _)| had.migrations.iter().all(|it| slot(it) != slot(ours)));
            // A branch may have edited a migration before it landed, so on a trunk that is no excuse.
            for place in outcome.places.iter().filter(|_| !branches.is_trunk(&update.name)) {
                let own =
                    |tip: ObjectId| branches.own_changes(Some(tip), bytes(&place.path).as_bstr());
                let (then, now): (Changes, Changes) = (own(commit)?, own(landing.tip)?);
                let is_as_it_was = |landed: &Rc<Migration>| {
                    change_of(&then, landed)
                        .is_some_and(|change| Some(change) == change_of(&now, landed))
                };
                outcome.altered.retain(|landed| !is_as_it_was(landed));
            }
        }
        Ok(())
    }

    /// All that is refused becomes one refusal, and all that is only warned of one warning.
    fn give(
        &self,
        landing: &Landing,
        cases: &[Case<'_>],
        stance: &Stance,
        (reader, own_branch): (Reader, Option<&Resource>),
        findings: &mut Findings,
    ) -> anyhow::Result<()> {
        let mut objections: Vec<(Answer, Objection<'_>)> = Vec::new();
        for case in cases {
            let Case { outcome, rivalries } = case;
            let edits = match outcome.rule.frozen_for() {
                FrozenFor::Nobody => Answer::Pass,
                FrozenFor::Agents => stance.edits[0],
                FrozenFor::Everyone => stance.edits[1],
            };
            objections.extend(outcome.altered.iter().map(|it| (edits, Objection::Edit(case, it))));
            objections.extend(
                outcome.faults.iter().map(|it| (stance.faults, Objection::Fault(case, it))),
            );
            objections
                .extend(rivalries.iter().map(|it| (stance.rivals, Objection::Rival(case, it))));
        }
        for (wanted, list) in
            [(Answer::Refuse, &mut findings.refusals), (Answer::Warn, &mut findings.warnings)]
        {
            let chosen =
                objections.iter().filter(|(answer, _)| *answer == wanted).map(|(_, it)| *it);
            let reader = if wanted == Answer::Warn { Reader::Warned } else { reader };
            list.extend(self.explain(landing, &Vec::from_iter(chosen), reader, own_branch)?);
        }
        findings.warnings.extend(super::wording::doubts(cases));
        Ok(())
    }
}
