//! The words of Sound's refusals and warnings. Each refusal names the one command that mends it, or
//! says what to do where no command can.

use std::rc::Rc;

use fence_common::advice::shell_word;
use fence_common::text::listed;
use fence_common::{Refusal, Resource};
use gix::bstr::ByteSlice;

use super::fault::{Fault, Kind};
use super::judge::{Case, Sound};
use super::merge::Landing;
use super::rivals::Rivalry;
use super::sequence::{Migration, Trouble, last_segment};
use super::source::bytes;
use super::tools::Tool;
use crate::branches::Branch;
use crate::faults::{behind, blame};

/// Each costs a search through history, and their reader needs only the first few.
const DESCRIBED: usize = 5;
const NAMED: usize = 3;

/// Something that Sound has against some work.
#[derive(Clone, Copy)]
pub(super) enum Objection<'a> {
    Fault(&'a Case<'a>, &'a Fault),
    Rival(&'a Case<'a>, &'a Rivalry),
    /// Of this landed migration.
    Edit(&'a Case<'a>, &'a Rc<Migration>),
}

/// Whom the words are for.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    Pusher {
        is_a_person: bool,
        is_the_forge: bool,
    },
    /// It says whether that is a person.
    Checker(bool),
    Warned,
}

fn names(migrations: &[Rc<Migration>]) -> String {
    listed(&Vec::from_iter(migrations.iter().map(|migration| migration.name())), NAMED)
}

/// What must be done by hand, if `check --fix` cannot mend a fault.
pub(super) fn by_hand(case: &Case<'_>, fault: &Fault) -> Option<String> {
    let (outcome, first) = (&case.outcome, &fault.migrations[0]);
    let is_own = fault.migrations.iter().any(|migration| outcome.is_own(migration));
    let missing = last_segment(&fault.about);
    Some(match fault.kind {
        _ if outcome.rule.tool.generator.is_some() && is_own => return None,
        Kind::Late if first.node.is_some() => {
            format!(
                "Leave {} as it has landed, and make {} follow the newest.",
                fault.migrations[1].name(),
                first.name()
            )
        }
        Kind::SameVersion | Kind::SameId | Kind::Late | Kind::Missing | Kind::Heads if is_own => {
            return None;
        }
        Kind::Copy => return None,
        Kind::SameVersion | Kind::SameId | Kind::Late => {
            "Give it back the version with which it landed.".into()
        }
        Kind::Missing => {
            format!("Put {missing} back, or make {} name one that is there.", first.name())
        }
        Kind::Heads => "Make one follow the other, or join them with a merge migration.".into(),
        Kind::Cycle => "Take out the link that leads back.".into(),
        Kind::SameLabel => "Give yours another name, in its file too.".into(),
        Kind::Flaw(_) => "Give it what it lacks, or remove it whole.".into(),
    })
}

