//! Reviewed: work that predates someone else's change to the same path is not pushed until its
//! holder has been shown that change, and has named it.
//!
//! Under a grant, a holder has seen what `acquire` showed it, and a later pull does not add to
//! that. Work that was written with no grant has also seen what it was written on. No work has seen
//! what it has [overwritten](crate::git::overwritten). What was missed goes to [`Unreviewed`], and only `git fence reviewed` takes it out again.

use std::collections::{BTreeSet, HashSet};

use fence_common::text::listed;
use fence_common::{Refusal, Resource};
use fence_rules::branches::Branches;
use fence_rules::bstr::{BStr, BString, ByteSlice};
use fence_rules::repo::Update;
use fence_rules::{ObjectId, Rules, paths};
use serde_json::json;

use super::report::Report;
use crate::git::local_work::{LocalWork, Origins};
use crate::git::missed::{self, Missed, Seen};
use crate::git::overwritten::Work;
use crate::git::remote::Remote;
use crate::git::rules_file;
use crate::git::snapshot::{Snapshot, unreadable};
use crate::session::Session;
use crate::session::holding::{Held, Holding};
use crate::session::known::Known;
use crate::session::shown::{Shown, Sight};
use crate::session::stored::Stored;
use crate::session::unreviewed::Unreviewed;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The id that was printed after the changes. Without it, they are shown again
    pub id: Option<String>,
}

/// `git fence reviewed`.
pub fn confirm(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let tree = &session.tree;
    let confirmed = Unreviewed::update(&Unreviewed::path(tree), |unreviewed| {
        if args.id == Some(unreviewed.id()) {
            std::mem::take(unreviewed)
        } else {
            Unreviewed::default()
        }
    })?;
    Known::add_confirmed(tree, confirmed.versions())?;
    Unreviewed::require_none(tree)?;
    let confirmed = confirmed.paths();
    let line = if confirmed.is_empty() {
        "There is nothing to review.".to_owned()
    } else {
        format!("You have reviewed the changes under {}.", listed(&confirmed, 8))
    };
    Ok(Report::new(json!({"reviewed": confirmed}), vec![line]))
}

/// The remote after a fetch, if the repository has a rules file. One that has none is spared the fetch.
pub fn fetch_if_guarded(remote: &Remote<'_>, held: &Held) -> anyhow::Result<Option<Snapshot>> {
    if rules_file::read(remote, held.trunk.as_deref())?.is_none() {
        return Ok(None);
    }
    remote.fetch()?;
    Snapshot::read(remote, held.trunk.as_deref()).map(Some)
}

/// Finds what all local work has missed, and notes that the holder now knows the paths in `held`.
/// `before` is what it had until this acquire.
pub fn on_acquire(
    session: &Session,
    snapshot: &Snapshot,
    before: &Holding,
    held: &Held,
) -> anyhow::Result<()> {
    let branches = snapshot.branches()?;
    let own = session.tree.current_branch().map(|name| Resource::from_ref(name.as_bytes()));
    let review = Review { session, branches: &branches, own, granted: before.last_granted() };
    let mut looked_at: Vec<Resource> = held.resources.clone();
    looked_at.retain(|resource| !resource.is_ref());
    if snapshot.rules.all_paths().next().is_none() {
        // The sights then only spare a holder a void plan, so a clone that we cannot read has none.
        return Shown::record(session, review.sights(&looked_at, None).unwrap_or_default());
    }
    let origins = review.of_all_work(&snapshot.rules).map_err(unreadable)?;
    looked_at.extend(origins.keys().map(|path| Resource::from_ref(path)));
    Shown::record(session, review.sights(&looked_at, None).map_err(unreadable)?)
}

/// BEHIND if the push of `commit` to `branch` changes a path on which there is something to review.
pub fn on_push(
    session: &Session,
    snapshot: &Snapshot,
    held: &Held,
    branch: &Resource,
    commit: ObjectId,
) -> anyhow::Result<Option<Refusal>> {
    let branches = snapshot.branches()?;
    let review = Review {
        session,
        branches: &branches,
        own: Some(branch.clone()),
        granted: &held.resources,
    };
    let update = Update {
        name: branch.clone(),
        old: snapshot.repository.refs.tip(branch)?,
        new: Some(commit),
    };
    let origins = review.of_update(&snapshot.rules, &update).map_err(unreadable)?;
    let changed: Vec<Resource> = origins.keys().map(|path| Resource::from_ref(path)).collect();
    Shown::record(session, review.sights(&changed, Some(commit)).map_err(unreadable)?)?;
    let unreviewed = Unreviewed::of(&session.tree)?;
    let is_changed = |path: &Resource| changed.iter().any(|changed| changed.overlaps(path));
    if unreviewed.paths().iter().any(is_changed) {
        return Ok(unreviewed.refusal(&session.tree));
    }
    Ok(None)
}

/// BEHIND if a plain `git push` could send commits that are not reviewed. It fetches nothing.
pub fn on_plain_push(session: &Session) -> anyhow::Result<Option<Refusal>> {
    let unreviewed = Unreviewed::of(&session.tree)?;
    let paths = unreviewed.paths();
    if paths.is_empty() {
        return Ok(None);
    }
    let mut unpushed = vec!["rev-list", "-1", "--branches", "HEAD", "--not", "--remotes", "--"];
    unpushed.extend(paths.iter().map(Resource::as_str));
    if session.tree.output(&unpushed)?.is_empty() {
        return Ok(None);
    }
    Ok(unreviewed.refusal(&session.tree))
}

