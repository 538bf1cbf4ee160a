//! The `<old> <new> <ref>` lines that git writes to a hook.

use fence_common::limits::HOOK_INPUT_BYTES;
use fence_common::{Refusal, Resource, disk};
use gix::ObjectId;
use gix::hash::Kind;

use fence_rules::repo::Update;

pub struct Input {
    pub hash: Kind,
    /// Only what is beneath `refs/`.
    pub updates: Vec<Update>,
}

pub fn read() -> Result<Vec<u8>, Refusal> {
    disk::read_at_most(std::io::stdin().lock(), HOOK_INPUT_BYTES)
        .map_err(|error| Refusal::unavailable(format!("cannot read the list of refs: {error}")))
}

pub fn parse(raw: &[u8]) -> Result<Input, Refusal> {
    let mut input = Input { hash: Kind::Sha1, updates: Vec::new() };
    // Gitea sends a blank line where git would send nothing.
    for line in raw.split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
        let malformed =
            || Refusal::unavailable("the hook's input is not `<old> <new> <ref>` lines");
        let fields: Vec<&[u8]> = line.splitn(3, |byte| *byte == b' ').collect();
        let [old, new, name] = fields[..] else { return Err(malformed()) };
        // A change to a symbolic ref itself moves no commit.
        if !name.starts_with(b"refs/") || old.starts_with(b"ref:") || new.starts_with(b"ref:") {
            continue;
        }
        let (Ok(old), Ok(new)) = (ObjectId::from_hex(old), ObjectId::from_hex(new)) else {
            return Err(malformed());
        };
        if old.kind() != new.kind() || (!input.updates.is_empty() && input.hash != new.kind()) {
            return Err(malformed());
        }
        input.hash = new.kind();
        let present = |id: ObjectId| (!id.is_null()).then_some(id);
        input.updates.push(Update {
            name: Resource::from_ref(name),
            old: present(old),
            new: present(new),
        });
    }
    Ok(input)
}

/// Gives the updates their full names. Under `GIT_NAMESPACE`, pre-receive is told the short ones.
pub fn add_namespace(updates: &mut [Update]) {
    let Some(namespace) = std::env::var_os("GIT_NAMESPACE") else { return };
    let parts = namespace.as_encoded_bytes().split(|byte| *byte == b'/');
    let prefix: Vec<u8> = parts
        .filter(|part| !part.is_empty())
        .flat_map(|part| [b"refs/namespaces/", part, b"/"].concat())
        .collect();
    for update in updates {
        update.name = Resource::from_ref(&[prefix.as_slice(), &update.name.to_ref()].concat());
    }
}
