//! What `git fence check --fix` does. It only plans: the caller takes the steps, and asks again.

use std::fmt;
use std::rc::Rc;

use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::chain::Chain;
use super::copies::{Namesake, namesakes};
use super::judge::{Case, Sound, Subject};
use super::merge::Landing;
use super::outcome::{Outcome, with_all_others};
use super::renumber::Renumbered;
use super::reparent;
use super::rivals::Claim;
use super::rule::FrozenFor;
use super::sequence::{Migration, last_segment};
use super::source::bytes;
use super::wording::by_hand;

/// One change to the work tree. A path is a file or a folder.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Makes a path what a commit has there.
    Restore {
        /// The path.
        path: String,
        /// The commit.
        source: ObjectId,
    },
    /// Takes away a copy of a landed migration.
    Remove {
        /// The copy.
        path: String,
        /// What it is a copy of.
        original: String,
    },
    /// Renames a path, gives it a new text, or both. All moves of a plan are made at once.
    Move {
        /// Its path now.
        from: String,
        /// Its new path, which may be the same.
        to: String,
        /// Its new content.
        text: Option<Vec<u8>>,
        /// Its new parent.
        follows: Option<String>,
    },
}

/// What to do next.
#[derive(Debug, Default)]
pub struct Plan {
    /// If there are none, nothing more can be done here.
    pub steps: Vec<Step>,
    /// The paths of the work's own migrations in the sequences that are at fault.
    pub work: Vec<String>,
    /// What is left to a person or to the tool, as sentences.
    pub advice: Vec<String>,
    /// What to do or to know once the steps have been taken, as sentences.
    pub notes: Vec<String>,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Restore { path, .. } => write!(f, "{path} is back as it landed"),
            Self::Remove { path, original } => {
                write!(f, "{path} is gone, since it has landed as {original}")
            }
            Self::Move { from, to, follows, .. } => match (from == to, follows) {
                (true, None) => write!(f, "{from} is up to date"),
                (true, Some(parent)) => write!(f, "{from} now follows {parent}"),
                (false, None) => write!(f, "{from} is now {}", last_segment(to)),
                (false, Some(parent)) => {
                    write!(f, "{from} is now {}, and follows {parent}", last_segment(to))
                }
            },
        }
    }
}

