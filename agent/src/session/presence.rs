//! Which harness sessions are at work in a clone, and clearing away the state of those that are not.

use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use fence_common::limits::SESSION_KEPT;
use fence_common::time::millis;
use fence_common::{Holder, Timestamp};

use super::holding::{SESSIONS, Store, shared_folder, state_folder};
use crate::git::WorkTree;

/// In a session's notes. It is written at each event.
const HERE: &str = "here";

pub struct Presence {
    pub holder: Holder,
    /// The top of the work tree where its last event was.
    pub top: PathBuf,
    pub at: Timestamp,
}

pub fn note(notes: &Store, holder: &Holder, tree: &WorkTree) {
    let _ = notes.jot(HERE, &format!("{holder}\n{}", tree.top.display()));
}

pub fn time_of(path: &Path) -> Option<Timestamp> {
    Some(Timestamp(millis(path.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?)))
}

fn folders_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The sessions that have not ended, as far as their harnesses have said.
pub fn all(tree: &WorkTree) -> Vec<Presence> {
    let read = |folder: PathBuf| {
        let text = std::fs::read_to_string(folder.join(HERE)).ok()?;
        let (holder, top) = text.split_once('\n')?;
        Some(Presence {
            holder: holder.parse().ok()?,
            top: top.into(),
            at: time_of(&folder.join(HERE))?,
        })
    };
    folders_in(shared_folder(tree).join(SESSIONS)).filter_map(read).collect()
}

/// Removes what is left of sessions that were killed, or ended FENCED, long ago. `is_a_session` tells
/// their folders from those of other holders.
pub fn clear_away_the_old(tree: &WorkTree, is_a_session: impl Fn(&str) -> bool) {
    let sessions = shared_folder(tree).join(SESSIONS);
    let is_recent = |path: PathBuf| {
        let changed = path.metadata().and_then(|file| file.modified());
        changed
            .is_ok_and(|at| SystemTime::now().duration_since(at).unwrap_or_default() < SESSION_KEPT)
    };
    let holders = tree.siblings().into_iter().flat_map(|tree| folders_in(state_folder(&tree)));
    for folder in holders.chain(folders_in(sessions.clone())) {
        let Some(name) = folder.file_name() else { continue };
        if (folder.starts_with(&sessions) || is_a_session(&name.to_string_lossy()))
            && !is_recent(folder.clone())
            && !is_recent(sessions.join(name).join(HERE))
        {
            let _ = std::fs::remove_dir_all(folder);
        }
    }
}
