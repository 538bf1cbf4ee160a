//! What a push asks for, and the namespaces that a ref may be in.

use fence_common::Resource;
use fence_common::wire::RefChange;
use gix::ObjectId;

/// One ref's change. `None` is a ref that does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Update {
    /// The full name of the ref.
    pub name: Resource,
    /// Where it points before.
    pub old: Option<ObjectId>,
    /// Where it points after.
    pub new: Option<ObjectId>,
}

impl From<&Update> for RefChange {
    fn from(Update { name, old, new }: &Update) -> Self {
        let hex = |id: &Option<ObjectId>| id.map(|id| id.to_string());
        Self { name: name.clone(), old: hex(old), new: hex(new) }
    }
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

/// The name of a branch as its clients see it, such as `feat/x`. `None` for any other ref.
pub fn branch_name(name: &Resource) -> Option<&str> {
    let (namespace, _) = split_namespace(name);
    name.as_str()[namespace.len()..].strip_prefix("refs/heads/")
}
