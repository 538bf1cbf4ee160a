//! What pre-receive tells Gitaly's update hook, which sees no push options. It holds no proof.
//!
//! Gitaly's daemon starts both hooks, so no process ties them together. A note is named after all
//! that both are told: the account, the ref and its two ids. A second name adds the id of the
//! request, which tells two pushes apart that make the very same change. Gitaly does not promise
//! that id, so the first name stays, and then the change counts as made by the push that passed last.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use fence_common::Resource;
use fence_common::disk::{Disk, Flush, RealDisk};
use fence_common::marks::Error;
use fence_rules::repo::Update;
use fence_rules::tokens::Claim;
use fence_rules::{Examined, RefChange};
use serde::{Deserialize, Serialize};

use super::note::{RefNote, hashed};
use super::push::Push;
use crate::forge;

const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UpdateNote {
    pub claim: Option<Claim>,
    /// Pre-receive let it through under `warn` or `agent-merges`, and has logged that.
    pub is_let_through: bool,
    /// The guarded paths that the update changes.
    pub paths: Vec<Resource>,
    pub about: RefNote,
}

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    note: UpdateNote,
}

impl UpdateNote {
    /// One for each update of the push, in order.
    pub fn describe(examined: &Examined<'_>, claim: Option<&Claim>) -> impl Iterator<Item = Self> {
        examined.changes.iter().map(move |change: &RefChange| Self {
            claim: claim.cloned(),
            is_let_through: false,
            paths: change.paths.iter().cloned().collect(),
            about: RefNote::of(examined, change),
        })
    }

    /// Not synced: a note is of no use after a crash.
    pub fn write(self, push: &Push<'_>, update: &Update) -> Result<(), Error> {
        let [exact, usual] = files(push, update);
        let write = || -> io::Result<()> {
            let content = serde_json::to_vec(&Stored { version: VERSION, note: self })?;
            RealDisk.write(&exact, &content, Flush::Later)?;
            // This fails only if a push of the same change has just taken the name.
            let _ = fs::remove_file(&usual);
            let _ = fs::hard_link(&exact, &usual);
            Ok(())
        };
        write().inspect_err(|_| Self::remove(push, update)).map_err(Error::io("write", &exact))
    }

    pub fn read(push: &Push<'_>, update: &Update) -> Result<Option<Self>, Error> {
        let [exact, usual] = files(push, update);
        let path = if exact.exists() { exact } else { usual };
        let content = match fs::read(&path) {
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(None);
            }
            content => content.map_err(Error::io("read", &path))?,
        };
        match serde_json::from_slice(&content) {
            Ok(Stored { version: VERSION, note }) => Ok(Some(note)),
            _ => {
                let problem = "it is cut short, or from another version of git-fence";
                Err(Error::io("read", &path)(io::Error::other(problem)))
            }
        }
    }

    pub fn remove(push: &Push<'_>, update: &Update) {
        for path in files(push, update) {
            let _ = fs::remove_file(path);
        }
    }
}

/// The note's name with the request's id, and without it.
fn files(push: &Push<'_>, update: &Update) -> [PathBuf; 2] {
    let (identity, invocation) = (&push.identity, push.invocation);
    // A project may have our hooks itself and from the global folder. Each pair has its own note.
    let is_the_projects = invocation.stub_path.starts_with(&invocation.git_dir);
    let who = (&identity.user, identity.is_forge_made, is_the_projects);
    let change = format!("{who:?} {} {:?} {:?}", update.name, update.old, update.new);
    let exact = format!("{change} {:?}", forge::gitaly_request_id());
    [exact, change].map(|key| push.notes_folder().join(format!("{}.update", hashed(&key))))
}
