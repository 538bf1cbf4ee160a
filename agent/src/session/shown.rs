//! What a holder was last shown of each path. Whatever comes later, it has missed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fence_common::Resource;
use fence_common::limits::{SIGHT_VERSIONS, SIGHTS};
use fence_rules::ObjectId;
use fence_rules::branches::{Branches, tips};
use fence_rules::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::Session;
use super::stored::Stored;
use crate::git::missed::{Seen, version};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Shown {
    /// The oldest comes first.
    sights: Vec<Sight>,
    /// Work on other local branches that had missed something when the holder last acquired, by the
    /// commits in which it began. The sights do not count for it.
    #[serde(default)]
    pub aside: BTreeSet<String>,
}

impl Stored for Shown {
    const VERSION: u64 = 1;
}

/// One resource, at one moment.
#[derive(Debug, Serialize, Deserialize)]
pub struct Sight {
    resource: Resource,
    /// The tips of the trunks, and of the holder's own branch.
    commits: Vec<String>,
    /// What the open branches and the holder's own had there.
    versions: BTreeSet<String>,
}

impl Sight {
    /// `resource` as it is now. `own` are commits of the holder's own branch.
    pub fn of(
        branches: &Branches<'_>,
        resource: &Resource,
        own: &[ObjectId],
    ) -> anyhow::Result<Self> {
        let path = resource.to_ref();
        let mut versions: BTreeSet<String> = BTreeSet::new();
        for tip in own.iter().copied().chain(tips(branches.active()?)) {
            let changes = branches.unmerged_changes(Some(tip), path.as_bstr())?;
            let room = SIGHT_VERSIONS.saturating_sub(versions.len());
            versions.extend(
                changes.iter().take(room).map(|(file, change)| version(file.as_bstr(), change)),
            );
        }
        let commits = tips(&branches.trunks).iter().chain(own).map(ToString::to_string).collect();
        Ok(Self { resource: resource.clone(), commits, versions })
    }
}

impl Shown {
    fn path(session: &Session) -> PathBuf {
        session.store.path("shown.json")
    }

    pub fn to(session: &Session) -> anyhow::Result<Self> {
        Self::read(&Self::path(session))
    }

    pub fn record(session: &Session, sights: Vec<Sight>) -> anyhow::Result<()> {
        if sights.is_empty() {
            return Ok(());
        }
        Self::update(&Self::path(session), |shown| {
            for sight in sights {
                shown.sights.retain(|older| !sight.resource.covers(&older.resource));
                shown.sights.push(sight);
            }
            shown.sights.drain(..shown.sights.len().saturating_sub(SIGHTS));
        })
    }

    pub fn set_aside(session: &Session, aside: BTreeSet<String>) -> anyhow::Result<()> {
        Self::update(&Self::path(session), |shown| shown.aside = aside)
    }

    /// What the holder has seen of `path`. `None` if it was never shown that, or so long ago that
    /// the clone no longer has the commits.
    pub fn seen(&self, branches: &Branches<'_>, path: &Resource) -> anyhow::Result<Option<Seen>> {
        let Some(sight) = self.sights.iter().rfind(|sight| sight.resource.covers(path)) else {
            return Ok(None);
        };
        let objects = branches.repository.objects()?;
        let mut commits: Vec<ObjectId> =
            sight.commits.iter().filter_map(|id| id.parse().ok()).collect();
        commits.retain(|commit| objects.has(*commit));
        if commits.is_empty() && !sight.commits.is_empty() {
            return Ok(None);
        }
        Ok(Some(Seen { commits, versions: sight.versions.iter().cloned().collect() }))
    }
}
