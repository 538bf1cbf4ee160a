//! Writes that have passed the fence and not yet landed.
//!
//! Git locks a ref, but a path spans refs: token 33 could pass on one branch, 34 pass and land on
//! another, and 33 land after it. So a higher token waits for a lower one that is in flight. Gitaly's
//! update hook runs before git's lock, so there the same goes for the ref.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fence_common::disk::{self, Disk, Flush, RealDisk};
use fence_common::limits::{FLIGHT_WAIT, LANDING_WINDOW};
use fence_common::marks::Error;
use fence_common::time::millis;
use fence_common::{Refusal, Resource, Timestamp, Token};
use fence_rules::repo::Update;
use fence_rules::tokens::Write;
use fence_rules::{HashKind, undecided};
use serde::{Deserialize, Serialize};

use super::note::{Notes, hashed, is_older_than};
use super::process::Liveness;
use super::push::Push;
use super::{gitaly, repository};

const EXTENSION: &str = "flight";
/// How long to believe in the flight of a process that cannot be seen from here.
const UNSEEN_FLIGHT: Duration = Duration::from_secs(60);

/// How long a write counts as in flight.
#[derive(Clone, Copy)]
pub enum Until<'a> {
    /// Git runs reference-transaction again when it has landed or failed.
    GitReports(&'a Notes),
    /// Gitaly reports no failure. So it is over once its ref has moved, or after [`LANDING_WINDOW`].
    RefMoves(&'a Update, HashKind),
}

#[derive(Serialize, Deserialize)]
struct Flight {
    repository: Option<String>,
    token: Token,
    #[serde(rename = "paths")]
    resources: Vec<Resource>,
    /// Only until its ref moves: that ref, where it was, and when.
    start: Option<(Resource, Option<String>, Timestamp)>,
}

pub fn end(notes: &Notes) {
    let _ = fs::remove_file(notes.file(EXTENSION));
}

impl Until<'_> {
    /// How long to wait for the flights of lower tokens.
    pub fn patience(self) -> Duration {
        match self {
            Self::GitReports(_) => FLIGHT_WAIT,
            Self::RefMoves(..) => LANDING_WINDOW + FLIGHT_WAIT,
        }
    }

    /// Puts `writes` in flight, or else names a resource on which a lower token still is. It runs under
    /// the marks' lock, after the comparison.
    pub fn take_off(
        self,
        push: &Push<'_>,
        token: Token,
        writes: &[Write],
    ) -> Result<Option<Resource>, Refusal> {
        let resources = writes.iter().map(|write| write.resource.clone()).collect();
        let mut flight = Flight {
            repository: push.identity.repository.id.clone(),
            token,
            resources,
            start: None,
        };
        let file: PathBuf = match self {
            Self::GitReports(notes) => {
                flight.resources.retain(|name| !name.is_ref());
                notes.file(EXTENSION)
            }
            Self::RefMoves(..) => {
                let name = hashed(&format!("{token} {:?}", flight.resources));
                push.notes_folder().join("landing").join(name).with_extension(EXTENSION)
            }
        };
        if flight.resources.is_empty() {
            return Ok(None);
        }
        let folder = disk::parent_of(&file);
        let listed = disk::create_folder(folder).and_then(|()| fs::read_dir(folder)?.collect());
        let listed: Vec<fs::DirEntry> = listed.map_err(Error::io("list", folder))?;
        for path in
            listed.iter().map(fs::DirEntry::path).filter(|it| it.extension() == file.extension())
        {
            // One that does not parse is another repository's, or its writer died and git gave up.
            let other =
                fs::read(&path).ok().and_then(|json| serde_json::from_slice::<Flight>(&json).ok());
            let Some(other) = other.filter(|other| other.repository == flight.repository) else {
                continue;
            };
            let shared = flight.resources.iter().find(|name| other.resources.contains(name));
            if self.is_over(push, &path, &other, shared.is_some())? {
                // It would seem not to be, if its ref moved back.
                let _ = fs::remove_file(&path);
            } else if shared.is_some() && !other.token.passes(token) {
                return Ok(shared.cloned());
            }
        }
        if let Self::RefMoves(update, hash) = self {
            let tip = repository::tip(push, hash, &update.name)?;
            gitaly::update::before_raising(push, update, tip, writes)?;
            flight.start =
                Some((update.name.clone(), tip.map(|id| id.to_string()), Timestamp::now()));
        }
        let json = serde_json::to_vec(&flight).map_err(|error| undecided(&error.into()))?;
        RealDisk.write(&file, &json, Flush::Later).map_err(Error::io("write in", folder))?;
        Ok(None)
    }

    /// Reading a ref can cost a process, so that is done only for a flight that `is_in_the_way`.
    fn is_over(
        self,
        push: &Push<'_>,
        file: &Path,
        flight: &Flight,
        is_in_the_way: bool,
    ) -> Result<bool, Refusal> {
        Ok(match (self, &flight.start) {
            (Self::GitReports(notes), _) => {
                match notes
                    .process
                    .liveness(&file.file_stem().unwrap_or_default().to_string_lossy())
                {
                    Liveness::Running => false,
                    Liveness::Gone => true,
                    Liveness::Unknown => is_older_than(file, UNSEEN_FLIGHT),
                }
            }
            (Self::RefMoves(_, hash), Some((name, from, at))) => {
                Timestamp::now().0.abs_diff(at.0) >= millis(LANDING_WINDOW)
                    || (is_in_the_way
                        && repository::tip(push, hash, name)?.map(|id| id.to_string()) != *from)
            }
            (Self::RefMoves(..), None) => true,
        })
    }
}
