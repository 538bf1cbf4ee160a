//! A linked work tree takes its grants' proofs with it when it is removed. So the clone keeps a copy of
//! each, by which whoever comes next releases them.

use std::path::PathBuf;
use std::time::Duration;

use fence_common::Code;
use fence_common::marks::file_name;
use serde::{Deserialize, Serialize};

use super::Session;
use super::holding::{Held, shared_folder};
use super::stored::Stored;
use crate::git::WorkTree;

#[derive(Default, Serialize, Deserialize)]
struct Spare {
    /// Its holder's own copy, and the git folder that this is in.
    original: PathBuf,
    git_dir: PathBuf,
    grant: Option<Held>,
}

impl Stored for Spare {
    const VERSION: u64 = 1;
}

fn folder(tree: &WorkTree) -> PathBuf {
    shared_folder(tree).join("spares-1")
}

fn path(session: &Session) -> PathBuf {
    folder(&session.tree).join(file_name(&format!(
        "{} {}",
        session.holder,
        session.tree.git_dir.display()
    )))
}

/// If this fails, the grant still lapses.
pub(super) fn keep_a_spare(session: &Session, held: &Held) {
    let git_dir = session.tree.git_dir.clone();
    if git_dir != session.tree.common_dir() {
        let spare = Spare {
            original: session.store.path("holding.json"),
            git_dir,
            grant: Some(held.clone()),
        };
        let _ = Spare::update(&path(session), |kept| *kept = spare);
    }
}

pub(super) fn drop_the_spare(session: &Session) {
    let _ = std::fs::remove_file(path(session));
}

/// Releases the grants of work trees that have been removed, by git or by hand.
pub fn release(tree: &WorkTree, deadline: Duration) {
    for entry in std::fs::read_dir(folder(tree)).into_iter().flatten().flatten() {
        let Ok(Spare { original, git_dir, grant: Some(held) }) = Spare::read(&entry.path()) else {
            continue;
        };
        let link = std::fs::read_to_string(git_dir.join("gitdir")).unwrap_or_default();
        if original.exists() && git_dir.join(link.trim()).exists() {
            continue;
        }
        if !held.release_at_once(deadline).is_err_and(|refusal| refusal.code == Code::Unavailable) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
