//! What each file held when an agent last read or wrote it: one small file for each, so that
//! parallel hooks need no lock.

use std::path::{Path, PathBuf};

use fence_common::limits::FILES_PER_EVENT;
use fence_common::marks::file_name;

use crate::git::resolved;
use crate::ops::files::{self, Version};
use crate::session::Session;
use crate::session::stored::create_private;

const FOLDER: &str = "reads-1";

pub struct Reads {
    folder: PathBuf,
}

impl Reads {
    pub fn of(session: &Session, agent: Option<&str>) -> Self {
        Self { folder: session.store.path(FOLDER).join(file_name(agent.unwrap_or("main"))) }
    }

    pub fn forget_all(session: &Session) {
        let _ = std::fs::remove_dir_all(session.store.path(FOLDER));
    }

    fn entry(&self, path: &Path) -> PathBuf {
        self.folder.join(file_name(&resolved(path).to_string_lossy()))
    }

    pub fn record(&self, paths: &[PathBuf]) -> anyhow::Result<()> {
        for path in paths.iter().take(FILES_PER_EVENT) {
            match files::read(path) {
                Ok(Some(content)) => {
                    create_private(&self.folder)?;
                    std::fs::write(self.entry(path), Version::of(Some(&content)).0)?;
                }
                _ => drop(std::fs::remove_file(self.entry(path))),
            }
        }
        Ok(())
    }

    /// A file that has been removed counts once, since it cannot be read again.
    pub fn has_changed(&self, path: &Path) -> bool {
        let entry = self.entry(path);
        let Some(seen) =
            std::fs::read_to_string(&entry).ok().and_then(|text| text.parse::<Version>().ok())
        else {
            return false;
        };
        match files::read(path) {
            Ok(Some(content)) => Version::of(Some(&content)) != seen,
            Ok(None) => std::fs::remove_file(entry).is_ok(),
            Err(_) => false,
        }
    }
}