struct Review<'a> {
    session: &'a Session,
    branches: &'a Branches<'a>,
    /// The holder's own branch on the remote.
    own: Option<Resource>,
    /// What the holder had a grant on while it wrote.
    granted: &'a [Resource],
}

impl Review<'_> {
    /// Records what all local work has missed, and says where there is work.
    fn of_all_work(&self, rules: &Rules) -> anyhow::Result<Origins> {
        let work = LocalWork::read(&self.session.tree, self.branches)?;
        let origins = work.origins(rules)?;
        self.record_missed(&work, &origins, self.session.tree.commit_id("HEAD"))?;
        // Work on other branches may never be pushed, so it holds nothing back until it is.
        let mut aside: BTreeSet<String> = BTreeSet::new();
        for (path, origins) in work.origins_aside(rules)? {
            for origin in origins.into_iter().flatten() {
                if !self.missed_by(&work, Some(origin), path.as_bstr())?.is_empty() {
                    aside.insert(origin.to_string());
                }
            }
        }
        let present = origins.values().flatten().flatten();
        present.for_each(|origin| _ = aside.remove(&origin.to_string()));
        Shown::set_aside(self.session, aside)?;
        Ok(origins)
    }

    /// Records what the work in `update` has missed, and says which paths it changes.
    fn of_update(&self, rules: &Rules, update: &Update) -> anyhow::Result<Origins> {
        let mut changed: Vec<BString> = Vec::new();
        for path in paths::touched(self.branches, rules.all_paths(), update)? {
            if paths::changes(self.branches, update, path.as_bstr())? {
                changed.push(path);
            }
        }
        let mut origins = Origins::new();
        if let (Some(commit), false) = (update.new, changed.is_empty()) {
            let work = LocalWork::read(&self.session.tree, self.branches)?;
            let mut pushed: Vec<String> = Vec::new();
            for path in changed {
                pushed.extend(missed::versions_in(self.branches, Some(commit), path.as_bstr())?);
                let origin = work.origin(commit, path.as_bstr())?;
                origins.insert(path, [Some(origin)].into());
            }
            self.record_missed(&work, &origins, Some(commit))?;
            Known::add_pushed(&self.session.tree, &self.session.holder, pushed)?;
        }
        Ok(origins)
    }

    /// `tip` has those of the `origins` that are committed.
    fn record_missed(
        &self,
        work: &LocalWork<'_>,
        origins: &Origins,
        tip: Option<ObjectId>,
    ) -> anyhow::Result<()> {
        let tree = &self.session.tree;
        for (path, origins) in origins {
            for origin in origins {
                Unreviewed::add(tree, self.missed_by(work, *origin, path.as_bstr())?)?;
            }
            let Some(tip) = tip else { continue };
            let mut known = self.known_versions(work, path.as_bstr())?;
            known.extend(Unreviewed::of(tree)?.versions());
            let committed = Work { tree, branches: self.branches, own: self.own.as_ref(), tip };
            Unreviewed::add(tree, committed.overwritten(path.as_bstr(), known)?)?;
        }
        Ok(())
    }

    /// What the work that began in `origin` has missed under `path`.
    fn missed_by(
        &self,
        work: &LocalWork<'_>,
        origin: Option<ObjectId>,
        path: &BStr,
    ) -> anyhow::Result<Vec<Missed>> {
        let (shown, resource) = (Shown::to(self.session)?, Resource::from_ref(path));
        let was_aside = origin.is_some_and(|origin| shown.aside.contains(&origin.to_string()));
        let was_shown = if was_aside { None } else { shown.seen(self.branches, &resource)? };
        let is_under_a_grant =
            was_shown.is_some() && self.granted.iter().any(|granted| granted.covers(&resource));
        let mut seen: Seen = was_shown.unwrap_or_default();
        seen.versions.extend(self.known_versions(work, path)?);
        if !is_under_a_grant {
            seen.commits.extend(origin);
            seen.versions.extend(missed::versions_in(self.branches, origin, path)?);
        }
        missed::find(self.branches, path, &seen, self.own.as_ref())
    }

    /// The versions under `path` that this holder wrote, or that were reviewed in this work tree.
    fn known_versions(&self, work: &LocalWork<'_>, path: &BStr) -> anyhow::Result<HashSet<String>> {
        let Known { confirmed, pushed } = Known::of(&self.session.tree)?;
        let mut versions = work.own_versions(path)?;
        for (version, holder) in pushed {
            if holder != self.session.holder {
                versions.remove(&version);
            }
        }
        versions.extend(confirmed);
        Ok(versions)
    }

    /// `resources` as they are now, and as `pushed` is about to leave the holder's own branch.
    fn sights(
        &self,
        resources: &[Resource],
        pushed: Option<ObjectId>,
    ) -> anyhow::Result<Vec<Sight>> {
        let mut own: Vec<ObjectId> = Vec::from_iter(pushed);
        if let Some(name) = &self.own {
            own.extend(self.branches.repository.refs.tip(name)?);
        }
        resources.iter().map(|resource| Sight::of(self.branches, resource, &own)).collect()
    }
}
