//! Where the notes are. Each update has one of its own, named after all
//! that both hooks are told: the account, the ref and its two ids. A second name adds the id of the
//! request, which tells two pushes apart that make the very same change. Gitaly does not promise
//! that id, so the first name stays, and then the change counts as made by the push that passed last.

use std::fs;
use std::path::PathBuf;

use fence_common::disk;
use fence_common::marks::Error;
use fence_rules::repo::Update;

use crate::forge;
use crate::hook::note::{self, Draft, Note, hashed};
use crate::hook::push::Push;

/// `drafts` are for `updates`, in order.
pub fn write(
    push: &Push<'_>,
    updates: &[Update],
    drafts: impl Iterator<Item = Draft>,
) -> Result<(), Error> {
    let folder = push.notes_folder();
    note::sweep(&folder);
    disk::create_folder(disk::parent_of(&folder))
        .and_then(|()| disk::create_folder(&folder))
        .map_err(Error::io("create", &folder))?;
    for (update, draft) in updates.iter().zip(drafts) {
        let [exact, usual] = files(push, update);
        let _ = fs::remove_file(&usual);
        draft.write(&exact).map_err(Error::io("write", &exact))?;
        // This fails only if a push of the same change has just taken the name.
        let _ = fs::hard_link(&exact, &usual);
    }
    Ok(())
}

pub fn read(push: &Push<'_>, update: &Update) -> Result<Option<Note>, Error> {
    let [exact, usual] = files(push, update);
    Note::open(if exact.exists() { &exact } else { &usual })
}

pub fn remove(push: &Push<'_>, update: &Update) {
    for path in files(push, update) {
        let _ = fs::remove_file(path);
    }
}

/// The note's name with the request's id, and without it.
fn files(push: &Push<'_>, update: &Update) -> [PathBuf; 2] {
    let (identity, invocation) = (&push.identity, push.invocation);
    // A project may have our hooks itself and from the global folder. Each pair has its own note.
    let is_the_projects = invocation.stub_path.starts_with(&invocation.git_dir);
    let who = (&identity.user, identity.is_forge_made, is_the_projects);
    let change = format!("{who:?} {} {:?} {:?}", update.name, update.old, update.new);
    let exact = format!("{change} {:?}", forge::gitaly_request_id());
    [exact, change].map(|key| push.notes_folder().join(format!("{}.note", hashed(&key))))
}
