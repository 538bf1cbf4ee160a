//! GitLab. Its `GL_REPOSITORY` lasts through renames and transfers.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::identity::{Identity, variable};
use crate::state::{Repository, State};

/// The web interface shows only the lines that start with this.
pub const REFUSAL_PREFIX: &str = "GL-HOOK-ERR: ";
/// Where in a node's storage Praefect keeps repositories.
pub const CLUSTER_FOLDER: &str = "@cluster";
/// The protocol of the writes that GitLab makes itself.
const WEB: &str = "web";

/// What Gitaly tells the git that it starts, of which we read only this. It also holds secrets.
#[derive(Deserialize)]
struct Payload {
    /// A [`PayloadRepository`], as JSON within the JSON.
    repository: String,
    user_details: PayloadUser,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PayloadRepository {
    gl_repository: String,
    gl_project_path: Option<String>,
}

#[derive(Deserialize)]
struct PayloadUser {
    username: String,
    protocol: String,
}

pub fn identify() -> Option<Identity> {
    let Some(id) = variable("GL_REPOSITORY") else { return identify_under_git() };
    let is_forge_made = variable("GL_PROTOCOL").as_deref() == Some(WEB);
    Some(identity(id, variable("GL_PROJECT_PATH"), variable("GL_USERNAME"), is_forge_made))
}

/// A hook that git starts itself gets none of the `GL_` variables.
fn identify_under_git() -> Option<Identity> {
    let json = BASE64_STANDARD.decode(variable("GITALY_HOOKS_PAYLOAD")?).ok()?;
    let Payload { repository, user_details } = serde_json::from_slice(&json).ok()?;
    let PayloadRepository { gl_repository, gl_project_path } =
        serde_json::from_str(&repository).ok()?;
    let user = Some(user_details.username).filter(|name| !name.is_empty());
    Some(identity(gl_repository, gl_project_path, user, user_details.protocol == WEB))
}

fn identity(
    id: String,
    path: Option<String>,
    user: Option<String>,
    is_forge_made: bool,
) -> Identity {
    let mut name = path.unwrap_or_else(|| id.clone());
    if id.starts_with("wiki-") && !name.ends_with(".wiki") {
        name.push_str(".wiki");
    }
    Identity {
        repository: Repository { id: Some(id), name },
        user,
        owner_of_the_key: None,
        is_forge_made,
    }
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
