//! The folder in which one installation keeps everything.
//!
//! ```text
//! settings.toml        the rules; the only file that an admin edits
//! install.json         what was installed, for the admin commands
//! marks/               a bare repository's marks, or on a forge a folder for each repository
//! repositories/<id>    on a forge: says that marks/<id> must exist, and names the repository
//! notes/               pushes that are under way
//! ref-lock-seen        on GitLab: shows that the optional hook under git's lock runs
//! decisions.jsonl      the decision log
//! ```

pub mod decisions;

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use fence_common::disk;
use fence_common::marks::{Error, Marks};
use serde::{Deserialize, Serialize};

const RECORD_VERSION: u32 = 1;

/// A repository as the fence knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    /// A file name that lasts through renames. A bare repository, alone in its state, has none.
    pub id: Option<String>,
    /// What people call it, such as `acme/shop`.
    pub name: String,
}

impl Repository {
    pub fn is_usable_id(id: &str) -> bool {
        let plain =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
        (1..=128).contains(&id.len()) && !id.starts_with('.') && id.bytes().all(plain)
    }
}

#[derive(Serialize, Deserialize)]
struct Record {
    version: u32,
    name: String,
    /// Where the repository is within its server's storage, if its id does not tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    folder: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct State {
    root: PathBuf,
}

impl State {
    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn settings_file(&self) -> PathBuf {
        self.root.join("settings.toml")
    }

    pub fn notes_folder(&self) -> PathBuf {
        self.root.join("notes")
    }

    /// On GitLab each repository has its own, so that a push never lists those of the others.
    pub fn notes_folder_of(&self, repository: &Repository) -> PathBuf {
        let mut folder = self.notes_folder();
        folder.extend(&repository.id);
        folder
    }

    /// An empty file whose time says when GitLab's git last ran our hook under a ref's lock.
    pub fn ref_lock_witness(&self) -> PathBuf {
        self.root.join("ref-lock-seen")
    }

    pub fn marks_root(&self) -> PathBuf {
        self.root.join("marks")
    }

    pub fn records_folder(&self) -> PathBuf {
        self.root.join("repositories")
    }

    pub fn marks_folder(&self, repository: &Repository) -> PathBuf {
        let mut folder = self.marks_root();
        folder.extend(&repository.id);
        folder
    }

    /// `None` for a repository that has never had a mark. One that has, and whose folder is gone,
    /// is an error: taking it for empty would let every stale token in.
    pub fn marks(&self, repository: &Repository) -> Result<Option<Marks>, Error> {
        let folder = self.marks_folder(repository);
        match (Marks::open(&folder), &repository.id) {
            (Err(Error::Vanished { .. }), Some(id)) => {
                Marks::open(&self.marks_root())?;
                // The record is written after the folder, so a folder made just now is found here.
                self.recorded_name(id)?.map(|_| Marks::open(&folder)).transpose()
            }
            (opened, _) => opened.map(Some),
        }
    }

    pub fn marks_for_writing(&self, repository: &Repository) -> Result<Marks, Error> {
        let marks = match self.marks(repository)? {
            Some(marks) => marks,
            None => Marks::create(&self.marks_folder(repository))?,
        };
        if let Some(id) = &repository.id
            && self.recorded_name(id)?.as_ref() != Some(&repository.name)
        {
            self.record(id, &repository.name, None)?;
        }
        Ok(marks)
    }

    /// Adds to the record of a repository that has marks.
    pub fn record_folder(&self, repository: &Repository, folder: &Path) -> Result<(), Error> {
        match &repository.id {
            Some(id) if self.recorded_folder(id)?.as_deref() != Some(folder) => {
                self.record(id, &repository.name, Some(folder.to_owned()))
            }
            _ => Ok(()),
        }
    }

    fn record(&self, id: &str, name: &str, folder: Option<PathBuf>) -> Result<(), Error> {
        let path = self.records_folder().join(id);
        let record = Record { version: RECORD_VERSION, name: name.to_owned(), folder };
        disk::create_folder(&self.records_folder())
            .and_then(|()| disk::replace(&path, &serde_json::to_vec(&record)?))
            .map_err(Error::io("write", &path))
    }

    pub fn recorded_name(&self, id: &str) -> Result<Option<String>, Error> {
        Ok(self.read_record(id)?.map(|record| record.name))
    }

    pub fn recorded_folder(&self, id: &str) -> Result<Option<PathBuf>, Error> {
        Ok(self.read_record(id)?.and_then(|record| record.folder))
    }

    fn read_record(&self, id: &str) -> Result<Option<Record>, Error> {
        let path = self.records_folder().join(id);
        let content = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            content => content.map_err(Error::io("read", &path))?,
        };
        match serde_json::from_slice::<Record>(&content) {
            Ok(Record { version, .. }) if version > RECORD_VERSION => {
                Err(Error::Newer { path, version })
            }
            Ok(record) => Ok(Some(record)),
            // What matters is that the file exists. The next mark writes the name again.
            Err(_) => {
                Ok(Some(Record { version: RECORD_VERSION, name: id.to_owned(), folder: None }))
            }
        }
    }

    /// The repositories of a forge that have or had marks.
    pub fn recorded_repositories(&self) -> Result<Vec<Repository>, Error> {
        let mut ids: std::collections::BTreeSet<String> = Default::default();
        for folder in [self.records_folder(), self.marks_root()] {
            let entries = match fs::read_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.map_err(Error::io("list", &folder))?,
            };
            for entry in entries {
                let name = entry.map_err(Error::io("list", &folder))?.file_name();
                ids.extend(name.into_string().ok().filter(|id| Repository::is_usable_id(id)));
            }
        }
        let named = |id: String| {
            let name = self.recorded_name(&id)?.unwrap_or_else(|| id.clone());
            Ok(Repository { id: Some(id), name })
        };
        ids.into_iter().map(named).collect()
    }
}
