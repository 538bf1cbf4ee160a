//! Shows the work tree's files to the tools' readers.

use std::collections::BTreeSet;
use std::io::Read;

use fence_common::git_process::unspelt;
use fence_rules::migrations::discover::{self, Found, shared_segments};
use fence_rules::migrations::{Order, Rule, tools};

use crate::git::WorkTree;

/// A file's tool shows near its start.
const SAMPLED_BYTES: u64 = 64 * 1024;

/// The folders of migrations among the files that git knows or does not ignore.
pub fn find(tree: &WorkTree) -> anyhow::Result<Found> {
    let listed = tree.output(&["ls-files", "-z", "--cached", "--others", "--exclude-standard"])?;
    let files: BTreeSet<&str> = listed.split_terminator('\0').collect();
    let mut found = discover::among(&files, &|file| read(tree, file));
    for (tool, setting) in tools::ALL.iter().filter_map(|tool| Some((tool, tool.any_order?))) {
        let mut rules: Vec<&mut Rule> =
            found.rules.iter_mut().filter(|rule| rule.tool == tool).collect();
        for file in if rules.is_empty() { Vec::new() } else { files_with(tree, setting)? } {
            // A setting is about the folders nearest to it.
            let nearness = |rule: &Rule| shared_segments(&file, &rule.patterns()[0].to_string());
            let nearest = rules.iter().map(|rule| nearness(rule)).max();
            for rule in rules.iter_mut().filter(|rule| Some(nearness(rule)) == nearest) {
                rule.order = Some(Order::Any);
            }
        }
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

/// The project's own code and settings that have a line like `setting`, other than in a comment.
fn files_with(tree: &WorkTree, setting: &str) -> anyhow::Result<Vec<String>> {
    let comment = "^[[:space:]]*(#|//|\\*|<!--)";
    let search = ["grep", "--untracked", "-IilzE", "-e", setting, "--and", "--not", "-e", comment];
    let files = tree.lookup(&search)?.unwrap_or_default();
    let is_a_document =
        |file: &str| [".md", ".mdx", ".rst", ".adoc", ".txt"].iter().any(|it| file.ends_with(it));
    let is_in_use =
        |file: &&str| !is_a_document(file) && discover::why_not_deployed(file).is_none();
    Ok(files.split_terminator('\0').filter(is_in_use).map(str::to_owned).collect())
}
