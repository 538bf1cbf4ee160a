//! Missed edits as a diff, short enough for a model to read.

use fence_common::advice::pathspec;
use fence_common::limits::{DIFF_BYTES, MISSED_FILES, SHOWN_ENTRIES};
use fence_common::refusal::Facts;
use fence_common::text::{clipped, counted, first_line, listed};
use fence_common::{Code, Refusal, Resource};
use fence_rules::ObjectId;
use fence_rules::branches::Branches;
use fence_rules::bstr::BString;

use super::record::{Missed, Record};
use super::unseen::Paths;
use crate::git::{WorkTree, short_id, short_name};

const AUTHOR_BYTES: usize = 100;
const FILES_NAMED: usize = 5;
/// A generated file can be one endless line.
const LINE_BYTES: usize = 300;

impl Record {
    /// BEHIND, with the diff and then the id. `None` if there is nothing to review.
    pub fn refusal(&self, tree: &WorkTree) -> Option<Refusal> {
        let first = self.missed.first()?;
        let cause = format!(
            "your work under {} was written without what others have done there: {}",
            listed(&self.paths(), 3),
            heading(first),
        );
        let remedy = format!(
            "Read these changes. If they already do what you meant to do, drop your work. If not, \
             take them in and make your work fit after them. Only then confirm it: git fence reviewed {}",
            self.id(),
        );
        let facts = Facts { resource: first.paths.first().cloned(), ..Facts::default() };
        let mut refusal = Refusal::new(Code::Behind, cause).with_facts(facts).with_remedy(remedy);
        refusal.details = diffs(tree, &self.missed);
        Some(refusal)
    }

    /// BEHIND if there is anything to review.
    pub fn require_reviewed(tree: &WorkTree) -> anyhow::Result<()> {
        Self::of(tree)?.refusal(tree).map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

impl Missed {
    /// What one commit on the ref `name` has done to `files`.
    pub fn in_commit(
        branches: &Branches<'_>,
        name: &Resource,
        commit: ObjectId,
        files: &Paths,
    ) -> anyhow::Result<Self> {
        let from = branches.repository.commit(commit)?.parents.first().copied();
        let mut missed = Self::between(branches, name, from, (commit, commit))?;
        files.iter().for_each(|file| missed.add(file));
        Ok(missed)
    }

    /// With no files yet. `commit` is the one to name, at or before `to`.
    pub(super) fn between(
        branches: &Branches<'_>,
        name: &Resource,
        from: Option<ObjectId>,
        (commit, to): (ObjectId, ObjectId),
    ) -> anyhow::Result<Self> {
        let author = branches.repository.objects()?.author(commit)?;
        Ok(Self {
            branch: short_name(name.as_str()).to_owned(),
            commit: commit.to_string(),
            author: clipped(&author, AUTHOR_BYTES).into_owned(),
            from: from.unwrap_or(to.kind().empty_tree()).to_string(),
            to: to.to_string(),
            ..Self::default()
        })
    }

    pub(super) fn add(&mut self, file: &BString) {
        self.files
            .extend((self.file_count < MISSED_FILES).then(|| Resource::from_ref(file).to_string()));
        self.file_count += 1;
    }
}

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
pub fn diffs(tree: &WorkTree, changes: &[Missed]) -> Vec<String> {
    let (shown, rest) = changes.split_at(changes.len().min(SHOWN_ENTRIES));
    let mut lines: Vec<String> = Vec::new();
    let mut bytes_left = DIFF_BYTES;
    for (index, missed) in shown.iter().enumerate() {
        let one = diff(tree, missed, bytes_left / (shown.len() - index));
        bytes_left = bytes_left.saturating_sub(one.iter().map(String::len).sum());
        lines.extend(one);
    }
    if !rest.is_empty() {
        let commits: Vec<&str> = rest.iter().map(|missed| short_id(&missed.commit)).collect();
        let count = counted(rest.len(), "more change", "more changes");
        lines.push(format!("And {count}. To read them: git show --text {}", commits.join(" ")));
    }
    lines
}

fn diff(tree: &WorkTree, missed: &Missed, mut bytes_left: usize) -> Vec<String> {
    let Missed { paths, from, to, files, file_count, .. } = missed;
    let mut arguments = vec!["-c", "core.quotePath=false", "diff", "--no-color", "--no-renames"];
    // With `--text`, no attribute can hide a file's lines.
    arguments.extend(["--no-ext-diff", "--no-textconv", "--text", from, to, "--"]);
    if files.len() == *file_count {
        arguments.extend(files.iter().map(String::as_str));
    } else {
        arguments.extend(paths.iter().map(Resource::as_str));
    }
    let mut lines = vec![format!("{}:", heading(missed))];
    let diff = tree
        .output(&arguments)
        .unwrap_or_else(|error| format!("(The diff cannot be made: {})", first_line(&error)));
    let mut is_cut = false;
    for line in diff.lines().filter(|line| !line.starts_with("index ")) {
        let line = if line.contains('\0') { "(a line of binary data)" } else { line };
        let kept = clipped(line, LINE_BYTES).replace('\t', "    ");
        is_cut |= line.len() > LINE_BYTES || kept.len() > bytes_left;
        let Some(rest) = bytes_left.checked_sub(kept.len()) else { break };
        bytes_left = rest;
        lines.push(format!("  {kept}"));
    }
    if is_cut {
        let mut command = format!("git diff --text {} {}", short_id(from), short_id(to));
        if let [path] = Vec::from_iter(paths)[..] {
            command += &format!(" -- {}", pathspec(&path.to_ref()));
        }
        lines.push(format!("That is cut short. To read it all: {command}"));
    }
    lines
}
