//! The kinds of repository in GitLab, under the names and in the places that Rails gives them.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::STORAGE;

#[derive(Clone, Debug)]
pub struct Repository {
    /// What hooks get as `GL_REPOSITORY`.
    pub id: String,
    /// What hooks get as `GL_PROJECT_PATH`, and the path in its URL.
    pub path: String,
    /// Its folder within the storage.
    pub relative_path: String,
}

impl Repository {
    pub fn project(number: u32, path: &str) -> Self {
        Self {
            id: format!("project-{number}"),
            path: path.to_owned(),
            relative_path: format!("@hashed/{}.git", hashed(number)),
        }
    }

    pub fn wiki(project_number: u32, project_path: &str) -> Self {
        Self {
            id: format!("wiki-{project_number}"),
            path: format!("{project_path}.wiki"),
            relative_path: format!("@hashed/{}.wiki.git", hashed(project_number)),
        }
    }

    pub fn group_wiki(group_number: u32, group_path: &str) -> Self {
        Self {
            id: format!("group-{group_number}-wiki"),
            path: format!("{group_path}.wiki"),
            relative_path: format!("@groups/{}.wiki.git", hashed(group_number)),
        }
    }

    pub fn snippet(number: u32) -> Self {
        Self {
            id: format!("snippet-{number}"),
            path: format!("snippets/{number}"),
            relative_path: format!("@snippets/{}.git", hashed(number)),
        }
    }

    /// A project's designs have a number of their own, but lie under the hash of the project's.
    pub fn designs(number: u32, project_number: u32, project_path: &str) -> Self {
        Self {
            id: format!("design-{number}"),
            path: format!("{project_path}.design"),
            relative_path: format!("@hashed/{}.design.git", hashed(project_number)),
        }
    }

    /// Where a project and its forks keep the objects that they share.
    pub fn pool(number: u32) -> Self {
        Self {
            id: String::new(),
            path: String::new(),
            relative_path: format!("@pools/{}.git", hashed(number)),
        }
    }

    /// How Gitaly's calls name it.
    pub fn message(&self) -> Value {
        json!({
            "storage_name": STORAGE,
            "relative_path": self.relative_path,
            "gl_repository": self.id,
            "gl_project_path": self.path,
        })
    }
}

fn hashed(number: u32) -> String {
    let hash = hex::encode(Sha256::digest(number.to_string()));
    format!("{}/{}/{hash}", &hash[..2], &hash[2..4])
}
