//! Who is pushing, and where.

use crate::state::Repository;

/// Where a push goes and who makes it, as the server tells its hooks.
#[derive(Clone, Debug)]
pub struct Identity {
    pub repository: Repository,
    pub user: Option<String>,
    /// For a deploy key, the account that the forge takes it for.
    pub owner_of_the_key: Option<String>,
    /// A merge button, a web editor or an API call, none of which can carry a token.
    pub is_forge_made: bool,
}

/// An environment variable, unless it is empty.
pub fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
