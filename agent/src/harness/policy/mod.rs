//! What each event does.

mod guarded;
pub mod notices;
mod output;
pub mod places;
mod pushes;
mod reads;
mod shell;
mod tool_use;

use std::path::PathBuf;

use fence_common::limits::HARNESS_DEADLINE;
use fence_common::{Holder, Refusal};

use super::event::{Event, Moment, Verdict};
use super::wiring::health;
use super::{caller, default_holder};
use crate::ops::release;
use crate::session::swap::WAITS_FOR_ITSELF;
use crate::session::{Session, commands, locks};
use notices::live_status;
use places::{Places, tree_of};
use tool_use::{Intent, ToolUse};

const NO_FORCE: &str = "Forced pushes are not allowed here, because they can destroy another \
    agent's work unseen. Use `git fence push`: it rewrites your own commits with no flag, and \
    refuses to drop anyone else's.";

/// In the session's notes, the use of a tool about which a person is being asked.
const AWAITED: &str = "awaited";

fn holder_of(event: &Event) -> Result<Holder, Refusal> {
    let name = event.holder.clone().unwrap_or_else(default_holder);
    name.parse().map_err(|problem| Refusal::invalid("holder", problem))
}

/// `harness` is the name of the one that sent the event.
pub fn decide(event: &Event, harness: &str) -> anyhow::Result<Verdict> {
    let intent = Intent::of(event);
    if intent.pushes.iter().any(|push| push.is_forced) && event.event == Moment::BeforeTool {
        return Ok(Verdict::Deny(NO_FORCE.into()));
    }
    let holder = holder_of(event)?;
    let Some(places) = Places::find(&holder, event.project.as_deref(), &intent.targets()) else {
        return Ok(Verdict::Pass);
    };
    health::note_event(&places, harness);
    let (sessions, tool) = (&places.sessions, ToolUse { places: &places, event, intent: &intent });
    match event.event {
        Moment::Start => caller::forget_the_dead(&sessions[0].tree),
        Moment::BeforeTool => {
            places.notes.take(AWAITED);
            if event.hides_caller {
                caller::remember(sessions, &intent.cwd, event.call.as_deref())?;
            }
            return tool.before();
        }
        Moment::Approved => return tool.approved(),
        Moment::AfterTool => return tool.after(),
        Moment::Wait => {
            if event.command.is_some() {
                places.notes.jot(AWAITED, &serde_json::to_string(event)?)?;
            }
            sessions.iter().try_for_each(pause)?;
        }
        Moment::TurnEnd => {
            sessions.iter().for_each(|session| commands::end_all(&session.store));
            sessions.iter().try_for_each(end_turn)?;
        }
        Moment::SubagentEnd => {
            let is_shared = event
                .project
                .as_deref()
                .and_then(tree_of)
                .is_none_or(|home| home.top == sessions[0].tree.top);
            if !is_shared {
                commands::end_all(&sessions[0].store);
                end_turn(&sessions[0])?;
            }
        }
        Moment::Prompt => {
            for session in sessions {
                commands::end_all(&session.store);
                if let Some(held) = session.store.read()?.unfenced_grant() {
                    let _ = session.check(held, &[]);
                }
            }
            return notices::news(&places, event);
        }
        Moment::Resume => return Ok(Verdict::Tell(status_in_all(sessions))),
        Moment::Exit => {
            places.notes.remove();
            sessions.iter().try_for_each(leave)?;
        }
    }
    Ok(Verdict::Pass)
}

/// For a harness that has no event for an approval, but can run us in the shell before each command.
pub fn decide_on_approval() -> anyhow::Result<Verdict> {
    let holder: Holder = default_holder().parse()?;
    let here = Places::find(&holder, None, &[PathBuf::from(".")]);
    let Some(awaited) = here.and_then(|places| places.notes.take(AWAITED)) else {
        return Ok(Verdict::Pass);
    };
    let event = Event { event: Moment::Approved, ..serde_json::from_str(&awaited)? };
    let intent = Intent::of(&event);
    match Places::find(&holder, event.project.as_deref(), &intent.targets()) {
        Some(places) => ToolUse { places: &places, event: &event, intent: &intent }.approved(),
        None => Ok(Verdict::Pass),
    }
}

/// Releases the grant if the work that was done under it is all pushed, where the next holder will see
/// it. Otherwise it is only paused, so that the holder is FENCED if it is overtaken.
fn end_turn(session: &Session) -> anyhow::Result<()> {
    session.store.take(WAITS_FOR_ITSELF);
    if let Some(held) = session.store.read()?.unfenced_grant()
        && !locks::is_running(&session.store)
        && release::is_work_pushed(session, held).unwrap_or(false)
        && let Ok(_lock) = session.lock_grant(HARNESS_DEADLINE / 4)
        && session.release(held, None, false).is_ok()
    {
        return Ok(());
    }
    pause(session)
}

/// Lets others take the grant, unless `git fence run` still has a command running under it.
fn pause(session: &Session) -> anyhow::Result<()> {
    if let Some(held) = session.store.read()?.grant
        && !locks::is_running(&session.store)
    {
        let _ = session.release(&held, None, true);
    }
    Ok(())
}

fn leave(session: &Session) -> anyhow::Result<()> {
    commands::end_all(&session.store);
    if !session.store.has_acquired() || locks::is_running(&session.store) {
        return Ok(());
    }
    // There is no time to wait long, and what is held goes back even without the lock.
    let _lock = session.lock_grant(HARNESS_DEADLINE / 4);
    if let Some(held) = session.store.read()?.grant {
        let _ = session.release(&held, None, false);
    }
    Ok(())
}

fn status_in_all(sessions: &[Session]) -> String {
    let mut text = live_status(&sessions[0]);
    for other in sessions[1..].iter().filter(|other| other.store.has_acquired()) {
        let status = live_status(other).replace(notices::STATUS_HEADING, "");
        text.push_str(&format!("\nIn the work tree {}:{status}", other.tree.top.display()));
    }
    text
}
