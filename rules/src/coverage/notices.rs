//! What a change does to the rules themselves: those that it ends, and the gaps that it opens.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use fence_common::git_process::spelt;
use fence_common::text::listed;
use fence_common::{Refusal, Resource};
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

use super::guard::Guard;
use super::{Survey, gap, is_provided_for};
use crate::file::{self, Found, NAME};
use crate::migration::Migration;
use crate::migrations::Order;
use crate::migrations::discover::{tool_in, why_not_deployed};
use crate::paths;
use crate::patterns::PathPattern;
use crate::repo::{Repository, branch_name};
use crate::rules::Rules;

/// How many of the folders that gain a numbered name are looked at, to see if they hold migrations.
const NEW_FOLDERS: usize = 20;
const ENDED_NAMED: usize = 20;

/// A branch's move from one commit to another.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// A repository that has both.
    pub repository: &'a Repository,
    /// The rules that hold whatever the file says.
    pub standing: &'a Rules,
    /// Those of the default branch's file, which are none if it has no file. `None` if no file is read.
    pub file: Option<&'a Rules>,
    /// The default branch's tip.
    pub trunk: Option<ObjectId>,
    /// Whether it moves the default branch. Otherwise it takes effect once it is merged.
    pub lands: bool,
    /// Where it starts.
    pub before: Option<ObjectId>,
    /// Where it ends.
    pub after: Option<ObjectId>,
}

/// The warning for a repository whose HEAD `names` a branch that does not exist.
pub fn headless(names: Option<&Resource>) -> Refusal {
    let names = names
        .and_then(branch_name)
        .map_or("no branch".to_owned(), |name| format!("{name}, which does not exist"));
    let cause = format!(
        "the repository's HEAD names {names}, so {NAME} is not read and no branch is the trunk"
    );
    gap(
        NAME.into(),
        cause,
        "An admin must set the default branch: `git symbolic-ref HEAD refs/heads/BRANCH`.",
    )
}

