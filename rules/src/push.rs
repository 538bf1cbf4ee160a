//! One push, held against every rule.

use std::collections::{BTreeMap, BTreeSet};

use fence_common::limits::SHOWN_ENTRIES;
use fence_common::marks::History;
use fence_common::text::listed;
use fence_common::{Code, Refusal, Resource, Timestamp};
use gix::ObjectId;
use gix::bstr::{BString, ByteSlice};

use crate::branches::{Branch, Branches};
use crate::faults::{combine, undecided};
use crate::history::{HistoryRule, Verdict};
use crate::migrations::{Rule, Sound};
use crate::order::{Context, Findings};
use crate::pusher::Pusher;
use crate::repo::{Repository, Update, branch_name, split_namespace};
use crate::rules::Rules;
use crate::tokens::{Claim, Write};
use crate::unique::Unique;
use crate::{bounds, explain, merges, paths, repo_rules, serial};

/// All that the rules are told about a push, but for the marks and the issuer's answer.
pub struct Push<'a> {
    /// The repository, with the push's objects and as yet unmoved refs.
    pub repository: &'a Repository,
    /// The server's rules for it.
    pub rules: &'a Rules,
    /// Whether its own rules file adds to those.
    pub reads_rules_file: bool,
    /// The refs to move, under their full names.
    pub updates: &'a [Update],
    /// Commits that are put up for merging without a branch. They move no ref that we guard, so
    /// only Sound, Unique and Serial judge them.
    pub proposals: &'a [Update],
    /// Who pushes.
    pub pusher: Pusher,
    /// Whether the push presents a token.
    pub has_token: bool,
    /// The tips that its `fence-discard` options name.
    pub discards: &'a [ObjectId],
    /// The folder of refs in which `<number>/head` is a pull request's head, if there is one.
    pub requests_folder: Option<&'a str>,
    /// The present time.
    pub now: Timestamp,
}

/// One update, as the rules understand it.
#[derive(Clone, Debug)]
pub struct RefChange {
    /// With symbolic refs followed, and for a delete with the ref's real tip.
    pub update: Update,
    /// The name in the push, if that is a symbolic ref.
    pub alias: Option<Resource>,
    /// Whether it is a delete whose old id git will not compare.
    pub is_blind_delete: bool,
    /// The paths that it changes and that need a token.
    pub paths: BTreeSet<Resource>,
    /// What its mark must remember, once the history rule has passed it.
    pub history: Option<History>,
}

/// One set of rules, applied to the updates of one namespace.
struct View<'a> {
    rules: Rules,
    branches: Branches<'a>,
    /// Positions among the changes.
    members: Vec<usize>,
    proposals: &'a [Update],
}

/// A push whose writes are known.
pub struct Examined<'a> {
    pub(crate) push: &'a Push<'a>,
    views: Vec<View<'a>>,
    reads_content: bool,
    /// For each namespace, the rules of its file.
    pub(crate) files: BTreeMap<String, Rules>,
    /// A warning for each update whose paths could not be told, since it comes back under a limit.
    pub(crate) excused: Vec<Refusal>,
    /// One for each update, in order.
    pub changes: Vec<RefChange>,
    /// One for each update, in order, and then one for each guarded path that changes. The caller
    /// fills in their marks.
    pub writes: Vec<Write>,
}

