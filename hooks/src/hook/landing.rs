//! The last comparison, and the raising of marks, as one step under the marks' lock.

use std::time::{Duration, Instant};

use fence_common::limits::{FLIGHT_WAIT, MARKS_LOCK_WAIT};
use fence_common::marks::Error;
use fence_common::{Refusal, Timestamp};

use super::flight::Flight;
use super::note::Notes;
use super::push::Push;
use fence_rules::tokens::{self, Claim, Write};

const FLIGHT_POLL: Duration = Duration::from_millis(5);

/// Compares without raising. It takes no lock, so it waits for nobody.
pub fn compare(
    push: &Push<'_>,
    writes: &mut [Write],
    claim: Option<&Claim>,
) -> Result<(), Refusal> {
    push.read_marks(writes)?;
    tokens::judge(writes, claim)
}

/// `notes` is given where git will say when the refs have landed.
pub fn raise(
    push: &Push<'_>,
    writes: &mut [Write],
    claim: &Claim,
    notes: Option<&Notes>,
) -> Result<(), Refusal> {
    if !writes.iter().any(|write| claim.covers(&write.resource)) {
        return compare(push, writes, Some(claim));
    }
    let marks = push.state().marks_for_writing(&push.identity.repository)?;
    push.invocation.stub.forge.before_marking(&push.invocation.git_dir, &push.identity.repository);
    let paths = writes.iter().map(|write| &write.resource).filter(|resource| !resource.is_ref());
    let flight = Flight {
        repository: push.identity.repository.id.clone(),
        token: claim.token,
        paths: paths.cloned().collect(),
    };
    // Git's lock on the ref is enough for a push that changes no guarded path.
    let notes = if flight.paths.is_empty() { None } else { notes };
    let deadline = Instant::now() + FLIGHT_WAIT;
    loop {
        let locked = marks.lock(MARKS_LOCK_WAIT)?;
        for write in writes.iter_mut() {
            write.mark = locked.get(&write.resource)?;
        }
        tokens::judge(writes, Some(claim))?;
        if let Some(notes) = notes {
            if let Some(path) =
                flight.held_up_on(notes).map_err(Error::io("list", notes.folder()))?
            {
                if Instant::now() >= deadline {
                    return Err(Refusal::unavailable(format!(
                        "an earlier push to {path} has not finished landing after {FLIGHT_WAIT:?}"
                    )));
                }
                drop(locked);
                std::thread::sleep(FLIGHT_POLL);
                continue;
            }
            flight.begin(notes).map_err(Error::io("write in", notes.folder()))?;
        }
        return Ok(locked.put(&tokens::raised(writes, claim, Timestamp::now()))?);
    }
}
