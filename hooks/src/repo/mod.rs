//! Reading the repository that is being pushed to. Nothing here knows about tokens.

mod objects;
mod refs;

use fence_common::Resource;
use gix::ObjectId;
pub use objects::{Entry, Objects, Tree};
pub use refs::Refs;

/// One ref's change. `None` is a ref that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    pub name: Resource,
    pub old: Option<ObjectId>,
    pub new: Option<ObjectId>,
}

/// Splits a full ref name into its namespace prefix, which may be empty, and the name that
/// clients of that namespace see.
pub fn split_namespace(name: &Resource) -> (&str, Resource) {
    let mut short = name.as_str();
    while let Some((_, rest)) =
        short.strip_prefix("refs/namespaces/").and_then(|s| s.split_once('/'))
    {
        if !rest.starts_with("refs/") {
            break;
        }
        short = rest;
    }
    (&name.as_str()[..name.as_str().len() - short.len()], Resource::from_ref(short.as_bytes()))
}
