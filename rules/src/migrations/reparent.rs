//! Puts the work's own migrations of a chain in one line after the trunk's head.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use gix::bstr::ByteSlice;

use super::chain::Chain;
use super::fault::Kind;
use super::fix::Step;
use super::outcome::Outcome;
use super::sequence::{Link, Migration, Node, Sequence, last_segment, parent_of};
use super::source::Source;

/// A longer run of digits is a hash or a time.
const COUNTER_DIGITS: usize = 6;

/// One of the work's migrations, and what is to become of it.
struct Moved<'m> {
    migration: &'m Migration,
    node: &'m Node,
    id: String,
    /// What it is to follow. `None` leaves its parents as they are.
    parent: Option<String>,
}

/// The digits that a name like `0002_x` starts with.
fn counter(name: &str) -> Option<&str> {
    let digits = name.split('_').next().filter(|it| (1..=COUNTER_DIGITS).contains(&it.len()))?;
    digits.bytes().all(|byte| byte.is_ascii_digit()).then_some(digits)
}

/// `id`, with the number after that of `parent`, if both have one. A squash counts as the last that it replaces.
fn numbered_after(id: &str, parent: &str) -> Option<String> {
    let (name, theirs) = (last_segment(id), last_segment(parent));
    let last =
        theirs.rsplit_once("_squashed_").and_then(|(_, last)| counter(last)).or(counter(theirs))?;
    let (number, width) = (last.parse::<u32>().ok()? + 1, counter(name)?.len());
    Some(format!("{}{number:0width$}{}", &id[..id.len() - name.len()], &name[width..]))
}

/// The head of the trunk that `first` is to follow. Of several, it is the one that grew from its parent.
fn head_for(landed: &Chain<'_>, line: &str, first: &Node) -> Result<Option<String>, String> {
    let mut heads: Vec<&Rc<Migration>> = landed.heads().remove(line).unwrap_or_default();
    if heads.len() > 1 {
        let parents: Vec<&Rc<Migration>> =
            first.parents.iter().filter_map(|it| landed.find(&it.id)).collect();
        heads.retain(|head| {
            let ancestry = head.node.iter().flat_map(|node| landed.ancestry(&node.id.id));
            ancestry
                .into_iter()
                .any(|ancestor| parents.iter().any(|parent| Rc::ptr_eq(parent, ancestor)))
        });
        if heads.len() != 1 {
            return Err("The trunk has several heads, so choose the one to follow by hand.".into());
        }
    }
    Ok(heads.first().and_then(|head| Some(head.node.as_ref()?.id.id.clone())))
}

/// The work's own migrations in the lines that are at fault, by line and with parents first.
fn at_fault<'o>(
    outcome: &'o Outcome<'_>,
    own: &'o Sequence,
) -> Vec<(&'o str, Vec<&'o Rc<Migration>>)> {
    let (chain, own_chain) = (Chain::of(&outcome.after), Chain::of(own));
    let order: Vec<&Rc<Migration>> =
        own_chain.lines().into_values().flatten().map(|(it, _)| it).collect();
    // A parent that is missing in another folder is no reason to move.
    let is_at_fault = |migration: &Rc<Migration>| {
        outcome.faults.iter().any(|fault| {
            (fault.kind != Kind::Missing || migration.parents().any(|id| id == fault.about))
                && fault.migrations.iter().any(|it| Rc::ptr_eq(it, migration))
        })
    };
    let mut lines: Vec<(&str, Vec<&Rc<Migration>>)> = Vec::new();
    for (name, line) in chain.lines() {
        let is_in_it = |own: &&Rc<Migration>| {
            own.line.as_deref() == Some(name) || line.iter().any(|(it, _)| Rc::ptr_eq(it, own))
        };
        let members: Vec<&Rc<Migration>> = order.iter().copied().filter(is_in_it).collect();
        if members.iter().copied().any(is_at_fault)
            || outcome.faults.iter().any(|it| it.kind == Kind::Heads && it.about == name)
        {
            lines.push((name, members));
        }
    }
    lines
}

