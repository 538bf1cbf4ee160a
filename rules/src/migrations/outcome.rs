//! What a landing does to one sequence. Only new faults count, so a mend always passes.

use std::collections::{BTreeSet, HashSet};
use std::rc::Rc;

use fence_common::limits::{LOOKBACK_COMMITS, MENDED_MIGRATIONS};

use super::chain::Chain;
use super::fault::{Fault, Kind, beyond};
use super::merge::Landing;
use super::rule::{Paths, Rule};
use super::sequence::{Migration, Node, Sequence, Trouble};
use super::source::{Place, Source};
use super::versions::{late, rising, slot};
use super::{copies, moves};

pub(super) struct Outcome<'a> {
    pub rule: &'a Rule,
    pub places: Vec<Place>,
    /// What the trunk has.
    pub before: Rc<Sequence>,
    /// What it would have.
    pub after: Rc<Sequence>,
    /// What `after` has anew, or has otherwise.
    pub changed: Vec<Rc<Migration>>,
    /// Those of them that are the work's own, and no landed migration in another form.
    pub own: Vec<Rc<Migration>>,
    /// Those that the trunk did not have.
    pub faults: Vec<Fault>,
    /// Landed migrations that are edited, renamed or removed, other than to mend a fault.
    pub altered: Vec<Rc<Migration>>,
    /// What the verdict would need and cannot be read, and what is new and odd.
    pub doubtful: Vec<Rc<Migration>>,
}

/// One for each sequence of `rule` that has one of `folders`.
pub(super) fn outcomes<'a>(
    source: &Source<'_>,
    rule: &'a Rule,
    landing: &Landing,
    folders: &BTreeSet<String>,
) -> anyhow::Result<Vec<Outcome<'a>>> {
    let places = folders.iter().map(|folder| moves::place_of(source, rule, landing, folder));
    let places = Vec::from_iter(places.collect::<anyhow::Result<BTreeSet<Place>>>()?);
    let of = |places: Vec<Place>| Outcome::of(source, rule, landing, places);
    match rule.path {
        _ if places.is_empty() => return Ok(Vec::new()),
        Paths::Each(_) if !rule.tool.joins_folders => {
            return places.into_iter().map(|place| of(vec![place])).collect();
        }
        Paths::Each(_) => {
            // Finding and reading every app takes long, and few changes concern another.
            let outcome = of(places.clone())?;
            if !outcome.concerns_other_folders() {
                return Ok(vec![outcome]);
            }
        }
        Paths::Together(_) => {}
    }
    Ok(vec![of(with_all_others(source, rule, landing, places)?)?])
}

/// `places`, and every other folder of the rule.
pub(super) fn with_all_others(
    source: &Source<'_>,
    rule: &Rule,
    landing: &Landing,
    mut places: Vec<Place>,
) -> anyhow::Result<Vec<Place>> {
    let mut others = rule.folders(source.repository, None, landing.trunk.tip)?;
    others.extend(rule.folders(source.repository, Some(landing.trunk.tip), landing.tip)?);
    for Place { path, was } in &places {
        others.remove(path);
        others.remove(was);
    }
    places.extend(others.iter().map(|folder| Place::at(folder)));
    places.sort();
    Ok(places)
}

/// Those of `changed` that take neither the path nor the version of a landed one that is `gone`.
fn own_among(changed: &[Rc<Migration>], gone: &[Rc<Migration>]) -> Vec<Rc<Migration>> {
    let paths: HashSet<&String> = gone.iter().map(|landed| &landed.path).collect();
    let (edited, mut own): (Vec<&Rc<Migration>>, Vec<&Rc<Migration>>) =
        changed.iter().partition(|migration| paths.contains(&migration.path));
    let mut vacant: HashSet<_> = gone.iter().filter_map(|landed| slot(landed)).collect();
    edited.into_iter().filter_map(|it| slot(it)).for_each(|kept| _ = vacant.remove(&kept));
    own.retain(|migration| !slot(migration).is_some_and(|its| vacant.remove(&its)));
    own.into_iter().cloned().collect()
}

