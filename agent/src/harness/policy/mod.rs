//! What each event does.

mod first_turn;
mod guarded;
mod merges;
pub mod notices;
mod output;
mod overlaps;
pub mod places;
mod plain_git;
mod pushes;
mod reads;
mod repeats;
mod shell;
mod tool_use;
mod watch;
mod wipes;

use std::path::PathBuf;

use fence_common::limits::HARNESS_DEADLINE;
use fence_common::{Holder, Refusal, Resource};

use super::adapters::interface::Harness;
use super::adapters::is_a_session;
use super::event::{Event, Moment, Verdict};
use super::wiring::{health, wired};
use super::{caller, default_holder};
use crate::ops::{merge, release};
use crate::session::enrolment::Enrolment;
use crate::session::holding::Held;
use crate::session::swap::WAITS_FOR_ITSELF;
use crate::session::{Session, commands, locks, presence};
use guarded::Guarded;
use notices::live_status;
use places::{Places, tree_of};
use tool_use::{Intent, ToolUse};

/// The hook that an event has come by.
pub struct Hook<'a> {
    /// The harness that has sent it, and the one in whose settings the hook is.
    pub harness: &'a dyn Harness,
    pub wired_as: &'a str,
    /// Whether those are its user's settings, which hold in every clone.
    pub is_the_users: bool,
}

#[derive(Default)]
pub struct Decision {
    pub verdict: Verdict,
    /// The tool's command, with what gives its git our settings.
    pub command: Option<String>,
}

/// In the session's notes, the use of a tool about which a person is being asked.
const AWAITED: &str = "awaited";

fn holder_of(event: &Event) -> Result<Holder, Refusal> {
    let name = event.holder.clone().unwrap_or_else(default_holder);
    name.parse().map_err(|problem| Refusal::invalid("holder", problem))
}

/// `None` if the event is in no clone that this hook is for.
pub fn decide(event: &Event, hook: &Hook<'_>) -> anyhow::Result<Option<Decision>> {
    let (mut intent, holder) = (Intent::of(event), holder_of(event)?);
    let places =
        Places::find(&holder, event.project.as_deref(), &intent.targets(), hook.is_the_users);
    if hook.is_the_users && places.is_none() {
        return Ok(None);
    }
    intent.find_pushes(event);
    let objection = plain_git::judge(event, hook, &holder, &mut intent)?;
    let Some(places) = places else {
        return Ok(objection.map(|text| Decision { verdict: Verdict::Deny(text), command: None }));
    };
    let command = plain_git::with_our_settings(event, hook, &places, &intent);
    let verdict = match objection {
        _ if repeats::is_a_repeat(&places, event, hook) => Verdict::Pass,
        Some(text) => Verdict::Deny(text),
        None => {
            health::note_event(&places.sessions[0].tree, hook.harness.name());
            presence::note(&places.notes, &holder, &places.sessions[0].tree);
            act(event, &places, &intent)?
        }
    };
    Ok(Some(Decision { verdict, command }))
}

fn act(event: &Event, places: &Places, intent: &Intent) -> anyhow::Result<Verdict> {
    let (sessions, tool) = (&places.sessions, ToolUse { places, event, intent });
    let here = &sessions[0].tree;
    if matches!(event.event, Moment::Start | Moment::Prompt) && Enrolment::exists(here) {
        // What has changed between two turns is not the agent's doing.
        watch::skip(here)?;
        if let Some(trunk) = Enrolment::of(here)?.and_then(|enrolment| enrolment.trunk) {
            merge::note_the_trunk(here, &trunk)?;
        }
    }
    match event.event {
        Moment::Start => {
            caller::forget_the_dead(here);
            presence::clear_away_the_old(here, is_a_session);
            wired::refresh(here)?;
        }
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
            return notices::news(places, event);
        }
        Moment::Resume => return notices::tell(places, event, status_in_all(sessions)),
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
    let here = Places::find(&holder, None, &[PathBuf::from(".")], false);
    let Some(awaited) = here.and_then(|places| places.notes.take(AWAITED)) else {
        return Ok(Verdict::Pass);
    };
    let event = Event { event: Moment::Approved, ..serde_json::from_str(&awaited)? };
    let mut intent = Intent::of(&event);
    intent.find_pushes(&event);
    match Places::find(&holder, event.project.as_deref(), &intent.targets(), false) {
        Some(places) => ToolUse { places: &places, event: &event, intent: &intent }.approved(),
        None => Ok(Verdict::Pass),
    }
}

/// Releases the grant if the next holder will see the work that was done under it. Otherwise it is only
/// paused, so that the holder is FENCED if it is overtaken.
fn end_turn(session: &Session) -> anyhow::Result<()> {
    session.store.take(WAITS_FOR_ITSELF);
    if let Some(held) = session.store.read()?.unfenced_grant()
        && !locks::is_running(&session.store)
        && may_be_released(session, held)
        && let Ok(_lock) = session.lock_grant(HARNESS_DEADLINE / 4)
        && release::give_up(session, held, None).is_ok()
    {
        return wipes::note_release(session, held);
    }
    pause(session)
}

/// Under the local issuer, the next write to a guarded path takes a new turn, and is shown all that came
/// between. A label stands for something that no work tree shows.
fn may_be_released(session: &Session, held: &Held) -> bool {
    if held.issuer.local.is_some() {
        let (guarded, mut others) = (Guarded::of(&session.tree), held.paths());
        others.retain(|path: &Resource| guarded.around(path).is_empty());
        if others.is_empty() || !others.iter().all(|path| session.is_in_the_tree(path)) {
            return others.is_empty();
        }
    }
    release::is_work_in_sight(session, held).unwrap_or(false)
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

/// All of its state goes, unless it is FENCED: a session can be taken up again.
fn leave(session: &Session) -> anyhow::Result<()> {
    commands::end_all(&session.store);
    if !session.store.exists() || locks::is_running(&session.store) {
        return Ok(());
    }
    // There is no time to wait long, and what is held goes back even without the lock.
    let lock = session.lock_grant(HARNESS_DEADLINE / 4);
    if let Some(held) = session.store.read()?.grant {
        let _ = release::give_up(session, &held, None);
    }
    let left = session.store.read()?;
    if lock.is_ok() && left.grant.is_none() && left.fenced.is_none() {
        session.store.remove();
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
