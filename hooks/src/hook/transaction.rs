//! Compares again and raises the marks while git holds the refs' locks, so that a push which
//! stalled after pre-receive is judged by the present.

use std::process::ExitCode;

use fence_common::Refusal;
use fence_common::limits::FAULTS_SHOWN;
use fence_common::text::listed;
use fence_rules::repo::Update;

use super::flight::{self, Until};
use super::input::{self, Input};
use super::invocation::Invocation;
use super::landing::{self, has_no_ids};
use super::note::Notes;
use super::process::ProcessKey;
use super::push::{Push, Record};
use super::{issuer, probe};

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

fn finish(notes: &Notes, updates: &[Update], has_landed: bool) {
    if updates.iter().all(has_no_ids) {
        return;
    }
    flight::end(notes);
    if has_landed && notes.read().is_ok_and(|note| note.is_some_and(|n| n.summary().many_refs)) {
        let _ = notes.record_landed(updates.iter().map(|update| &update.name));
    }
}

fn prepare(push: &Push<'_>, notes: &Notes, input: &Input) -> Result<(), Refusal> {
    let mut record = Record { updates: input.updates.clone(), ..Record::default() };
    let verdict = notes.read().map_err(Refusal::from).and_then(|note| {
        landing::land(push, input, |_| Ok(note.as_ref()), Until::GitReports(notes), &mut record)
    });
    let Err(mut refusal) = verdict else { return Ok(()) };
    let landed = notes.landed();
    if !landed.is_empty() {
        let names = listed(&landed, FAULTS_SHOWN);
        refusal.details.push(format!("These refs of the push had already landed: {names}."));
    }
    issuer::tell_of_late_refusal(push, &record, refusal.code);
    push.refuse(refusal, &record)
}
