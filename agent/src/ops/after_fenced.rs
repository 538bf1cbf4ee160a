//! What is left of a holder's plan when it acquires again after FENCED. A plan that is called void
//! for no reason teaches an agent to pass over the word, so it is said only where it may be true.

use std::collections::BTreeSet;

use fence_common::Resource;
use fence_rules::ObjectId;
use fence_rules::branches::Branches;
use fence_rules::bstr::{BStr, BString, ByteSlice};
use serde::Serialize;

use crate::git::local_work::LocalWork;
use crate::git::missed;
use crate::git::snapshot::{Snapshot, object_id};
use crate::session::Session;
use crate::session::holding::{Fenced, Holding, Position, Store};
use crate::session::shown::Shown;

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    NothingChanged,
    OtherFilesChanged,
    /// The holder's files changed, or something may have that git does not show.
    PlanIsVoid,
}

impl Outcome {
    pub fn advice(self) -> &'static str {
        match self {
            Self::NothingChanged => {
                "Nothing that you held has changed on the remote. Your plan still stands."
            }
            Self::OtherFilesChanged => {
                "The remote has commits on your branch that you lack, but none in your files. Your \
                 plan still stands, unless they already meet your goal. Take them in before you push."
            }
            Self::PlanIsVoid => {
                "Your earlier plan is void. If what is shown above already meets your goal, \
                 release and stop."
            }
        }
    }
}

/// It must be called before the present state is recorded as shown.
pub fn judge(session: &Session, snapshot: &Snapshot, before: &Holding, fenced: &Fenced) -> Outcome {
    // A winner in this very work tree can have changed its files without pushing.
    let winner = fenced.refusal.facts.holder.as_ref();
    let shares_the_tree = winner.is_some_and(|winner| Store::of(&session.tree, winner).exists());
    if !fenced.may_be_harmless || shares_the_tree {
        return Outcome::PlanIsVoid;
    }
    compare(session, snapshot, before, fenced).unwrap_or(Outcome::PlanIsVoid)
}

fn compare(
    session: &Session,
    snapshot: &Snapshot,
    before: &Holding,
    fenced: &Fenced,
) -> anyhow::Result<Outcome> {
    let branches = snapshot.branches()?;
    let work = LocalWork::read(&session.tree, &branches)?;
    let comparison = Comparison { session, branches: &branches, work };
    let mut outcome = Outcome::NothingChanged;
    for path in fenced.resources.iter().filter(|resource| !resource.is_ref()) {
        outcome = outcome.max(comparison.of_path(path)?);
    }
    let mut names: BTreeSet<Resource> =
        before.branches.keys().map(|name| Resource::from_ref(name.as_bytes())).collect();
    names
        .extend(branches.trunks.iter().chain(branches.others()?).map(|branch| branch.name.clone()));
    for name in names.iter().filter(|name| fenced.resources.iter().any(|held| held.covers(name))) {
        let recorded = before.branches.get(name.as_str()).map(|branch| branch.recorded.clone());
        outcome = outcome.max(comparison.of_branch(name, &recorded.unwrap_or_default())?);
    }
    Ok(outcome)
}

struct Comparison<'a> {
    session: &'a Session,
    branches: &'a Branches<'a>,
    work: LocalWork<'a>,
}

impl Comparison<'_> {
    /// All under a path that it held are the holder's files.
    fn of_path(&self, resource: &Resource) -> anyhow::Result<Outcome> {
        let (tree, path) = (&self.session.tree, resource.to_ref());
        let is_a_label = !tree.top.join(resource.as_str()).exists();
        let seen = Shown::to(self.session)?.seen(self.branches, resource)?;
        let (Some(mut seen), false) = (seen, is_a_label) else { return Ok(Outcome::PlanIsVoid) };
        seen.versions.extend(self.work.own_versions(path.as_bstr())?);
        let own = tree.current_branch().map(|name| Resource::from_ref(name.as_bytes()));
        if missed::find(self.branches, path.as_bstr(), &seen, own.as_ref())?.is_empty() {
            return Ok(Outcome::NothingChanged);
        }
        Ok(Outcome::PlanIsVoid)
    }

    fn of_branch(&self, name: &Resource, recorded: &Position) -> anyhow::Result<Outcome> {
        let (branches, repository) = (self.branches, self.branches.repository);
        let local = self.session.tree.commit_id(name.as_str());
        let now = repository.refs.tip(name)?;
        let mut then = recorded.tip.as_deref().map(object_id).transpose()?;
        // The holder may never have taken in what the branch had when it acquired.
        if let (Some(local), Some(base)) = (local, &recorded.base)
            && !repository.contains(local, object_id(base)?)?
        {
            then = repository.merge_base(local, object_id(base)?)?;
        }
        if then == now {
            return Ok(Outcome::NothingChanged);
        }
        if let (None, Some(created)) = (then, now) {
            then = branches.fork(created)?.base();
        }
        let changed = repository.changed_files(then, now, BStr::new(""))?;
        if self.holders_files(local, then)?.iter().any(|file| changed.contains_key(file)) {
            return Ok(Outcome::PlanIsVoid);
        }
        Ok(Outcome::OtherFilesChanged)
    }

    /// The files that the holder has changed: uncommitted, unpushed, or on its branch at `pushed`.
    fn holders_files(
        &self,
        local: Option<ObjectId>,
        pushed: Option<ObjectId>,
    ) -> anyhow::Result<Vec<BString>> {
        let all_files = BStr::new("");
        let mut files = self.work.uncommitted()?;
        files.extend(self.branches.own_changes(pushed, all_files)?.into_keys());
        for tip in local.into_iter().chain(self.session.tree.commit_id("HEAD")) {
            for commit in self.work.unpushed_commits(tip)? {
                files.extend(self.branches.written_by(commit, all_files)?.into_keys());
            }
        }
        Ok(files)
    }
}
