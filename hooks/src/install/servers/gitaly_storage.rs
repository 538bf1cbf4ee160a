//! Where repositories lie in one of Gitaly's storages.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use sha2::{Digest, Sha256};

use crate::state::{Repository, State};

/// Gitaly's own files, and object pools, to which nobody pushes.
const NOT_SEARCHED: [&str; 4] = ["+gitaly", "@pools", "pools", "lost+found"];
/// GitLab's deepest repositories are four folders down, or 21 under the names of nested groups.
const DEPTH: usize = 24;

/// The git folder of every repository, in order of name.
pub fn repositories(storage: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let mut found: Vec<PathBuf> = Vec::new();
    search(storage, DEPTH, &mut found)?;
    found.sort();
    Ok(found)
}

fn search(folder: &Path, depth: usize, found: &mut Vec<PathBuf>) -> anyhow::Result<()> {
    let cannot_list = || format!("cannot list {}", folder.display());
    let entries = match std::fs::read_dir(folder) {
        // Gitaly removes folders while we search. Only the storage itself must be there.
        Err(error) if error.kind() == ErrorKind::NotFound && depth < DEPTH => return Ok(()),
        entries => entries.with_context(cannot_list)?,
    };
    for entry in entries {
        let path = entry.with_context(cannot_list)?.path();
        if NOT_SEARCHED.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        if path.join("HEAD").is_file() {
            found.push(path);
        } else if depth > 0 && path.is_dir() {
            search(&path, depth - 1, found)?;
        }
    }
    Ok(())
}

/// The folder of a repository within a storage. GitLab names it by a hash of the number in its id.
pub fn relative_path(state: &State, repository: &Repository) -> anyhow::Result<PathBuf> {
    let id = repository.id.as_deref().unwrap_or_default();
    let (top, number, suffix) = match id.split('-').collect::<Vec<&str>>()[..] {
        ["project", number] => ("@hashed", number, "git"),
        ["wiki", number] => ("@hashed", number, "wiki.git"),
        ["snippet", number] => ("@snippets", number, "git"),
        ["group", number, "wiki"] => ("@groups", number, "wiki.git"),
        // Designs lie under their project's number, which only a push shows to the hook.
        _ => match state.recorded_folder(id)? {
            Some(folder) => return Ok(folder),
            None => bail!("its id, {id}, does not tell where it lies"),
        },
    };
    let hash = hex::encode(Sha256::digest(number));
    Ok(format!("{top}/{}/{}/{hash}.{suffix}", &hash[..2], &hash[2..4]).into())
}
