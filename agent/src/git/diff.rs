//! Missed changes as a diff, short enough for a model to read.

use fence_common::limits::{DIFF_BYTES, SHOWN_ENTRIES};
use fence_common::text::{clipped, counted, first_line, listed};

use super::missed::Missed;
use super::work_tree::{WorkTree, short_id};

const FILES_NAMED: usize = 5;
/// A generated file can be one endless line.
const LINE_BYTES: usize = 300;

/// `main changed db/0042.sql (commit 1a2b3c4d5e6f by "agent-b")`.
pub fn heading(missed: &Missed) -> String {
    let mut files = listed(&missed.files[..missed.files.len().min(FILES_NAMED)], FILES_NAMED);
    if missed.file_count > FILES_NAMED {
        files += &format!(" and {} more", missed.file_count - FILES_NAMED);
    }
    let Missed { branch, commit, author, .. } = missed;
    format!("{branch} changed {files} (commit {} by {author:?})", short_id(commit))
}

/// Each change gets an equal share of what the ones before it have left of the limit.
pub fn lines(tree: &WorkTree, changes: &[Missed]) -> Vec<String> {
    let shown = &changes[..changes.len().min(SHOWN_ENTRIES)];
    let mut lines: Vec<String> = Vec::new();
    let mut bytes_left = DIFF_BYTES;
    for (index, missed) in shown.iter().enumerate() {
        let one = lines_of(tree, missed, bytes_left / (shown.len() - index));
        bytes_left = bytes_left.saturating_sub(one.iter().map(String::len).sum());
        lines.extend(one);
    }
    if let Some(first) = changes.get(shown.len()) {
        lines.push(format!(
            "And {}. To read them: git log -p --remotes --not HEAD -- {}",
            counted(changes.len() - shown.len(), "more change", "more changes"),
            quoted(first.path.as_str()),
        ));
    }
    lines
}

fn lines_of(tree: &WorkTree, missed: &Missed, mut bytes_left: usize) -> Vec<String> {
    let Missed { path, from, to, files, file_count, .. } = missed;
    let mut arguments = vec!["-c", "core.quotePath=false", "diff", "--no-color", "--no-renames"];
    arguments.extend(["--no-ext-diff", "--no-textconv", from, to, "--"]);
    if files.len() == *file_count {
        arguments.extend(files.iter().map(String::as_str));
    } else {
        arguments.push(path.as_str());
    }
    let mut lines = vec![format!("{}:", heading(missed))];
    let diff = tree
        .output(&arguments)
        .unwrap_or_else(|error| format!("(The diff cannot be made: {})", first_line(&error)));
    let mut is_cut = false;
    for line in diff.lines().filter(|line| !line.starts_with("index ")) {
        let kept = clipped(line, LINE_BYTES).replace('\t', "    ");
        is_cut |= line.len() > LINE_BYTES || kept.len() > bytes_left;
        let Some(rest) = bytes_left.checked_sub(kept.len()) else { break };
        bytes_left = rest;
        lines.push(format!("  {kept}"));
    }
    if is_cut {
        let (from, to) = (short_id(from), short_id(to));
        let path = quoted(&format!(":/{path}"));
        lines.push(format!("That is cut short. To read it all: git diff {from} {to} -- {path}"));
    }
    lines
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}
