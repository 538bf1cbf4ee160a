//! What a hook puts before the model, apart from a denial.

use fence_common::Code;
use fence_common::text::{first_line, printable};

use super::places::Places;
use crate::harness::event::{Event, Verdict};
use crate::ops::{merge, report, status};
use crate::review::record::{Record, digest};
use crate::session::enrolment::Enrolment;
use crate::session::{Session, code_of};

/// In the session's notes, what could not be said when it happened.
const UNSAID: &str = "unsaid";

/// In the session's notes, a file for each text that has been told.
const TOLD: &str = "told";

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
    let unsaid = places.notes.take(UNSAID).map(|earlier| earlier + "\n").unwrap_or_default();
    places.notes.jot(UNSAID, &(unsaid + &text))?;
    Ok(Verdict::Pass)
}

/// The same, for those of `texts` that this agent has not been told before.
pub fn tell_once(
    places: &Places,
    event: &Event,
    mut texts: Vec<String>,
) -> anyhow::Result<Verdict> {
    texts.retain(|text| {
        let name = format!("{TOLD}/{}", digest([event.agent.as_deref().unwrap_or_default(), text]));
        !places.notes.path(&name).exists() && places.notes.touch(&name).is_ok()
    });
    if texts.is_empty() {
        return Ok(Verdict::Pass);
    }
    let lines = texts.iter().flat_map(|text| text.lines()).map(printable);
    tell(places, event, Vec::from_iter(lines).join("\n"))
}

/// Tells of a fault that a laptop's local trunk has gained.
pub fn of_the_local_trunk(places: &Places, event: &Event) -> anyhow::Result<Verdict> {
    let tree = &places.sessions[0].tree;
    let Some(trunk) = Enrolment::of(tree)?.and_then(|enrolment| enrolment.trunk) else {
        return Ok(Verdict::Pass);
    };
    tell_once(places, event, Vec::from_iter(merge::fault_since_the_last_look(tree, &trunk)?))
}

/// All that the model has not been told yet.
pub fn news(places: &Places, event: &Event) -> anyhow::Result<Verdict> {
    if event.is_mute {
        return Ok(Verdict::Pass);
    }
    let mut verdict = places.notes.take(UNSAID).map_or(Verdict::Pass, Verdict::Tell);
    for session in &places.sessions {
        verdict = verdict.and(of_the_grant(session, event)?);
    }
    Ok(verdict)
}

fn of_the_grant(session: &Session, event: &Event) -> anyhow::Result<Verdict> {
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
