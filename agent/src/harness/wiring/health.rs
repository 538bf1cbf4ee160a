//! Whether a harness's hooks really run. A harness skips hooks that it does not trust or did not
//! find, and says nothing, so `doctor` cannot go by the settings alone.

use std::time::UNIX_EPOCH;

use fence_common::Timestamp;
use fence_common::time::millis;

use super::setup;
use crate::harness::adapters::ALL;
use crate::harness::adapters::interface::Harness;
use crate::harness::policy::places::Places;
use crate::session::Session;
use crate::session::holding::Store;

/// In the session's notes.
const FIRED: &str = "fired";

fn name_of(harness: &str) -> String {
    format!("fired-1/{harness}")
}

pub fn note_event(places: &Places, harness: &str) {
    let _ = Store::shared(&places.sessions[0].tree).touch(&name_of(harness));
    if !places.notes.exists() {
        let _ = places.notes.touch(FIRED);
    }
}

/// One sentence for each harness that is wired. It is an error if no hook of that harness is known
/// to run, and says what may be in the way.
pub fn of_wired(session: &Session) -> Vec<Result<String, String>> {
    let wired = ALL.iter().filter(|harness| setup::is_wired(&session.tree, **harness));
    wired.map(|harness| of_harness(session, *harness)).collect()
}

fn of_harness(session: &Session, harness: &dyn Harness) -> Result<String, String> {
    let (name, advice) = (harness.name(), harness.setup_note().unwrap_or("Start a new session."));
    let file = Store::shared(&session.tree).path(&name_of(name)).metadata();
    let Some(since) =
        file.ok().and_then(|file| file.modified().ok()?.duration_since(UNIX_EPOCH).ok())
    else {
        return Err(format!("{name} is wired, but no hook has fired yet. {advice}"));
    };
    let last = Timestamp(millis(since));
    if harness.holder_in_shell().is_some()
        && !Store::of_session(&session.tree, &session.holder).exists()
    {
        return Err(format!(
            "{name} is wired, but no hook has fired in this session. The last was at {last}. {advice}"
        ));
    }
    Ok(format!("{name}: a hook last fired at {last}"))
}