impl Step<'_> {
    /// The rules of its two ends. Unless it changes the file, those in force stand for both.
    pub fn rules(&self) -> anyhow::Result<[Rules; 2]> {
        let entries = self.repository.compare(self.before, self.after, NAME.into())?;
        let at = |commit: Option<ObjectId>| -> anyhow::Result<Rules> {
            let file = match self.file {
                Some(_) if entries.before != entries.after => {
                    match file::read(self.repository, commit)? {
                        Found::Nothing => Some(Rules::default()),
                        Found::Sound(rules) => Some(rules),
                        Found::Broken(_) => self.file.cloned(),
                    }
                }
                file => file.cloned(),
            };
            Ok(self.standing.with_file(&file.unwrap_or_default()).pop().unwrap_or_default())
        };
        Ok([at(self.before)?, at(self.after)?])
    }

    /// A warning that names the rules in force which it takes out of the file.
    pub fn ended(&self) -> anyhow::Result<Option<Refusal>> {
        let Some(in_force) = self.file else { return Ok(None) };
        let [mut before, after] = self.rules()?;
        if before == after {
            return Ok(None);
        }
        before.migrations.retain(|rule| {
            !self.goes_on(
                rule.patterns(),
                |path| rule.covers(path),
                &after.migrations,
                |later, path| {
                    let is_as_strict = later.frozen_for() >= rule.frozen_for()
                        && (later.order == rule.order || later.order == Some(Order::Rising));
                    later.tool == rule.tool && is_as_strict && later.covers(path)
                },
            )
        });
        for (earlier, later) in [
            (&mut before.guard_numbers, &after.guard_numbers),
            (&mut before.guard_serial, &after.guard_serial),
            (&mut before.guard_path, &after.guard_path),
        ] {
            earlier.retain(|it| {
                !self.goes_on(
                    std::slice::from_ref(it),
                    |_| true,
                    later,
                    |later, path| later.match_around(path).is_some(),
                )
            });
        }
        let (mut ended, after, in_force) = (before.entries(), after.entries(), in_force.entries());
        ended.retain(|entry| in_force.contains(entry) && !after.contains(entry));
        if ended.is_empty() {
            return Ok(None);
        }
        let is_removed = self.repository.entry(self.after, NAME.into())?.is_none();
        let cause = format!(
            "{} {} {NAME}, which ends these rules: {}",
            if self.lands { "this push" } else { "once it is merged, this" },
            if is_removed { "removes" } else { "changes" },
            listed(&ended, ENDED_NAMED),
        );
        Ok(Some(gap(NAME.into(), cause, "If that is not meant, put them back.")))
    }

    /// Whether each path that a rule has guarded is guarded by one of the `later` rules of its kind. One that is
    /// only spelt anew, widened or made stricter has not ended.
    fn goes_on<T>(
        &self,
        patterns: &[PathPattern],
        has_guarded: impl Fn(&BStr) -> bool,
        later: &[T],
        guards: impl Fn(&T, &BStr) -> bool,
    ) -> bool {
        let Ok(paths) = paths::matching(self.repository, patterns, self.after) else {
            return false;
        };
        let mut paths = paths.iter().map(|path| path.as_bstr()).filter(|path| has_guarded(path));
        !later.is_empty() && paths.all(|path| later.iter().any(|later| guards(later, path)))
    }

    /// The gaps that it leaves, and that were neither at its start nor on the default branch.
    pub fn gaps(&self) -> anyhow::Result<Vec<Refusal>> {
        let ([old, new], Some(after)) = (self.rules()?, self.after) else { return Ok(Vec::new()) };
        let has_a_file = || {
            self.file.is_some()
                && self.repository.entry(self.after, NAME.into()).is_ok_and(|it| it.is_some())
        };
        let wants_every_folder = new.orders_work() || has_a_file();
        if (new.all_paths().next().is_none() && !wants_every_folder)
            || (old == new && !self.may_open_a_gap(&new, after)?)
        {
            return Ok(Vec::new());
        }
        let mut survey = Survey::of(self.repository, &new, self.after)?;
        survey.uncovered.retain(|_| wants_every_folder);
        let mut gaps = survey.warnings();
        for earlier in BTreeSet::from([self.before, self.trunk.or(self.before)]) {
            if !gaps.is_empty() {
                let known = Survey::of(self.repository, &old, earlier)?;
                // The first rules of a repository are told of all that they leave out.
                let known =
                    if old.all_paths().next().is_none() { known.gaps } else { known.warnings() };
                gaps.retain(|gap| known.iter().all(|known| known.cause != gap.cause));
            }
        }
        Ok(gaps)
    }

    /// A survey lists every file. This looks only at what has changed, and spares nearly every push that.
    fn may_open_a_gap(&self, rules: &Rules, after: ObjectId) -> anyhow::Result<bool> {
        let (repository, guards, mut folders) =
            (self.repository, Guard::all(rules), BTreeSet::<BString>::new());
        let tops = repository.compare(self.before, self.after, "".into())?;
        let is_suspect = repository.objects()?.walk_changes("".into(), tops, |path, change| {
            // An edit opens none. That takes a name that comes, goes or changes its kind.
            if change.before.map(|it| it.kind) == change.after.map(|it| it.kind) {
                return ControlFlow::Continue(true);
            }
            let (folder, name) = path.rsplit_once_str("/").unwrap_or((b"", path));
            let is_suspect = |guard: &Guard<'_>| match guard.pattern.match_around(path) {
                Some(it) if it == path => {
                    change.after.is_none_or(|entry| guard.flaw_in(entry).is_some())
                }
                Some(it) if it == folder => {
                    change.before.is_none() && guard.passes_over(&spelt(name))
                }
                _ => false,
            };
            if !path.is_empty() && guards.iter().any(is_suspect) {
                return ControlFlow::Break(());
            }
            let is_numbered =
                || Migration::named(name.as_bstr()).is_some() || folder.ends_with(b"versions");
            if change.before.is_none()
                && folders.len() < NEW_FOLDERS
                && is_numbered()
                && !is_provided_for(rules, folder.as_bstr())
            {
                folders.insert(folder.into());
            }
            ControlFlow::Continue(
                change.after.is_some() || guards.iter().any(|it| it.pattern.may_match_inside(path)),
            )
        })?;
        for folder in folders
            .iter()
            .filter(|folder| !is_suspect && !folder.is_empty())
            .map(|folder| spelt(folder))
        {
            let is_run = |commit: ObjectId| {
                anyhow::Ok(tool_in(repository, commit, &folder)?.is_some_and(|tool| tool.is_run))
            };
            if why_not_deployed(&folder).is_none()
                && is_run(after)?
                && self.before.map(is_run).transpose()? != Some(true)
            {
                return Ok(true);
            }
        }
        Ok(is_suspect)
    }
}
