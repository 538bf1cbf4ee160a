//! Writes to a guarded path that have passed the fence and not yet landed.
//!
//! Git locks a ref, but a path spans refs: token 33 could pass on one branch, 34 pass and land on
//! another, and 33 land after it. So a higher token waits for a lower one that is in flight. This
//! is for the reference-transaction hook, which git runs again when the write has landed or failed.

use std::time::Duration;
use std::{fs, io};

use fence_common::disk::{Disk, Flush, RealDisk};
use fence_common::limits::FLIGHT_WAIT;
use fence_common::marks::Error;
use fence_common::{Refusal, Resource, Token};
use fence_rules::tokens::Write;
use serde::{Deserialize, Serialize};

use super::landing::Flights;
use super::note::{Notes, is_older_than};
use super::process::Liveness;
use crate::state::Repository;

const EXTENSION: &str = "flight";
/// How long to believe in the flight of a process that cannot be seen from here.
const UNSEEN_FLIGHT: Duration = Duration::from_secs(60);

#[derive(Debug, Serialize, Deserialize)]
struct Flight {
    repository: Option<String>,
    token: Token,
    paths: Vec<Resource>,
}

pub struct PathFlights<'a> {
    pub notes: &'a Notes,
    pub repository: &'a Repository,
}

impl Flights for PathFlights<'_> {
    fn patience(&self) -> Duration {
        FLIGHT_WAIT
    }

    fn begin(&self, token: Token, writes: &[Write]) -> Result<Option<Resource>, Refusal> {
        let paths = writes.iter().map(|write| &write.resource).filter(|name| !name.is_ref());
        let flight = Flight {
            repository: self.repository.id.clone(),
            token,
            paths: paths.cloned().collect(),
        };
        // Git's lock on the ref is enough for a push that changes no guarded path.
        if flight.paths.is_empty() {
            return Ok(None);
        }
        let folder = self.notes.folder();
        if let Some(path) = flight.held_up_on(self.notes).map_err(Error::io("list", folder))? {
            return Ok(Some(path.clone()));
        }
        flight.write(self.notes).map_err(Error::io("write in", folder))?;
        Ok(None)
    }
}

pub fn end(notes: &Notes) {
    let _ = fs::remove_file(notes.file(EXTENSION));
}

impl Flight {
    fn write(&self, notes: &Notes) -> io::Result<()> {
        RealDisk.write(&notes.file(EXTENSION), &serde_json::to_vec(self)?, Flush::Later)
    }

    /// A path of ours on which a lower token is in flight.
    fn held_up_on(&self, notes: &Notes) -> io::Result<Option<&Resource>> {
        for entry in fs::read_dir(notes.folder())? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != EXTENSION) {
                continue;
            }
            // One that does not parse is another repository's, or its writer died and git gave up.
            let other = fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let Some(other): Option<Self> = other else { continue };
            if other.repository != self.repository || other.token.passes(self.token) {
                continue;
            }
            let process = path.file_stem().unwrap_or_default().to_string_lossy();
            let is_flying = match notes.process.liveness(&process) {
                Liveness::Running => true,
                Liveness::Gone => false,
                Liveness::Unknown => !is_older_than(&path, UNSEEN_FLIGHT),
            };
            let shared = self.paths.iter().find(|path| other.paths.contains(path));
            if is_flying && shared.is_some() {
                return Ok(shared);
            }
        }
        Ok(None)
    }
}
