//! The last comparison, and the raising of marks, as one step under the marks' lock.

use std::time::{Duration, Instant};

use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::{Code, Refusal, Resource, Timestamp, Token};
use fence_rules::repo::Update;
use fence_rules::tokens::{self, Claim, Write};
use fence_rules::undecided;

use super::invocation::Invocation;
use super::note::RefNote;
use super::push::Push;
use super::repository;

const FLIGHT_POLL: Duration = Duration::from_millis(5);

/// The writes that have raised their marks and not yet landed.
pub trait Flights {
    /// How long to wait for those of lower tokens.
    fn patience(&self) -> Duration;

    /// Adds `writes` to them, or else names a resource on which a lower token is still in flight.
    /// It runs under the marks' lock, after the comparison.
    fn begin(&self, token: Token, writes: &[Write]) -> Result<Option<Resource>, Refusal>;
}

/// Compares without raising. It takes no lock, so it waits for nobody.
pub fn compare(
    push: &Push<'_>,
    writes: &mut [Write],
    claim: Option<&Claim>,
) -> Result<(), Refusal> {
    push.read_marks(writes)?;
    tokens::judge(writes, claim)
}

/// `flights` is given where it can be told when a write has landed.
pub fn raise(
    push: &Push<'_>,
    writes: &mut [Write],
    claim: &Claim,
    flights: Option<&dyn Flights>,
) -> Result<(), Refusal> {
    if !writes.iter().any(|write| claim.covers(&write.resource)) {
        return compare(push, writes, Some(claim));
    }
    let marks = push.state().marks_for_writing(&push.identity.repository)?;
    let Invocation { stub, git_dir, state, .. } = push.invocation;
    stub.forge.before_marking(state, git_dir, &push.identity.repository);
    let started = Instant::now();
    loop {
        let locked = marks.lock(MARKS_LOCK_WAIT)?;
        for write in writes.iter_mut() {
            write.mark = locked.get(&write.resource)?;
        }
        tokens::judge(writes, Some(claim))?;
        if let Some(flights) = flights
            && let Some(resource) = flights.begin(claim.token, writes)?
        {
            let patience = flights.patience();
            if started.elapsed() >= patience {
                return Err(Refusal::unavailable(format!(
                    "an earlier push to {resource} has not finished landing after {patience:?}"
                )));
            }
            drop(locked);
            std::thread::sleep(FLIGHT_POLL);
            continue;
        }
        return Ok(locked.put(&tokens::raised(writes, claim, Timestamp::now()))?);
    }
}

/// Path and history rules judged a delete by the tip that the ref had then.
pub fn require_judged_tip(
    push: &Push<'_>,
    hash: gix::hash::Kind,
    update: &Update,
    about: &RefNote,
) -> Result<(), Refusal> {
    let Some(judged) = &about.judged_tip else { return Ok(()) };
    let tip = match update.old {
        Some(compared_by_git) => Some(compared_by_git),
        None => repository::refs(&push.invocation.git_dir, hash)
            .tip(&update.name)
            .map_err(|e| undecided(&e))?,
    };
    if tip.is_none() || tip == gix::ObjectId::from_hex(judged.as_bytes()).ok() {
        return Ok(());
    }
    let cause = format!("{} changed while this push was waiting to delete it", update.name);
    let mut refusal = Refusal::new(Code::Fenced, cause);
    refusal.facts.resource = Some(update.name.clone());
    Err(refusal)
}
