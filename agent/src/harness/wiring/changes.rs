//! Changes to several files that are made together, or taken back together.

use std::path::{Path, PathBuf};

use anyhow::Context;
use fence_common::{Refusal, disk};

use crate::git::resolved;
use crate::ops::files;

#[derive(Default)]
pub struct Changes {
    /// Each file, and what it held.
    files: Vec<(PathBuf, Option<Vec<u8>>)>,
    /// The folders that were not there.
    pub folders: Vec<PathBuf>,
}

/// `None` if the file is not there.
pub fn text_of(path: &Path) -> anyhow::Result<Option<String>> {
    let text = files::read(path)?.map(String::from_utf8).transpose();
    Ok(text.map_err(|_| Refusal::invalid(path.to_string_lossy(), "it is not UTF-8"))?)
}

/// `None` removes the file. A link stays a link.
pub fn save(path: &Path, content: Option<&[u8]>) -> anyhow::Result<()> {
    let real = resolved(path);
    let saved = match content {
        Some(content) => std::fs::create_dir_all(disk::parent_of(&real))
            .and_then(|()| disk::replace_keeping_mode(&real, content)),
        None if real.exists() => std::fs::remove_file(real),
        None => Ok(()),
    };
    saved.with_context(|| format!("cannot write {}", path.display()))
}

/// Removes those of `folders` that have nothing else in them.
pub fn remove_if_empty(mut folders: Vec<PathBuf>) {
    folders.sort();
    folders.iter().rev().for_each(|folder| _ = std::fs::remove_dir(folder));
}

impl Changes {
    /// Notes which folders would have to be made for `folder`.
    pub fn expect_folder(&mut self, folder: &Path) {
        self.folders
            .extend(folder.ancestors().take_while(|folder| !folder.exists()).map(Path::to_owned));
    }

    /// Notes what `path` holds, before something changes it.
    pub fn expect(&mut self, path: &Path) -> anyhow::Result<()> {
        self.expect_folder(disk::parent_of(path));
        self.files.push((path.to_owned(), files::read(path)?));
        Ok(())
    }

    pub fn write(&mut self, path: &Path, text: &str) -> anyhow::Result<()> {
        if files::read(path)?.as_deref() == Some(text.as_bytes()) {
            return Ok(());
        }
        self.expect(path)?;
        save(path, Some(text.as_bytes()))
    }

    /// The files that now differ from what they held.
    pub fn changed(&self) -> Vec<&Path> {
        let differs = |(path, held): &&(PathBuf, Option<Vec<u8>>)| {
            files::read(path).ok().as_ref() != Some(held)
        };
        self.files.iter().filter(differs).map(|(path, _)| path.as_path()).collect()
    }

    /// Gives those that could not be put back.
    pub fn take_back(self) -> Vec<PathBuf> {
        let mut left: Vec<PathBuf> = Vec::new();
        for (path, held) in self.files.into_iter().rev() {
            if files::read(&path).ok().as_ref() != Some(&held)
                && save(&path, held.as_deref()).is_err()
            {
                left.push(path);
            }
        }
        remove_if_empty(self.folders);
        left
    }
}
