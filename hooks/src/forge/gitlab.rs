//! GitLab. Its `GL_REPOSITORY` lasts through renames and transfers.

use std::path::{Path, PathBuf};

use super::identity::{Identity, variable};
use crate::state::{Repository, State};

/// The web interface shows only the lines that start with this.
pub const REFUSAL_PREFIX: &str = "GL-HOOK-ERR: ";
/// Where in a node's storage Praefect keeps repositories.
pub const CLUSTER_FOLDER: &str = "@cluster";

pub fn identify() -> Option<Identity> {
    let id = variable("GL_REPOSITORY")?;
    let mut name = variable("GL_PROJECT_PATH").unwrap_or_else(|| id.clone());
    if id.contains("wiki") && !name.ends_with(".wiki") {
        name.push_str(".wiki");
    }
    Some(Identity {
        repository: Repository { id: Some(id), name },
        user: variable("GL_USERNAME").or_else(|| variable("GL_ID")),
        is_forge_made: variable("GL_PROTOCOL").as_deref() == Some("web"),
    })
}

/// What GitLab's logs call the request that a hook runs for.
pub fn request_id() -> Option<String> {
    variable("CORRELATION_ID")
}

/// A project's designs have an id that says nothing of where they lie, so `prune` must be told.
pub fn record_folder(state: &State, git_dir: &Path, repository: &Repository) {
    if repository.id.as_ref().is_some_and(|id| id.starts_with("design-")) {
        // Only what is within the storage, since `git_dir` may be in a snapshot of it.
        let within: PathBuf = git_dir.iter().skip_while(|part| *part != "@hashed").collect();
        if within.file_name().is_some() {
            let _ = state.record_folder(repository, &within);
        }
    }
}