impl<'a> Outcome<'a> {
    pub fn of(
        source: &Source<'_>,
        rule: &'a Rule,
        landing: &Landing,
        places: Vec<Place>,
    ) -> anyhow::Result<Self> {
        let before = source.landed(rule, &places, landing.trunk.tip)?;
        let after = landing.result(source, rule, &places, &before)?;
        let (changed, mut gone) = (after.unlike(&before), before.unlike(&after));
        let own = own_among(&changed, &gone);
        // The tool does not mind in which of its folders a migration lies.
        let moved: HashSet<_> =
            changed.iter().map(|it| (it.name(), it.content, it.key())).collect();
        gone.retain(|it| !moved.contains(&(it.name(), it.content, it.key())));
        let (faults, doubtful) = Default::default();
        let mut outcome =
            Self { rule, places, before, after, changed, own, faults, altered: gone, doubtful };
        outcome.find_faults();
        outcome.allow_for_the_unread();
        outcome.excuse_mends(source, landing)?;
        outcome.faults.extend(copies::faults(source, landing, &outcome)?);
        Ok(outcome)
    }

    pub fn is_own(&self, migration: &Rc<Migration>) -> bool {
        let start = self.own.partition_point(|own| own.path < migration.path);
        self.own.get(start).is_some_and(|own| Rc::ptr_eq(own, migration))
    }

    fn concerns_other_folders(&self) -> bool {
        self.changed.iter().flat_map(|it| &it.node).any(|node| node.reaches_out)
            || self.before.migrations.len() + self.changed.len() > self.after.migrations.len()
    }

    fn find_faults(&mut self) {
        let (before, after) = (&self.before, &self.after);
        let mut faults = after.faults().to_vec();
        if let Some(chain) = Chain::upon(after, before) {
            faults.extend(beyond(&chain.faults(), &faults));
        }
        if !faults.is_empty() {
            faults = beyond(&faults, before.faults());
        }
        // A missing parent, or one id on two migrations, also leaves a head over.
        if faults.iter().any(|fault| matches!(fault.kind, Kind::Missing | Kind::SameId)) {
            faults.retain(|fault| fault.kind != Kind::Heads);
        }
        faults.extend(late(before, after, &self.changed));
        faults.extend(self.put_beneath());
        self.faults = faults;
    }

    /// New migrations that a landed one is made to wait for. A database that has run that one fails, or
    /// never runs them. That is the very purpose of a squash or a new root, and a new id is only an edit.
    fn put_beneath(&self) -> Vec<Fault> {
        let goes_first = |node: &Node| !(node.children.is_empty() && node.needed_by.is_empty());
        let edited = || self.altered.iter().flat_map(|landed| &landed.node);
        if edited().next().is_none() && !self.changed.iter().flat_map(|it| &it.node).any(goes_first)
        {
            return Vec::new();
        }
        let (landed, chain) = (Chain::of(&self.before), Chain::of(&self.after));
        let was_there = |node: &Node| {
            landed.find(&node.id.id).is_some()
                || self.before.faults().iter().any(|it| it.about == node.id.id)
        };
        let is_put_beneath = |(first, then): &(&Rc<Migration>, &Rc<Migration>)| {
            let (Some(new), Some(old)) = (&first.node, &then.node) else { return false };
            let is_a_new_root = new.parents.is_empty() && first.line == then.line;
            !was_there(new)
                && landed.find(&old.id.id).is_some()
                && new.replaces.is_empty()
                && !is_a_new_root
        };
        let keeps_all = edited().all(|node| chain.find(&node.id.id).is_some());
        let pairs = chain.pairs().filter(|_| keeps_all).filter(is_put_beneath);
        pairs.map(|(first, then)| Fault::of(Kind::Late, &first.path, [first, then])).collect()
    }

