//! Compares again and raises the marks while git holds the refs' locks, so that a push which
//! stalled after pre-receive is judged by the present.

use std::collections::BTreeSet;
use std::io;
use std::process::ExitCode;

use fence_common::Refusal;
use fence_common::limits::FAULTS_SHOWN;
use fence_common::marks::Error;
use fence_common::text::listed;

use super::flight::{self, PathFlights};
use super::input::{self, Input};
use super::invocation::Invocation;
use super::note::{Note, Notes, RefNote};
use super::process::ProcessKey;
use super::push::{Push, Record};
use super::{issuer, landing, probe};
use fence_rules::repo::Update;
use fence_rules::tokens::Write;

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    let phase = invocation.arguments.first().and_then(|phase| phase.to_str()).unwrap_or_default();
    if phase == "prepared" {
        probe::answer_last_hook()?;
    }
    let known = matches!(phase, "prepared" | "committed" | "aborted");
    // Anything but a push passes: gc, pack-refs, and what a forge does to refs directly.
    let Some(process) = known.then(ProcessKey::parent_receive_pack).flatten() else {
        return invocation.run_earlier_hook(None);
    };
    let notes = Notes::of(&invocation.state, process);
    let raw = input::read()?;
    let mut input = input::parse(&raw)?;
    input.updates.retain(|update| invocation.stub.forge.can_guard(&update.name));
    if phase != "prepared" {
        finish(&notes, &input.updates, phase == "committed");
        return invocation.run_earlier_hook(Some(&raw));
    }
    // The other hook goes first, so that its refusal raises no mark.
    let verdict = invocation.run_earlier_hook(Some(&raw))?;
    if verdict == ExitCode::SUCCESS
        && !input.updates.is_empty()
        && let Some(push) = Push::begin(invocation)?
        && push.keeps_marks()
        && push.pusher().needs_tokens()
    {
        prepare(&push, &notes, &input)?;
    }
    Ok(verdict)
}

/// Git deletes from `packed-refs` in a transaction of its own, inside the real one, and reports
/// that with neither an old nor a new id.
pub fn has_no_ids(update: &Update) -> bool {
    update.old.is_none() && update.new.is_none()
}

fn finish(notes: &Notes, updates: &[Update], has_landed: bool) {
    if updates.iter().all(has_no_ids) {
        return;
    }
    flight::end(notes);
    if has_landed && notes.read().is_ok_and(|note| note.is_some_and(|n| n.summary().many_refs)) {
        let _ = notes.record_landed(updates.iter().map(|update| &update.name));
    }
}

/// A push with no note carried no token, and may have stalled while its ref became guarded.
fn prepare(push: &Push<'_>, notes: &Notes, input: &Input) -> Result<(), Refusal> {
    let mut record = Record { updates: input.updates.clone(), ..Record::default() };
    let note = match notes.read() {
        Ok(note) => note,
        Err(error) => return push.refuse(unreadable(notes, error), &record),
    };
    let summary = note.as_ref().map(Note::summary).cloned().unwrap_or_default();
    if summary.is_let_through {
        return Ok(());
    }
    record.claim = summary.claim;
    let Err(mut refusal) = land(push, notes, note.as_ref(), input, &mut record.writes) else {
        return Ok(());
    };
    let landed = notes.landed();
    if !landed.is_empty() {
        let names = listed(&landed, FAULTS_SHOWN);
        refusal.details.push(format!("These refs of the push had already landed: {names}."));
    }
    issuer::tell_of_late_refusal(push, &record, refusal.code);
    push.refuse(refusal, &record)
}

/// Judges the updates of this one transaction by the present, and raises their marks. It fills in
/// `writes` as it goes, so that a refusal can be logged with them.
fn land(
    push: &Push<'_>,
    notes: &Notes,
    note: Option<&Note>,
    input: &Input,
    writes: &mut Vec<Write>,
) -> Result<(), Refusal> {
    let mut moves_a_ref = false;
    let mut changed: BTreeSet<usize> = BTreeSet::new();
    for update in &input.updates {
        let about = match note {
            Some(note) => note.about(&update.name).map_err(|error| unreadable(notes, error))?,
            None => RefNote::default(),
        };
        if about.is_alias {
            continue;
        }
        moves_a_ref |= !has_no_ids(update) || about.is_blind_delete;
        changed.extend(&about.paths);
        writes.push(about.write_for(update));
        landing::require_judged_tip(push, input.hash, update, &about)?;
    }
    let Some(summary) = note.map(Note::summary) else {
        return landing::compare(push, writes, None);
    };
    let paths = changed.into_iter().filter_map(|index| summary.paths.get(index));
    writes.extend(paths.map(|path| Write::new(path.clone(), true)));
    match &summary.claim {
        Some(claim) if moves_a_ref => {
            let flights = PathFlights { notes, repository: &push.identity.repository };
            landing::raise(push, writes, claim, Some(&flights))
        }
        claim => landing::compare(push, writes, claim.as_ref()),
    }
}

fn unreadable(notes: &Notes, error: io::Error) -> Refusal {
    Error::io("read", &notes.file("note"))(error).into()
}
