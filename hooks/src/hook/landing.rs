//! The last comparison, and the raising of marks, as one step under the marks' lock.

use std::borrow::Borrow;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::marks::Error;
use fence_common::{Code, Refusal, Resource, Timestamp};
use fence_rules::repo::Update;
use fence_rules::tokens::{self, Claim, Write};

use super::flight::Until;
use super::input::Input;
use super::invocation::Invocation;
use super::note::{Note, RefNote};
use super::push::{Push, Record};
use super::repository;

const FLIGHT_POLL: Duration = Duration::from_millis(5);

/// Git deletes from `packed-refs` in a transaction of its own, inside the real one, and reports
/// that with neither an old nor a new id.
pub fn has_no_ids(update: &Update) -> bool {
    update.old.is_none() && update.new.is_none()
}

/// Judges the updates that are about to land by the present, and raises their marks. One with no note
/// carried no token, and may have stalled while its ref became guarded. It fills in `record` as it goes, so
/// that a refusal can be logged with it.
pub fn land<N: Borrow<Note>>(
    push: &Push<'_>,
    input: &Input,
    note_of: impl Fn(&Update) -> Result<Option<N>, Error>,
    until: Until<'_>,
    record: &mut Record,
) -> Result<(), Refusal> {
    let (mut moves_a_ref, mut paths) = (false, BTreeSet::<Resource>::new());
    for update in &input.updates {
        let mut about = RefNote::default();
        if let Some(note) = note_of(update)? {
            let (note, summary) = (note.borrow(), note.borrow().summary());
            record.claim = record.claim.take().or_else(|| summary.claim.clone());
            about = note.about(&update.name)?;
            if summary.is_let_through || about.is_alias {
                continue;
            }
            paths.extend(about.paths.iter().filter_map(|index| summary.paths.get(*index)).cloned());
        }
        moves_a_ref |= !has_no_ids(update) || about.is_blind_delete;
        record.writes.push(about.write_for(update));
        require_judged_tip(push, input.hash, update, &about)?;
    }
    record.writes.extend(paths.into_iter().map(|path| Write::new(path, true)));
    match &record.claim {
        _ if record.writes.is_empty() => Ok(()),
        Some(claim) if moves_a_ref => raise(push, &mut record.writes, claim, Some(until)),
        claim => compare(push, &mut record.writes, claim.as_ref()),
    }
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

/// `until` is given where it can be told when a write has landed.
pub fn raise(
    push: &Push<'_>,
    writes: &mut [Write],
    claim: &Claim,
    until: Option<Until<'_>>,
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
        if let Some(until) = until
            && let Some(resource) = until.take_off(push, claim.token, writes)?
        {
            let patience = until.patience();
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
fn require_judged_tip(
    push: &Push<'_>,
    hash: gix::hash::Kind,
    update: &Update,
    about: &RefNote,
) -> Result<(), Refusal> {
    let Some(judged) = &about.judged_tip else { return Ok(()) };
    let tip = match update.old {
        Some(compared_by_git) => Some(compared_by_git),
        None => repository::tip(push, hash, &update.name)?,
    };
    if tip.is_none() || tip == gix::ObjectId::from_hex(judged.as_bytes()).ok() {
        return Ok(());
    }
    let cause = format!("{} changed while this push was waiting to delete it", update.name);
    let mut refusal = Refusal::new(Code::Fenced, cause);
    refusal.facts.resource = Some(update.name.clone());
    Err(refusal)
}
