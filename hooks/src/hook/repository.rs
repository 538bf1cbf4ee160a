//! Opens the repository that is being pushed to, where git's environment says that it is.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use fence_common::{Refusal, Resource};
use fence_rules::repo::{ObjectFolders, Refs, Repository};
use fence_rules::{ObjectId, undecided};
use gix::bstr::ByteSlice;
use gix::hash::Kind;

use super::push::Push;

pub fn open(git_dir: &Path, hash: Kind) -> Result<Repository, Refusal> {
    let own = git_dir.join("objects");
    let first = std::env::var_os("GIT_OBJECT_DIRECTORY").filter(|folder| !folder.is_empty());
    let first = first.map_or(own.clone(), PathBuf::from);
    let others = std::env::var_os("GIT_ALTERNATE_OBJECT_DIRECTORIES").unwrap_or_default();
    let others = split_folders(others.as_bytes()).map_err(|error| undecided(&error))?;
    // During a push, git puts the quarantine first and the repository's own objects after it.
    let (quarantine, stored) =
        if others.is_empty() { (None, vec![first]) } else { (Some(first), others) };
    let folders = ObjectFolders { quarantine, stored, info: own.join("info") };
    Ok(Repository::new(refs(git_dir, hash), folders, hash))
}

/// Where a ref is at this moment.
pub fn tip(push: &Push<'_>, hash: Kind, name: &Resource) -> Result<Option<ObjectId>, Refusal> {
    refs(&push.invocation.git_dir, hash).tip(name).map_err(|error| undecided(&error))
}

fn refs(git_dir: &Path, hash: Kind) -> Refs {
    Refs::open(git_dir, hash, Path::new("git"))
}

/// Git separates folders with `:`, and quotes one that holds a `:` as C would.
fn split_folders(mut list: &[u8]) -> anyhow::Result<Vec<PathBuf>> {
    let mut folders: Vec<PathBuf> = Vec::new();
    while !list.is_empty() {
        let (folder, used) = if list.starts_with(b"\"") {
            let (folder, used) = gix::quote::ansi_c::undo(list.as_bstr())
                .map_err(|error| anyhow!("cannot read the list of object folders: {error}"))?;
            (folder.to_vec(), used)
        } else {
            let end = list.find_byte(b':').unwrap_or(list.len());
            (list[..end].to_vec(), end)
        };
        folders.extend((!folder.is_empty()).then(|| OsStr::from_bytes(&folder).into()));
        list = list.get(used + 1..).unwrap_or_default();
    }
    Ok(folders)
}