/// An error says what to do by hand.
pub(super) fn steps(
    source: &Source<'_>,
    outcome: &Outcome<'_>,
) -> anyhow::Result<Result<Vec<Step>, String>> {
    let own = Sequence::new(outcome.own.clone());
    let (landed, merged) = (Chain::of(&outcome.before), Chain::of(&outcome.after));
    let mut moved: Vec<Moved<'_>> = Vec::new();
    for (line, members) in at_fault(outcome, &own) {
        let mut head: Option<String> = None;
        for (position, migration) in members.into_iter().enumerate() {
            let Some(node) = &migration.node else { continue };
            if !node.replaces.is_empty() {
                return Ok(Err(format!(
                    "Take {} out, run this again, and then squash anew.",
                    migration.path
                )));
            } else if position == 0 {
                head = match head_for(&landed, line, node) {
                    Ok(head) => head,
                    Err(advice) => return Ok(Err(advice)),
                };
            }
            let id = head.as_deref().and_then(|head| numbered_after(&node.id.id, head));
            let id = id.unwrap_or_else(|| node.id.id.clone());
            if landed.find(&id).is_some() {
                return Ok(Err(format!(
                    "Give {} an id of its own, and run this again.",
                    migration.path
                )));
            }
            moved.push(Moved { migration, node, parent: head.replace(id.clone()), id });
        }
    }
    // The work's other migrations stay where they are, but may name those that move.
    for migration in &own.migrations {
        if let Some(node) = &migration.node
            && moved.iter().all(|it| !std::ptr::eq(it.node, node))
        {
            moved.push(Moved { migration, node, id: node.id.id.clone(), parent: None });
        }
    }
    let mut new_ids: HashMap<&str, &str> =
        moved.iter().map(|it| (&*it.node.id.id, &*it.id)).collect();
    for missing in outcome.faults.iter().filter(|fault| fault.kind == Kind::Missing) {
        new_ids.extend(
            successor(&outcome.before, &missing.about).map(|id| (missing.about.as_str(), id)),
        );
    }
    let mut steps: Vec<Step> = Vec::new();
    for one in &moved {
        let Some(Ok(text)) = one.migration.content.map(|id| source.text(id)).transpose()? else {
            continue;
        };
        let edits = one.edits(&new_ids, |id| merged.find(id).is_some());
        let new_text = with_new_imports(edited(text.clone(), edits), &moved);
        if new_text != text || one.id != one.node.id.id {
            steps.push(one.step(new_text));
        }
    }
    Ok(Ok(steps))
}

/// What the trunk now calls a migration that it has given another number.
fn successor<'s>(landed: &'s Sequence, id: &str) -> Option<&'s str> {
    let title = |id: &str| {
        Some((
            parent_of(id).to_owned(),
            last_segment(id).strip_prefix(counter(last_segment(id))?)?.to_owned(),
        ))
    };
    let ids = landed.migrations.iter().flat_map(|it| &it.node).map(|node| node.id.id.as_str());
    ids.filter(|other| title(other).is_some()).rfind(|other| title(other) == title(id))
}

impl Moved<'_> {
    /// The parts of its file to replace, and with what.
    fn edits(
        &self,
        new_ids: &HashMap<&str, &str>,
        exists: impl Fn(&str) -> bool,
    ) -> Vec<(Range<usize>, String)> {
        let renamed = |link: &Link| {
            new_ids.get(link.id.as_str()).map_or(link.id.clone(), |id| (*id).to_owned())
        };
        let Node { id, parents, needs, children, needed_by, vacancy, .. } = self.node;
        let mut targets: Vec<(&Link, String)> =
            parents.iter().map(|link| (link, renamed(link))).collect();
        let mut edits: Vec<(Range<usize>, String)> = Vec::new();
        if let Some(parent) = &self.parent {
            // Its other parents come before that one by now, so they may stay.
            let has_it = targets.iter().any(|(_, target)| target == parent);
            for (position, (link, target)) in targets.iter_mut().enumerate() {
                if (position == 0 && !has_it) || !exists(&link.id) {
                    target.clone_from(parent);
                }
            }
            let filled = |(at, start, end): &(Range<usize>, String, &str)| {
                (at.clone(), format!("{start}{}{end}", last_segment(parent)))
            };
            edits.extend(vacancy.as_ref().map(filled));
        }
        let others = needs.iter().chain(children).chain(needed_by);
        targets.extend(others.map(|link| (link, renamed(link))).chain([(id, self.id.clone())]));
        targets.retain(|(link, target)| link.id != *target && !link.at.is_empty());
        edits.extend(
            targets
                .into_iter()
                .map(|(link, target)| (link.at.clone(), last_segment(&target).to_owned())),
        );
        edits
    }

    fn step(&self, text: Vec<u8>) -> Step {
        let (from, old) = (&self.migration.path, last_segment(&self.node.id.id));
        let rest = self.migration.name().strip_prefix(old);
        let to = rest.map_or(from.clone(), |rest| {
            format!("{}/{}{rest}", parent_of(from), last_segment(&self.id))
        });
        let follows = self.parent.as_deref().map(|parent| last_segment(parent).to_owned());
        Step::Move { from: from.clone(), to, text: Some(text), follows }
    }
}

fn edited(mut text: Vec<u8>, mut edits: Vec<(Range<usize>, String)>) -> Vec<u8> {
    edits.sort_by_key(|(at, _)| std::cmp::Reverse(at.start));
    let mut replaced: Vec<(Vec<u8>, String)> = Vec::new();
    for (at, new) in edits {
        replaced.push((text.splice(at, new.bytes()).collect(), new));
    }
    // Alembic's template says the same again in words.
    for (old, new) in replaced {
        for heading in ["Revises: ", "Revision ID: "] {
            text = text.replacen([heading.as_bytes(), &old].concat(), [heading, &new].concat(), 1);
        }
    }
    text
}

/// One Django migration may import another by the name of its module. The last to move is renamed
/// first, since the one before it may take its name.
fn with_new_imports(mut text: Vec<u8>, moved: &[Moved<'_>]) -> Vec<u8> {
    let module = |id: &str| {
        Vec::from_iter(id.rsplit('/').take(3)).into_iter().rev().collect::<Vec<&str>>().join(".")
    };
    for one in moved.iter().rev().filter(|one| one.id != one.node.id.id && one.id.contains('/')) {
        for quote in ["\"", "'"] {
            text = text.replace(module(&one.node.id.id) + quote, module(&one.id) + quote);
        }
    }
    text
}
