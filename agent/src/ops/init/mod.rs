//! Writes the rules file, adds to it what the repository has gained since, or upgrades it.

mod draft;
mod find;

use anyhow::Context;
use draft::Draft;
use fence_common::limits::SHOWN_ENTRIES;
use fence_common::{Code, Refusal, disk};
use fence_rules::Rules;
use fence_rules::file::{self, NAME};
use fence_rules::migrations::discover::Found;
use fence_rules::migrations::{Paths, Rule, Tool};
use fence_rules::patterns::PathPattern;
pub use find::find;
use serde_json::json;
use toml_edit::value;

use super::report::Report;
use crate::git::WorkTree;
use crate::git::snapshot::rules_in_work_tree;

const NEW_FILE: &str = "\
# How agents take turns in this repository. `git fence init` adds to this file and removes nothing.
#   guard-history   Not even a grant lets an agent drop someone else's commits.
#   never-rivals    Nobody must review these branches, or wait for them, until they are merged.
#   guard-path      A push that changes one of these needs a grant on it.
#   [[migrations]]  The trunk never gets migrations that this tool would fail on, or skip.
version = 2
guard-history = true
never-rivals = [\"dependabot/*\", \"renovate/*\"]
";
const VERSION_2: &str = "Under version 2, `git fence push` acquires what it needs, the later of two rivals \
    gives way, and a trunk is rewound only by naming its tip. Upgrade every `git fence` and the hook first.";

#[derive(Debug, Default, clap::Args)]
pub struct Args {
    /// Convert the file to version 2, and give each folder of migrations its tool in place of
    /// guard-numbers and guard-serial
    #[arg(long)]
    pub upgrade: bool,
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    let (path, existing, found) = (tree.top.join(NAME), rules_in_work_tree(tree)?, find(tree)?);
    let text =
        if existing.is_some() { std::fs::read_to_string(&path)? } else { NEW_FILE.to_owned() };
    let (mut draft, mut rules) = (Draft::of(&text)?, parsed(&text)?);
    let was_version_1 = !rules.is_version_2;
    if args.upgrade {
        upgrade(&mut draft, &rules, &found)?;
        rules = parsed(&draft.document.to_string())?;
    }
    for rule in &found.rules {
        cover(&mut draft, &rules, rule, &found)?;
    }

    let mut lines: Vec<String> = Vec::new();
    if existing.is_some() && draft.lines.is_empty() {
        lines.push(format!("{NAME} already covers every folder of migrations here."));
    } else {
        let text = draft.document.to_string();
        rules = parsed(&text)?;
        disk::replace_keeping_mode(&path, text.as_bytes())
            .with_context(|| format!("cannot write {NAME}"))?;
        let verb = match (&existing, args.upgrade) {
            (None, _) => "Wrote",
            (_, true) => "Upgraded",
            (_, false) => "Added to",
        };
        lines.push(format!("{verb} {NAME}."));
        lines.extend(draft.lines.iter().cloned());
        lines.extend(draft.lines.is_empty().then(|| {
            "No folder of migrations was found. Add your own paths to the file's guard-path.".into()
        }));
        lines.extend((args.upgrade && was_version_1).then(|| VERSION_2.to_owned()));
        lines.extend(existing.is_none().then(|| {
            "Lock files are left out. To take turns on one, add it to guard-path.".into()
        }));
        lines.push("Commit it to the default branch. A server enforces it if its hook was installed with --repo-rules.".into());
    }
    let passed_over = found.passed_over.iter().take(SHOWN_ENTRIES);
    lines.extend(passed_over.map(|(folder, reason)| format!("Passed over {folder}: {reason}.")));
    if let Some(more @ 1..) = found.passed_over.len().checked_sub(SHOWN_ENTRIES) {
        lines.push(format!("Passed over {more} more, which --json lists."));
    }
    lines.extend(advice_to_upgrade(&rules, &found));
    let passed_over =
        found.passed_over.iter().map(|(path, reason)| json!({"path": path, "reason": reason}));
    let json = json!({"file": NAME, "added": draft.added, "removed": draft.removed, "passed_over": Vec::from_iter(passed_over)});
    Ok(Report::new(json, lines))
}

fn parsed(text: &str) -> Result<Rules, Refusal> {
    file::parse(text.as_bytes()).map_err(|problem| {
        Refusal::new(Code::Invalid, format!("nothing was written, because in the new {problem}"))
            .with_remedy("Write the file by hand, with globs such as **/migrations.")
    })
}

fn has<'p>(mut patterns: impl Iterator<Item = &'p PathPattern>, path: &str) -> bool {
    patterns.any(|pattern| pattern.match_around(path.into()).is_some())
}

