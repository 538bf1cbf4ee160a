//! A push that has not been sent yet.

use std::collections::BTreeSet;

use fence_common::{Refusal, Resource, Timestamp};
use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};

use crate::branches::{Branches, tips};
use crate::coverage::notices::Step;
use crate::history::HistoryRule;
use crate::migration::Migration;
use crate::order::Findings;
use crate::repo::{Repository, Update, branch_name};
use crate::{Push, Pusher, Rules, combine, paths, repo_rules};

/// The shortest start of an id that names a tip.
const ID_DIGITS: usize = 7;

/// Some updates, against the remote's branches as they were last fetched.
pub struct Outgoing<'a> {
    /// The remote's branches.
    pub branches: &'a Branches<'a>,
    /// The refs to move.
    pub updates: &'a [Update],
    /// For each update, the paths of the rules that it changes.
    pub changed: Vec<BTreeSet<BString>>,
}

/// An agent's push, with no options but its token.
pub(super) fn by_an_agent<'a>(
    repository: &'a Repository,
    rules: &'a Rules,
    updates: &'a [Update],
    now: Timestamp,
) -> Push<'a> {
    Push {
        repository,
        rules,
        reads_rules_file: false,
        updates,
        proposals: &[],
        pusher: Pusher::default(),
        has_token: true,
        discards: &[],
        requests_folder: None,
        now,
    }
}

/// Sound, Unique and Serial. It gives their warnings.
pub(super) fn judge_order(push: &Push<'_>) -> Result<Vec<Refusal>, Refusal> {
    let Findings { refusals, warnings } = push.examine()?.judge_order(push.pusher)?;
    combine(refusals).map(|()| warnings)
}

impl<'a> Outgoing<'a> {
    /// Finds what the updates change.
    pub fn new(branches: &'a Branches<'a>, updates: &'a [Update]) -> anyhow::Result<Self> {
        let mut changed: Vec<BTreeSet<BString>> = Vec::new();
        for update in updates {
            let patterns =
                branches.rules().all_paths().filter(|_| branch_name(&update.name).is_some());
            changed.push(paths::changed(branches, patterns, update)?);
        }
        Ok(Self { branches, updates, changed })
    }

    /// The paths of the rules that any update changes.
    pub fn paths(&self) -> BTreeSet<Resource> {
        self.changed.iter().flatten().map(|path| Resource::from_ref(path)).collect()
    }

    /// The files that its new commits write, whether they are guarded or not.
    pub fn files(&self) -> anyhow::Result<Vec<Resource>> {
        let (branches, mut files) = (self.branches, Vec::<Resource>::new());
        for Update { old, new, .. } in self.updates {
            let peeled = new.map(|new| branches.repository.objects()?.peel(new)).transpose()?;
            let Some(new) = peeled.flatten() else { continue };
            let known = tips(&branches.trunks).into_iter().chain(*old).collect();
            for commit in branches.repository.commits_beyond(known, new)? {
                files
                    .extend(branches.files_of(commit)?.iter().map(|file| Resource::from_ref(file)));
            }
        }
        Ok(files)
    }

    /// The tips, of its refs and of the trunks, whose ids begin with one of `starts`.
    pub fn tips_named(&self, starts: &[&str]) -> Vec<ObjectId> {
        let olds = self.updates.iter().filter_map(|update| update.old);
        let mut known: BTreeSet<ObjectId> = olds.chain(tips(&self.branches.trunks)).collect();
        known.retain(|tip| {
            starts
                .iter()
                .any(|start| start.len() >= ID_DIGITS && tip.to_string().starts_with(start))
        });
        known.into_iter().collect()
    }

    /// The tip that `update` takes off its ref, unless it only moves the ref on. A tag never does that.
    pub fn replaced_by(&self, update: &Update) -> anyhow::Result<Option<ObjectId>> {
        let repository = self.branches.repository;
        let (Some(old), Some(new)) = (update.old, update.new) else { return Ok(update.old) };
        let moves_on = !is_tag(&update.name)
            && repository.objects()?.has(old)
            && repository.contains(new, old)?;
        Ok((old != new && !moves_on).then_some(old))
    }

    /// The tips of the trunks' histories that `update` can count on, whichever part of the push lands.
    pub(super) fn staying(&self, update: &Update) -> anyhow::Result<Vec<ObjectId>> {
        HistoryRule::new(self.branches, &Vec::from_iter(self.updates)).staying(update)
    }

    /// Whether `update` edits or removes anything on a trunk that a server might take for a migration.
    pub fn may_alter_a_migration(&self, update: &Update) -> anyhow::Result<bool> {
        if !self.branches.is_trunk(&update.name) {
            return Ok(false);
        }
        let changes = self.branches.repository.changed_files(update.old, update.new, "".into())?;
        let altered = changes.iter().filter(|(_, change)| change.before.is_some());
        let mut names = altered.flat_map(|(file, _)| file.split_str("/"));
        Ok(names.any(|name| Migration::named(name.as_bstr()).is_some()))
    }

    /// INVALID if it would leave the default branch with a broken rules file.
    pub fn judge_rules_file(&self) -> anyhow::Result<()> {
        let repository = self.branches.repository;
        for update in repo_rules::replacing(repository, "", &Vec::from_iter(self.updates))? {
            repo_rules::in_force(repository, "", &[update], Pusher::default())?;
        }
        Ok(())
    }

    /// The rules that it ends, and the gaps that it opens in them. What cannot be read is left out.
    pub fn notices(&self) -> Vec<Refusal> {
        let (branches, repository) = (self.branches, self.branches.repository);
        let of = |update: &Update| -> anyhow::Result<Vec<Refusal>> {
            let lands = repository.refs.default_branch("")?.as_ref() == Some(&update.name);
            let (Some(new), Some(_)) = (update.new, branch_name(&update.name)) else {
                return Ok(Vec::new());
            };
            let step = Step {
                repository,
                standing: &Rules::default(),
                file: Some(branches.rules()),
                trunk: repo_rules::default_tip(repository, "")?,
                lands,
                before: if update.old.is_some() { update.old } else { branches.fork(new)?.base() },
                after: update.new,
            };
            Ok(step.ended()?.into_iter().chain(step.gaps()?).collect())
        };
        self.updates.iter().flat_map(|update| of(update).unwrap_or_default()).collect()
    }

    /// Applies Sound, Unique and Serial, and gives their warnings. `discards` are the tips that a person
    /// means to overrule.
    pub fn judge_order(&self, discards: &[ObjectId]) -> Result<Vec<Refusal>, Refusal> {
        let Self { branches, updates, .. } = *self;
        let push = by_an_agent(branches.repository, branches.rules(), updates, branches.now);
        judge_order(&Push { discards, ..push })
    }
}

pub(super) fn is_tag(name: &Resource) -> bool {
    name.as_str().starts_with("refs/tags/")
}
