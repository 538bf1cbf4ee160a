//! Does a rewrite have an equivalent of each commit that it replaces, as a clean rebase does?

use fence_common::limits::REPLACED_COMMITS;

use super::work_tree::WorkTree;

/// The commits of `new` that stand for those which only `old` has, newest first. `None` if any of
/// those has no equivalent, either there or in the part of the `trunk` that `new` has.
pub fn find(tree: &WorkTree, old: &str, new: &str, trunk: Option<&str>) -> Option<Vec<String>> {
    let only_in = |tip: &str, other: &str, kind: &str| {
        let most = format!("--max-count={}", REPLACED_COMMITS + 1);
        let list = ["rev-list", "--topo-order", kind, &most, tip, "--not", other];
        let listed = tree.lookup(&[&list[..], trunk.as_slice(), &["--"]].concat())?;
        let commits: Vec<String> = listed.lines().map(str::to_owned).collect();
        (commits.len() <= REPLACED_COMMITS).then_some(commits)
    };
    // A rebase drops merges, which loses nothing unless one has changes of its own.
    let merges = only_in(old, new, "--merges")?;
    if changes_of(tree, &merges, "--cc")?.iter().any(|change| !change.lines.is_empty()) {
        return None;
    }
    let mut replaced = changes_of(tree, &only_in(old, new, "--no-merges")?, "--patch")?;
    let added = changes_of(tree, &only_in(new, old, "--no-merges")?, "--patch")?;
    let lacks_a_copy = |old: &Change| added.iter().all(|new| !old.is_like(new, false));
    // A rebase carries a change into a file that was renamed meanwhile.
    let may_be_renamed = replaced.iter().any(lacks_a_copy) && has_absorbed(tree, new, old);
    let mut copies: Vec<String> = Vec::new();
    for new in added {
        if let Some(index) = replaced.iter().position(|old| old.is_like(&new, may_be_renamed)) {
            replaced.swap_remove(index);
            copies.push(new.commit);
        }
    }
    if !replaced.is_empty() {
        let range = format!("{}...{old}", tree.lookup(&["merge-base", trunk?, new])?);
        let lost = tree.lookup(&["rev-list", "--right-only", "--cherry-pick", &range, "--"])?;
        if replaced.iter().any(|change| lost.contains(&change.commit)) {
            return None;
        }
    }
    Some(copies)
}

/// Whether merging `old` into `new` would change nothing. Git before 2.38 cannot tell, and says no.
fn has_absorbed(tree: &WorkTree, new: &str, old: &str) -> bool {
    let merged = tree.lookup(&["merge-tree", "--write-tree", new, old]);
    merged.is_some() && merged == tree.lookup(&["rev-parse", &format!("{new}^{{tree}}")])
}

/// What a commit adds and removes. The places of the lines, and the lines around them, are left out,
/// since a rebase changes those.
#[derive(Default)]
struct Change {
    commit: String,
    /// The whole patch.
    patch: String,
    /// Only its hunks, which name no file.
    lines: String,
}

impl Change {
    fn is_like(&self, other: &Self, may_be_renamed: bool) -> bool {
        self.patch == other.patch || (may_be_renamed && self.lines == other.lines)
    }
}

/// One for each of the `commits` that changes anything.
fn changes_of(tree: &WorkTree, commits: &[String], form: &str) -> Option<Vec<Change>> {
    let input: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
    let diff = ["diff-tree", "--stdin", "--root", "--binary", "--unified=0", form];
    let mut changes: Vec<Change> = Vec::new();
    let mut is_in_a_hunk = false;
    for line in tree.output_for(&diff, &input).ok()?.split('\n') {
        if hex::decode(line).is_ok() && commits.iter().any(|commit| commit == line) {
            changes.push(Change { commit: line.to_owned(), ..Change::default() });
        } else if !line.is_empty() && !line.starts_with("index ") {
            let change = changes.last_mut()?;
            let line = if line.starts_with("@@") { "@@" } else { line };
            is_in_a_hunk = line == "@@" || (is_in_a_hunk && !line.starts_with("diff "));
            change.patch.extend(["\n", line]);
            if is_in_a_hunk {
                change.lines.extend(["\n", line]);
            }
        }
    }
    Some(changes)
}
