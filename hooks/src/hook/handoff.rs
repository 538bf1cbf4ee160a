//! How pre-receive leaves a push that it has passed to the hook that runs last.

use fence_common::Refusal;
use fence_rules::repo::Update;
use fence_rules::tokens::Claim;
use fence_rules::{Examined, undecided};

use super::gitaly::{notes, own_work};
use super::invocation::Invocation;
use super::landing;
use super::note::{self, Draft, Notes};
use super::process::ProcessKey;
use super::push::Push;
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
        Some(Slot::Update) => Ok(notes::write(push, updates, one_for_each(examined, Some(claim)))?),
        Some(Slot::Transaction) => {
            require_transaction_hook(push.invocation)?;
            leave_note(push, Draft::of(examined, &examined.changes, Some(claim)))
        }
    }
}

/// Contained: this push lands even on a full disk. Without a note it counts as tokenless.
pub fn without_token(push: &Push<'_>, updates: &[Update], examined: &Examined<'_>) {
    match last_slot(push) {
        None | Some(Slot::PreReceive) => {}
        Some(Slot::Update) => {
            // An earlier push of the same update may have failed, and left its token behind.
            updates.iter().for_each(|update| notes::remove(push, update));
            if examined.reads_content() {
                let _ = notes::write(push, updates, one_for_each(examined, None));
            }
        }
        Some(Slot::Transaction) => {
            let draft = Draft::of(examined, &examined.changes, None);
            if draft.summary.many_refs || !draft.refs.is_empty() {
                let _ = leave_note(push, draft);
            }
        }
    }
}

/// For a push that passes under `warn` or `agent-merges`, which the last hook must not judge.
pub fn let_through(push: &Push<'_>, updates: &[Update]) -> Result<(), Refusal> {
    match last_slot(push) {
        None | Some(Slot::PreReceive) => Ok(()),
        Some(Slot::Update) => {
            Ok(notes::write(push, updates, std::iter::repeat_with(Draft::let_through))?)
        }
        Some(Slot::Transaction) => leave_note(push, Draft::let_through()),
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

fn leave_note(push: &Push<'_>, draft: Draft) -> Result<(), Refusal> {
    let process = ProcessKey::nearest_receive_pack().ok_or_else(|| {
        Refusal::unavailable("the hook cannot find its git receive-pack in /proc")
            .with_remedy("An admin must mount /proc where hooks run.")
    })?;
    note::sweep(&push.state().notes_folder());
    Ok(Notes::of(push.state(), process).write(draft)?)
}

fn one_for_each(examined: &Examined<'_>, claim: Option<&Claim>) -> impl Iterator<Item = Draft> {
    examined.changes.chunks(1).map(move |change| Draft::of(examined, change, claim))
}
