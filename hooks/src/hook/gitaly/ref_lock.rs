//! On GitLab, the reference-transaction hook that an admin may name in git's settings. It compares
//! once more while git holds the refs' locks, which closes the gap after Gitaly's update hook.

use std::process::ExitCode;

use fence_common::Refusal;
use fence_common::disk::{Disk, Flush, RealDisk};
use fence_rules::repo::Update;

use super::notes;
use crate::hook::flight::{self, Until};
use crate::hook::input;
use crate::hook::invocation::Invocation;
use crate::hook::landing::{self, has_no_ids};
use crate::hook::note::Notes;
use crate::hook::process::ProcessKey;
use crate::hook::push::{Push, Record};

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    let phase = invocation.arguments.first().and_then(|phase| phase.to_str()).unwrap_or_default();
    let is_known = matches!(phase, "prepared" | "committed" | "aborted");
    // Gitaly's own work on refs is no push, and passes.
    let Some(process) = is_known.then(ProcessKey::parent_receive_pack).flatten() else {
        return Ok(ExitCode::SUCCESS);
    };
    let mut input = input::parse(&input::read()?)?;
    if input.updates.is_empty() {
        return Ok(ExitCode::SUCCESS);
    }
    let Some(push) = Push::begin(invocation)? else { return Ok(ExitCode::SUCCESS) };
    let files = Notes::of(&invocation.state, process);
    if phase == "prepared" {
        // The probe is refused before git locks a ref, so only this shows `doctor` that we run.
        let _ = RealDisk.write(&invocation.state.ref_lock_witness(), b"", Flush::Later);
        let mut record = Record { updates: input.updates.clone(), ..Record::default() };
        let note_of = |update: &Update| notes::read(&push, update);
        // No note is named after git's own step within a delete.
        input.updates.retain(|update| !(has_no_ids(update) && matches!(note_of(update), Ok(None))));
        if push.keeps_marks()
            && push.pusher().needs_tokens()
            && let Err(refusal) =
                landing::land(&push, &input, note_of, Until::GitReports(&files), &mut record)
        {
            push.refuse(refusal, &record)?;
        }
    } else if !input.updates.iter().all(has_no_ids) {
        flight::end(&files);
        input.updates.iter().for_each(|update| notes::remove(&push, update));
    }
    Ok(ExitCode::SUCCESS)
}
