//! How pre-receive leaves a push that it has passed to the hook that runs last.

use fence_common::marks::Error;
use fence_common::{Refusal, Resource, disk};
use fence_rules::repo::Update;
use fence_rules::tokens::Claim;
use fence_rules::{Examined, undecided};

use super::invocation::Invocation;
use super::note::{self, Notes, RefNote, Summary};
use super::process::ProcessKey;
use super::push::Push;
use super::update_note::UpdateNote;
use super::{landing, own_work};
use crate::slots::stub::{Slot, is_runnable_stub};

/// The hook in which the marks of this push rise, or `None` if no marks are kept.
fn last_slot(push: &Push<'_>) -> Option<Slot> {
    if !push.keeps_marks() {
        return None;
    }
    let Invocation { stub, stub_path, .. } = push.invocation;
    Some(match Slot::last_on(stub.forge) {
        // The first release put no stub in `update.d`, and projects keep the hooks that they got.
        Slot::Update if !is_runnable_stub(&Slot::Update.beside_in_gitaly(stub_path)) => {
            Slot::PreReceive
        }
        slot => slot,
    })
}

/// Brings the marks of a push with a token up to what is known of the token's own commits.
pub fn recall_own_work(push: &Push<'_>, examined: &mut Examined<'_>) {
    if examined.reads_content() && last_slot(push) == Some(Slot::Update) {
        for (change, write) in examined.changes.iter().zip(&mut examined.writes) {
            own_work::recall(push, change.update.old, write);
        }
    }
}

/// `updates` are the push's own lines, as the last hook will get them too.
pub fn with_token(
    push: &Push<'_>,
    updates: &[Update],
    examined: &mut Examined<'_>,
    claim: &Claim,
) -> Result<(), Refusal> {
    match last_slot(push) {
        None => Ok(()),
        Some(Slot::PreReceive) => landing::raise(push, &mut examined.writes, claim, None),
        Some(Slot::Update) => {
            leave_update_notes(push, updates, UpdateNote::describe(examined, Some(claim)))
        }
        Some(Slot::Transaction) => {
            require_transaction_hook(push.invocation)?;
            let (summary, refs) = note::describe(examined, Some(claim.clone()));
            leave_note(push, summary, &refs)
        }
    }
}

/// Contained: this push lands even on a full disk. Without a note it counts as tokenless.
pub fn without_token(push: &Push<'_>, updates: &[Update], examined: &Examined<'_>) {
    match last_slot(push) {
        None | Some(Slot::PreReceive) => {}
        Some(Slot::Update) => {
            // An earlier push of the same update may have failed, and left its token behind.
            updates.iter().for_each(|update| UpdateNote::remove(push, update));
            if examined.reads_content() {
                let _ = leave_update_notes(push, updates, UpdateNote::describe(examined, None));
            }
        }
        Some(Slot::Transaction) => {
            let (summary, refs) = note::describe(examined, None);
            if summary.many_refs || !refs.is_empty() {
                let _ = leave_note(push, summary, &refs);
            }
        }
    }
}

/// For a push that passes under `warn` or `agent-merges`, which the last hook must not judge.
pub fn let_through(push: &Push<'_>, updates: &[Update]) -> Result<(), Refusal> {
    match last_slot(push) {
        None | Some(Slot::PreReceive) => Ok(()),
        Some(Slot::Update) => {
            let note = UpdateNote { is_let_through: true, ..UpdateNote::default() };
            leave_update_notes(push, updates, std::iter::repeat(note))
        }
        Some(Slot::Transaction) => {
            leave_note(push, Summary { is_let_through: true, ..Summary::default() }, &[])
        }
    }
}

/// Without the second hook no mark would ever rise, and nobody would notice.
pub fn require_transaction_hook(invocation: &Invocation<'_>) -> Result<(), Refusal> {
    let Invocation { stub, stub_path, git_dir, .. } = invocation;
    let path =
        stub.forge.transaction_hook(stub_path, git_dir).map_err(|error| undecided(&error))?;
    if is_runnable_stub(&path) {
        return Ok(());
    }
    Err(Refusal::unavailable(format!("the fence's hook at {} would not run", path.display()))
        .with_remedy("An admin must run the installer again."))
}

fn leave_note(
    push: &Push<'_>,
    summary: Summary,
    refs: &[(Resource, RefNote)],
) -> Result<(), Refusal> {
    let process = ProcessKey::nearest_receive_pack().ok_or_else(|| {
        Refusal::unavailable("the hook cannot find its git receive-pack in /proc")
            .with_remedy("An admin must mount /proc where hooks run.")
    })?;
    note::sweep(&push.state().notes_folder());
    let notes = Notes::of(push.state(), process);
    Ok(notes.write(summary, refs).map_err(Error::io("write in", notes.folder()))?)
}

fn leave_update_notes(
    push: &Push<'_>,
    updates: &[Update],
    notes: impl Iterator<Item = UpdateNote>,
) -> Result<(), Refusal> {
    let folder = push.notes_folder();
    note::sweep(&folder);
    disk::create_folder(disk::parent_of(&folder))
        .and_then(|()| disk::create_folder(&folder))
        .map_err(Error::io("create", &folder))?;
    for (update, note) in updates.iter().zip(notes) {
        note.write(push, update)?;
    }
    Ok(())
}
