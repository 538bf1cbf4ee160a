//! Gitaly's update hook, which runs for each ref after Rails has agreed to the push. It compares
//! again and raises the marks, so that a push which stalled or failed in Rails does no harm.

use std::ffi::OsStr;
use std::process::ExitCode;

use fence_common::Refusal;
use fence_rules::repo::Update;
use fence_rules::tokens::Write;
use fence_rules::undecided;
use gix::hash::Kind;

use super::invocation::Invocation;
use super::push::{Push, Record};
use super::update_flight::UpdateFlights;
use super::update_note::UpdateNote;
use super::{input, landing, probe, repository};
use crate::slots::stub::Slot;

pub fn run(invocation: &Invocation<'_>) -> Result<ExitCode, Refusal> {
    probe::answer_last_hook()?;
    let [name, old, new] = invocation.arguments else {
        return Err(Refusal::unavailable("the hook's arguments are not `<ref> <old> <new>`"));
    };
    let line = [old, new, name].map(|word| word.as_os_str()).join(OsStr::new(" "));
    let input = input::parse(line.as_encoded_bytes())?;
    if let [update] = input.updates.as_slice()
        && let Some(push) = Push::begin(invocation)?
        && push.keeps_marks()
        && push.pusher().needs_tokens()
    {
        let mut record = Record { updates: input.updates.clone(), ..Record::default() };
        if let Err(refusal) = land(&push, input.hash, update, &mut record) {
            super::issuer::tell_of_late_refusal(&push, &record, refusal.code);
            push.refuse(refusal, &record)?;
        }
        // The hook under git's lock, where there is one, reads the note too.
        if !Slot::Transaction.beside_in_gitaly(invocation.stub_path).exists() {
            UpdateNote::remove(&push, update);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Fills in `record` as it learns more, so that a refusal can be logged with it.
fn land(push: &Push<'_>, hash: Kind, given: &Update, record: &mut Record) -> Result<(), Refusal> {
    let Some(note) = UpdateNote::read(push, given)? else {
        // It carried no token, or its note is lost. Either way, it may write nothing that is guarded.
        let repository = repository::open(&push.invocation.git_dir, hash)?;
        record.writes = push.for_rules(&repository, &record.updates).examine()?.writes;
        return landing::compare(push, &mut record.writes, None);
    };
    if note.is_let_through {
        return Ok(());
    }
    let refs = repository::refs(&push.invocation.git_dir, hash);
    let name = refs.resolve(&given.name).map_err(|error| undecided(&error))?;
    let update = Update { name, ..*given };
    record.claim = note.claim;
    record.writes.push(note.about.write_for(&update));
    record.writes.extend(note.paths.into_iter().map(|path| Write::new(path, true)));
    landing::require_judged_tip(push, hash, &update, &note.about)?;
    let Some(claim) = &record.claim else {
        return landing::compare(push, &mut record.writes, None);
    };
    let flights = UpdateFlights { push, hash, update: &update };
    landing::raise(push, &mut record.writes, claim, Some(&flights))
}
