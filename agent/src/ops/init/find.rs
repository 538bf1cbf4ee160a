//! Shows the work tree's files to the tools' readers.

use std::collections::BTreeSet;
use std::io::Read;

use fence_common::git_process::unspelt;
use fence_rules::migrations::Order;
use fence_rules::migrations::discover::{self, Found};

use crate::git::WorkTree;

/// A file's tool shows near its start.
const SAMPLED_BYTES: u64 = 64 * 1024;

/// The folders of migrations among the files that git knows or does not ignore.
pub fn find(tree: &WorkTree) -> anyhow::Result<Found> {
    let listed = tree.output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let files: BTreeSet<&str> = listed.split_terminator('\0').collect();
    let mut found = discover::among(&files, &|file| read(tree, file));
    for rule in &mut found.rules {
        let Some(setting) = rule.tool.any_order else { continue };
        rule.order = is_set(tree, setting)?.then_some(Order::Any);
    }
    Ok(found)
}

/// From the index, if a sparse checkout has left it out.
fn read(tree: &WorkTree, file: &str) -> Option<Vec<u8>> {
    let path = tree.top.join(unspelt(file));
    if !path.is_file() {
        return tree
            .output(&["cat-file", "blob", &format!(":0:{file}")])
            .ok()
            .map(String::into_bytes);
    }
    let mut start: Vec<u8> = Vec::new();
    std::fs::File::open(path).ok()?.take(SAMPLED_BYTES).read_to_end(&mut start).ok()?;
    Some(start)
}

/// Whether the project's own code or settings have a line like `setting`, outside comments and documents.
fn is_set(tree: &WorkTree, setting: &str) -> anyhow::Result<bool> {
    let comment = "^[[:space:]]*(#|//|\\*|<!--)";
    let search = ["grep", "--untracked", "-IilzE", "-e", setting, "--and", "--not", "-e", comment];
    let files = tree.lookup(&search)?.unwrap_or_default();
    let is_a_document =
        |file: &str| [".md", ".mdx", ".rst", ".adoc", ".txt"].iter().any(|it| file.ends_with(it));
    Ok(files
        .split_terminator('\0')
        .any(|file| !is_a_document(file) && discover::why_not_deployed(file).is_none()))
}
