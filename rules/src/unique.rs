//! `guard-numbers`: no update, by anyone, gives a trunk two migrations with one number.
//!
//! | Update | Result |
//! |---|---|
//! | Gives a trunk a number twice | Refused, whoever makes it |
//! | Adds a number that a trunk or another open branch has under another name | Refused; exempt users and the forge are warned |
//! | Edits, renames or removes a migration that a trunk has | Refused, unless the push names that trunk's tip; exempt users and the forge pass |
//! | Brings in another branch's migrations unchanged, or renumbers an unmerged one | Passes |
//! | Renumbers one of two that a trunk has under one number, and any after it | Passes |

use std::collections::{BTreeMap, HashMap, HashSet};

use fence_common::Refusal;
use fence_common::advice::pathspec;
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use crate::branches::{Branch, tips};
use crate::faults::{behind, blame, tracking};
use crate::migration::{Migration, Number};
use crate::numbers::Folder;
use crate::order::{Context, Findings};
use crate::paths::moves_a_trunk;
use crate::repo::{Changes, Listing, Repository, Update, branch_name};

/// Some changes, by the name of the migration that they are part of.
type ByMigration = BTreeMap<BString, (Migration, Changes)>;

/// Each fault costs a search through history, and its reader needs only the first few.
const FAULTS_PER_FOLDER: usize = 10;

/// Judges what `update` does to the folder of migrations at `path`.
pub fn judge(
    context: &Context<'_>,
    update: &Update,
    path: &BStr,
    findings: &mut Findings,
) -> anyhow::Result<()> {
    Unique::new(context).judge(update, path, findings)
}

/// Unique, for all the updates of one push.
pub(crate) struct Unique<'a> {
    context: &'a Context<'a>,
    folders: HashMap<BString, Gathered<'a>>,
}

/// What the updates of a push need to know of one folder. Each part is gathered once, when it is needed.
#[derive(Default)]
struct Gathered<'a> {
    /// What the branches that may be open have beyond the trunk. One that the push moves counts where
    /// it is going, so two branches can trade numbers.
    pending: Option<HashMap<Number, Vec<(&'a Branch, Migration)>>>,
    /// For each file, the tips of those branches that have changed it.
    changed_by: Option<HashMap<BString, Vec<ObjectId>>>,
    highest: Option<(Option<Migration>, HashSet<Number>)>,
}

impl<'a> Unique<'a> {
    pub fn new(context: &'a Context<'a>) -> Self {
        Self { context, folders: HashMap::new() }
    }

    pub fn judge(
        &mut self,
        update: &Update,
        path: &BStr,
        findings: &mut Findings,
    ) -> anyhow::Result<()> {
        let (context, Some(new)) = (self.context, update.new) else { return Ok(()) };
        let folder = Folder { branches: context.branches, path };
        let (repository, gathered) =
            (context.branches.repository, self.folders.entry(path.to_owned()).or_default());
        let mut judge = Judge { context, repository, folder, gathered, update, new };
        if context.branches.is_trunk(&update.name) {
            let duplicates = judge.duplicates_on_the_trunk()?;
            if !duplicates.is_empty() {
                findings.refusals.extend(judge.explain(&duplicates)?);
                return Ok(());
            }
        }
        // Telling own changes from unmerged ones takes a walk through the trunk's history. It can only
        // take faults away, so a push that has none is spared it. A merge would bring in all of a
        // proposal's own changes, even those that a trunk once had.
        let mut faults = judge.faults(&judge.new_changes(false)?)?;
        if !faults.is_empty() && branch_name(&update.name).is_some() {
            faults = judge.faults(&judge.new_changes(true)?)?;
        }
        for (fault, refusal) in faults.iter().zip(judge.explain(&faults)?) {
            match fault {
                Fault::Taken { .. } => context.object(refusal, findings),
                Fault::Altered { .. } => findings.refusals.push(refusal),
            }
        }
        Ok(())
    }
}

enum Fault {
    /// `ours` has the number of `theirs`, which `branch` has.
    Taken { ours: Migration, theirs: Migration, branch: Branch },
    /// `migration` is on `trunk`, and the update makes something else of it.
    Altered { migration: Migration, trunk: Branch },
}

struct Judge<'a, 'push> {
    context: &'push Context<'push>,
    repository: &'a Repository,
    folder: Folder<'a>,
    gathered: &'a mut Gathered<'push>,
    update: &'a Update,
    new: ObjectId,
}

fn by_number(migrations: Vec<Migration>) -> HashMap<Number, Vec<Migration>> {
    let mut grouped: HashMap<Number, Vec<Migration>> = HashMap::new();
    for migration in migrations.into_iter().filter(|migration| !migration.is_down()) {
        let group = grouped.entry(migration.number.clone()).or_default();
        if group.iter().all(|other| other.stem() != migration.stem()) {
            group.push(migration);
        }
    }
    grouped
}

