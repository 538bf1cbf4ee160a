//! The steps of a push, in their order: renew, acquire, fetch, judge, ask the issuer, send.
//!
//! Each ref lands only on the tip that was judged, so a verdict cannot grow old. That lets a push that
//! changes nothing guarded be judged by what was last fetched, and cost one connection. If the
//! remote has moved on, it is fetched and judged again.

use std::time::Duration;

use anyhow::bail;
use fence_common::limits::{GRANT_LOCK_WAIT, PUSH_TRIES, PUSH_WAIT};
use fence_common::wire::{EXPLAIN_OPTION, PushFacts, RefChange};
use fence_common::{Code, Refusal, Resource, Token};
use fence_rules::ObjectId;
use fence_rules::client::Outgoing;
use fence_rules::repo::{Repository, Update};

use super::judge::{Verdict, judge};
use super::targets::Target;
use crate::git::remote::Remote;
use crate::git::send::{PushOutput, Sending};
use crate::git::snapshot::{self, Snapshot, unreadable};
use crate::ops::probe::USE_THE_TEAMS_ISSUER;
use crate::ops::report::note;
use crate::ops::survey;
use crate::review::Review;
use crate::review::order::Standpoint;
use crate::session::config::Config;
use crate::session::holding::{Held, Holding};
use crate::session::swap::{PUSHED, Wish};
use crate::session::writes::Attempt;
use crate::session::{Session, code_of};

pub struct Request<'a> {
    pub targets: &'a [Target],
    /// For `git push`.
    pub flags: &'a [&'a str],
    /// The user's push options.
    pub options: &'a [String],
    /// The starts of the ids of the tips that a person means to overrule.
    pub discards: &'a [String],
    /// Whether it takes what it needs, under any rules.
    pub acquires: bool,
    /// Whether it does so if that is only refs which no rule guards.
    pub acquires_refs: bool,
    /// No remote but the grant's own may see that.
    pub presents_the_grant: bool,
    /// Whether it prints what it compares, and asks the hook to.
    pub explains: bool,
}

pub struct Sent {
    pub output: PushOutput,
    pub warnings: Vec<String>,
    pub token: Token,
    /// Whether every ref was seen to be where it was sent.
    pub has_landed: bool,
}

struct Sequence<'a> {
    session: &'a Session,
    config: &'a Config,
    remote: &'a Remote<'a>,
    request: &'a Request<'a>,
    /// The refs that it moves.
    names: Vec<Resource>,
    /// The wider grant that was taken for this push alone.
    borrowed: Option<Held>,
    /// What the remote's hook has asked for, by rules of its own.
    also_guarded: Vec<Resource>,
}

pub fn push(
    session: &Session,
    config: &Config,
    remote: &Remote<'_>,
    request: &Request<'_>,
) -> anyhow::Result<Sent> {
    remote.require_new_git()?;
    // A widening meanwhile would end the token that is on its way to the remote.
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    if let Some(held) = session.store.read()?.unfenced_grant()
        && let Err(error) = session.renew(held, None)
        && code_of(&error) != Some(Code::Fenced)
    {
        return Err(error);
    }
    let names = request.targets.iter().map(|target| target.name.clone()).collect();
    let (borrowed, also_guarded) = Default::default();
    let mut sequence = Sequence { session, config, remote, request, names, borrowed, also_guarded };
    let sent = sequence.run().map_err(|error| remote.name_in_advice(unreadable(error)));
    // If this fails, the holder's next command gives it back, or it lapses.
    let _ = sequence.give_back();
    sent
}