impl Push<'_> {
    /// Works out what the push writes: the refs behind its names, and the guarded paths.
    pub fn examine(&self) -> Result<Examined<'_>, Refusal> {
        let changes = self.resolve().map_err(|error| undecided(&error))?;
        let mut namespaces: BTreeMap<String, Vec<usize>> = BTreeMap::new();
        for (position, change) in changes.iter().enumerate() {
            let (namespace, _) = split_namespace(&change.update.name);
            namespaces.entry(namespace.to_owned()).or_default().push(position);
        }
        if !self.proposals.is_empty() {
            namespaces.entry(String::new()).or_default();
        }
        let writes =
            changes.iter().map(|change| Write::new(change.update.name.clone(), false)).collect();
        let (views, files, excused) = Default::default();
        let mut examined =
            Examined { push: self, views, reads_content: false, files, excused, changes, writes };
        for (namespace, members) in namespaces {
            let proposals = if namespace.is_empty() { self.proposals } else { &[] };
            let mut file: Option<Rules> = None;
            if self.reads_rules_file {
                let mut updates = updates_at(&examined.changes, &members);
                updates.extend(proposals);
                file = repo_rules::in_force(self.repository, &namespace, &updates, self.pusher)?;
            }
            let all = file
                .as_ref()
                .map_or_else(|| vec![self.rules.clone()], |file| self.rules.with_file(file));
            let updates = updates_at(&examined.changes, &members);
            all.last().map_or(Ok(()), |rules| {
                bounds::require_few_trunks(self, rules, &namespace, &updates)
            })?;
            if self.pusher.needs_tokens() && all.iter().any(Rules::looks_at_trunks) {
                self.keep_the_default_branch(&updates)?;
            }
            for rules in all {
                examined.apply(rules, &namespace, &members, proposals)?;
            }
            examined.files.extend(file.map(|file| (namespace, file)));
        }
        let paths = examined.paths().into_iter().map(|path| Write::new(path, true));
        examined.writes.extend(paths);
        Ok(examined)
    }

    /// Only a person may create the branch that HEAD names, while another stands in for it.
    fn keep_the_default_branch(&self, updates: &[&Update]) -> Result<(), Refusal> {
        for update in updates.iter().filter(|update| update.old.is_none()) {
            if let Some(cause) = repo_rules::displacing(self.repository, update)
                .map_err(|error| undecided(&error))?
            {
                return Err(Refusal::new(Code::Denied, cause)
                    .with_remedy("Push to a branch of another name, and ask an admin to run `fence-hook doctor`."));
            }
        }
        Ok(())
    }

    fn resolve(&self) -> anyhow::Result<Vec<RefChange>> {
        let refs = &self.repository.refs;
        refs.prefetch(&self.updates.iter().map(|update| &update.name).collect::<Vec<&Resource>>())?;
        let mut changes: Vec<RefChange> = Vec::new();
        for given in self.updates {
            let mut update = Update { name: refs.resolve(&given.name)?, ..*given };
            // Git holds every other update to the old id that the client claims. It does not always
            // hold a delete to it, so for those the rules judge the real tip.
            if update.new.is_none() {
                update.old = refs.tip(&update.name)?;
            }
            changes.push(RefChange {
                alias: (update.name != given.name).then(|| given.name.clone()),
                is_blind_delete: update.new.is_none()
                    && (given.old.is_none() || given.old != update.old),
                update,
                paths: BTreeSet::new(),
                history: None,
            });
        }
        Ok(changes)
    }

    fn request_heads(&self) -> anyhow::Result<Vec<ObjectId>> {
        let Some(folder) = self.requests_folder else { return Ok(Vec::new()) };
        let refs =
            self.repository.refs.beneath(&Resource::from_ref(folder.as_bytes()))?.into_iter();
        Ok(refs.filter(|(name, _)| name.as_str().ends_with("/head")).map(|(_, tip)| tip).collect())
    }
}

fn updates_at<'c>(changes: &'c [RefChange], positions: &[usize]) -> Vec<&'c Update> {
    positions.iter().map(|position| &changes[*position].update).collect()
}

fn token_paths_changed_by(
    branches: &Branches<'_>,
    update: &Update,
) -> anyhow::Result<BTreeSet<BString>> {
    let patterns = branches.rules().token_paths().filter(|_| branch_name(&update.name).is_some());
    let changed = paths::changed(branches, patterns, update)?;
    let known = update.old.or(branches.trunks.first().map(|trunk| trunk.tip));
    let mut read = changed.clone();
    if paths::moves_a_trunk(branches, update) {
        // Sound passes over the subfolders that its tool does. On a branch, finding its own changes reads them.
        let sound = branches.rules().migrations.iter().flat_map(Rule::patterns);
        read.extend(paths::touched(branches, sound, update)?);
    }
    for path in &read {
        bounds::read_folders(branches.repository, known, update.new, path.as_bstr())?;
    }
    Ok(changed)
}

