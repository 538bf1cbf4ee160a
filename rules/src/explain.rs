//! What the rules compare, for a reader who wants to know why a verdict was given.

use fence_common::limits::SHOWN_ENTRIES;
use fence_common::text::listed;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use crate::branches::{Branch, Branches};
use crate::paths::{self, moves_a_trunk};
use crate::repo::{Changes, Update, branch_name};

const FILES_NAMED: usize = 10;

fn short(id: Option<ObjectId>) -> String {
    id.map_or("nothing".to_owned(), |id| id.to_hex_with_len(12).to_string())
}

fn at(branch: &Branch) -> String {
    format!("{} at {}", branch.short_name(), short(Some(branch.tip)))
}

fn or_none(items: &[String], shown: usize) -> String {
    if items.is_empty() { "none".to_owned() } else { listed(items, shown) }
}

/// Each file, after `+` if it is new, `-` if it is gone, and otherwise `~`.
fn described(changes: &Changes) -> String {
    let sign = |before: bool, after: bool| {
        if !before {
            '+'
        } else if !after {
            '-'
        } else {
            '~'
        }
    };
    let files = changes
        .iter()
        .map(|(file, it)| format!("{}{file}", sign(it.before.is_some(), it.after.is_some())));
    or_none(&Vec::from_iter(files), FILES_NAMED)
}

/// Lines on the rules, the trunks, and what each of `updates` and its rivals change under each guarded path.
pub fn compared(branches: &Branches<'_>, updates: &[&Update]) -> Vec<String> {
    let mut lines = vec![
        format!("Rules: {}.", or_none(&branches.rules().entries(), usize::MAX)),
        format!(
            "Trunks: {}.",
            or_none(&Vec::from_iter(branches.trunks.iter().map(at)), SHOWN_ENTRIES)
        ),
    ];
    for update in updates.iter().take(SHOWN_ENTRIES) {
        if let Err(error) = describe(branches, update, &mut lines) {
            lines.push(format!("  The rest cannot be read: {error:#}."));
        }
    }
    lines
}

fn describe(
    branches: &Branches<'_>,
    update: &Update,
    lines: &mut Vec<String>,
) -> anyhow::Result<()> {
    let (repository, name) = (branches.repository, branch_name(&update.name));
    let title = name.unwrap_or(update.name.as_str());
    lines.push(format!("{title}: from {} to {}.", short(update.old), short(update.new)));
    let (Some(new), Some(_)) = (update.new, name) else { return Ok(()) };
    if let Some(old) = update.old {
        let dropped =
            repository.commits_beyond(vec![new], old)?.into_iter().rev().map(|id| short(Some(id)));
        lines.push(format!(
            "  Commits that leave it: {}.",
            or_none(&Vec::from_iter(dropped), FILES_NAMED)
        ));
    }
    let (mut base, mut trunks) = (update.old, Vec::<Branch>::new());
    if !moves_a_trunk(branches, update) {
        let fork = branches.fork(new)?;
        (base, trunks) = (fork.base(), fork.trunks.clone());
        let names = Vec::from_iter(trunks.iter().map(|trunk| trunk.short_name().to_owned()));
        lines.push(format!(
            "  Merge base with {}: {}.",
            or_none(&names, SHOWN_ENTRIES),
            short(base)
        ));
    }
    let changed = paths::differing(repository, branches.rules().all_paths(), base, update.new)?;
    lines.extend(
        changed.is_empty().then(|| "  It changes no path that a rule is about.".to_owned()),
    );
    for path in changed.iter().take(SHOWN_ENTRIES).map(|path| path.as_bstr()) {
        lines.push(format!(
            "  Its changes to {path}: {}.",
            described(&repository.changed_files(base, update.new, path)?)
        ));
        for trunk in trunks.iter().take(SHOWN_ENTRIES) {
            let since = repository.changed_files(base, Some(trunk.tip), path)?;
            lines.push(format!(
                "    Those of {} since then: {}.",
                trunk.short_name(),
                described(&since)
            ));
        }
        let open = branches
            .open_under(path)?
            .into_iter()
            .filter(|(branch, _)| branch.name != update.name && branch.tip != new);
        for (branch, changes) in open.take(SHOWN_ENTRIES) {
            lines.push(format!("    Unmerged, in {}: {}.", at(&branch), described(&changes)));
        }
    }
    Ok(())
}
