//! Wires a harness into a work tree by merging into its files, and takes that out again.

use std::path::Path;

use anyhow::Context;
use clap::builder::PossibleValuesParser;
use fence_common::{Refusal, disk};
use serde_json::json;

use super::interface::{Harness, SetupFile};
use super::wiring::{PROGRAM, hook_command};
use super::{ALL, named};
use crate::git::{WorkTree, resolved};
use crate::ops::files;
use crate::ops::report::Report;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[arg(value_parser = PossibleValuesParser::new(choices()))]
    harness: String,
    /// Take it all out again
    #[arg(long, alias = "uninstall")]
    undo: bool,
}

fn choices() -> impl Iterator<Item = &'static str> {
    ALL.iter().filter(|harness| !harness.setup_files().is_empty()).map(|harness| harness.name())
}

/// The harnesses whose files in this work tree run our hook.
pub fn wired(tree: &WorkTree) -> Vec<&'static str> {
    ALL.iter().filter(|harness| is_wired(tree, **harness)).map(|harness| harness.name()).collect()
}

fn is_wired(tree: &WorkTree, harness: &dyn Harness) -> bool {
    let Some(hooks) = harness.setup_files().first() else { return false };
    std::fs::read_to_string(tree.top.join(hooks.path))
        .is_ok_and(|text| text.contains(&hook_command(harness.name())))
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    let harness = named(&args.harness).context("there is no such harness")?;
    // Every file is worked out before any is written, so that a broken one changes nothing.
    let mut edits: Vec<(&str, String)> = Vec::new();
    for file in harness.setup_files() {
        let content = files::read(&tree.top.join(file.path))?.unwrap_or_default();
        let edited = edited(file, content, args.undo).map_err(|error| {
            Refusal::invalid(file.path, format!("{error:#}")).with_remedy("Nothing was changed.")
        })?;
        if let Some(text) = edited {
            edits.push((file.path, text));
        }
    }
    for (name, text) in &edits {
        save(&tree.top.join(name), text).with_context(|| format!("cannot write {name}"))?;
    }
    let changed: Vec<&str> = edits.iter().map(|(name, _)| *name).collect();
    let mut lines = vec![if changed.is_empty() {
        "Nothing to change.".to_owned()
    } else {
        format!("Changed {}.", changed.join(", "))
    }];
    if !args.undo {
        lines.push(format!("Start a new session, with {PROGRAM} on its PATH."));
        lines.extend(harness.setup_note().map(str::to_owned));
    }
    Ok(Report::new(json!({"changed": changed}), lines))
}

/// The file's new text, or `None` if it stays as it is.
fn edited(file: &SetupFile, content: Vec<u8>, undo: bool) -> anyhow::Result<Option<String>> {
    let before = String::from_utf8(content)?;
    let after = (file.edit)(&before, undo)?;
    Ok(if after == before { None } else { Some(after) })
}

fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = disk::parent_of(path);
    if text.is_empty() && !path.is_symlink() {
        std::fs::remove_file(path)?;
        let _ = std::fs::remove_dir(folder);
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    disk::replace_keeping_mode(&resolved(path), text.as_bytes())
}