impl<'a> Examined<'a> {
    /// Notes what `rules` guard among the changes at `members`.
    fn apply(
        &mut self,
        rules: Rules,
        namespace: &str,
        members: &[usize],
        proposals: &'a [Update],
    ) -> Result<(), Refusal> {
        let unreadable = |error: anyhow::Error| undecided(&error);
        let Push { repository, pusher, has_token, now, .. } = *self.push;
        for position in members {
            let RefChange { update, alias, .. } = &self.changes[*position];
            self.writes[*position].guarded_by_rule |=
                alias.iter().chain([&update.name]).any(|name| {
                    let (_, short) = split_namespace(name);
                    rules.guard_ref.iter().any(|glob| glob.matches(name) || glob.matches(&short))
                });
        }
        let has_paths = rules.all_paths().next().is_some();
        self.reads_content |= has_paths || rules.guard_history;
        // Contained: a push that no rule looks into must not fail for an object that cannot be read.
        let needs_history = rules.guard_history && (has_token || pusher.is_agent);
        let may_be_an_agents_merge = pusher.is_agent && pusher.is_forge_made;
        if !has_paths && !needs_history && !may_be_an_agents_merge {
            return Ok(());
        }
        let branches = Branches::read(repository, namespace, &rules, now).map_err(unreadable)?;
        let updates = updates_at(&self.changes, members);
        bounds::read_new_commits(repository, &updates).map_err(unreadable)?;
        let history = HistoryRule::new(&branches, &updates);
        for position in members {
            let (RefChange { update, paths, .. }, write) =
                (&mut self.changes[*position], &mut self.writes[*position]);
            let changed = (|| {
                write.drops_commits |=
                    rules.guard_history && pusher.is_agent && history.drops_commits(update)?;
                token_paths_changed_by(&branches, update)
            })();
            let changed = changed.or_else(|error| {
                self.excused.push(bounds::excuse(&branches, update, &error)?);
                // There is no telling what it changes, so it needs a token for all that it could.
                write.guarded_by_rule = true;
                paths::matching(repository, rules.token_paths(), update.new).map_err(unreadable)
            })?;
            paths.extend(changed.iter().map(|path| Resource::from_ref(path)));
        }
        self.views.push(View { rules, branches, members: members.to_vec(), proposals });
        Ok(())
    }

    /// The guarded paths that the push changes, in order of name.
    pub fn paths(&self) -> Vec<Resource> {
        let all: BTreeSet<&Resource> =
            self.changes.iter().flat_map(|change| &change.paths).collect();
        all.into_iter().cloned().collect()
    }

    /// Whether a rule has judged what the refs point at, so that a delete must land on that tip.
    pub fn reads_content(&self) -> bool {
        self.reads_content
    }

    /// Applies `guard-history` to the refs that `claim` is about to mark. Their marks must be read.
    pub fn judge_history(&mut self, claim: &Claim) -> Result<(), Refusal> {
        self.judge_history_replacing(claim, &[])
    }

    /// The same, where the push may also replace the tips in `replaced`. Unlike a discard, that
    /// lifts no other rule.
    pub fn judge_history_replacing(
        &mut self,
        claim: &Claim,
        replaced: &[ObjectId],
    ) -> Result<(), Refusal> {
        let named = [self.push.discards, replaced].concat();
        let mut faults: Vec<Refusal> = Vec::new();
        for view in self.views.iter().filter(|view| view.rules.guard_history) {
            let rule = HistoryRule::new(&view.branches, &updates_at(&self.changes, &view.members));
            for position in &view.members {
                let (change, write) = (&mut self.changes[*position], &mut self.writes[*position]);
                if !claim.covers(&write.resource) {
                    continue;
                }
                let verdict = rule.judge(&change.update, write.mark.as_ref(), claim.token, &named);
                let verdict = verdict.or_else(|error| {
                    // What cannot be read may be anyone's, so only naming it lets it go.
                    let is_named = change.update.old.is_some_and(|old| named.contains(&old));
                    bounds::excuse(&view.branches, &change.update, &error)
                        .and_then(|_| {
                            is_named.then(History::default).ok_or_else(|| undecided(&error))
                        })
                        .map(Verdict::Keeps)
                });
                match verdict? {
                    Verdict::Keeps(history) => {
                        (change.history, write.history) = (Some(history.clone()), history)
                    }
                    Verdict::Drops(fault) => faults.push(fault),
                }
            }
        }
        combine(faults)
    }

