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
    if changes_of(tree, &merges, "--cc")?.iter().any(|(_, change)| change.contains("\n@@")) {
        return None;
    }
    let mut replaced = changes_of(tree, &only_in(old, new, "--no-merges")?, "--patch")?;
    let mut copies: Vec<String> = Vec::new();
    for (commit, change) in changes_of(tree, &only_in(new, old, "--no-merges")?, "--patch")? {
        if let Some(index) = replaced.iter().position(|(_, other)| *other == change) {
            replaced.swap_remove(index);
            copies.push(commit);
        }
    }
    if !replaced.is_empty() {
        let range = format!("{}...{old}", tree.lookup(&["merge-base", trunk?, new])?);
        let lost = tree.lookup(&["rev-list", "--right-only", "--cherry-pick", &range, "--"])?;
        if replaced.iter().any(|(commit, _)| lost.contains(commit)) {
            return None;
        }
    }
    Some(copies)
}

/// Each commit that changes anything, with the lines that it adds and removes. Their places and the
/// lines around them are left out, since a rebase changes those.
fn changes_of(tree: &WorkTree, commits: &[String], form: &str) -> Option<Vec<(String, String)>> {
    let input: String = commits.iter().map(|commit| format!("{commit}\n")).collect();
    let diff = ["diff-tree", "--stdin", "--root", "--binary", "--unified=0", form];
    let mut changes: Vec<(String, String)> = Vec::new();
    for line in tree.output_for(&diff, &input).ok()?.split('\n') {
        if hex::decode(line).is_ok() && commits.iter().any(|commit| commit == line) {
            changes.push((line.to_owned(), String::new()));
        } else if !line.is_empty() && !line.starts_with("index ") {
            let (_, change) = changes.last_mut()?;
            change.extend(["\n", if line.starts_with("@@") { "@@" } else { line }]);
        }
    }
    Some(changes)
}
