//! On GitLab, the reference-transaction hook that an admin may name in git's settings. It compares
//! once more while git holds the refs' locks, which closes the gap after Gitaly's update hook.

use std::process::ExitCode;

use fence_common::Refusal;
use fence_common::disk::{Disk, Flush, RealDisk};
use fence_rules::tokens::Write;

use super::flight::{self, PathFlights};
use super::input::{self, Input};
use super::invocation::Invocation;
use super::landing;
use super::note::Notes;
use super::process::ProcessKey;
use super::push::{Push, Record};
use super::transaction::has_no_ids;
use super::update_note::UpdateNote;

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    let phase = invocation.arguments.first().and_then(|phase| phase.to_str()).unwrap_or_default();
    let is_known = matches!(phase, "prepared" | "committed" | "aborted");
    // Gitaly's own work on refs is no push, and passes.
    let Some(process) = is_known.then(ProcessKey::parent_receive_pack).flatten() else {
        return Ok(ExitCode::SUCCESS);
    };
    let input = input::parse(&input::read()?)?;
    if input.updates.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let Some(push) = Push::begin(invocation)? else { return Ok(ExitCode::SUCCESS) };
    let notes = Notes::of(&invocation.state, process);
    if phase == "prepared" {
        // The probe is refused before git locks a ref, so only this shows `doctor` that we run.
        let _ = RealDisk.write(&invocation.state.ref_lock_witness(), b"", Flush::Later);
        let mut record = Record { updates: input.updates.clone(), ..Record::default() };
        if push.keeps_marks()
            && push.pusher().needs_tokens()
            && let Err(refusal) = land(&push, &notes, &input, &mut record)
        {
            push.refuse(refusal, &record)?;
        }
    } else if !input.updates.iter().all(has_no_ids) {
        flight::end(&notes);
        input.updates.iter().for_each(|update| UpdateNote::remove(&push, update));
    }
    Ok(ExitCode::SUCCESS)
}

/// Fills in `record` as it learns more, so that a refusal can be logged with it.
fn land(push: &Push<'_>, notes: &Notes, input: &Input, record: &mut Record) -> Result<(), Refusal> {
    for update in &input.updates {
        let note = match UpdateNote::read(push, update)? {
            Some(note) if note.is_let_through => continue,
            Some(note) => note,
            None if has_no_ids(update) => continue,
            None => UpdateNote::default(),
        };
        landing::require_judged_tip(push, input.hash, update, &note.about)?;
        record.claim = note.claim;
        record.writes.push(note.about.write_for(update));
        for path in note.paths {
            if record.writes.iter().all(|write| write.resource != path) {
                record.writes.push(Write::new(path, true));
            }
        }
    }
    let Some(claim) = &record.claim else {
        return landing::compare(push, &mut record.writes, None);
    };
    let flights = PathFlights { notes, repository: &push.identity.repository };
    landing::raise(push, &mut record.writes, claim, Some(&flights))
}
