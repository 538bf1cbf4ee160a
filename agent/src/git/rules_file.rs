//! Finds the rules file that holds for a clone.

use std::io::ErrorKind;

use fence_common::limits::RULES_FILE_BYTES;
use fence_common::{Code, Refusal, disk};
use fence_rules::Rules;
use fence_rules::file::{self, NAME};

use super::remote::Remote;
use super::work_tree::{WorkTree, short_name, start};

/// The file on the remote's default branch, as it was last fetched, or else the work tree's.
pub fn read(remote: &Remote<'_>, default_branch: Option<&str>) -> anyhow::Result<Option<Rules>> {
    let Some(branch) = default_branch else { return Ok(in_work_tree(remote.tree)?) };
    let blob = format!("{}:{NAME}", remote.tracking(branch));
    let found = start(&mut remote.tree.command(&["cat-file", "blob", &blob]))?;
    if !found.status.success() {
        return Ok(in_work_tree(remote.tree)?);
    }
    match file::parse(&found.stdout) {
        Ok(rules) => Ok(Some(rules)),
        // Whoever is mending the file must be able to push the mend.
        Err(problem) => match in_work_tree(remote.tree) {
            Ok(Some(mended)) => Ok(Some(mended)),
            _ => {
                let cause = format!("on {}, {problem}", short_name(branch));
                let remedy = format!("Mend {NAME} in this work tree, and have that merged.");
                Err(Refusal::new(Code::Invalid, cause).with_remedy(remedy).into())
            }
        },
    }
}

pub fn in_work_tree(tree: &WorkTree) -> Result<Option<Rules>, Refusal> {
    let opened = std::fs::File::open(tree.top.join(NAME));
    match opened.and_then(|file| disk::read_at_most(file, RULES_FILE_BYTES)) {
        Ok(content) => file::parse(&content).map(Some).map_err(|problem| {
            Refusal::new(Code::Invalid, problem).with_remedy("Mend the file, and try again.")
        }),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Refusal::invalid(NAME, error)),
    }
}
