//! A branch that is stacked on another still has that one's migrations, after they have landed under
//! other numbers or parents. If those were moved, they would run twice.

use std::rc::Rc;

use gix::bstr::ByteSlice;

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
    let mut found: Vec<Namesake<'o>> = Vec::new();
    for ours in &outcome.own {
        let is_named_so =
            |landed: &&Rc<Migration>| landed.title() == ours.title() && landed.line == ours.line;
        for landed in outcome.before.migrations.iter().filter(is_named_so) {
            if source.repository.entry(landing.base(), bytes(&landed.path).as_bstr())?.is_none() {
                let gists = (gist(source, ours)?, gist(source, landed)?);
                let is_a_copy =
                    ours.content == landed.content || (!gists.0.is_empty() && gists.0 == gists.1);
                found.push(Namesake { ours, landed, is_a_copy });
                if is_a_copy {
                    break;
                }
            }
        }
    }
    Ok(found)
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
