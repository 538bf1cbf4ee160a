//! The branches that other branches are measured against: the default branch and any `trunk` glob.

use anyhow::ensure;
use fence_common::Resource;
use fence_common::limits::TRUNKS;
use gix::ObjectId;

use crate::repo::{Refs, Update, split_namespace};
use crate::settings::RefGlob;

/// The trunks of one namespace, as they were before the push.
pub struct Trunks<'a> {
    default_branch: Option<Resource>,
    globs: &'a [RefGlob],
    tips: Vec<(Resource, ObjectId)>,
}

impl<'a> Trunks<'a> {
    pub fn read(refs: &Refs, namespace: &str, globs: &'a [RefGlob]) -> anyhow::Result<Self> {
        let mut trunks =
            Self { default_branch: refs.default_branch(namespace)?, globs, tips: vec![] };
        if !globs.is_empty() {
            let branches = Resource::from_ref(format!("{namespace}refs/heads").as_bytes());
            let mut tips = refs.beneath(&branches)?;
            tips.retain(|(name, _)| trunks.includes(name));
            ensure!(tips.len() <= TRUNKS, "more branches match `trunk` than the limit of {TRUNKS}");
            trunks.tips = tips;
        } else if let Some(branch) = &trunks.default_branch {
            trunks.tips.extend(refs.tip(branch)?.map(|tip| (branch.clone(), tip)));
        }
        Ok(trunks)
    }

    pub fn includes(&self, name: &Resource) -> bool {
        let (_, short) = split_namespace(name);
        self.default_branch.as_ref() == Some(name) || self.globs.iter().any(|g| g.matches(&short))
    }

    /// From here on, a trunk that the push moves counts where the push leaves it.
    pub fn follow(&mut self, update: &Update) {
        if self.includes(&update.name) {
            self.tips.retain(|(name, _)| *name != update.name);
            self.tips.extend(update.new.map(|tip| (update.name.clone(), tip)));
        }
    }

    /// A trunk that is being moved cannot vouch for itself.
    pub fn tips_other_than(&self, name: &Resource) -> Vec<ObjectId> {
        self.tips.iter().filter(|(trunk, _)| trunk != name).map(|(_, tip)| *tip).collect()
    }
}
