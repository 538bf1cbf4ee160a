//! What happens before and after one use of a tool.

use std::path::PathBuf;
use std::time::Duration;

use fence_common::limits::{AGENT_DEADLINE, FILES_PER_EVENT, RESOURCES_PER_EVENT};
use fence_common::{Code, Refusal, Resource};

use super::guarded::Guarded;
use super::places::{Places, tree_of};
use super::pushes::{self, Push};
use super::reads::Reads;
use super::shell::{self, Effects, Write, WriteKind};
use super::{notices, output, overlaps, watch, wipes};
use crate::harness::event::{Event, Moment, Verdict};
use crate::ops::report;
use crate::review::record::Record;
use crate::session::enrolment::Enrolment;
use crate::session::swap::WAITS_FOR_ITSELF;
use crate::session::writes::Attempt;
use crate::session::{Session, code_of, commands, lent};

/// What a tool is about to do, with every path from our own folder.
pub struct Intent {
    pub cwd: PathBuf,
    pub effects: Effects,
    pub pushes: Vec<Push>,
}

impl Intent {
    pub fn of(event: &Event) -> Self {
        let cwd = event.cwd.clone().unwrap_or_else(|| ".".into());
        let mut effects = event.command.as_deref().map(shell::effects).unwrap_or_default();
        let replace = |path: &PathBuf| Write { path: path.clone(), kind: WriteKind::Replace };
        effects.writes.extend(event.writes.iter().map(replace));
        effects.reads.extend(event.reads.iter().cloned());
        effects.has_background_job |= event.background;
        let written = effects.writes.iter_mut().map(|write| &mut write.path);
        let wiped = effects.wipes.iter_mut().map(|wipe| &mut wipe.folder);
        for path in written.chain(wiped).chain(&mut effects.reads).chain(&mut effects.folders) {
            *path = cwd.join(&path);
        }
        // What is written to a folder changes files that are not named.
        effects.is_opaque |=
            event.is_unknown_tool || effects.writes.iter().any(|write| write.path.is_dir());
        Self { cwd, effects, pushes: Vec::new() }
    }

    /// This may start git, so after the tool it is done only if it could explain a refusal.
    pub fn find_pushes(&mut self, event: &Event) {
        if matches!(event.event, Moment::BeforeTool | Moment::Approved)
            || event.output.as_ref().is_some_and(|output| output::has_a_refusal(output))
        {
            self.pushes = pushes::among(&self.effects.git, &self.cwd);
        }
    }

    /// The places in which it may change something, starting with its own folder.
    pub fn targets(&self) -> Vec<PathBuf> {
        let written = self.effects.writes.iter().map(|write| &write.path);
        let all = [&self.cwd].into_iter().chain(&self.effects.folders).chain(written);
        all.take(FILES_PER_EVENT).cloned().collect()
    }
}

/// The part of an [`Intent`] that falls in one work tree.
struct Share<'a> {
    session: &'a Session,
    writes: Vec<(Resource, WriteKind)>,
    pushes: Vec<&'a Push>,
}

