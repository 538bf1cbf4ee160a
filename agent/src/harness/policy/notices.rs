//! What a hook puts before the model, apart from a denial.

use fence_common::Code;
use fence_common::text::first_line;

use super::places::Places;
use crate::harness::event::{Event, Verdict};
use crate::ops::{report, status};
use crate::review::record::Record;
use crate::session::{Session, code_of};

/// In the session's notes, what could not be said when it happened.
const UNSAID: &str = "unsaid";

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

/// Tells the model `text` now, or at the next event at which the harness lets us.
pub fn tell(places: &Places, event: &Event, text: String) -> anyhow::Result<Verdict> {
    if !event.is_mute {
        return Ok(Verdict::Tell(text));
    }
    places.notes.jot(UNSAID, &text)?;
    Ok(Verdict::Pass)
}

/// All that the model has not been told yet.
pub fn news(places: &Places, event: &Event) -> anyhow::Result<Verdict> {
    if event.is_mute {
        return Ok(Verdict::Pass);
    }
    let mut verdict = places.notes.take(UNSAID).map_or(Verdict::Pass, Verdict::Tell);
    for session in &places.sessions {
        verdict = verdict.and(tell_once(session, event)?);
    }
    Ok(verdict)
}

fn tell_once(session: &Session, event: &Event) -> anyhow::Result<Verdict> {
    match session.store.read()?.fenced {
        Some(fenced) if !fenced.is_told => {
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
    let Some(record) = Record::if_untold(&session.tree)? else { return Ok(Verdict::Pass) };
    let has_read_them = event.output.as_ref().is_some_and(|output| output.contains(&record.id()));
    match record.refusal(&session.tree) {
        Some(refusal) if !has_read_them => Ok(Verdict::Tell(refusal.to_string())),
        _ => Ok(Verdict::Pass),
    }
}
