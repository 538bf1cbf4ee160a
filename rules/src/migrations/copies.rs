//! A branch that is stacked on another still has that one's migrations, after they have landed under
//! other numbers or parents. Or it lands first, and leaves that one with the copies. Either way, they
//! would run twice.

use std::rc::Rc;

use fence_common::limits::{IDLE_AFTER_DEFAULT, MENDED_MIGRATIONS};
use gix::bstr::ByteSlice;

use super::fault::{Fault, Kind};
use super::merge::Landing;
use super::outcome::Outcome;
use super::sequence::{Migration, last_segment};
use super::source::{Source, bytes};

/// One of the work's migrations, and one with its title that has landed since the work began.
pub(super) struct Namesake<'o> {
    pub ours: &'o Rc<Migration>,
    pub landed: &'o Rc<Migration>,
    /// Whether they say the same.
    pub is_a_copy: bool,
}

pub(super) fn namesakes<'o>(
    source: &Source<'_>,
    landing: &Landing,
    outcome: &'o Outcome<'_>,
) -> anyhow::Result<Vec<Namesake<'o>>> {
    let (repository, mut found) = (source.repository, Vec::<Namesake<'o>>::new());
    for ours in &outcome.own {
        let is_named_so =
            |landed: &&Rc<Migration>| landed.title() == ours.title() && landed.line == ours.line;
        for landed in outcome.before.migrations.iter().filter(is_named_so) {
            // A merge of the trunk moves the base, and not the commit that wrote ours.
            let written = repository.last_change(landing.tip, bytes(&ours.path).as_bstr())?;
            let lacks_it = |commit| {
                anyhow::Ok(repository.entry(commit, bytes(&landed.path).as_bstr())?.is_none())
            };
            let is_at_fault = |fault: &Fault| fault.kind == Kind::Copy && fault.about == ours.path;
            if lacks_it(landing.base())?
                || lacks_it(Some(written))?
                || outcome.faults.iter().any(is_at_fault)
            {
                let is_a_copy =
                    ours.content == landed.content || say_the_same(source, ours, landed)?;
                found.push(Namesake { ours, landed, is_a_copy });
                if is_a_copy {
                    break;
                }
            }
        }
    }
    Ok(found)
}

/// The copies that no other check would find, since they have good versions of their own. A squash does not
/// show when its work began. So a namesake counts if it has landed while a branch could still be open.
pub(super) fn faults(
    source: &Source<'_>,
    landing: &Landing,
    outcome: &Outcome<'_>,
) -> anyhow::Result<Vec<Fault>> {
    let (repository, mut faults) = (source.repository, Vec::<Fault>::new());
    let runs = |it: &&Rc<Migration>| {
        outcome.rule.tool.is_run
            && it.node.is_none()
            && it.version.as_ref().is_some_and(|version| !version.is_undo)
    };
    // With more, it is a new baseline or a move, and each would cost a pass over all that have landed.
    for ours in outcome.own.iter().filter(runs).take(MENDED_MIGRATIONS) {
        let title = ours.title();
        let is_named_so = |landed: &&Rc<Migration>| {
            let stays = || outcome.after.at(&landed.path).is_some();
            landed.path.ends_with(title)
                && landed.title() == title
                && landed.line == ours.line
                && landed.key() != ours.key()
                && stays()
        };
        if let Some(landed) =
            outcome.before.migrations.iter().filter(is_named_so).max_by_key(|it| it.key())
            && outcome
                .faults
                .iter()
                .flat_map(|fault| &fault.migrations)
                .all(|it| !Rc::ptr_eq(it, ours))
            && say_the_same(source, ours, landed)?
        {
            let came = repository.last_change(landing.trunk.tip, bytes(&landed.path).as_bstr())?;
            let age =
                repository.commit(landing.tip)?.time.saturating_sub(repository.commit(came)?.time);
            if age < IDLE_AFTER_DEFAULT.as_secs().cast_signed() {
                faults.push(Fault::of(Kind::Copy, &ours.path, [ours, landed]));
            }
        }
    }
    Ok(faults)
}

fn say_the_same(source: &Source<'_>, one: &Migration, other: &Migration) -> anyhow::Result<bool> {
    let ours = gist(source, one)?;
    Ok(!ours.is_empty() && ours == gist(source, other)?)
}

/// Its text, without the names that a move changes, without comments, and without what a formatter does.
fn gist(source: &Source<'_>, migration: &Migration) -> anyhow::Result<Vec<u8>> {
    let Some(Ok(text)) = migration.content.map(|id| source.text(id)).transpose()? else {
        return Ok(Vec::new());
    };
    let is_a_comment = |line: &&[u8]| {
        ["#", "--", "//"].iter().any(|start| line.trim_start().starts_with_str(start))
    };
    let mut text: Vec<u8> =
        text.lines().filter(|line| !is_a_comment(line)).flatten().copied().collect();
    let links = migration
        .node
        .iter()
        .flat_map(|node| node.parents.iter().chain(&node.needs).chain([&node.id]));
    let mut names: Vec<String> = links.map(|link| last_segment(&link.id).to_owned()).collect();
    if super::tools::is_a_class(migration.name()) {
        let number = migration.number().trim_start_matches('V');
        names.extend([migration.number().to_owned(), format!("\"{}\"", number.replace('_', "."))]);
    }
    for name in names.iter().filter(|name| !name.is_empty()) {
        text = text.replace(name, "");
    }
    text.retain(|byte| !byte.is_ascii_whitespace() && !b"\"',".contains(byte));
    Ok(text)
}
