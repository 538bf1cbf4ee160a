//! The work that the remote does not have yet, and what each piece of it has missed.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::bail;
use fence_common::Resource;
use fence_rules::branches::{Branch, Branches};
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::client::Outgoing;
use fence_rules::client::journal::Journal;
use fence_rules::repo::Update;
use fence_rules::{ObjectId, paths};

use super::record::{Record, name_of};
use super::unseen::Paths;
use crate::git::journal;
use crate::session::Session;
use crate::session::holding::Holding;

/// One holder's work, against the remote's branches.
pub struct Review<'a> {
    pub session: &'a Session,
    pub branches: &'a Branches<'a>,
    pub journal: Journal<'a>,
    pub record: Record,
    /// What the holder had until this command.
    pub before: &'a Holding,
    pub(super) holder: String,
    /// The holder's own branch. Every other that is no trunk is a rival.
    pub(super) own: Option<Resource>,
}

impl<'a> Review<'a> {
    pub fn new(
        session: &'a Session,
        branches: &'a Branches<'a>,
        before: &'a Holding,
    ) -> anyhow::Result<Self> {
        let (tree, holder) = (&session.tree, name_of(&session.holder));
        let (journal, record, own) =
            (journal::read(tree, branches)?, Record::of(tree)?, tree.current_branch()?);
        Ok(Self { session, branches, journal, record, before, holder, own })
    }

    /// Records what all the work that is checked out or stashed has missed, and that the holder now
    /// sees `shown`. Work on other branches may never be pushed, so it holds nothing back until it is.
    pub fn on_acquire(&mut self, shown: Vec<Resource>) -> anyhow::Result<()> {
        let (tree, repository, waiting) =
            (&self.session.tree, self.branches.repository, self.record.missed.len());
        let has_rules = self.branches.rules().all_paths().next().is_some();
        if has_rules {
            let (name, head) = (
                self.own.clone().unwrap_or_else(|| Resource::from_ref(b"HEAD")),
                tree.commit_id("HEAD")?,
            );
            let update = Update { old: repository.refs.tip(&name)?, name, new: head };
            self.of_commits(
                &update,
                &paths::changed(self.branches, self.branches.rules().all_paths(), &update)?,
            )?;
            self.of_work(&tree.uncommitted()?, head.as_slice(), None)?;
            for stash in journal::stashes(tree, &self.journal)? {
                // Its third parent holds the files that git did not know.
                let parents = repository.commit(stash)?.parents;
                let (head, untracked) = (parents.first().copied(), parents.get(2).copied());
                let mut files = repository.changed_files(head, Some(stash), "".into())?;
                files.extend(repository.changed_files(None, untracked, "".into())?);
                self.of_work(&files.into_keys().collect(), head.as_slice(), None)?;
            }
        }
        self.record.make_room_for_a_sight();
        // With no rules, a sight only spares a holder a void plan, and a clone without trees has none.
        let sight = self
            .sight(shown)
            .map(Some)
            .or_else(|error| if has_rules { Err(error) } else { Ok(None) })?;
        Record::change(tree, |record| {
            record.add_missed(self.record.missed[waiting..].to_vec());
            record.make_room_for_a_sight();
            record.sights.extend(sight);
        })
    }

    /// Records what a push has missed. BEHIND if it changes a path on which there is something to review.
    pub fn on_push(&mut self, outgoing: &Outgoing<'_>) -> anyhow::Result<()> {
        let waiting = self.record.missed.len();
        for (update, changed) in outgoing.updates.iter().zip(&outgoing.changed) {
            self.own = Some(update.name.clone());
            self.of_commits(update, changed)?;
        }
        self.hold_back(waiting, &outgoing.paths())
    }