    /// What cannot be read may be the missing parent, or the child of a head.
    fn allow_for_the_unread(&mut self) {
        let mut unread: Vec<&Rc<Migration>> =
            self.changed.iter().filter(|it| it.is_unread()).collect();
        let nameless =
            self.after.migrations.iter().filter(|it| it.is_unread() && it.node.is_none());
        if self.faults.iter().any(|fault| fault.kind == Kind::Missing) {
            unread.extend(nameless);
        }
        self.faults.retain(|fault| {
            let is_beside = |it: &Rc<Migration>| unread.iter().any(|unread| unread.line == it.line);
            !(matches!(fault.kind, Kind::Missing | Kind::Heads)
                && fault.migrations.iter().any(is_beside))
        });
        // A head whose parent is not known leaves a false head, on which new work may have been built.
        let heads = self.after.faults().iter().filter(|fault| fault.kind == Kind::Heads);
        let is_worked_on =
            |head: &&Rc<Migration>| self.changed.iter().any(|it| it.line == head.line);
        unread.extend(
            heads.flat_map(|it| &it.migrations).filter(|it| it.is_unread()).filter(is_worked_on),
        );
        unread.extend(self.changed.iter().filter(|it| matches!(it.trouble, Some(Trouble::Odd(_)))));
        unread.sort_by_key(|migration| &migration.path);
        unread.dedup_by_key(|migration| &migration.path);
        self.doubtful = unread.into_iter().cloned().collect();
    }

    /// An update that mends a fault of the trunk may change the migrations at fault, and move those
    /// that come after them.
    fn excuse_mends(&mut self, source: &Source<'_>, landing: &Landing) -> anyhow::Result<()> {
        if self.altered.is_empty() {
            return Ok(());
        }
        let mut at_fault: Vec<Rc<Migration>> = Vec::new();
        for fault in beyond(self.before.faults(), self.after.faults()) {
            at_fault.extend(self.at_fault(&fault));
        }
        // While a trunk had a version twice, no database got past it.
        self.faults.retain(|fault| {
            fault.kind != Kind::Late
                || !at_fault.iter().any(|old| fault.migrations[0].succeeds(old))
        });
        let mut given_up: Vec<&Rc<Migration>> =
            self.altered.iter().filter(|it| rising(it).is_some() && self.has_left(it)).collect();
        given_up.sort_by_key(|migration| migration.key());
        for migration in given_up.into_iter().take(MENDED_MIGRATIONS) {
            at_fault
                .extend(self.came_late(source, landing, migration)?.then(|| Rc::clone(migration)));
        }
        let Some(lowest) = at_fault.iter().map(|migration| migration.key()).min() else {
            return Ok(());
        };
        self.altered.retain(|landed| {
            let follows =
                landed.key() >= lowest && self.changed.iter().any(|new| new.succeeds(landed));
            !(follows || at_fault.iter().any(|migration| migration.unit() == landed.unit()))
        });
        Ok(())
    }

    /// Whether a landed migration is no longer where it was in the order.
    fn has_left(&self, landed: &Migration) -> bool {
        self.after.at(&landed.path).is_none_or(|now| now.succeeds(landed))
    }

    fn at_fault(&self, fault: &Fault) -> Vec<Rc<Migration>> {
        let mut migrations = fault.migrations.clone();
        if fault.kind == Kind::Heads {
            let chain = Chain::of(&self.before);
            let heads = fault.migrations.iter().flat_map(|head| &head.node);
            let mut all: Vec<&Rc<Migration>> =
                heads.flat_map(|it| chain.ancestry(&it.id.id)).collect();
            all.sort_by_key(|migration| &migration.path);
            let forked = all
                .chunk_by(|a, b| a.path == b.path)
                .filter(|it| it.len() < fault.migrations.len());
            migrations = forked.map(|copies| Rc::clone(copies[0])).collect();
        }
        if matches!(fault.kind, Kind::Heads | Kind::SameVersion) {
            migrations.retain(|landed| self.has_left(landed));
        }
        migrations
    }

    /// Whether the trunk had a higher version when it got this one. Its files do not show that fault.
    fn came_late(
        &self,
        source: &Source<'_>,
        landing: &Landing,
        landed: &Migration,
    ) -> anyhow::Result<bool> {
        for commit in source.repository.first_parents(landing.trunk.tip).take(LOOKBACK_COMMITS) {
            let commit = commit?;
            if source.entry(commit, &landed.path)?.is_none() {
                let then = source.landed(self.rule, &self.places, commit)?;
                let has_stayed = |it: &&Rc<Migration>| self.before.at(&it.path).is_some();
                let had_its_version = then.migrations.iter().any(|it| it.key() == landed.key());
                let newest =
                    then.migrations.iter().filter(has_stayed).filter_map(|it| rising(it)).max();
                return Ok(!had_its_version && newest > landed.key());
            }
        }
        Ok(false)
    }
}
