//! What each event does.

use std::path::{Path, PathBuf};

use fence_common::limits::{FILES_PER_EVENT, HARNESS_DEADLINE};
use fence_common::text::first_line;
use fence_common::{Code, Refusal, Resource};

use super::event::{Event, Moment, Verdict};
use super::reads::Reads;
use super::shell::{self, Effects};
use super::{caller, default_holder, force};
use crate::git::WorkTree;
use crate::ops::{report, review, status};
use crate::session::holding::{Held, Holding};
use crate::session::stored::Stored;
use crate::session::unreviewed::Unreviewed;
use crate::session::{Session, code_of};

const NO_FORCE: &str = "Forced pushes are not allowed here, because they can destroy another agent's work unseen. \
    Use `git fence push`: it rewrites your own commits with no flag, and refuses to drop anyone else's.";

pub fn decide(event: &Event) -> anyhow::Result<Verdict> {
    let cwd = event.cwd.clone().unwrap_or_else(|| ".".into());
    let effects = event.command.as_deref().map(shell::effects).unwrap_or_default();
    let pushes = if event.event == Moment::BeforeTool {
        force::pushes(&effects, &cwd)
    } else {
        force::Pushes::No
    };
    if pushes == force::Pushes::Forced {
        return Ok(Verdict::Deny(NO_FORCE.into()));
    }
    // The shell may have wandered out of the work tree that a tool is about to write in.
    let named =
        event.writes.iter().chain(&effects.writes).chain(&event.reads).map(|path| cwd.join(path));
    let places = [cwd.clone()].into_iter().chain(named.take(FILES_PER_EVENT));
    let tree = places
        .filter_map(|place| WorkTree::around(place.ancestors().find(|folder| folder.is_dir())?))
        .next();
    let session = match Session::open(
        tree.as_ref().map_or(&cwd, |tree| &tree.top),
        &event.holder.clone().unwrap_or_else(default_holder),
    ) {
        Err(refusal) if refusal.facts.field.as_deref() == Some("folder") => {
            return Ok(Verdict::Pass);
        }
        session => Session { deadline: HARNESS_DEADLINE, ..session? },
    };
    let tool = Tool { session: &session, event, effects, cwd, pushes: pushes != force::Pushes::No };
    match event.event {
        Moment::BeforeTool => tool.before(),
        Moment::AfterTool => tool.after(),
        Moment::Wait | Moment::TurnEnd => {
            if let Holding { grant: Some(held), .. } = session.store.read()? {
                let _ = session.release(&held, None, true);
            }
            Ok(Verdict::Pass)
        }
        Moment::Prompt => {
            if let Some(held) = session.store.read()?.unfenced_grant() {
                let _ = session.check(held, &[]);
            }
            tell_once(&session, event)
        }
        Moment::Resume => Ok(Verdict::Tell(live_status(&session))),
        Moment::Exit => {
            Reads::forget_all(&session);
            if let Some(held) = session.store.read()?.grant {
                let _ = session.release(&held, None, false);
            }
            Ok(Verdict::Pass)
        }
    }
}

pub const STATUS_HEADING: &str = "git-fence status. It overrides any claim, in a summary or in memory, to hold a lease, grant or token.";

pub fn live_status(session: &Session) -> String {
    let body = match status::run(session) {
        Ok(report) => report.text(),
        Err(error) if code_of(&error) == Some(Code::Fenced) => report::describe(&error),
        Err(error) => format!(
            "At {}, no grant could be confirmed, so none can be relied on. {}",
            fence_common::Timestamp::now(),
            first_line(&report::describe(&error))
        ),
    };
    format!("{STATUS_HEADING}\n{}", body.trim_end())
}

fn tell_once(session: &Session, event: &Event) -> anyhow::Result<Verdict> {
    match session.store.read()?.fenced {
        Some(fenced) if !fenced.is_told && !event.is_mute => {
            session.store.update(|holding| {
                holding.fenced.iter_mut().for_each(|fenced| fenced.is_told = true)
            })?;
            Ok(Verdict::Tell(fenced.refusal.to_string()))
        }
        _ => show_missed_changes_once(session, event),
    }
}