/// The names of those in `landed` that `changes` only renumber, so as to mend a number that it has twice.
fn mending<'c>(landed: &Listing, new: &Listing, changes: &'c ByMigration) -> Vec<&'c BString> {
    let title = |migration: &Migration| migration.renumbered("".into());
    let (added, mut renumbered): (Vec<&Migration>, Vec<&Migration>) =
        changes.values().map(|(migration, _)| migration).partition(|it| new.contains_key(&it.name));
    let titles: HashSet<BString> =
        added.into_iter().filter(|it| !landed.contains_key(&it.name)).map(title).collect();
    renumbered.retain(|migration| titles.contains(&title(migration)));
    if renumbered.is_empty() {
        return Vec::new();
    }
    let groups =
        by_number(landed.keys().filter_map(|name| Migration::named(name.as_bstr())).collect());
    let numbers = renumbered.iter().map(|migration| &migration.number);
    let lowest =
        numbers.filter(|number| groups.get(number).is_some_and(|group| group.len() > 1)).min();
    renumbered
        .into_iter()
        .filter(|it| lowest.is_some_and(|lowest| it.number >= *lowest))
        .map(|it| &it.name)
        .collect()
}

impl Judge<'_, '_> {
    /// The ref that is being updated, as it will be.
    fn itself(&self) -> Branch {
        Branch { name: self.update.name.clone(), tip: self.new }
    }

    /// Numbers that the trunk would have more often than it had, and more than once. Old duplicates
    /// may stay, since they may have been applied. A new trunk may have those that another has now.
    fn duplicates_on_the_trunk(&self) -> anyhow::Result<Vec<Fault>> {
        let mut groups: Vec<Vec<Migration>> =
            by_number(self.folder.migrations(Some(self.new))?).into_values().collect();
        groups.retain(|group| group.len() > 1);
        groups.sort_by(|one, other| one[0].number.cmp(&other[0].number));
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        // A trunk's past is no excuse for a new one: it holds commits that were never its tip.
        let Context { branches, may_edit_migrations, discards, .. } = self.context;
        let olds = self.update.old.map_or_else(|| tips(&branches.trunks), |old| vec![old]);
        if self.update.old.is_none()
            && *may_edit_migrations
            && olds.iter().any(|tip| discards.contains(tip))
        {
            return Ok(Vec::new());
        }
        let mut before: Vec<HashMap<Number, Vec<Migration>>> = Vec::new();
        for old in olds {
            before.push(by_number(self.folder.migrations(Some(old))?));
        }
        let mut faults: Vec<Fault> = Vec::new();
        for mut group in groups {
            let had = before
                .iter()
                .filter_map(|old| old.get(&group[0].number))
                .max_by_key(|had| had.len());
            let had = had.map_or(&[][..], Vec::as_slice);
            if group.len() > had.len() {
                // What the trunk had already comes first, and the last is the one to renumber.
                group.sort_by_key(|migration| had.iter().all(|old| old.stem() != migration.stem()));
                let (theirs, ours) = (group[0].clone(), group[group.len() - 1].clone());
                faults.push(Fault::Taken { ours, theirs, branch: self.itself() });
            }
        }
        Ok(faults)
    }

    /// What the update changes in the folder, by migration. Changes that a branch already had are
    /// left out, unless they now replace something else, as after a rebase that kept them.
    fn new_changes(&self, only_unmerged: bool) -> anyhow::Result<ByMigration> {
        let (branches, path) = (self.context.branches, self.folder.path);
        let changes = if moves_a_trunk(branches, self.update) {
            self.repository.changed_files(self.update.old, self.update.new, path)?
        } else {
            let had = branches.own_changes(self.update.old, path)?;
            let mut changes = if only_unmerged {
                branches.unmerged_changes(self.update.new, path)?
            } else {
                branches.own_changes(self.update.new, path)?
            };
            changes.retain(|file, change| had.get(file) != Some(change));
            changes
        };
        let mut grouped: ByMigration = BTreeMap::new();
        for (file, change) in changes {
            if let Some(migration) = self.folder.migration_of(file.as_bstr()) {
                let (_, files) =
                    grouped.entry(migration.name.clone()).or_insert((migration, Changes::new()));
                files.insert(file, change);
            }
        }
        Ok(grouped)
    }

