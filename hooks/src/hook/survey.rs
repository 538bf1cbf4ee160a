//! Works out what a push writes: the refs behind the names, the guarded paths, and their marks.

use std::collections::hash_map::Entry;
use std::collections::{BTreeSet, HashMap};

use fence_common::{Refusal, Resource};

use super::input::{self, Input};
use super::note::RefNote;
use super::push::Push;
use super::undecided;
use crate::repo::{Objects, Refs, Update, split_namespace};
use crate::rules::history::{self, Pusher};
use crate::rules::paths::PathJudge;
use crate::rules::tokens::{self, Claim, Write};
use crate::rules::trunks::Trunks;

pub struct Survey<'a> {
    push: &'a Push<'a>,
    hash: gix::hash::Kind,
    refs: Refs,
    /// Opened only if a rule needs it.
    objects: Option<Objects>,
    /// By namespace.
    trunks: HashMap<String, Trunks<'a>>,
    /// Under their full names, with symbolic refs followed.
    updates: Vec<(Update, RefNote)>,
    aliases: Vec<Resource>,
    /// One for each update, in order, then one for each guarded path that changes.
    pub writes: Vec<Write>,
}

impl<'a> Survey<'a> {
    pub fn new(push: &'a Push<'a>, hash: gix::hash::Kind) -> Self {
        Self {
            push,
            hash,
            refs: Refs::open(&push.invocation.git_dir, hash),
            objects: None,
            trunks: HashMap::new(),
            updates: Vec::new(),
            aliases: Vec::new(),
            writes: Vec::new(),
        }
    }

    pub fn take(&mut self, input: Input) -> Result<(), Refusal> {
        self.find_refs(input.updates).map_err(|error| undecided(&error))?;
        self.find_paths().map_err(|error| undecided(&error))?;
        self.push.read_marks(&mut self.writes)
    }

    fn find_refs(&mut self, mut updates: Vec<Update>) -> anyhow::Result<()> {
        let rules = &self.push.rules;
        let prefix = input::namespace_prefix();
        for update in updates.iter_mut().filter(|_| !prefix.is_empty()) {
            update.name = Resource::from_ref(&[prefix.as_slice(), &update.name.to_ref()].concat());
        }
        self.refs.prefetch(&updates.iter().map(|update| &update.name).collect::<Vec<_>>())?;
        for mut update in updates {
            let target = self.refs.resolve(&update.name)?;
            let guarded = [&update.name, &target].into_iter().any(|name| {
                let (_, short) = split_namespace(name);
                rules.guard_ref.iter().any(|glob| glob.matches(name) || glob.matches(&short))
            });
            if target != update.name {
                self.aliases.push(std::mem::replace(&mut update.name, target));
            }
            let mut note = RefNote::default();
            // Git holds every other update to the old id that the client claims. It does not
            // always hold a delete to it, so for those the rules judge the real tip.
            if update.new.is_none() {
                let tip = self.refs.tip(&update.name)?;
                note.is_blind_delete = update.old.is_none() || update.old != tip;
                if rules.guard_history || !rules.guard_path.is_empty() {
                    note.judged_tip = Some(tip.map(|id| id.to_string()).unwrap_or_default());
                }
                update.old = tip;
            }
            self.writes.push(Write::new(update.name.clone(), guarded));
            self.updates.push((update, note));
        }
        Ok(())
    }

    /// Opens the objects, and reads the trunks of each namespace in the push.
    fn prepare_rules(&mut self) -> anyhow::Result<()> {
        if self.objects.is_none() {
            self.objects = Some(Objects::open(&self.push.invocation.git_dir, self.hash)?);
        }
        for (update, _) in &self.updates {
            let (namespace, _) = split_namespace(&update.name);
            if let Entry::Vacant(slot) = self.trunks.entry(namespace.to_owned()) {
                slot.insert(Trunks::read(&self.refs, namespace, &self.push.rules.trunk)?);
            }
        }
        Ok(())
    }

    fn find_paths(&mut self) -> anyhow::Result<()> {
        let paths = &self.push.rules.guard_path;
        if paths.is_empty() {
            return Ok(());
        }
        self.prepare_rules()?;
        let Some(objects) = &self.objects else { return Ok(()) };
        let mut judge = PathJudge::new(objects, paths);
        let mut changed: BTreeSet<usize> = BTreeSet::new();
        for (update, note) in &mut self.updates {
            let (namespace, short) = split_namespace(&update.name);
            if short.as_str().starts_with("refs/heads/") {
                note.paths = judge.changed(update, &self.trunks[namespace])?;
                changed.extend(&note.paths);
            }
        }
        self.writes.extend(changed.into_iter().map(|index| Write::new(paths[index].clone(), true)));
        Ok(())
    }

    /// Applies `guard-history` to the refs that `claim` is about to mark.
    pub fn judge_history(&mut self, claim: &Claim, pusher: &Pusher<'_>) -> Result<(), Refusal> {
        self.prepare_rules().map_err(|error| undecided(&error))?;
        let Some(objects) = &self.objects else { return Ok(()) };
        // Or two trunks could each vouch for the commits that both are dropping.
        for (update, _) in &self.updates {
            self.trunks
                .entry(split_namespace(&update.name).0.to_owned())
                .and_modify(|trunks| trunks.follow(update));
        }
        let mut faults: Vec<Refusal> = Vec::new();
        for ((update, note), write) in self.updates.iter_mut().zip(&mut self.writes) {
            if !claim.covers(&update.name) {
                continue;
            }
            let tips = self.trunks[split_namespace(&update.name).0].tips_other_than(&update.name);
            let verdict = history::judge(objects, &tips, update, write.mark.as_ref(), pusher);
            match verdict.map_err(|error| undecided(&error))? {
                Ok(history) => {
                    (note.keeps_history, note.base) = (true, history.base.clone());
                    write.history = history;
                }
                Err(fault) => faults.push(fault),
            }
        }
        tokens::combine(faults)
    }

    pub fn has_many_refs(&self) -> bool {
        self.updates.len() > 1
    }

    /// What landing needs to know about single refs.
    pub fn ref_notes(&self) -> Vec<(Resource, RefNote)> {
        let alias = RefNote { is_alias: true, ..RefNote::default() };
        let special = self.updates.iter().filter(|(_, note)| *note != RefNote::default());
        let special = special.map(|(update, note)| (update.name.clone(), note.clone()));
        special.chain(self.aliases.iter().map(|name| (name.clone(), alias.clone()))).collect()
    }
}
