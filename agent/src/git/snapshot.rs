//! The remote as the last fetch left it, in the form that the rules library reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Context;
use fence_common::{Refusal, Resource, Timestamp};
use fence_rules::branches::Branches;
use fence_rules::repo::{ObjectFolders, Refs, Repository};
use fence_rules::{HashKind, ObjectId, Rules};

use super::remote::Remote;
use super::rules_file;
use super::work_tree::WorkTree;

pub struct Snapshot {
    pub repository: Repository,
    /// Those of the rules file. Without one, nothing is guarded.
    pub rules: Rules,
}

impl Snapshot {
    /// `default_branch` is a full name.
    pub fn read(remote: &Remote<'_>, default_branch: Option<&str>) -> anyhow::Result<Self> {
        let rules = rules_file::read(remote, default_branch)?.unwrap_or_default();
        if let (Some(name), Some(_)) = (default_branch, rules.all_paths().next()) {
            remote.deepen_to_meet(name)?;
        }
        let default_branch = default_branch.map(|name| Resource::from_ref(name.as_bytes()));
        let refs = Refs::given(default_branch, fetched_tips(remote)?);
        Ok(Self { repository: open(remote.tree, refs)?, rules })
    }

    pub fn branches(&self) -> anyhow::Result<Branches<'_>> {
        Branches::read(&self.repository, "", &self.rules, Timestamp::now())
    }
}

/// The remote's branches, under the names that the remote has for them.
pub fn fetched_tips(remote: &Remote<'_>) -> anyhow::Result<BTreeMap<Resource, ObjectId>> {
    let folder = remote.tracking("");
    let listed =
        remote.tree.output(&["for-each-ref", "--format=%(objectname) %(refname)", &folder])?;
    let mut tips: BTreeMap<Resource, ObjectId> = BTreeMap::new();
    for (tip, name) in listed.lines().filter_map(|line| line.split_once(' ')) {
        if let Some(name) = name.strip_prefix(&folder).filter(|name| *name != "HEAD") {
            tips.insert(
                Resource::from_ref(format!("refs/heads/{name}").as_bytes()),
                object_id(tip)?,
            );
        }
    }
    Ok(tips)
}

/// The clone's objects, with `refs` in place of its own.
pub fn open(tree: &WorkTree, refs: Refs) -> anyhow::Result<Repository> {
    let said = tree.output(&["rev-parse", "--show-object-format", "--git-path", "objects"])?;
    let (format, folder) = said.split_once('\n').context("git did not name its object folder")?;
    let hash = if format == "sha256" { HashKind::Sha256 } else { HashKind::Sha1 };
    let folder: PathBuf = tree.top.join(folder);
    let folders =
        ObjectFolders { quarantine: None, info: folder.join("info"), stored: vec![folder] };
    Ok(Repository::new(refs, folders, hash))
}

pub fn object_id(text: &str) -> anyhow::Result<ObjectId> {
    text.parse().ok().with_context(|| format!("{text:?} is no object id"))
}

/// For whatever keeps the rules from reading the clone. A refusal stays as it is.
pub fn unreadable(error: anyhow::Error) -> Refusal {
    error.downcast::<Refusal>().unwrap_or_else(|error| {
        Refusal::unavailable(format!("cannot read this clone: {error:#}")).with_remedy(
            "If it was made with --filter=tree:0, run `git fetch --refetch --filter=blob:none`. \
             If not, `git fsck` says what is damaged.",
        )
    })
}