    /// Records what the migrations at `paths` were written without. BEHIND if there is anything to review
    /// there, since moving them would hide that they came first. `work` is `head` with what is uncommitted.
    pub fn before_moving(
        &mut self,
        head: ObjectId,
        work: ObjectId,
        paths: &Paths,
    ) -> anyhow::Result<()> {
        let (repository, waiting) = (self.branches.repository, self.record.missed.len());
        for path in paths {
            let (commit, files) =
                (repository.last_change(work, path.as_bstr())?, Paths::from([path.clone()]));
            if commit == work && work != head {
                self.of_work(&files, &[head], None)?;
            } else {
                let (first, _) = self.journal.origin(commit, |_| false)?;
                self.of_work(&files, &[first], self.journal.place(first))?;
            }
        }
        let guarded = self.branches.rules().paths_around(paths);
        self.hold_back(waiting, &guarded.iter().map(|path| Resource::from_ref(path)).collect())
    }

    /// Saves what was missed beyond the first `waiting`. BEHIND if anything that waits overlaps `changed`.
    fn hold_back(&self, waiting: usize, changed: &BTreeSet<Resource>) -> anyhow::Result<()> {
        let tree = &self.session.tree;
        if self.record.missed.len() > waiting {
            Record::change(tree, |record| {
                record.add_missed(self.record.missed[waiting..].to_vec())
            })?;
        }
        let is_held_back = self
            .record
            .paths()
            .iter()
            .any(|missed| changed.iter().any(|path| path.overlaps(missed)));
        if let Some(refusal) = is_held_back.then(|| self.record.refusal(tree)).flatten() {
            bail!(refusal);
        }
        Ok(())
    }

    /// Notes who sends the commits, where that matters: for guarded work, and on a trunk.
    pub fn note_sending(
        &self,
        outgoing: &Outgoing<'_>,
        borrowed: &[ObjectId],
    ) -> anyhow::Result<()> {
        let mut sent: BTreeSet<String> = BTreeSet::new();
        for (update, changed) in outgoing.updates.iter().zip(&outgoing.changed) {
            let matters = !changed.is_empty() || self.branches.is_trunk(&update.name);
            for commit in self.branches.unpushed(update.new.filter(|_| matters))? {
                sent.extend(self.journal.lineage(commit)?.iter().map(ToString::to_string));
            }
        }
        sent.retain(|commit| self.record.sender(commit).is_none());
        if sent.is_empty() && borrowed.is_empty() {
            return Ok(());
        }
        Record::change(&self.session.tree, |record| {
            record.senders.extend(sent.into_iter().map(|commit| (commit, self.holder.clone())));
            record.borrowed.extend(borrowed.iter().map(ToString::to_string));
        })
    }

    /// Whether a commit that was written here has another author, was pushed by another holder, or was
    /// made in another's turn.
    pub fn is_anothers(&self, commit: ObjectId) -> anyhow::Result<bool> {
        let place = self.journal.place(commit);
        let turn = self.record.sights.iter().rfind(|sight| sight.precedes(&self.journal, place));
        let holders =
            [turn.map(|sight| sight.holder.as_str()), self.record.sender(&commit.to_string())];
        let author = self.branches.repository.objects()?.authorship(commit)?.author;
        Ok(holders.into_iter().flatten().any(|holder| holder != self.holder)
            || !self.session.tree.output(&["var", "GIT_AUTHOR_IDENT"])?.starts_with(&author))
    }

