//! What this work tree has seen, and what its work has missed. The record belongs to the work tree and
//! not to a holder, so taking another name sheds nothing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fence_common::limits::{REFLOG_ENTRIES, SIGHT_VERSIONS, SIGHTS};
use fence_common::marks::file_name;
use fence_common::{Holder, Resource};
use fence_rules::ObjectId;
use fence_rules::bstr::{BStr, ByteSlice};
use fence_rules::client::journal::Journal;
use fence_rules::repo::{Change, Entry};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::legacy;
use crate::git::{WorkTree, short_id};
use crate::session::holding::state_folder;
use crate::session::stored::Stored;

/// In each list, the oldest comes first. A holder goes by the name of its folder.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub sights: Vec<Sight>,
    /// What waits for `git fence reviewed`. Nothing else takes an entry out.
    pub missed: Vec<Missed>,
    pub confirmed: Vec<Edit>,
    /// Who first pushed each commit. Git's reflog cannot tell two holders in one work tree apart.
    pub senders: Vec<(String, String)>,
    /// Commits that were made here, and are all that is left of someone else's.
    pub borrowed: Vec<String>,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

/// What one commit did to one file. Each version is a digest of the file's name and its content, so a
/// copy of the commit has the same two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub commit: String,
    /// Empty if it is not known, and then any edit with this result is taken for it.
    pub before: String,
    pub after: String,
}

impl Edit {
    pub fn of(commit: ObjectId, file: &BStr, change: &Change) -> Self {
        let version = |entry: Option<Entry>| {
            let content = entry.map(|entry| format!("{:o} {}", entry.kind as u16, entry.id));
            digest([file.as_bytes(), content.unwrap_or_default().as_bytes()])
        };
        let commit = short_id(&commit.to_string()).to_owned();
        Self { commit, before: version(change.before), after: version(change.after) }
    }
}

/// A short hash of `parts`, in hexadecimal.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part);
        hasher.update([0]);
    }
    hex::encode(&hasher.finalize()[..6])
}

/// What one `acquire` showed, beyond what its holder's earlier sights of the same paths had.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Sight {
    pub holder: String,
    pub paths: Vec<Resource>,
    /// It counts only for work that was made after these commits.
    pub after: Vec<String>,
    /// The tips of the trunks and of the holder's own branch, which count with all their history.
    pub commits: Vec<String>,
    /// The tips of the other branches, and the edits on them.
    pub tips: Vec<String>,
    pub edits: Vec<Edit>,
}

impl Sight {
    pub fn covers(&self, path: &Resource) -> bool {
        self.paths.iter().any(|shown| shown.covers(path))
    }

    /// Whether it came before the commit at this place in the journal, or before the present.
    pub fn precedes(&self, journal: &Journal<'_>, place: Option<usize>) -> bool {
        place.is_none() || ids(&self.after).all(|commit| journal.place(commit) < place)
    }
}

pub fn ids(texts: &[String]) -> impl Iterator<Item = ObjectId> {
    texts.iter().filter_map(|text| text.parse().ok())
}

/// Edits that were not seen, by a run of commits on one branch.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Missed {
    /// The guarded paths that they are under.
    pub paths: BTreeSet<Resource>,
    pub branch: String,
    /// The last of the commits, and its author.
    pub commit: String,
    pub author: String,
    /// The two commits whose diff shows them.
    pub from: String,
    pub to: String,
    /// The first of the files, and how many there are in all.
    pub files: Vec<String>,
    pub file_count: usize,
    pub edits: Vec<Edit>,
    /// Stands for the edits.
    pub digest: String,
}

pub fn name_of(holder: &Holder) -> String {
    file_name(holder.as_str())
}

impl Record {
    fn path(tree: &WorkTree) -> PathBuf {
        state_folder(tree).join("review.json")
    }

    /// There while the model has not been shown all that is missed. A harness looks at every event.
    fn untold_flag(tree: &WorkTree) -> PathBuf {
        state_folder(tree).join("review.untold")
    }

    pub fn of(tree: &WorkTree) -> anyhow::Result<Self> {
        let path = Self::path(tree);
        if legacy::is_there(tree) {
            let files = Self::update(&path, |record| legacy::import(tree, record))??;
            std::fs::write(Self::untold_flag(tree), "")?;
            files.iter().for_each(|file| _ = std::fs::remove_file(file));
        }
        Self::read(&path)
    }

    pub fn change<T>(tree: &WorkTree, change: impl FnOnce(&mut Self) -> T) -> anyhow::Result<T> {
        Self::update(&Self::path(tree), |record| {
            let waiting = record.missed.len();
            let result = change(record);
            if record.missed.len() > waiting {
                let _ = std::fs::write(Self::untold_flag(tree), "");
            }
            keep_the_newest(&mut record.senders, SIGHT_VERSIONS);
            keep_the_newest(&mut record.borrowed, REFLOG_ENTRIES);
            result
        })
    }

    /// The record, if something was missed since this was last asked.
    pub fn if_untold(tree: &WorkTree) -> anyhow::Result<Option<Self>> {
        if legacy::has_missed(tree) {
            Self::of(tree)?;
        }
        std::fs::remove_file(Self::untold_flag(tree)).ok().map(|()| Self::of(tree)).transpose()
    }

    pub fn add_missed(&mut self, found: Vec<Missed>) {
        for missed in found {
            if self.missed.iter().all(|known| known.digest != missed.digest) {
                self.missed.push(missed);
            }
        }
    }

    /// Stands for all that is missed. It must be printed only after the diff.
    pub fn id(&self) -> String {
        digest(self.missed.iter().map(|missed| &missed.digest))
    }

    /// The paths under which something is missed.
    pub fn paths(&self) -> Vec<Resource> {
        let paths = self.missed.iter().flat_map(|missed| missed.paths.iter().cloned());
        BTreeSet::from_iter(paths).into_iter().collect()
    }

    pub fn confirm(&mut self) {
        let edits: Vec<Edit> = self.missed.drain(..).flat_map(|missed| missed.edits).collect();
        keep_the_newest(&mut self.confirmed, SIGHT_VERSIONS.saturating_sub(edits.len()));
        self.confirmed.extend(edits);
    }

    /// Forgets the oldest sights, until there is room for another.
    pub fn make_room_for_a_sight(&mut self) {
        let mut size: usize = 0;
        let fit = self.sights.iter().rev().take(SIGHTS - 1).take_while(|sight| {
            size += sight.tips.len() + sight.edits.len();
            size <= SIGHT_VERSIONS
        });
        let count = fit.count();
        keep_the_newest(&mut self.sights, count);
    }

    /// Who pushed the commit, or the version of a file, that `key` names.
    pub fn sender(&self, key: &str) -> Option<&str> {
        self.senders.iter().find(|(known, _)| known == key).map(|(_, holder)| holder.as_str())
    }
}

fn keep_the_newest<T>(list: &mut Vec<T>, count: usize) {
    list.drain(..list.len().saturating_sub(count));
}