impl Share<'_> {
    /// What it would write among `resources`.
    fn writes_in(&self, resources: &[Resource]) -> Vec<Resource> {
        let mut written: Vec<Resource> = self.writes.iter().map(|(path, _)| path.clone()).collect();
        written.retain(|path| resources.iter().any(|resource| resource.overlaps(path)));
        if !self.pushes.is_empty() {
            written.extend_from_slice(resources);
        }
        written.truncate(RESOURCES_PER_EVENT);
        written
    }

    /// Renews the grant, and refuses a write to what it covers if that fails or it was lost before.
    fn renew_for_writing(&self) -> anyhow::Result<Option<anyhow::Error>> {
        let (session, holding) = (self.session, self.session.store.read()?);
        let error = match (&holding.fenced, &holding.grant) {
            (Some(fenced), _) => Some(fenced.refusal.clone().into()),
            (None, held) => held.as_ref().and_then(|held| session.renew(held, None).err()),
        };
        let writes = self.writes_in(holding.last_granted());
        let Some(error) = error.filter(|_| !writes.is_empty()) else { return Ok(None) };
        if code_of(&error) != Some(Code::Fenced) {
            // A laptop works on while its issuer is away, since its pushes are judged.
            return Ok((!Enrolment::exists(&session.tree)).then_some(error));
        }
        let attempt = match self.pushes.first() {
            Some(push) => push.as_an_attempt(&session.tree),
            None => Attempt::to_write(&writes),
        };
        session.record_fenced(&error, &attempt);
        Ok(Some(error))
    }

    /// BEHIND if a plain `git push` could send commits that are not reviewed. It fetches nothing.
    fn unreviewed(&self) -> anyhow::Result<Option<Refusal>> {
        let (tree, record) = (&self.session.tree, Record::of(&self.session.tree)?);
        let could = !record.missed.is_empty()
            && tree.has_unpushed(&["--branches", "HEAD"], &record.paths())?;
        Ok(could.then(|| record.refusal(tree)).flatten())
    }

    /// What a `git fence run` has taken stays held after it, once the agent writes there itself.
    fn keep_what_is_lent(&self) -> anyhow::Result<()> {
        if self.writes.is_empty() {
            return Ok(());
        }
        let lent = self.session.store.read()?.left_by_runs;
        let mut kept = self.writes_in(&lent);
        if kept.is_empty() || lent::is_under_a_run(self.session) {
            return Ok(());
        }
        // It will need the branch to push them.
        kept.extend(lent.into_iter().filter(Resource::is_ref));
        lent::keep(self.session, &kept)
    }

    /// The paths in the rules file that it would write, and that no grant of the holder covers.
    fn untaken(&self) -> anyhow::Result<Vec<Resource>> {
        let holding = self.session.store.read()?;
        let is_held =
            |path: &Resource| holding.unfenced_grant().is_some_and(|held| held.covers(path));
        if self.writes.iter().all(|(path, _)| is_held(path)) {
            return Ok(Vec::new());
        }
        let guarded = Guarded::of(&self.session.tree);
        let mut paths: Vec<Resource> = Vec::new();
        for (path, kind) in self.writes.iter().filter(|(path, _)| !is_held(path)) {
            // Undoing a change needs no turn. If it is another's, it is a wipe.
            let is_its_own = || wipes::written_out_of_turn(&self.session.store).contains(path);
            if *kind == WriteKind::Undo || (*kind == WriteKind::Remove && is_its_own()) {
                continue;
            }
            paths.extend(guarded.around(path));
            if *kind == WriteKind::Remove {
                paths.extend(guarded.inside(&self.session.tree, path)?);
            }
        }
        paths.retain(|path| !is_held(path));
        paths.sort();
        paths.dedup();
        Ok(paths)
    }
}

pub struct ToolUse<'a> {
    pub places: &'a Places,
    pub event: &'a Event,
    pub intent: &'a Intent,
}