    fn faults(&mut self, changes: &ByMigration) -> anyhow::Result<Vec<Fault>> {
        if changes.is_empty() {
            return Ok(Vec::new());
        }
        let mut faults: Vec<Fault> = Vec::new();
        let mut added: Vec<&Migration> = Vec::new();
        let (old, new) =
            (self.folder.listing(self.update.old)?, self.folder.listing(self.update.new)?);
        let mut trunks: Vec<(&Branch, Listing)> = Vec::new();
        for trunk in &self.context.branches.trunks {
            trunks.push((trunk, self.folder.listing(Some(trunk.tip))?));
        }
        let mends: HashSet<&BString> =
            trunks.iter().flat_map(|(_, landed)| mending(landed, &new, changes)).collect();
        for (name, (migration, _)) in changes.iter().filter(|(name, _)| !mends.contains(name)) {
            let mut having: Vec<&(&Branch, Listing)> =
                trunks.iter().filter(|(_, listing)| listing.contains_key(name)).collect();
            // What a trunk has itself stays, even if another trunk has it otherwise.
            if let Some(own) = having.iter().find(|(trunk, _)| trunk.name == self.update.name) {
                having = vec![*own];
            }
            if having.iter().any(|(_, listing)| listing.get(name) == new.get(name)) {
                continue;
            }
            let is_overruled =
                having.iter().any(|(trunk, _)| self.context.discards.contains(&trunk.tip));
            match having.first() {
                None if new.contains_key(name) && !old.contains_key(name) => added.push(migration),
                Some((trunk, _)) if !is_overruled && !self.context.may_edit_migrations => {
                    faults.push(Fault::Altered {
                        migration: migration.clone(),
                        trunk: (*trunk).clone(),
                    });
                }
                _ => {}
            }
        }
        faults.extend(self.taken_numbers(&added, changes)?);
        let mut kept: Vec<Fault> = Vec::new();
        for fault in faults {
            let (Fault::Taken { ours: migration, .. } | Fault::Altered { migration, .. }) = &fault;
            // A branch may have edited a migration before it landed, so on a trunk that is no excuse.
            let is_inexcusable = matches!(fault, Fault::Altered { .. })
                && moves_a_trunk(self.context.branches, self.update);
            if kept.len() < FAULTS_PER_FOLDER
                && (is_inexcusable || !self.is_brought_in(&changes[&migration.name].1)?)
            {
                kept.push(fault);
            }
        }
        Ok(kept)
    }

    /// Which of `added` have a number that a trunk, this branch or another open branch has.
    fn taken_numbers(
        &mut self,
        added: &[&Migration],
        changes: &ByMigration,
    ) -> anyhow::Result<Vec<Fault>> {
        if added.is_empty() {
            return Ok(Vec::new());
        }
        let wanted: HashSet<&Number> = added.iter().map(|migration| &migration.number).collect();
        let itself = self.itself();
        let mut certain: Vec<(&Branch, Migration)> = Vec::new();
        for branch in self.context.branches.trunks.iter().chain([&itself]) {
            let mut migrations = self.folder.migrations(Some(branch.tip))?;
            // A trunk's migration that this update renames is judged as that, and not as a rival.
            migrations.retain(|migration| {
                wanted.contains(&migration.number)
                    && (*branch == itself || !changes.contains_key(&migration.name))
            });
            certain.extend(migrations.into_iter().map(|migration| (branch, migration)));
        }
        if self.gathered.pending.is_none() {
            let pending = self
                .folder
                .beyond_the_trunk(self.context.branches.active_after(self.context.incoming)?)?;
            let by_number = self.gathered.pending.insert(HashMap::new());
            pending
                .into_iter()
                .for_each(|it| by_number.entry(it.1.number.clone()).or_default().push(it));
        }
        let mut faults: Vec<Fault> = Vec::new();
        for ours in added {
            let is_rival = |(_, theirs): &&(&Branch, Migration)| theirs.conflicts_with(ours);
            let mut rival = certain.iter().find(is_rival);
            let pending =
                self.gathered.pending.iter().flat_map(|all| all.get(&ours.number)).flatten();
            for candidate in
                pending.filter(is_rival).filter(|(branch, _)| branch.name != itself.name)
            {
                if rival.is_none() && self.must_give_way(ours, candidate.0, &candidate.1)? {
                    rival = Some(candidate);
                }
            }
            if let Some((branch, theirs)) = rival {
                faults.push(Fault::Taken {
                    ours: (*ours).clone(),
                    theirs: theirs.clone(),
                    branch: (*branch).clone(),
                });
            }
        }
        Ok(faults)
    }

    /// Whether `ours` must leave its number to `theirs`, which the branch `rival` has.
    fn must_give_way(
        &self,
        ours: &Migration,
        rival: &Branch,
        theirs: &Migration,
    ) -> anyhow::Result<bool> {
        let (branches, folder) = (self.context.branches, &self.folder);
        let had_the_number = branches.rules().is_version_2
            && folder.migrations(self.update.old)?.iter().any(|old| old.number == ours.number);
        let paths = (folder.path_of(ours), folder.path_of(theirs));
        Ok(!had_the_number
            && folder.is_unmerged(rival, theirs)?
            && !self.context.came_first(
                self.update,
                paths.0.as_bstr(),
                rival,
                paths.1.as_bstr(),
            )?)
    }

