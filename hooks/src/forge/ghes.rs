//! GitHub Enterprise Server.

use super::identity::{Identity, variable};
use crate::state::Repository;

pub fn identify() -> Option<Identity> {
    Some(Identity {
        repository: Repository { id: None, name: variable("GITHUB_REPO_NAME")? },
        user: variable("GITHUB_USER_LOGIN"),
        owner_of_the_key: None,
        is_forge_made: variable("GITHUB_VIA").is_some(),
    })
}