impl Sequence<'_> {
    fn run(&mut self) -> anyhow::Result<Sent> {
        let remote = self.remote;
        let mut snapshot = Snapshot::last_known(remote, &self.names)
            .or_else(|_| self.fetch(&snapshot::open(remote.tree)?))?;
        for _ in 0..PUSH_TRIES {
            let updates: Vec<Update> = self
                .request
                .targets
                .iter()
                .map(|target| target.against(&snapshot.heads.tips))
                .collect();
            let (held, verdict) = match self.prepare(&snapshot, &updates) {
                Ok(Some(prepared)) => prepared,
                Err(error) if snapshot.is_fresh || code_of(&error) == Some(Code::Fenced) => {
                    return Err(error);
                }
                _ => {
                    snapshot = self.fetch(&snapshot.repository)?;
                    continue;
                }
            };
            let session = self.session;
            let attempt = Attempt::to_push(&self.names, facts(&updates, &verdict.replaced));
            session.announce(&held, &attempt)?;
            let output = self.send(&held, &verdict)?;
            let report = |code: Code| session.report_refused(&held, &attempt, code);
            if let Some(refusal) = output.refusal().filter(|_| !output.is_ok) {
                report(refusal.code);
                self.follow_up(&held, &snapshot, refusal)?;
                continue;
            }
            let mut has_landed = output.is_ok;
            if has_landed {
                self.remember(&updates);
            } else {
                // The answer may have been lost, or a ref may have moved. The remote knows which.
                snapshot = self.fetch(&snapshot.repository)?;
                let are_branches = self.request.targets.iter().all(Target::is_branch);
                let tips =
                    if are_branches { snapshot.heads.tips.clone() } else { self.remote.list()? };
                let is_at = |name: &Resource, tip: Option<ObjectId>| tips.get(name).copied() == tip;
                has_landed = updates.iter().all(|update| is_at(&update.name, update.new));
                if !has_landed
                    && are_branches
                    && !updates.iter().all(|update| is_at(&update.name, update.old))
                {
                    report(Code::Behind);
                    continue;
                } else if !has_landed {
                    // The remote has refused it for a reason of its own.
                    report(Code::Denied);
                }
            }
            // A hook says the same.
            let is_said =
                |warning: &Refusal| output.server_lines().any(|line| line.contains(&warning.cause));
            let unsaid = verdict.warnings.iter().filter(|warning| has_landed && !is_said(warning));
            let warnings =
                unsaid.map(|warning| format!("Warning: {}", warning.in_one_line())).collect();
            return Ok(Sent { output, warnings, token: held.token, has_landed });
        }
        bail!(Refusal::unavailable("the remote moved again each time that this push was judged"))
    }

    fn fetch(&self, objects: &Repository) -> anyhow::Result<Snapshot> {
        let holding = self.session.store.read()?;
        let (kept, mut acquired) = (holding.unfenced_grant(), Vec::<Resource>::new());
        if let Some(borrowed) = &self.borrowed {
            acquired =
                kept.map_or_else(|| borrowed.resources.clone(), |kept| borrowed.added_to(kept));
        }
        let standpoint = Standpoint {
            own_branches: &Vec::from_iter(
                self.request.targets.iter().filter_map(|it| it.local_branch.clone()),
            ),
            held: self.borrowed.as_ref().or(kept).map_or(&[], |held| &held.resources),
            acquired: &acquired,
        };
        survey::with_local_work(
            self.remote,
            Snapshot::fetch_into(self.remote, objects)?,
            standpoint,
        )
    }

    /// All that comes before sending. `None` if the remote must be fetched first.
    fn prepare(
        &mut self,
        snapshot: &Snapshot,
        updates: &[Update],
    ) -> anyhow::Result<Option<(Held, Verdict)>> {
        let (session, before, branches) =
            (self.session, self.session.store.read()?, snapshot.branches()?);
        let outgoing = Outgoing::new(&branches, updates)?;
        let (held, is_new) = self.grant(snapshot, &outgoing, &before).inspect_err(|error| {
            session.record_fenced(error, &Attempt::to_push(&self.names, facts(updates, &[])))
        })?;
        // What was read before the grant could be out of date by the time that it came. A holder has
        // fetched when it acquired, but anyone else may never have heard of the rules.
        let is_fresh = snapshot.is_fresh && !is_new;
        let knows_the_rules =
            snapshot.is_fresh || snapshot.has_rules_file || before.unfenced_grant().is_some();
        if !(is_fresh
            || (knows_the_rules && outgoing.paths().is_empty() && self.request.discards.is_empty()))
        {
            return Ok(None);
        }
        let mut review = Review::new(session, &branches, &before)?;
        match judge(self.remote, self.request, &outgoing, &mut review) {
            Ok(verdict) if is_fresh || !verdict.rests_on_other_refs => {
                // Before the push, since its answer may never come.
                review.note_sending(&outgoing, &verdict.borrowed)?;
                Ok(Some((held, verdict)))
            }
            Err(error) if is_fresh => {
                // The issuer's answer comes first, since a stale token outranks every other fault.
                let refused = Some(code_of(&error).unwrap_or(Code::Unavailable));
                let push = PushFacts { refused, ..facts(updates, &[]) };
                session.announce(&held, &Attempt::to_push(&self.names, push))?;
                Err(error)
            }
            _ => Ok(None),
        }
    }

    /// A grant that covers the push, and whether that was taken just now.
    fn grant(
        &mut self,
        snapshot: &Snapshot,
        outgoing: &Outgoing<'_>,
        before: &Holding,
    ) -> anyhow::Result<(Held, bool)> {
        if let Some(fenced) = &before.fenced
            && self.session.is_fenced_from(
                fenced,
                &[&outgoing.files()?, &self.names, &self.also_guarded].map(Vec::as_slice).concat(),
            )
        {
            bail!(fenced.refusal.clone());
        }
        let (held, rules) = (self.borrowed.as_ref().or(before.unfenced_grant()), &snapshot.rules);
        // A new tag replaces nothing, so any grant will do for it.
        let refs = self
            .request
            .targets
            .iter()
            .filter(|target| before.unfenced_grant().is_none() || !target.is_a_new_tag());
        let mut resources: Vec<Resource> = refs.map(|target| target.name.clone()).collect();
        resources.extend(outgoing.paths().into_iter().filter(|path| rules.wants_a_token(path)));
        resources.extend(self.also_guarded.iter().cloned());
        let mut lacking = resources.clone();
        lacking.retain(|name| !held.is_some_and(|held| held.covers(name)));
        if let (Some(held), []) = (held, lacking.as_slice()) {
            return Ok((held.clone(), false));
        }
        let is_only_refs =
            self.request.acquires_refs && !lacking.iter().any(|name| rules.wants_a_token(name));
        if !(self.request.acquires || rules.is_version_2 || is_only_refs) {
            bail!(self.session.no_lease(before.unfenced_grant(), &lacking));
        }
        self.give_back()?;
        // An old snapshot may ask for more than is needed, which is not worth a wait.
        let wish = Wish {
            resources,
            ttl_ms: None,
            wait: if snapshot.is_fresh { PUSH_WAIT } else { Duration::ZERO },
        };
        let held = self.session.widen(self.config, &self.session.store.read()?, wish, note)?;
        Ok((self.borrowed.insert(held).clone(), true))
    }

    fn send(&self, held: &Held, verdict: &Verdict) -> anyhow::Result<PushOutput> {
        let is_presented = self.request.presents_the_grant && held.issuer.local.is_none();
        let explain = Vec::from_iter(self.request.explains.then(|| EXPLAIN_OPTION.to_owned()));
        let options = [held.push_options(), verdict.options.clone(), explain].concat();
        let sending = Sending {
            remote: self.remote,
            moves: &verdict.moves,
            flags: self.request.flags,
            own_options: self.request.options,
            fence_options: if is_presented { &options } else { &[] },
            proof: Some(&held.proof),
        };
        sending.send()
    }

    /// Hands on the hook's refusal, unless that only asks for what this push may take by itself.
    fn follow_up(
        &mut self,
        held: &Held,
        snapshot: &Snapshot,
        mut refusal: Refusal,
    ) -> anyhow::Result<()> {
        if refusal.code == Code::NoLease && held.issuer.local.is_some() {
            bail!(refusal.with_remedy(USE_THE_TEAMS_ISSUER));
        } else if refusal.code == Code::NoLease && !self.request.presents_the_grant {
            let name = &self.remote.name;
            bail!(refusal.with_remedy(format!(
                "Your grants are for another remote. Run `git fence release`, and then `git fence push --acquire {name}`."
            )));
        }
        let causes = refusal.details.iter().filter_map(|line| line.strip_prefix("Also: "));
        let guarded = causes
            .chain([refusal.cause.as_str()])
            .filter_map(|cause| cause.rsplit_once(" is guarded"));
        let mut wanted: Vec<Resource> = guarded.filter_map(|(name, _)| name.parse().ok()).collect();
        wanted.retain(|name| refusal.code == Code::NoLease && !held.covers(name));
        if !wanted.is_empty() {
            if self.request.acquires || snapshot.rules.is_version_2 {
                self.also_guarded.extend(wanted);
                return Ok(());
            }
            refusal.remedy = self.session.no_lease(None, &wanted).remedy;
        }
        if self.session.store.read()?.unfenced_grant().is_none()
            || !refusal.cause.starts_with("your token ")
        {
            bail!(refusal);
        }
        Err(self.session.remember_if_overtaken(held, refusal))
    }

    /// Notes where the refs are now. Without that, the next push only costs more, or asks more.
    fn remember(&self, updates: &[Update]) {
        let _ = self.session.store.touch(PUSHED);
        for (target, Update { name, old, new }) in self.request.targets.iter().zip(updates) {
            let (ours, id) = (self.remote.ours(name.as_str()), new.map(|id| id.to_string()));
            let _ = match &id {
                _ if old == new => Ok(()),
                _ if target.is_tag() => {
                    self.session.store.update(|holding| holding.note_tag(name, id))
                }
                _ if !target.is_branch() => Ok(()),
                Some(id) => self.session.tree.output(&["update-ref", &ours, id]).map(drop),
                None => self.session.tree.output(&["update-ref", "-d", &ours]).map(drop),
            };
        }
    }

    fn give_back(&mut self) -> anyhow::Result<()> {
        let Some(borrowed) = self.borrowed.take() else { return Ok(()) };
        self.session.give_back_added(&borrowed, self.session.store.read()?.unfenced_grant())
    }
}

fn facts(updates: &[Update], replaced: &[ObjectId]) -> PushFacts {
    let commits = updates.iter().map(RefChange::from).collect();
    PushFacts {
        commits,
        discards: replaced.iter().map(ToString::to_string).collect(),
        refused: None,
    }
}