    /// Notes what the commits of `update` have missed under `changed`, the guarded paths that it changes.
    fn of_commits(&mut self, update: &Update, changed: &Paths) -> anyhow::Result<()> {
        let (Some(tip), false) = (update.new, changed.is_empty()) else { return Ok(()) };
        let (branches, taken_in) = (self.branches, self.branches.taken_in(tip)?);
        let guarded = |mut files: Paths| {
            files.retain(|file| paths::around(changed, file.as_bstr()).is_some());
            files
        };
        let mut pieces: Vec<(Paths, ObjectId, Option<ObjectId>)> = Vec::new();
        for commit in branches.unpushed(Some(tip))? {
            let files = guarded(branches.files_of(commit)?);
            if !files.is_empty() {
                let was_sent = |commit: ObjectId| self.record.sender(&commit.to_string()).is_some();
                let (first, pushed) = self.journal.origin(commit, was_sent)?;
                pieces.push((files, first, pushed));
            }
        }
        // Whoever rewrites pushed commits knows all of them.
        let rewritten: Vec<ObjectId> = pieces.iter().filter_map(|(_, _, pushed)| *pushed).collect();
        for (files, first, pushed) in pieces {
            let knew = if pushed.is_some() { rewritten.clone() } else { vec![first] };
            self.of_overwriting(&taken_in, &files, &knew)?;
            self.of_work(&files, &[knew, vec![first]].concat(), self.journal.place(first))?;
        }
        // A merge can put edits beneath what the branch has pushed, too.
        self.of_overwriting(
            &taken_in,
            &guarded(branches.own_files(update.old)?),
            update.old.as_slice(),
        )
    }

    /// Notes the edits to `files` that were taken in since the work `knew` these commits. Git shows the
    /// work as if it came after them, and `-X theirs` even drops their text unseen.
    fn of_overwriting(
        &mut self,
        taken_in: &[Branch],
        files: &Paths,
        knew: &[ObjectId],
    ) -> anyhow::Result<()> {
        let found = self.unseen(taken_in, files, knew, &[])?;
        self.record.add_missed(found);
        Ok(())
    }

    /// Notes what work on `files` has missed under the guarded paths that those are in. It was written
    /// on the commits `written_on`, at this `place` in the journal or else just now.
    fn of_work(
        &mut self,
        files: &Paths,
        written_on: &[ObjectId],
        place: Option<usize>,
    ) -> anyhow::Result<()> {
        let (branches, rules) = (self.branches, self.branches.rules());
        // Files that the branch has pushed came before what rivals have done since, unless its holder
        // was overtaken.
        let came_first =
            self.own.as_ref().filter(|_| rules.is_version_2 && self.before.fenced.is_none());
        let pushed =
            came_first.map(|name| branches.repository.refs.tip(name)).transpose()?.flatten();
        let unpushed = files - &branches.own_files(pushed)?;
        let (certain, all) = (self.lines(false)?, self.lines(!unpushed.is_empty())?);
        let local_work = branches.repository.local_work();
        // By the sights that count, whether those are all that it knows, and the lines that count.
        let mut alike: BTreeMap<(Vec<usize>, bool, Vec<usize>), BTreeSet<BString>> =
            BTreeMap::new();
        for path in rules.paths_around(files) {
            let resource = [Resource::from_ref(&path)];
            let mut sights = self.sights_of(&resource);
            let latest = sights.last().copied();
            sights.retain(|at| self.record.sights[*at].precedes(&self.journal, place));
            let is_under_a_grant = latest.is_some_and(|latest| sights.contains(&latest))
                && self.before.last_granted().iter().any(|granted| granted.covers(&resource[0]));
            let is_there = |file: &&BString| resource[0].covers(&Resource::from_ref(file));
            let counts = |line: &Branch| {
                let came_first =
                    |file: &BString| !local_work.came_later(&line.name, file.as_bstr());
                certain.contains(line) || unpushed.iter().filter(is_there).any(came_first)
            };
            let key =
                (sights, is_under_a_grant, (0..all.len()).filter(|at| counts(&all[*at])).collect());
            alike.entry(key).or_default().insert(path);
        }
        for ((sights, is_under_a_grant, lines), paths) in alike {
            let lines = Vec::from_iter(lines.into_iter().map(|at| all[at].clone()));
            let history = if is_under_a_grant { &[] } else { written_on };
            let found = self.unseen(&lines, &paths, history, &sights)?;
            self.record.add_missed(found);
        }
        Ok(())
    }
}
