//! Sessions share a clone, and may share a checkout. One must not take away what another has not committed yet.

use std::collections::BTreeSet;

use fence_common::refusal::Facts;
use fence_common::text::listed;
use fence_common::{Code, Refusal, Resource};

use super::places::tree_of;
use super::shell::Wipe;
use crate::git::{WorkTree, resolved};
use crate::session::Session;
use crate::session::holding::{Held, Store};
use crate::session::presence::time_of;

/// In a holder's store, the paths that its turns have released. Its files are there until it exits.
const RELEASED: &str = "released";
const OUT_OF_TURN: &str = "out-of-turn";

fn note(store: &Store, name: &str, paths: &[Resource]) -> anyhow::Result<()> {
    let all = BTreeSet::from_iter(noted(store, name).into_iter().chain(paths.iter().cloned()));
    store.jot(name, &serde_json::to_string(&all)?)
}

fn noted(store: &Store, name: &str) -> Vec<Resource> {
    serde_json::from_str(&std::fs::read_to_string(store.path(name)).unwrap_or_default())
        .unwrap_or_default()
}

pub fn note_release(session: &Session, held: &Held) -> anyhow::Result<()> {
    note(&session.store, RELEASED, &held.paths())
}

/// Notes files that the session has changed while the turn there was another's. They are still its own.
pub fn note_out_of_turn(session: &Session, files: &[Resource]) -> anyhow::Result<()> {
    note(&session.store, OUT_OF_TURN, files)
}

pub fn written_out_of_turn(store: &Store) -> Vec<Resource> {
    noted(store, OUT_OF_TURN)
}

/// HELD if one of `wipes` would reach uncommitted files that another holder has the turn on, or has had
/// it last.
pub fn objection(sessions: &[Session], wipes: &[Wipe]) -> anyhow::Result<Option<Refusal>> {
    for wipe in wipes {
        let Some(top) = tree_of(&wipe.folder).map(|tree| tree.top) else { continue };
        let Some(session) = sessions.iter().find(|session| session.tree.top == top) else {
            continue;
        };
        let mut files = others_files(session, wipe)?;
        if wipe.takes_work_trees {
            let places =
                Vec::from_iter(wipe.pathspecs.iter().map(|name| resolved(&wipe.folder.join(name))));
            for tree in session
                .tree
                .siblings()
                .into_iter()
                .filter(|tree| places.iter().any(|it| tree.top.starts_with(it)))
            {
                let (folder, pathspecs) = (tree.top.clone(), Vec::new());
                let all = Wipe {
                    folder,
                    pathspecs,
                    tracked: true,
                    untracked: true,
                    takes_work_trees: false,
                };
                if tree.top != top {
                    files.extend(others_files(
                        &Session::in_tree(tree, session.holder.clone()),
                        &all,
                    )?);
                }
            }
        }
        if !files.is_empty() {
            let cause = format!(
                "this would take away what another session has not committed: {}",
                listed(&files, 3)
            );
            let remedy = "Nothing was run. Name only your own files in the command. If those others must go too, ask a person.";
            let facts = Facts { resource: files.first().cloned(), ..Facts::default() };
            return Ok(Some(Refusal::new(Code::Held, cause).with_facts(facts).with_remedy(remedy)));
        }
    }
    Ok(None)
}

/// The files of other holders that `wipe` reaches in the session's work tree.
fn others_files(
    Session { tree, store, .. }: &Session,
    wipe: &Wipe,
) -> anyhow::Result<Vec<Resource>> {
    let held_by = |store: &Store| {
        anyhow::Ok(store.read()?.unfenced_grant().map(Held::paths).unwrap_or_default())
    };
    let released_at = |store: &Store| time_of(&store.path(RELEASED));
    let mut theirs: Vec<Resource> = Vec::new();
    for other in Store::all(tree).filter(|other| other.path("") != store.path("")) {
        let since = if released_at(store) > released_at(&other) {
            noted(store, RELEASED)
        } else {
            Vec::new()
        };
        theirs.extend(held_by(&other)?);
        theirs.extend(noted(&other, RELEASED).into_iter().filter(|path| !since.contains(path)));
    }
    if theirs.is_empty() || !(wipe.tracked || wipe.untracked) {
        return Ok(Vec::new());
    }
    let ours = [held_by(store)?, written_out_of_turn(store)].concat();
    let is_in = |paths: &[Resource], file: &Resource| paths.iter().any(|path| path.covers(file));
    // Git reads the pathspecs from the folder in which it runs, and names files from the top. Where it
    // fails on them, so does the command.
    let there = WorkTree { top: wipe.folder.clone(), git_dir: tree.git_dir.clone() };
    let reached = there.status(&wipe.pathspecs).unwrap_or_default().into_iter();
    let reached =
        reached.filter(|(_, is_tracked)| if *is_tracked { wipe.tracked } else { wipe.untracked });
    let files = reached.map(|(file, _)| Resource::from_ref(&file));
    Ok(files.filter(|file| is_in(&theirs, file) && !is_in(&ours, file)).collect())
}