impl Sound<'_> {
    /// For each sequence, the first of these that there is to do: put back what has landed, take away
    /// copies of that, move the rest, and name the new head where a file must.
    pub fn plan_a_fix(&self, landing: &Landing, subject: Subject<'_>) -> anyhow::Result<Plan> {
        let is_own = |claim: &Claim| Some(&claim.branch.name) == subject.own_branch;
        let mut plan = Plan::default();
        for mut case in
            self.cases(&self.branches.rules().migrations, landing, &|_| true, &is_own)?
        {
            let Outcome { rule, places, .. } = &case.outcome;
            if rule.tool.joins_folders {
                let places = with_all_others(&self.source, rule, landing, places.clone())?;
                case.outcome = Outcome::of(&self.source, rule, landing, places)?;
            }
            let (outcome, frozen_for) = (&case.outcome, case.outcome.rule.frozen_for());
            let is_at_fault = !outcome.faults.is_empty() || !case.rivalries.is_empty();
            if is_at_fault {
                plan.work.extend(outcome.own.iter().map(|migration| migration.path.clone()));
            }
            let mut steps: Vec<Step> = Vec::new();
            if frozen_for == FrozenFor::Everyone
                || (subject.is_agent && case.is_frozen_for_agents())
            {
                if !outcome.altered.is_empty() && outcome.places.iter().any(|it| it.path != it.was)
                {
                    plan.advice.push(
                        "Undo the move, and make it again with every file as it has landed.".into(),
                    );
                    continue;
                }
                steps = self.restoring(landing, outcome)?;
            }
            if steps.is_empty() && is_at_fault {
                steps = self.moving(landing, &case, subject, &mut plan)?;
            } else if steps.is_empty() {
                steps = self.pointing(landing, outcome)?;
            }
            plan.steps.extend(steps);
        }
        Ok(plan)
    }

    fn restoring(&self, landing: &Landing, outcome: &Outcome<'_>) -> anyhow::Result<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        for landed in &outcome.altered {
            let path = bytes(&landed.path);
            let is_in_the_base =
                self.source.repository.entry(landing.base(), path.as_bstr())?.is_some();
            let source = landing.base().filter(|_| is_in_the_base).unwrap_or(landing.trunk.tip);
            steps.push(Step::Restore { path: landed.path.clone(), source });
            let is_renamed = |ours: &&Rc<Migration>| {
                let id = |it: &Migration| it.node.as_ref().map(|node| node.id.id.clone());
                let has_its_version = (ours.key(), id(ours)) == (landed.key(), id(landed));
                outcome.after.at(&landed.path).is_none()
                    && outcome.before.at(&ours.path).is_none()
                    && ours.content.is_some()
                    && (ours.title() == landed.title()
                        || ours.content == landed.content
                        || has_its_version)
            };
            steps.extend(outcome.changed.iter().find(is_renamed).map(|copy| removal(copy, landed)));
        }
        Ok(steps)
    }

    fn moving(
        &self,
        landing: &Landing,
        case: &Case<'_>,
        subject: Subject<'_>,
        plan: &mut Plan,
    ) -> anyhow::Result<Vec<Step>> {
        let (outcome, tool) = (&case.outcome, case.outcome.rule.tool);
        let manual: Vec<String> =
            outcome.faults.iter().filter_map(|fault| by_hand(case, fault)).collect();
        if !manual.is_empty() {
            plan.advice.extend(manual);
            return Ok(Vec::new());
        }
        let has_no_number = |ours: &Rc<Migration>| ours.number().is_empty();
        if let Some(generator) = tool.generator.filter(|_| outcome.own.iter().any(has_no_number)) {
            plan.advice.push(regenerating(landing, outcome, generator));
            return Ok(Vec::new());
        }
        let (copies, others): (Vec<Namesake<'_>>, Vec<Namesake<'_>>) =
            namesakes(&self.source, landing, outcome)?.into_iter().partition(|it| it.is_a_copy);
        if !copies.is_empty() {
            let step = |Namesake { ours, landed, .. }: Namesake<'_>| match ours.path == landed.path
            {
                true => Step::Restore { path: landed.path.clone(), source: landing.trunk.tip },
                false => removal(ours, landed),
            };
            return Ok(copies.into_iter().map(step).collect());
        }
        plan.notes.extend(others.iter().map(|Namesake { ours, landed, .. }| {
            format!("{} has landed with the name of your {}. If that is a later form of yours, remove yours.", landed.path, ours.name())
        }));
        if tool.is_a_chain() {
            let steps =
                reparent::steps(&self.source, outcome)?.and_then(|steps| match steps.is_empty() {
                    true => Err("Make it name only migrations that are there, and commit.".into()),
                    false => Ok(steps),
                });
            return Ok(steps.map_err(|advice| plan.advice.push(advice)).unwrap_or_default());
        }
        let renumbering = self.renumbering(landing, case, subject.own_branch)?;
        if renumbering.is_empty() {
            plan.advice.push(format!("Give yours a name that {tool} sorts after the others."));
        }
        plan.notes.extend(
            tool.after_renaming.map(|command| format!("Run `{command}` before you commit.")),
        );
        renumbering.into_iter().map(|one| self.renaming(one)).collect()
    }

    /// A class has its name, and perhaps its version, in its text too.
    fn renaming(&self, Renumbered { migration, number, path }: Renumbered) -> anyhow::Result<Step> {
        let mut text: Option<Vec<u8>> = None;
        if let Some(content) = migration.content.filter(|_| super::tools::is_a_class(&path)) {
            let class =
                |path: &str| last_segment(path).split('.').next().unwrap_or_default().to_owned();
            let literal =
                |number: &str| format!("fromVersion(\"{}\")", number[1..].replace('_', "."));
            text = self.source.text(content)?.ok().map(|text| {
                let text = text.replace(class(&migration.path), class(&path));
                text.replace(literal(migration.number()), literal(&number))
            });
        }
        Ok(Step::Move { from: migration.path.clone(), to: path, text, follows: None })
    }

    fn pointing(&self, landing: &Landing, outcome: &Outcome<'_>) -> anyhow::Result<Vec<Step>> {
        let mut steps: Vec<Step> = Vec::new();
        let Some(pointer) = outcome.rule.tool.pointer else { return Ok(steps) };
        for (folder, heads) in Chain::of(&outcome.after).heads() {
            let path = format!("{folder}/{pointer}");
            if let [head] = heads[..]
                && let (true, Some(node)) = (outcome.is_own(head), &head.node)
                && let Some(file) =
                    self.source.entry(landing.tip, &path)?.filter(|it| !it.is_folder())
                && self
                    .source
                    .text(file.id)?
                    .is_ok_and(|text| text.trim() != last_segment(&node.id.id).as_bytes())
            {
                let text = Some(format!("{}\n", last_segment(&node.id.id)).into_bytes());
                steps.push(Step::Move { from: path.clone(), to: path, text, follows: None });
            }
        }
        Ok(steps)
    }
}

fn removal(copy: &Migration, landed: &Migration) -> Step {
    Step::Remove { path: copy.path.clone(), original: landed.name().to_owned() }
}

/// A snapshot holds the whole schema, so one that is moved would undo the trunk's changes in the next.
fn regenerating(landing: &Landing, outcome: &Outcome<'_>, generator: &str) -> String {
    let (folder, trunk) =
        (fence_common::advice::pathspec(&bytes(&outcome.places[0].path)), landing.trunk.tip);
    let mut commands = vec![
        format!("git add -- {folder}"),
        format!("git restore --staged --worktree --source={trunk} -- {folder}"),
    ];
    if !landing.bases.contains(&trunk) {
        commands
            .push("git commit --allow-empty -m 'Take in the migrations that have landed'".into());
        commands.push(format!("git merge --no-edit {trunk}"));
    }
    format!(
        "Only its generator can move it. Keep a copy of any SQL that you wrote by hand. Then run `{}`, and \
         `{generator}` where you ran it before. Put that SQL back in the new migration, and commit.",
        commands.join("`, `"),
    )
}