/// The rules that judge a folder's names or its history, and know nothing of its tool.
fn without_a_tool(rules: &Rules) -> impl Iterator<Item = &PathPattern> {
    rules.guard_numbers.iter().chain(&rules.guard_serial)
}

/// A sentence for those whose folders have a known tool, but only `guard-numbers` or `guard-serial`.
pub fn advice_to_upgrade(rules: &Rules, found: &Found) -> Option<String> {
    let (folder, tool) = found
        .folders
        .iter()
        .find(|(folder, tool)| *tool != Tool::numbered() && has(without_a_tool(rules), folder))?;
    Some(format!(
        "{folder} belongs to {tool}, which guard-numbers and guard-serial do not know. To judge it as \
         {tool} would, run `git fence init --upgrade`."
    ))
}

/// Adds what `rules` lack of `rule`. A file of version 1 gets the nearest that it has.
fn cover(draft: &mut Draft, rules: &Rules, rule: &Rule, found: &Found) -> anyhow::Result<()> {
    let paths: Vec<String> = rule.patterns().iter().map(ToString::to_string).collect();
    let is_judged = |path: &String| {
        let has_its_tool = |other: &Rule| {
            other.tool == rule.tool || other.patterns().iter().all(|it| it.literal().is_some())
        };
        rules
            .migrations
            .iter()
            .any(|other| other.covers(path.as_str().into()) && has_its_tool(other))
            || has(without_a_tool(rules), path)
    };
    // A team may have listed its folders where we would write a glob, or left one out on purpose.
    let mut folders = found
        .folders
        .iter()
        .map(|(it, _)| it)
        .filter(|it| rule.covers(it.as_str().into()))
        .peekable();
    let is_left_out =
        |path: &String| rules.migrations.iter().any(|other| has(other.except.iter(), path));
    let is_covered =
        folders.peek().is_some() && folders.all(|folder| is_judged(folder) || is_left_out(folder));
    if is_covered || paths.iter().any(is_judged) || !(rules.is_version_2 || rule.tool.is_run) {
        return Ok(());
    }
    let needs_serial = !rules.is_version_2 && rule.tool.name == "alembic";
    for path in &paths {
        if rule.tool.is_run && !needs_serial && !has(rules.token_paths(), path) {
            draft.add("guard-path", path)?;
        }
        if !rules.is_version_2 {
            draft.add(if needs_serial { "guard-serial" } else { "guard-numbers" }, path)?;
        }
    }
    if rules.is_version_2 { draft.add_migrations(rule) } else { Ok(()) }
}

/// Takes out what `[[migrations]]` does better. Those are then added as for any folder that is not covered.
fn upgrade(draft: &mut Draft, rules: &Rules, found: &Found) -> anyhow::Result<()> {
    if !rules.is_version_2 {
        let decor = draft.document["version"].as_value().map(|old| old.decor().clone());
        draft.document["version"] = value(2);
        if let Some((new, decor)) = draft.document["version"].as_value_mut().zip(decor) {
            *new.decor_mut() = decor;
        }
        draft.lines.push(format!("  {:<14} 2", "version"));
        for bots in ["dependabot/*", "renovate/*"] {
            draft.add("never-rivals", bots)?;
        }
    }
    let is_found = |pattern: &PathPattern| {
        found
            .folders
            .iter()
            .any(|(folder, _)| pattern.match_around(folder.as_str().into()).is_some())
    };
    for pattern in &rules.guard_numbers {
        draft.remove("guard-numbers", pattern);
        if !is_found(pattern) {
            draft.add_migrations(&Rule::new(Tool::numbered(), Paths::Each(pattern.clone())))?;
        }
    }
    // A folder that only holds one of migrations may have other files that cannot be merged.
    let is_one = |pattern: &&PathPattern| {
        found.folders.iter().any(|(folder, _)| {
            pattern.match_around(folder.as_str().into()) == Some(folder.as_str().into())
        })
    };
    rules
        .guard_serial
        .iter()
        .filter(is_one)
        .for_each(|pattern| draft.remove("guard-serial", pattern));
    Ok(())
}
