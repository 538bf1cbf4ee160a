//! Reflogs, which tell what was made in this work tree.

use fence_common::Resource;
use fence_common::git_process::unspelt;
use fence_common::limits::{LOCAL_BRANCHES, REFLOG_ENTRIES};
use fence_rules::ObjectId;
use fence_rules::branches::Branches;
use fence_rules::bstr::BString;
use fence_rules::client::journal::{Journal, Reflog};

use super::work_tree::{WorkTree, object_id};

/// `names` is a ref, or `--branches`. What does not exist has no entries.
pub fn reflog(tree: &WorkTree, names: &str) -> anyhow::Result<Reflog> {
    let most = format!("--max-count={REFLOG_ENTRIES}");
    let log = ["log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs", &most];
    let listed = tree.output(&[&log[..], &["--ignore-missing", names, "--"]].concat())?;
    let entries = listed.lines().filter_map(|line| line.split_once(' '));
    entries.map(|(id, how)| Ok((object_id(id)?, how.to_owned()))).collect()
}

/// The commits that `names` have been at of late, newest first.
pub fn past_tips(tree: &WorkTree, names: &str) -> anyhow::Result<Vec<ObjectId>> {
    Ok(reflog(tree, names)?.into_iter().map(|(commit, _)| commit).collect())
}

pub fn read<'a>(tree: &'a WorkTree, branches: &'a Branches<'a>) -> anyhow::Result<Journal<'a>> {
    Ok(Journal::new(branches, &reflog(tree, "HEAD")?, Box::new(|| past_tips(tree, "--branches"))))
}

/// The recent stashes that were made here. All work trees of a clone share one list of them.
pub fn stashes(tree: &WorkTree, journal: &Journal<'_>) -> anyhow::Result<Vec<ObjectId>> {
    let (is_alone, mut stashes) = (tree.siblings().len() <= 1, Vec::<ObjectId>::new());
    for stash in past_tips(tree, "refs/stash")?.into_iter().take(LOCAL_BRANCHES) {
        if journal.branches.is_recent(stash)? && (is_alone || journal.has_stashed(stash)?) {
            stashes.push(stash);
        }
    }
    Ok(stashes)
}

/// The files under `paths` of HEAD's commits that `git commit` has made here since `second`.
pub fn files_committed_since(
    tree: &WorkTree,
    second: i64,
    paths: &[Resource],
) -> anyhow::Result<Vec<BString>> {
    let mut made = reflog(tree, "HEAD")?;
    made.retain(|(_, how)| how.starts_with("commit"));
    if made.is_empty() {
        return Ok(Vec::new());
    }
    let since = format!("--since=@{second} +0000");
    let mut log = vec![
        "log",
        "--no-show-signature",
        "--no-renames",
        "--name-only",
        "-z",
        "--format=%x01%H",
        &since,
        "HEAD",
        "--",
    ];
    log.extend(paths.iter().map(Resource::as_str));
    let mut files: Vec<BString> = Vec::new();
    for (id, names) in
        tree.output(&log)?.split('\u{1}').filter_map(|commit| commit.split_once("\0\n"))
    {
        let id: ObjectId = id.parse()?;
        if made.iter().any(|(commit, _)| *commit == id) {
            files.extend(
                names.split_terminator('\0').map(|name| unspelt(name).as_encoded_bytes().into()),
            );
        }
    }
    Ok(files)
}
