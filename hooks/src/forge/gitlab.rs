//! GitLab. Its `GL_REPOSITORY` lasts through renames and transfers.

use super::identity::{Identity, variable};
use crate::state::Repository;

/// The web interface shows only the lines that start with this.
pub const REFUSAL_PREFIX: &str = "GL-HOOK-ERR: ";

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