/// A warning for all that cannot be read, or looks wrong by itself.
pub(super) fn doubts(cases: &[Case<'_>]) -> Option<Refusal> {
    let doubtful: Vec<&Rc<Migration>> =
        cases.iter().flat_map(|case| &case.outcome.doubtful).collect();
    let describe = |migration: &&Rc<Migration>| match &migration.trouble {
        Some(Trouble::Unread(why)) => Some(format!("{} {why}, and was not judged", migration.path)),
        Some(Trouble::Odd(how)) => Some(format!("{} {how}", migration.path)),
        _ => None,
    };
    let mut causes = doubtful.iter().filter_map(describe).take(DESCRIBED);
    let mut warning = behind(
        bytes(&doubtful.first()?.path).as_bstr(),
        causes.next()?,
        "Run its tool to be sure.".into(),
    );
    warning.details = causes.map(|cause| format!("Also: {cause}.")).collect();
    warning.details.extend(
        (doubtful.len() > DESCRIBED).then(|| format!("That makes {} in all.", doubtful.len())),
    );
    Some(warning)
}

impl Sound<'_> {
    /// `None` if there are no objections.
    pub(super) fn explain(
        &self,
        landing: &Landing,
        objections: &[Objection<'_>],
        reader: Reader,
        own_branch: Option<&Resource>,
    ) -> anyhow::Result<Option<Refusal>> {
        let (mut causes, mut edits) = (Vec::<String>::new(), Vec::<Rc<Migration>>::new());
        let (mut manual, mut folder) = (None::<String>, None::<&str>);
        let mut strict: Option<&Tool> = None;
        for objection in objections {
            let (case, fault) = match *objection {
                Objection::Edit(case, landed) => {
                    strict =
                        strict.or(Some(case.outcome.rule.tool).filter(|tool| tool.keeps_checksums));
                    edits.push(Rc::clone(landed));
                    folder.get_or_insert(super::sequence::parent_of(&landed.path));
                    continue;
                }
                Objection::Fault(case, fault) => (case, Some(fault)),
                Objection::Rival(case, _) => (case, None),
            };
            manual = manual.or_else(|| by_hand(case, fault?));
            folder.get_or_insert(&case.outcome.places[0].path);
            if causes.len() < DESCRIBED {
                causes.push(self.describe(landing, *objection, own_branch)?);
            }
        }
        let Some(folder) = folder else { return Ok(None) };
        let is_all_described = causes.len() == objections.len() - edits.len();
        if !edits.is_empty() {
            causes.push(self.describe_edits(&landing.trunk, &edits)?);
        }
        let remedy = self.remedy(landing, manual, (!edits.is_empty(), strict), reader)?;
        let mut refusal = behind(bytes(folder).as_bstr(), causes.remove(0), remedy);
        refusal.details = causes.into_iter().map(|cause| format!("Also: {cause}.")).collect();
        if !is_all_described {
            refusal.details.push(format!("That makes {} faults in all.", objections.len()));
        }
        Ok(Some(refusal))
    }

    /// `strict` is a tool that would fail on one of the edits.
    fn remedy(
        &self,
        landing: &Landing,
        manual: Option<String>,
        (has_edits, strict): (bool, Option<&Tool>),
        reader: Reader,
    ) -> anyhow::Result<String> {
        let (trunk, mut command) = (&landing.trunk, String::from("git fence check --fix"));
        if has_edits {
            command += " --agent";
        }
        let is_the_default =
            self.branches.repository.refs.default_branch("")?.as_ref() == Some(&trunk.name);
        if !is_the_default && self.branches.trunks.iter().any(|other| other.name == trunk.name) {
            command += &format!(" --base {}", shell_word(&bytes(trunk.short_name())));
        }
        let then = match reader {
            Reader::Pusher { is_the_forge: true, .. } => {
                "commit, and push its branch before you merge again"
            }
            Reader::Pusher { .. } => "commit, and push again",
            Reader::Checker(_) | Reader::Warned => "and commit",
        };
        let mut remedy = match (manual, has_edits) {
            (_, true) if matches!(reader, Reader::Warned) => {
                strict.map_or("A database that has applied it will not see the change.".to_owned(), |tool| {
                    format!(
                        "On a database that has applied it, {tool} will fail. Unless you will repair each \
                         such database, run `{command}`, and commit."
                    )
                })
            }
            (_, true) => format!(
                "A migration that has landed may have been applied, so it must stay as it is. To put \
                 back all that have landed, run `{command}`. If your change is still needed, make it \
                 in a new migration. Then {}.",
                then.trim_start_matches("and ")
            ),
            (Some(manual), false) => format!("{manual} Then {}.", then.trim_start_matches("and ")),
            (None, false) => format!("If yours is still needed, run `{command}`, {then}."),
        };
        let tip = trunk.tip;
        match reader {
            Reader::Pusher { is_a_person: true, is_the_forge } => {
                let place = if is_the_forge { "make the change in a clone, and " } else { "" };
                remedy +=
                    &format!(" To overrule this, {place}add to git push: -o fence-discard={tip}");
            }
            Reader::Checker(true) => remedy += &format!(" To overrule this, add: --discard {tip}"),
            _ => {}
        }
        Ok(remedy)
    }

    /// ` (commit 1a2b3c4d5e6f by "agent-b")`.
    fn who(&self, branch: &Branch, migration: &Migration) -> anyhow::Result<String> {
        if self.is_about_the_past {
            return Ok(String::new());
        }
        Ok(format!(
            " ({})",
            blame(self.branches.repository, branch.tip, bytes(&migration.path).as_bstr())?
        ))
    }

    fn describe_edits(&self, trunk: &Branch, edits: &[Rc<Migration>]) -> anyhow::Result<String> {
        let name = trunk.short_name();
        Ok(match edits {
            [only] => {
                let who = self.who(trunk, only)?;
                format!(
                    "{} has landed on {name}{who}, and this would edit, rename or remove it",
                    only.path
                )
            }
            _ => format!(
                "{} migrations have landed on {name}, and this would edit, rename or remove them: {}",
                edits.len(),
                listed(&Vec::from_iter(edits.iter().map(|landed| &landed.path)), NAMED),
            ),
        })
    }

    fn describe(
        &self,
        landing: &Landing,
        objection: Objection<'_>,
        own_branch: Option<&Resource>,
    ) -> anyhow::Result<String> {
        let (case, ours, cause) = match objection {
            Objection::Rival(case, (ours, claim)) => {
                let (owner, theirs) = (claim.branch.short_name(), &claim.migration);
                let cause = format!(
                    "{} has the number {}, which {owner} already has as {}{}",
                    ours.path,
                    ours.number(),
                    theirs.name(),
                    self.who(&claim.branch, theirs)?,
                );
                (case, ours, cause)
            }
            Objection::Fault(case, fault) => {
                let ours = case.own_part_of(fault).unwrap_or(&fault.migrations[0]);
                (case, ours, self.describe_fault(&landing.trunk, case, fault, ours)?)
            }
            Objection::Edit(_, landed) => {
                return self.describe_edits(&landing.trunk, std::slice::from_ref(landed));
            }
        };
        if self.is_about_the_past
            || matches!(objection, Objection::Fault(_, Fault { kind: Kind::Copy, .. }))
        {
            return Ok(cause);
        }
        let renumbering = self.renumbering(landing, case, own_branch)?;
        let number =
            renumbering.into_iter().find(|it| Rc::ptr_eq(&it.migration, ours)).map(|it| it.number);
        Ok(number
            .map_or(cause.clone(), |number| format!("{cause}; the next free number is {number}")))
    }

    fn describe_fault(
        &self,
        trunk: &Branch,
        case: &Case<'_>,
        fault: &Fault,
        ours: &Rc<Migration>,
    ) -> anyhow::Result<String> {
        let (path, tool, all) = (&ours.path, case.outcome.rule.tool, &fault.migrations);
        let theirs = all.iter().find(|other| !Rc::ptr_eq(other, ours)).unwrap_or(ours);
        // A name alone may not tell two folders' migrations apart.
        let mut other =
            if theirs.name() == ours.name() { &theirs.path } else { theirs.name() }.to_owned();
        let mut owner = "this work";
        if !case.outcome.is_own(theirs) && all.len() > 1 {
            (owner, other) = (trunk.short_name(), format!("{other}{}", self.who(trunk, theirs)?));
        }
        let about = last_segment(&fault.about);
        Ok(match fault.kind {
            Kind::SameVersion if ours.number().is_empty() => {
                format!("{path} has a version which {owner} already has in {other}")
            }
            Kind::SameVersion => format!(
                "{path} has the number {}, which {owner} already has as {other}",
                ours.number()
            ),
            Kind::SameId => format!("{path} goes by {about}, which {owner} already has as {other}"),
            Kind::SameLabel => {
                format!("{path} uses the name {about}, which {owner} already has in {other}")
            }
            Kind::Late => format!(
                "{path} comes before what {owner} already has, {other}, so {tool} would fail or skip it"
            ),
            Kind::Copy => format!(
                "{path} repeats what {owner} already has as {other}, so {tool} would run that twice; if that is \
                 meant, give yours another title"
            ),
            Kind::Heads => format!(
                "{path} does not follow what {owner} has, {other}, so {tool} would find {} heads",
                all.len()
            ),
            Kind::Missing => {
                format!("{path} names {about}, which {} would not have", trunk.short_name())
            }
            Kind::Cycle => format!("{path} would wait for itself, by a cycle among {}", names(all)),
            Kind::Flaw(flaw) => format!("{path} {flaw}"),
        })
    }
}
