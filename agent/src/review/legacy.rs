//! Takes the released `unreviewed.json`, `known.json` and `shown.json` into the record. They knew a
//! change only by the version of the file that resulted.

use std::path::PathBuf;

use fence_common::{Holder, Resource};
use serde::{Deserialize, Serialize};

use super::record::{Edit, Missed, Record, Sight, name_of};
use crate::git::WorkTree;
use crate::session::holding::state_folder;
use crate::session::stored::Stored;

/// Each of the three files has some of these fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Released {
    changes: Vec<Change>,
    confirmed: Vec<String>,
    pushed: Vec<(String, Holder)>,
    sights: Vec<Shown>,
    /// The work for which the sights did not count.
    aside: Vec<String>,
}

impl Stored for Released {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct Change {
    path: Resource,
    #[serde(default)]
    versions: Vec<String>,
    #[serde(flatten)]
    missed: Missed,
}

#[derive(Serialize, Deserialize)]
struct Shown {
    resource: Resource,
    commits: Vec<String>,
    versions: Vec<String>,
}

fn files(tree: &WorkTree) -> impl Iterator<Item = PathBuf> {
    let folder = state_folder(tree);
    let holders = std::fs::read_dir(&folder).into_iter().flatten().flatten();
    let shared = ["unreviewed.json", "known.json"].map(|name| folder.join(name));
    shared
        .into_iter()
        .chain(holders.map(|entry| entry.path().join("shown.json")))
        .filter(|file| file.exists())
}

pub fn is_there(tree: &WorkTree) -> bool {
    files(tree).next().is_some()
}

pub fn has_missed(tree: &WorkTree) -> bool {
    state_folder(tree).join("unreviewed.json").exists()
}

/// Gives the files that it has read. If one cannot be read, the record stays as it was.
pub fn import(tree: &WorkTree, record: &mut Record) -> anyhow::Result<Vec<PathBuf>> {
    let files: Vec<PathBuf> = files(tree).collect();
    let contents: anyhow::Result<Vec<Released>> =
        files.iter().map(|file| Released::read(file)).collect();
    let edits = |versions: Vec<String>| -> Vec<Edit> {
        versions.into_iter().map(|after| Edit { after, ..Edit::default() }).collect()
    };
    for (file, released) in files.iter().zip(contents?) {
        let folder = file.parent().and_then(|folder| folder.file_name()).unwrap_or_default();
        let convert = |Change { path, versions, missed }: Change| Missed {
            paths: [path].into(),
            edits: edits(versions),
            ..missed
        };
        record.add_missed(released.changes.into_iter().map(convert).collect());
        record.confirmed.extend(edits(released.confirmed));
        record
            .senders
            .extend(released.pushed.into_iter().map(|(key, holder)| (key, name_of(&holder))));
        record.sights.extend(released.sights.into_iter().map(|shown| Sight {
            holder: folder.to_string_lossy().into_owned(),
            paths: vec![shown.resource],
            after: released.aside.clone(),
            commits: shown.commits,
            tips: Vec::new(),
            edits: edits(shown.versions),
        }));
    }
    Ok(files)
}
