//! The hook under real Gitaly, Praefect and gitlab-shell. Only Rails is a stand-in.

mod cluster;
mod install;
mod order;
mod pushes;
mod ref_lock;
mod repositories;
mod stalls;
mod web;

use fence_tests::Clone;
use fence_tests::gitaly::{Gitlab, Repository};

/// The project `acme/shop` with one commit on `main`, and the clone of `agent-a` that pushed it.
fn shop(gitlab: &Gitlab) -> (Repository, Clone) {
    let project = gitlab.create(Repository::project(7, "acme/shop"));
    let clone = gitlab.clone_as("agent-a", &project, "a");
    clone.write((), "main").ok();
    (project, clone)
}
