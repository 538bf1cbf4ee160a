//! What a holder should know before it writes: whether its copy is behind, and which number is free.

use std::collections::{BTreeMap, BTreeSet};

use fence_common::Resource;
use fence_common::text::{counted, listed};
use fence_rules::branches::{Branch, Branches};
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::numbers::Folder;
use fence_rules::repo::Changes;
use fence_rules::{ObjectId, Rules, paths};
use serde::Serialize;

use super::remote::Remote;
use super::snapshot::Snapshot;
use super::work_tree::short_name;

#[derive(Debug, Default, Serialize)]
pub struct Outlook {
    pub behind: Vec<Lag>,
    /// By folder of migrations.
    pub next_numbers: BTreeMap<String, String>,
}

/// What the local copy lacks of a resource.
#[derive(Debug, Serialize)]
pub struct Lag {
    resource: Resource,
    /// The branch that has it, such as `origin/main`.
    branch: String,
    lacks: String,
}

impl Outlook {
    pub fn of(
        remote: &Remote<'_>,
        snapshot: &Snapshot,
        resources: &[Resource],
    ) -> anyhow::Result<Self> {
        let (branches, head) = (snapshot.branches()?, remote.tree.commit_id("HEAD"));
        let mut outlook = Self::default();
        for resource in resources {
            if resource.is_ref() {
                outlook.behind.extend(lag_of_branch(remote, resource));
                continue;
            }
            outlook.behind.extend(lag_of_path(remote, &branches, head, resource)?);
            for path in folders_of_migrations(&branches, &snapshot.rules, resource)? {
                let folder = Folder { branches: &branches, path: path.as_bstr() };
                if let Some(number) = folder.next_free(head.as_slice())? {
                    outlook.next_numbers.insert(path.to_string(), number.to_string());
                }
            }
        }
        Ok(outlook)
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for Lag { resource, branch, lacks } in &self.behind {
            let quoted = shlex::try_quote(branch).unwrap_or_default();
            lines.push(format!(
                "Your copy of {} is behind {branch}, by {lacks}. To take that in: git merge {quoted}",
                short_name(resource.as_str()),
            ));
        }
        for (path, number) in &self.next_numbers {
            lines.push(format!("The next free number in {path} is {number}."));
        }
        lines
    }
}

fn lag_of_branch(remote: &Remote<'_>, name: &Resource) -> Option<Lag> {
    let range = format!("{name}...{}", remote.tracking(name.as_str()));
    let count = ["rev-list", "--count", "--right-only", "--cherry-pick", &range, "--"];
    let commits: usize = remote.tree.lookup(&count)?.parse().ok().filter(|commits| *commits > 0)?;
    let branch = format!("{}/{}", remote.name, short_name(name.as_str()));
    Some(Lag { resource: name.clone(), branch, lacks: counted(commits, "commit", "commits") })
}

fn lag_of_path(
    remote: &Remote<'_>,
    branches: &Branches<'_>,
    head: Option<ObjectId>,
    path: &Resource,
) -> anyhow::Result<Option<Lag>> {
    let Some(head) = head else { return Ok(None) };
    let fork = branches.fork(head)?;
    let known = [fork.base(), Some(head)];
    // A branch that is equally near to several trunks may be meant for any, such as a backport.
    let mut lags: Vec<(&Branch, Changes)> = Vec::new();
    for trunk in &fork.trunks {
        lags.push((
            trunk,
            branches.repository.files_unlike(trunk.tip, &known, path.to_ref().as_bstr())?,
        ));
    }
    let upstream = remote.tree.lookup(&["rev-parse", "--symbolic-full-name", "@{upstream}"]);
    let is_upstream = |trunk: &Branch| upstream == Some(remote.tracking(trunk.name.as_str()));
    let meant =
        lags.iter().min_by_key(|(trunk, lacking)| (!is_upstream(trunk), !lacking.is_empty()));
    let Some((trunk, lacking)) = meant.filter(|(_, lacking)| !lacking.is_empty()) else {
        return Ok(None);
    };
    let files: Vec<String> = lacking.keys().map(ToString::to_string).collect();
    Ok(Some(Lag {
        resource: path.clone(),
        branch: format!("{}/{}", remote.name, trunk.short_name()),
        lacks: format!("changes to {}", listed(&files, 3)),
    }))
}

/// Those that `guard-numbers` names at or near `resource`, and `resource` itself if most of what
/// is in it has a number.
fn folders_of_migrations(
    branches: &Branches<'_>,
    rules: &Rules,
    resource: &Resource,
) -> anyhow::Result<BTreeSet<BString>> {
    let trunk = branches.trunks.first().map(|trunk| trunk.tip);
    let mut folders = paths::differing(branches.repository, &rules.guard_numbers, None, trunk)?;
    folders.extend(rules.guard_numbers.iter().filter_map(|pattern| pattern.literal()));
    folders.retain(|folder| Resource::from_ref(folder).overlaps(resource));
    let path = BString::from(resource.to_ref());
    let folder = Folder { branches, path: path.as_bstr() };
    if 2 * folder.migrations(trunk)?.len() > folder.listing(trunk)?.len() {
        folders.insert(path);
    }
    Ok(folders)
}