impl ToolUse<'_> {
    /// The work trees whose grants this use of a tool keeps alive, which is usually all of them. But a
    /// subagent that waits for a grant of its own session must let that lapse, if nobody else uses it.
    fn is_kept_alive(&self, session: &Session) -> bool {
        let waits = |session: &Session| session.store.path(WAITS_FOR_ITSELF).exists();
        if waits(session) || !self.places.sessions.iter().any(waits) {
            return true;
        }
        let targets: Vec<PathBuf> =
            self.intent.targets().iter().filter_map(|path| Some(tree_of(path)?.top)).collect();
        let is_a_target = |session: &Session| targets.contains(&session.tree.top);
        is_a_target(session)
            && !self.places.sessions.iter().any(|other| waits(other) && is_a_target(other))
    }

    fn shares(&self) -> Vec<Share<'_>> {
        let sessions = self.places.sessions.iter();
        let mut shares: Vec<Share<'_>> = sessions
            .map(|session| Share { session, writes: Vec::new(), pushes: Vec::new() })
            .collect();
        // One work tree may lie inside another, so each path is looked up by itself.
        let index_of = |path: &PathBuf| {
            let top = tree_of(path)?.top;
            self.places.sessions.iter().position(|session| session.tree.top == top)
        };
        for Write { path, kind } in self.intent.effects.writes.iter().take(FILES_PER_EVENT) {
            if let Some(share) = index_of(path).map(|index| &mut shares[index]) {
                share.writes.extend(share.session.tree.resource_of(path).map(|path| (path, *kind)));
            }
        }
        for push in &self.intent.pushes {
            if let Some(index) = index_of(&push.folder) {
                shares[index].pushes.push(push);
            }
        }
        shares.retain(|share| {
            !(share.writes.is_empty() && share.pushes.is_empty())
                || self.is_kept_alive(share.session)
        });
        shares
    }

    fn reads(&self) -> Reads<'_> {
        Reads::of(&self.places.notes, self.event.agent.as_deref())
    }

    /// How long the command may run. No event says when one in the background ends.
    fn timeout(&self) -> Option<Duration> {
        if self.event.background {
            return None;
        }
        let stated =
            [self.event.timeout_ms.map(Duration::from_millis), self.intent.effects.timeout];
        stated.into_iter().flatten().max().map(|limit| limit.saturating_add(AGENT_DEADLINE))
    }

    pub fn before(&self) -> anyhow::Result<Verdict> {
        if let (Some(command), Some(timeout)) = (&self.event.command, self.timeout()) {
            for session in self.places.sessions.iter().filter(|session| self.is_kept_alive(session))
            {
                commands::begin(&session.store, command, timeout)?;
            }
        }
        for Session { tree, .. } in
            self.places.sessions.iter().filter(|session| Enrolment::exists(&session.tree))
        {
            watch::begin(tree)?;
        }
        let verdict = self.judge()?;
        if matches!(verdict, Verdict::Deny(_)) {
            // A tool that is denied has no event for its end.
            if self.timeout().is_some() {
                self.end_command()?;
            }
            return Ok(verdict);
        }
        self.reads().note_command(&self.intent.effects);
        Ok(verdict.and(notices::news(self.places, self.event)?))
    }

    fn judge(&self) -> anyhow::Result<Verdict> {
        let shares = self.shares();
        for share in &shares {
            if let Some(error) = share.renew_for_writing()? {
                return Ok(Verdict::Deny(report::describe(&error)));
            }
            if !share.pushes.is_empty()
                && let Some(refusal) = share.unreviewed()?
            {
                return Ok(Verdict::Deny(refusal.to_string()));
            }
        }
        if let Some(refusal) = wipes::objection(&self.places.sessions, &self.intent.effects.wipes)?
        {
            return Ok(Verdict::Deny(refusal.to_string()));
        }
        let is_shell = self.event.command.is_some();
        if let Some(text) = self.reads().objection(&self.intent.effects.writes, is_shell) {
            return Ok(Verdict::Deny(text));
        }
        let mut verdict = Verdict::Pass;
        for share in &shares {
            share.keep_what_is_lent()?;
            verdict = verdict.and(self.before_a_first_write(share.session, &share.untaken()?)?);
            if !matches!(verdict, Verdict::Deny(_)) {
                let files = share
                    .writes
                    .iter()
                    .filter(|(_, kind)| *kind != WriteKind::Undo)
                    .map(|(file, _)| file);
                let overlaps =
                    overlaps::with_other_trees(&self.places.notes, &share.session.tree, files);
                verdict = verdict.and(notices::tell_once(self.places, self.event, overlaps)?);
            }
        }
        Ok(verdict)
    }

    /// Resumes the grants that were paused while a person was asked. Only FENCED stops the tool now,
    /// since this may run in a sandbox from which the issuer cannot be reached.
    pub fn approved(&self) -> anyhow::Result<Verdict> {
        for share in self.shares() {
            if let Some(error) = share.renew_for_writing()?
                && code_of(&error) == Some(Code::Fenced)
            {
                return Ok(Verdict::Deny(report::describe(&error)));
            }
        }
        Ok(Verdict::Pass)
    }

    pub fn after(&self) -> anyhow::Result<Verdict> {
        let (event, effects, reads) = (self.event, &self.intent.effects, self.reads());
        reads.note_command(effects);
        if !event.failed {
            reads.record(effects)?;
        }
        self.end_command()?;
        let mut verdict = Verdict::Pass;
        for Share { session, pushes, .. } in self.shares() {
            let holding = session.store.read()?;
            let (Some(held), Some(said)) = (holding.unfenced_grant(), &event.output) else {
                continue;
            };
            let may_have_been_refused = effects.is_opaque && (event.failed || !pushes.is_empty());
            if may_have_been_refused
                && event.command.as_ref().is_none_or(|command| !output::has_a_refusal(command))
                && let Some(refusal) = output::fenced_in(said, held)
                // A failing test may print the very line. It has not pushed, and its grant is good.
                && (!pushes.is_empty() || session.check(held, &[]).is_err())
            {
                session.remember_if_fenced(held, refusal);
            } else if let Some(advice) = output::after_a_plain_push(said, &pushes, held) {
                verdict = verdict.and(Verdict::Tell(advice));
            }
        }
        for session in
            self.places.sessions.iter().filter(|session| Enrolment::exists(&session.tree))
        {
            verdict = verdict.and(self.after_any_write(session)?);
        }
        if effects.is_opaque {
            verdict = verdict.and(notices::of_the_local_trunk(self.places, event)?);
        }
        Ok(verdict.and(notices::news(self.places, event)?))
    }

    /// Renews each grant, no longer for as long as this command might have run.
    fn end_command(&self) -> anyhow::Result<()> {
        for session in &self.places.sessions {
            if let Some(command) = &self.event.command {
                commands::end(&session.store, command);
            }
            if let Some(held) = session.store.read()?.unfenced_grant()
                && self.is_kept_alive(session)
            {
                let _ = session.renew(held, None);
            }
        }
        Ok(())
    }
}