    /// Whether `agent-merges` covers every update of the push.
    pub fn only_moves_work(&self) -> Result<bool, Refusal> {
        let check = || -> anyhow::Result<bool> {
            let request_heads = self.push.request_heads()?;
            for View { rules, branches, members, .. } in &self.views {
                let updates = updates_at(&self.changes, members);
                let history = HistoryRule::new(branches, &updates);
                for update in updates {
                    if !merges::only_moves_work(branches, rules, &history, &request_heads, update)?
                    {
                        return Ok(false);
                    }
                }
            }
            Ok(!self.views.is_empty())
        };
        check().map_err(|error| undecided(&error))
    }

    /// Lines on who pushes, what needs a token, and [what is compared](explain). They show no mark, since a
    /// refused agent would try that number.
    pub fn explain(&self) -> Vec<String> {
        let who = match self.push.pusher {
            Pusher { is_agent: true, .. } => "an agent's account",
            Pusher { is_forge_made: true, .. } => "the forge, for a person",
            Pusher { is_exempt: true, .. } => "exempt, and so a person",
            _ => "not exempt, and so counts as an agent",
        };
        let guarded =
            Vec::from_iter(self.writes.iter().filter(|it| it.is_guarded()).map(|it| &it.resource));
        let guarded =
            if guarded.is_empty() { "nothing".to_owned() } else { listed(&guarded, SHOWN_ENTRIES) };
        let mut lines =
            vec![format!("The pusher is {who}."), format!("Guarded by a token: {guarded}.")];
        for View { branches, members, .. } in &self.views {
            lines.extend(explain::compared(branches, &updates_at(&self.changes, members)));
        }
        lines.extend(self.views.is_empty().then(|| "No rule looks into this push.".to_owned()));
        lines
    }

    /// Applies Sound, Unique and Serial, as they hold for `pusher`.
    pub fn judge_order(&self, pusher: Pusher) -> Result<Findings, Refusal> {
        let mut findings = Findings::default();
        for view in self.views.iter().filter(|view| view.rules.orders_work()) {
            self.judge_order_in(view, pusher, &mut findings)?;
        }
        Ok(findings)
    }

    fn judge_order_in(
        &self,
        view: &View<'_>,
        pusher: Pusher,
        findings: &mut Findings,
    ) -> Result<(), Refusal> {
        let View { rules, branches, members, proposals } = view;
        let mut updates = updates_at(&self.changes, members);
        updates.retain(|update| branch_name(&update.name).is_some());
        let moved_to =
            |update: &&Update| Some(Branch { name: update.name.clone(), tip: update.new? });
        let incoming: Vec<Branch> = updates.iter().filter_map(moved_to).collect();
        let request_heads = || self.push.request_heads();
        let context = Context {
            branches,
            incoming: &incoming,
            pusher,
            may_edit_migrations: !self.push.pusher.needs_tokens(),
            discards: self.push.discards,
            request_heads: &request_heads,
        };
        let (sound, mut unique) = (Sound::new(branches, &incoming), Unique::new(&context));
        let mut judge = |update: &Update, findings: &mut Findings| -> anyhow::Result<()> {
            sound.judge(&context, update, findings)?;
            for path in paths::to_judge(branches, &rules.guard_numbers, update)? {
                unique.judge(update, path.as_bstr(), findings)?;
            }
            for path in paths::touched(branches, &rules.guard_serial, update)? {
                let is_proposal = branch_name(&update.name).is_none();
                if is_proposal || paths::changes(branches, update, path.as_bstr())? {
                    serial::judge(&context, update, path.as_bstr(), findings)?;
                }
            }
            Ok(())
        };
        for update in updates.into_iter().chain(*proposals) {
            if let Err(error) = judge(update, findings) {
                findings.warnings.push(bounds::excuse(branches, update, &error)?);
            }
        }
        Ok(())
    }
}
