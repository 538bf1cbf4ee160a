//! A titled list of files and commits, as `acquire` and `show` print it.

use std::collections::HashSet;

use fence_common::limits::SHOWN_ENTRIES;
use serde::Serialize;

use super::work_tree::short_id;

#[derive(Debug, Serialize)]
pub struct Commit {
    pub id: String,
    pub branch: String,
    pub author: String,
    pub time: String,
    pub subject: String,
    /// Like `A db/migrations/0042.sql`.
    pub changes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Section {
    pub title: String,
    pub entries: Vec<String>,
    pub commits: Vec<Commit>,
}

impl Section {
    pub fn listing(title: String, mut entries: Vec<String>) -> Self {
        // Migrations sort by number, so it is the last that matter.
        if let Some(earlier) =
            entries.len().checked_sub(SHOWN_ENTRIES).filter(|earlier| *earlier > 0)
        {
            entries.splice(..earlier, [format!("({earlier} earlier)")]);
        }
        Self { title, entries, commits: Vec::new() }
    }
}

/// A commit's files are listed once, however many sections it is in: the reader pays by the word.
pub fn lines(sections: &[Section]) -> Vec<String> {
    let (mut lines, mut shown): (Vec<String>, HashSet<(&String, &String)>) = Default::default();
    for Section { title, entries, commits } in sections {
        lines.push(format!(
            "{title}:{}",
            if entries.is_empty() && commits.is_empty() { " nothing" } else { "" }
        ));
        lines.extend(entries.iter().map(|entry| format!("  {entry}")));
        for Commit { id, branch, author, time, subject, changes } in commits {
            lines.push(format!("  {} on {branch}, by {author} at {time}: {subject}", short_id(id)));
            lines.extend(
                changes
                    .iter()
                    .filter(|change| shown.insert((id, change)))
                    .map(|change| format!("    {change}")),
            );
        }
        lines.extend((commits.len() == SHOWN_ENTRIES).then(|| "  (there may be more)".to_owned()));
    }
    lines
}