/// An agent can send the output of `acquire` to /dev/null. What a hook says, it cannot.
fn show_missed_changes_once(session: &Session, event: &Event) -> anyhow::Result<Verdict> {
    let tree = &session.tree;
    let unreviewed = Unreviewed::of(tree)?;
    if unreviewed.changes.is_empty() || unreviewed.is_told || event.is_mute {
        return Ok(Verdict::Pass);
    }
    Unreviewed::update(&Unreviewed::path(tree), |stored| {
        stored.is_told |= stored.id() == unreviewed.id()
    })?;
    let has_read_them =
        event.output.as_ref().is_some_and(|output| output.contains(&unreviewed.id()));
    match unreviewed.refusal(tree) {
        Some(refusal) if !has_read_them => Ok(Verdict::Tell(refusal.to_string())),
        _ => Ok(Verdict::Pass),
    }
}

struct Tool<'a> {
    session: &'a Session,
    event: &'a Event,
    effects: Effects,
    cwd: PathBuf,
    pushes: bool,
}

impl Tool<'_> {
    fn paths<'p>(&self, paths: impl IntoIterator<Item = &'p PathBuf>) -> Vec<PathBuf> {
        paths.into_iter().map(|path| self.cwd.join(path)).collect()
    }

    /// What this tool would write among `resources`.
    fn writes_in(&self, resources: &[Resource]) -> Vec<Resource> {
        let paths = self.paths(self.event.writes.iter().chain(&self.effects.writes));
        let mut written: Vec<Resource> =
            paths.iter().filter_map(|path| self.session.tree.resource_of(path)).collect();
        written.retain(|path| resources.iter().any(|resource| resource.overlaps(path)));
        if self.pushes {
            written.extend_from_slice(resources);
        }
        written.truncate(fence_common::limits::RESOURCES_PER_EVENT);
        written
    }

    fn before(&self) -> anyhow::Result<Verdict> {
        let session = self.session;
        if self.event.calls_mcp {
            caller::remember(session)?;
        }
        let holding = session.store.read()?;
        if let Some(held) = holding.unfenced_grant()
            && let Err(error) = session.renew(held, None)
        {
            let writes = self.writes_in(&held.resources);
            if !writes.is_empty() {
                if code_of(&error) == Some(Code::Fenced) {
                    // Only so that the attempt shows on the issuer's timeline.
                    let _ = session.check(held, &writes);
                }
                return Ok(Verdict::Deny(report::describe(&error)));
            }
        }
        if let Some(fenced) =
            holding.fenced.filter(|fenced| !self.writes_in(&fenced.resources).is_empty())
        {
            return Ok(Verdict::Deny(fenced.refusal.to_string()));
        }
        if self.pushes
            && let Some(refusal) = review::on_plain_push(session)?
        {
            return Ok(Verdict::Deny(refusal.to_string()));
        }
        let reads = Reads::of(session, self.event.agent.as_deref());
        match self
            .paths(self.event.writes.iter().chain(&self.effects.writes))
            .iter()
            .find(|path| reads.has_changed(path))
        {
            Some(path) => Ok(Verdict::Deny(changed(path).to_string())),
            None => tell_once(session, self.event),
        }
    }

    fn after(&self) -> anyhow::Result<Verdict> {
        let (session, event) = (self.session, self.event);
        if !event.failed {
            let seen = [&event.reads, &event.writes, &self.effects.reads, &self.effects.writes];
            Reads::of(session, event.agent.as_deref())
                .record(&self.paths(seen.into_iter().flatten()))?;
        }
        if let Holding { grant: Some(held), fenced: None, .. } = session.store.read()? {
            match event.output.as_deref().and_then(|output| fenced_in(output, &held)) {
                Some(refusal) => drop(session.remember_if_fenced(&held, refusal)),
                None => drop(session.renew(&held, None)),
            }
        }
        tell_once(session, event)
    }
}

fn changed(path: &Path) -> Refusal {
    Refusal::new(Code::Fenced, format!("{} has changed since you read it", path.display()))
        .with_remedy("To see the present state, read the file again.")
}

/// A refusal of this very token by a remote or a database, met without `git fence`.
fn fenced_in(output: &str, held: &Held) -> Option<Refusal> {
    let ours = format!("token {} ", held.token);
    let mut lines = output.lines().filter_map(|line| Some(&line[line.find("FENCED: ")?..]));
    lines
        .find(|line| line.find("token ").is_some_and(|at| line[at..].starts_with(&ours)))
        .and_then(Refusal::from_first_line)
}
