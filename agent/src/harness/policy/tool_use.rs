//! What happens before and after one use of a tool.

use std::path::PathBuf;
use std::time::Duration;

use fence_common::limits::{AGENT_DEADLINE, FILES_PER_EVENT, RESOURCES_PER_EVENT};
use fence_common::text::{first_line, listed};
use fence_common::{Code, Refusal, Resource};

use super::guarded::Guarded;
use super::places::{Places, tree_of};
use super::pushes::{self, Push};
use super::reads::Reads;
use super::shell::{self, Effects, Write, WriteKind};
use super::{notices, output};
use crate::harness::event::{Event, Moment, Verdict};
use crate::ops::{first_write, report};
use crate::review::heading;
use crate::review::record::Record;
use crate::session::holding::Store;
use crate::session::swap::WAITS_FOR_ITSELF;
use crate::session::{Session, code_of, commands, lent};

/// What a tool is about to do, with every path from our own folder.
pub struct Intent {
    pub cwd: PathBuf,
    effects: Effects,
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
        for path in written.chain(&mut effects.reads).chain(&mut effects.folders) {
            *path = cwd.join(&path);
        }
        // What is written to a folder changes files that are not named.
        effects.is_opaque |=
            event.is_unknown_tool || effects.writes.iter().any(|write| write.path.is_dir());
        // Telling a push may start git, so afterwards it is done only if that could explain a refusal.
        let is_of_interest = matches!(event.event, Moment::BeforeTool | Moment::Approved)
            || event.output.as_ref().is_some_and(|output| output::has_a_refusal(output));
        let pushes = if is_of_interest { pushes::among(&effects.git, &cwd) } else { Vec::new() };
        Self { cwd, effects, pushes }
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
        let holding = self.session.store.read()?;
        if let Some(held) = holding.unfenced_grant()
            && let Err(error) = self.session.renew(held, None)
        {
            let writes = self.writes_in(&held.resources);
            if !writes.is_empty() {
                if code_of(&error) == Some(Code::Fenced) {
                    // This is only so that the attempt shows on the issuer's timeline.
                    let _ = self.session.check(held, &writes);
                }
                return Ok(Some(error));
            }
        }
        let fenced = holding.fenced.filter(|fenced| !self.writes_in(&fenced.resources).is_empty());
        Ok(fenced.map(|fenced| fenced.refusal.into()))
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
            // Undoing one's own change needs no turn, unless it may be that of a holder in this work tree.
            let has_it = |store: Store| {
                store.read().is_ok_and(|theirs| {
                    theirs.unfenced_grant().is_some_and(|held| held.covers(path))
                })
            };
            if *kind == WriteKind::Undo && !Store::all(&self.session.tree).any(has_it) {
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
        let is_shell = self.event.command.is_some();
        if let Some(text) = self.reads().objection(&self.intent.effects.writes, is_shell) {
            return Ok(Verdict::Deny(text));
        }
        let mut verdict = Verdict::Pass;
        for share in &shares {
            share.keep_what_is_lent()?;
            verdict = verdict.and(self.take_first_turn(share)?);
        }
        Ok(verdict)
    }

    /// Acquires the guarded paths that the tool is the first to write.
    fn take_first_turn(&self, share: &Share<'_>) -> anyhow::Result<Verdict> {
        let paths = share.untaken()?;
        if paths.is_empty() {
            return Ok(Verdict::Pass);
        }
        let names = listed(&paths, 3);
        let session = Session::in_tree(share.session.tree.clone(), share.session.holder.clone());
        let taken = match first_write::acquire(&session, &paths) {
            Ok(taken) => taken,
            Err(error) => return self.without_a_turn(session, &paths, error),
        };
        let Some(first) = taken.lacking.first() else {
            let text = format!(
                "git-fence has acquired {names} for you, since agents take turns there. Push with \
                 `git fence push`, and run `git fence release` when you are done.\n{}",
                taken.report.text().trim_end()
            );
            return notices::tell(self.places, self.event, text);
        };
        let cause =
            format!("others have changes in {names} that this work tree lacks: {}", heading(first));
        let mut refusal = Refusal::new(Code::Behind, cause).with_remedy(
            "Nothing was written. It is your turn now, so your next write will pass. If what is shown \
             above already meets your goal, run `git fence release` and stop. If not, take it in, make \
             your work fit after it, and push with `git fence push`.",
        );
        refusal.details = taken.report.lines;
        Ok(Verdict::Deny(refusal.to_string()))
    }

    fn without_a_turn(
        &self,
        session: Session,
        paths: &[Resource],
        error: anyhow::Error,
    ) -> anyhow::Result<Verdict> {
        match error.downcast_ref::<Refusal>() {
            Some(refusal) if refusal.code == Code::Held => {
                let names = Session { folder: self.intent.cwd.clone(), ..session }.spelling(paths);
                let advice = refusal.remedy.as_deref().unwrap_or_default();
                let remedy = format!("{advice} To wait for it, run `git fence acquire {names}`.");
                Ok(Verdict::Deny(refusal.clone().with_remedy(remedy).to_string()))
            }
            Some(Refusal { code: Code::Fenced | Code::Unavailable, .. }) => {
                Ok(Verdict::Deny(report::describe(&error)))
            }
            // A clone that is not set up for taking turns must stay usable.
            _ => {
                let text = format!(
                    "git-fence could not acquire {} for you. {} `git fence doctor` says more.",
                    listed(paths, 3),
                    first_line(&report::describe(&error))
                );
                notices::tell(self.places, self.event, text)
            }
        }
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