    /// Whether another branch already makes just these changes, and so was judged for them. What is
    /// only proposed for merging is judged in full, since its branch may never have met the hook.
    fn is_brought_in(&mut self, changes: &Changes) -> anyhow::Result<bool> {
        if branch_name(&self.update.name).is_none() {
            return Ok(false);
        }
        let branches = self.context.branches;
        let mut sources = branches.merge_bases(tips(branches.others()?), self.new)?;
        if self.gathered.changed_by.is_none() {
            let changed_by = self.gathered.changed_by.insert(HashMap::new());
            for tip in tips(branches.active()?) {
                for file in branches.own_changes(Some(tip), self.folder.path)?.into_keys() {
                    changed_by.entry(file).or_default().push(tip);
                }
            }
        }
        let changed_by = self.gathered.changed_by.iter().zip(changes.keys());
        sources.extend(changed_by.flat_map(|(all, file)| all.get(file)).flatten());
        for source in sources.into_iter().filter(|source| Some(*source) != self.update.old) {
            let theirs = branches.own_changes(Some(source), self.folder.path)?;
            if changes.iter().all(|(file, change)| theirs.get(file) == Some(change)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Gives each fault a free number of its own, so that all can be mended at once.
    fn explain(&mut self, faults: &[Fault]) -> anyhow::Result<Vec<Refusal>> {
        if faults.is_empty() {
            return Ok(Vec::new());
        }
        let (highest, withdrawn) = match self.gathered.highest.take() {
            Some(known) => known,
            None => (self.folder.highest(&tips(self.context.incoming))?, self.folder.withdrawn()?),
        };
        let own = self.folder.migrations(Some(self.new))?.into_iter();
        let mut latest =
            own.chain(highest.clone()).max_by(|one, other| one.number.cmp(&other.number));
        let mut refusals: Vec<Refusal> = Vec::new();
        for fault in faults.iter().take(FAULTS_PER_FOLDER) {
            let (Fault::Taken { ours: migration, .. } | Fault::Altered { migration, .. }) = fault;
            let next =
                self.folder.first_after(latest.unwrap_or_else(|| migration.clone()), &withdrawn);
            let free = next.spelt_number().to_owned();
            latest = Some(next);
            refusals.push(match fault {
                Fault::Taken { ours, theirs, branch } => {
                    self.taken(ours, theirs, branch, free.as_bstr())?
                }
                Fault::Altered { migration, trunk } => {
                    self.altered(migration, trunk, free.as_bstr())?
                }
            });
        }
        self.gathered.highest = Some((highest, withdrawn));
        Ok(refusals)
    }

    fn taken(
        &self,
        ours: &Migration,
        theirs: &Migration,
        branch: &Branch,
        free: &BStr,
    ) -> anyhow::Result<Refusal> {
        let their_path = self.folder.path_of(theirs);
        let who = blame(self.repository, branch.tip, their_path.as_bstr())?;
        let commit = self.repository.last_change(branch.tip, their_path.as_bstr())?;
        let owner = if branch_name(&branch.name).is_some() || branch.is_local() {
            branch.short_name()
        } else {
            "this work"
        };
        let cause = format!(
            "{} has the number {}, which {owner} already has as {} ({who}); the next free number is {free}",
            self.folder.path_of(ours),
            ours.spelt_number(),
            theirs.name,
        );
        let remedy = format!(
            "Read that migration: `git fetch origin`, then `git show {}`. If yours is still needed, \
             rename it to {}, along with its other files, and make it fit after that one. Then \
             commit, and push {}.",
            commit.to_hex_with_len(12),
            ours.renumbered(free),
            if self.context.pusher.is_forge_made {
                "its branch before you merge again"
            } else {
                "again"
            },
        );
        Ok(behind(self.folder.path, cause, remedy))
    }

    fn altered(
        &self,
        migration: &Migration,
        trunk: &Branch,
        free: &BStr,
    ) -> anyhow::Result<Refusal> {
        let path = self.folder.path_of(migration);
        let who = blame(self.repository, trunk.tip, path.as_bstr())?;
        let cause = format!(
            "{path} has landed on {} ({who}), and this would edit, rename or remove it; the next \
             free number is {free}",
            trunk.short_name()
        );
        let remedy = format!(
            "A migration that has landed may have been applied, so it must stay as it is. If your \
             change is still needed, put it in a new migration numbered {free}. Then run \
             `git fetch origin` and `git restore --staged --worktree --source={} -- {}`, commit, \
             and push again.",
            tracking(trunk),
            pathspec(&path),
        );
        Ok(behind(self.folder.path, cause, remedy))
    }
}
