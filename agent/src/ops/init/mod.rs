//! Writes the rules file, or adds to it what the repository has gained since.

mod find;

use anyhow::Context;
use fence_common::{Code, Refusal, disk};
use fence_rules::file::{self, NAME};
use fence_rules::patterns::PathPattern;
use serde_json::json;
use toml_edit::{Array, DocumentMut, value};

use super::report::Report;
use crate::git::WorkTree;
use crate::git::snapshot::rules_in_work_tree;

const NEW_FILE: &str = "\
# How agents take turns in this repository. `git fence init` adds to this file and removes nothing.
#   guard-path     A push that changes one of these needs a grant on it.
#   guard-numbers  No two migrations in one of these folders may have the same number.
#   guard-serial   Changes to one of these must be made one after another. They need a grant too.
#   guard-history  Not even a grant lets an agent drop someone else's commits.
#   never-rivals   Nobody must review these branches, or wait for them, until they are merged.
version = 2
guard-history = true
never-rivals = [\"dependabot/*\", \"renovate/*\"]
";

pub fn run(tree: &WorkTree) -> anyhow::Result<Report> {
    let path = tree.top.join(NAME);
    let existing = rules_in_work_tree(tree)?;
    let text =
        if existing.is_some() { std::fs::read_to_string(&path)? } else { NEW_FILE.to_owned() };
    let mut document: DocumentMut = text.parse()?;
    let files = tree.output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let found = find::among(files.split_terminator('\0'));

    let rules = existing.clone().unwrap_or_default();
    let mut added: Vec<(&str, String)> = Vec::new();
    let mut want = |key: &'static str, paths: &[String], have: Vec<&PathPattern>| {
        let is_covered = |path: &&String| {
            have.iter().any(|rule| rule.match_around(path.as_str().into()).is_some())
        };
        added.extend(paths.iter().filter(|path| !is_covered(path)).map(|path| (key, path.clone())));
    };
    let need_a_grant = [&found.numbered[..], &found.lock_files].concat();
    want("guard-path", &need_a_grant, rules.token_paths().collect());
    want("guard-numbers", &found.numbered, rules.guard_numbers.iter().collect());
    want("guard-serial", &found.chained, rules.guard_serial.iter().collect());
    for (key, path) in &added {
        let list = document.entry(key).or_insert(value(Array::new()));
        list.as_array_mut().with_context(|| format!("{key} is not a list"))?.push(path);
    }

    let mut lines: Vec<String> =
        added.iter().map(|(key, path)| format!("  {key:<14} {path}")).collect();
    if existing.is_some() && added.is_empty() {
        lines.push(format!("{NAME} already covers every migration folder and lock file here."));
    } else {
        let text = document.to_string();
        file::parse(text.as_bytes()).map_err(|problem| {
            Refusal::new(
                Code::Invalid,
                format!("nothing was written, because in the new {problem}"),
            )
            .with_remedy("Write the file by hand, with globs such as **/migrations.")
        })?;
        disk::replace_keeping_mode(&path, text.as_bytes())
            .with_context(|| format!("cannot write {NAME}"))?;
        lines.insert(
            0,
            format!("{} {NAME}.", if existing.is_some() { "Added to" } else { "Wrote" }),
        );
        if added.is_empty() {
            lines.push(
                "No migration folder or lock file was found. Add your own paths to it.".into(),
            );
        }
        lines.push(
            "Commit it to the default branch. A server enforces it if its hook was installed with --repo-rules."
                .into(),
        );
    }
    let added: Vec<serde_json::Value> =
        added.iter().map(|(key, path)| json!({"rule": key, "path": path})).collect();
    Ok(Report::new(json!({"file": NAME, "added": added}), lines))
}
