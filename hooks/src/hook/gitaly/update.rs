//! Gitaly's update hook, which runs for each ref after Rails has agreed to the push. It compares
//! again and raises the marks, so that a push which stalled or failed in Rails does no harm.

use std::ffi::OsStr;
use std::process::ExitCode;

use fence_common::Refusal;
use fence_rules::repo::Update;
use fence_rules::tokens::Write;
use fence_rules::{ObjectId, undecided};

use super::{notes, own_work};
use crate::hook::flight::Until;
use crate::hook::input::{self, Input};
use crate::hook::invocation::Invocation;
use crate::hook::push::{Push, Record};
use crate::hook::{issuer, landing, probe, repository};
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
        if let Err(refusal) = judge(&push, input.hash, update, &mut record) {
            issuer::tell_of_late_refusal(&push, &record, refusal.code);
            push.refuse(refusal, &record)?;
        }
        // The hook under git's lock, where there is one, reads the note too.
        if !Slot::Transaction.beside_in_gitaly(invocation.stub_path).exists() {
            notes::remove(&push, update);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn judge(
    push: &Push<'_>,
    hash: gix::hash::Kind,
    given: &Update,
    record: &mut Record,
) -> Result<(), Refusal> {
    let repository = repository::open(&push.invocation.git_dir, hash)?;
    let Some(note) = notes::read(push, given)? else {
        // It carried no token, or its note is lost. Either way, it may write nothing that is guarded.
        record.writes = push.for_rules(&repository, &record.updates).examine()?.writes;
        return landing::compare(push, &mut record.writes, None);
    };
    let name = repository.refs.resolve(&given.name).map_err(|error| undecided(&error))?;
    let input = Input { updates: vec![Update { name, ..*given }], hash };
    let until = Until::RefMoves(&input.updates[0], hash);
    landing::land(push, &input, |_| Ok(Some(&note)), until, record)
}

/// The last step before the marks rise, under their lock. `tip` is where the ref is now.
pub fn before_raising(
    push: &Push<'_>,
    update: &Update,
    tip: Option<ObjectId>,
    writes: &[Write],
) -> Result<(), Refusal> {
    // Git would fail this update, after the marks had risen for it.
    let is_blind_delete = update.new.is_none() && (update.old.is_none() || tip.is_none());
    if tip != update.old && !is_blind_delete {
        let cause = format!("{} changed while this push was waiting", update.name);
        return Err(Refusal::unavailable(cause).with_remedy("Fetch it before you push again."));
    }
    writes.iter().for_each(|write| own_work::set_aside(push, tip, write));
    Ok(())
}
