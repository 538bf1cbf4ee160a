//! Tells an agent that another work tree has changed a file which it is about to edit. That never denies.

use std::path::Path;

use fence_common::Resource;
use fence_common::disk::read_at_most;
use fence_common::git_process::unspelt;
use fence_common::limits::{COMPARED_FILE_BYTES, SHOWN_ENTRIES};
use fence_common::marks::file_name;
use fence_common::text::listed;
use fence_rules::bstr::ByteSlice;

use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, short_name};
use crate::session::config::Config;
use crate::session::enrolment::Enrolment;
use crate::session::holding::Store;

/// In the session's notes, a file for each that it has edited.
const EDITED: &str = "edited";

/// A sentence for each of `files` that the session edits for the first time, if another has changed it.
pub fn with_other_trees<'f>(
    notes: &Store,
    tree: &WorkTree,
    files: impl Iterator<Item = &'f Resource>,
) -> Vec<String> {
    let mut sentences: Vec<String> = Vec::new();
    for file in files.take(SHOWN_ENTRIES) {
        let note = format!("{EDITED}/{}", file_name(&format!("{file} {}", tree.top.display())));
        if !notes.path(&note).exists() && Enrolment::exists(tree) && notes.touch(&note).is_ok() {
            // It is only news, so what cannot be found out is left unsaid.
            let others = changed_in(tree, file).unwrap_or_default();
            sentences.extend((!others.is_empty()).then(|| {
                format!(
                    "{file} has also been changed in {}, so a merge may conflict there.",
                    listed(&others, 3)
                )
            }));
        }
    }
    sentences
}

/// `None` for what is not there, or is no file of a usual size.
fn content(top: &Path, file: &Resource) -> Option<Vec<u8>> {
    let path = Some(top.join(unspelt(file.as_str()))).filter(|path| path.is_file())?;
    read_at_most(std::fs::File::open(path).ok()?, COMPARED_FILE_BYTES).ok()
}

/// Git is started only if another work tree has the file in another way than this one.
fn changed_in(tree: &WorkTree, file: &Resource) -> anyhow::Result<Vec<String>> {
    let ours = content(&tree.top, file);
    let mut others = tree.siblings_where(|git_dir| {
        let link = std::fs::read_to_string(git_dir.join("gitdir")).unwrap_or_default();
        let dot_git = if link.is_empty() { git_dir.to_owned() } else { git_dir.join(link.trim()) };
        dot_git.parent().is_some_and(|top| content(top, file) != ours)
    });
    others.retain(|other| other.top != tree.top);
    let config = (!others.is_empty()).then(|| Config::read(tree, None)).transpose()?;
    let Some(remote) = config.as_ref().and_then(Config::open_remote) else { return Ok(Vec::new()) };
    let (snapshot, path) = (Snapshot::last_known(&remote, &[])?, file.to_ref());
    let (branches, head, mut names) =
        (snapshot.branches()?, tree.commit_id("HEAD")?, Vec::<String>::new());
    let (repository, tips) = (&snapshot.repository, tree.local_branches()?);
    for other in others {
        let branch = other.current_branch()?;
        let tip = branch
            .as_ref()
            .map_or_else(|| other.commit_id("HEAD"), |name| Ok(tips.get(name).copied()))?;
        let shared = head
            .zip(tip)
            .map(|(head, tip)| repository.merge_base(head, tip))
            .transpose()?
            .flatten();
        let is_committed = !branches.unmerged_changes(tip, path.as_bstr())?.is_empty()
            && !repository.changed_files(shared, tip, path.as_bstr())?.is_empty();
        // To ask git about a large work tree takes long, and most have the file just as it is committed.
        let is_as_committed =
            || match (repository.entry(tip, path.as_bstr())?, content(&other.top, file)) {
                (Some(entry), Some(there)) => anyhow::Ok(entry.is_a_file_with(&there)),
                (entry, there) => Ok(entry.is_none() && there.is_none()),
            };
        if is_committed
            || (!is_as_committed()? && !other.status(&[format!(":(literal){file}")])?.is_empty())
        {
            let branch = branch
                .map(|name| format!(" (branch {})", short_name(name.as_str())))
                .unwrap_or_default();
            names.push(format!("the work tree {}{branch}", other.top.display()));
        }
    }
    Ok(names)
}
