//! Wires a harness into a work tree by merging into its files, and takes that out again.

use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use fence_common::{Refusal, disk};
use serde_json::json;

use super::copies;
use super::edits::{COPY_FIRST, PROGRAM};
use crate::git::{WorkTree, resolved};
use crate::harness::adapters::interface::{Harness, SetupFile};
use crate::harness::adapters::{ALL, named};
use crate::ops::files;
use crate::ops::report::{self, Report};
use crate::session::config::Config;
use crate::session::home::{CLIENT, Home, folder_named_by, on_the_path};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(choices()))]
    harness: String,
    /// Take it all out again
    #[arg(long, alias = "uninstall")]
    undo: bool,
    /// Also let the harness run `git fence` unasked, and outside its sandbox. This prints each rule,
    /// and never covers `run` or `db run`
    #[arg(long, conflicts_with = "undo")]
    allow: bool,
}

fn choices() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|harness| !harness.setup_files().is_empty()).map(|harness| harness.name())
}

fn hooks_of(tree: &WorkTree, harness: &dyn Harness) -> String {
    let hooks = harness.setup_files().first();
    hooks.and_then(|it| std::fs::read_to_string(tree.top.join(it.path)).ok()).unwrap_or_default()
}

/// Whether the harness's files in this work tree run our hook.
pub fn is_wired(tree: &WorkTree, harness: &dyn Harness) -> bool {
    hooks_of(tree, harness).contains(&format!("{PROGRAM} harness {}", harness.name()))
}

/// The hooks of an earlier release look only on the PATH.
pub fn finds_its_program(tree: &WorkTree, harness: &dyn Harness) -> bool {
    let looks_for_the_copy = hooks_of(tree, harness).replace('\\', "").contains(COPY_FIRST);
    let has_a_copy = Home::of_the_user().is_ok_and(|home| home.program(CLIENT).is_file());
    (looks_for_the_copy && has_a_copy) || on_the_path(CLIENT).is_some()
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    let harness = named(&args.harness).context("there is no such harness")?;
    let permissions = harness.permission_files();
    let mut files: Vec<SetupFile> = harness.setup_files().to_vec();
    if args.undo {
        files.retain(|file| !is_needed_by_another(tree, harness, file));
    }
    if args.allow || args.undo {
        files.extend(permissions.iter().map(|(file, _)| *file));
    }
    // Every file is worked out before any is written, so that a broken one changes nothing.
    let edits = edits(tree, &files, args.undo)?;
    for Edit { path, after, .. } in &edits {
        save(tree, path, after).with_context(|| format!("cannot write {path}"))?;
    }
    let changed: Vec<&str> = edits.iter().map(|edit| edit.path).collect();
    let mut lines = vec![if changed.is_empty() {
        "Nothing to change.".to_owned()
    } else {
        format!("Changed {}.", changed.join(", "))
    }];
    let mut allowed: Vec<&String> = Vec::new();
    if args.allow {
        for (file, rules) in permissions.iter().filter(|(_, rules)| !rules.is_empty()) {
            lines.push(format!("Allowed, in {}:", file.path));
            lines.extend(rules.iter().map(|rule| format!("  {rule}")));
            allowed.extend(rules);
        }
        if permissions.is_empty() {
            lines.push(format!("There are no rules to add for {}.", harness.name()));
        }
    } else if !args.undo && !permissions.is_empty() {
        lines.push(format!(
            "No permission was given. Unless the harness may run `git fence` unasked and outside \
             its sandbox, an agent cannot push by itself: `git fence setup {} --allow` lets it.",
            harness.name()
        ));
    }
    if !args.undo {
        lines.push(match copy_the_programs(tree) {
            Ok(home) => format!(
                "Start a new session. Its hooks run {}. For the agent's own commands, that folder or \
                 another with {PROGRAM} must be on its PATH.",
                home.program(CLIENT).display()
            ),
            Err(error) => format!(
                "Start a new session, with {PROGRAM} on its PATH. No copy was made for its hooks: {}",
                report::describe(&error).replace('\n', " ")
            ),
        });
        lines.extend(harness.setup_note().map(str::to_owned));
    }
    Ok(Report::new(json!({"changed": changed, "allowed": allowed}), lines))
}

fn copy_the_programs(tree: &WorkTree) -> anyhow::Result<Home> {
    let home = Home::of_the_user()?;
    copies::make_for_setup(&home, Config::read(tree, None)?.has_the_local_issuer())?;
    Ok(home)
}

/// Several harnesses read `AGENTS.md` and `.mcp.json`, and `CLAUDE.md` may be a link to the first.
fn is_needed_by_another(tree: &WorkTree, harness: &dyn Harness, file: &SetupFile) -> bool {
    let place = |file: &SetupFile| resolved(&tree.top.join(file.path));
    let others = ALL.iter().filter(|other| other.name() != harness.name());
    let mut needed = others.filter(|other| is_wired(tree, **other)).flat_map(|h| h.setup_files());
    needed.any(|other| place(other) == place(file))
}

struct Edit {
    path: &'static str,
    before: String,
    after: String,
}

/// One for each file that changes, however many of `files` name it.
fn edits(tree: &WorkTree, files: &[SetupFile], undo: bool) -> anyhow::Result<Vec<Edit>> {
    let mut edits: Vec<Edit> = Vec::new();
    for file in files {
        let invalid = |problem: String| {
            Refusal::invalid(file.path, problem).with_remedy("Nothing was changed.")
        };
        let index = match edits.iter().position(|edit| edit.path == file.path) {
            Some(index) => index,
            None => {
                let (base, name) = place(tree, file.path)?;
                let content = files::read(&base.join(name))?.unwrap_or_default();
                let before = String::from_utf8(content).map_err(|e| invalid(e.to_string()))?;
                edits.push(Edit { path: file.path, after: before.clone(), before });
                edits.len() - 1
            }
        };
        let after = (file.edit)(&edits[index].after, undo);
        edits[index].after = after.map_err(|error| invalid(format!("{error:#}")))?;
    }
    edits.retain(|edit| edit.after != edit.before);
    Ok(edits)
}

/// The folder that a file's path starts from, and the rest.
fn place<'p>(tree: &WorkTree, path: &'p str) -> Result<(PathBuf, &'p str), Refusal> {
    match path.strip_prefix("~/") {
        Some(rest) => Ok((folder_named_by("", "")?, rest)),
        None => Ok((tree.top.clone(), path)),
    }
}

fn save(tree: &WorkTree, path: &str, text: &str) -> anyhow::Result<()> {
    let (base, name) = place(tree, path)?;
    let path = base.join(name);
    if text.is_empty() && !path.is_symlink() {
        std::fs::remove_file(&path)?;
        // Only a folder that is now empty goes.
        for folder in Path::new(name).ancestors().skip(1).filter(|folder| *folder != Path::new(""))
        {
            let _ = std::fs::remove_dir(base.join(folder));
        }
        return Ok(());
    }
    std::fs::create_dir_all(disk::parent_of(&path))?;
    Ok(disk::replace_keeping_mode(&resolved(&path), text.as_bytes())?)
}
