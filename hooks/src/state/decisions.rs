//! The decision log: JSON Lines, rotated at a fixed size.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use fence_common::limits::{DECISION_LOG_BYTES, DECISION_LOG_FILES, RESOURCES_PER_DECISION};
use fence_common::text::clipped;
use fence_common::wire::RefChange;
use fence_common::{Code, Holder, Resource, Timestamp, Token, disk};
use serde::{Deserialize, Serialize};

use crate::state::State;

const VERSION: u32 = 1;
const TEXT_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The fence let the push through. Another hook or the forge may still have refused it.
    Passed,
    Refused,
    /// It would have been refused, but for `warn`.
    Warned,
    /// Let through because of `exempt-user`.
    Exempt,
    /// Let through because the forge itself made the write, for a person or under `agent-merges`.
    Forge,
    /// An admin changed marks.
    Admin,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub version: u32,
    pub time: String,
    pub repository: String,
    pub outcome: Outcome,
    /// The hook or the admin command that decided.
    pub by: String,
    pub resources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub more_resources: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<Code>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// Where the push would move its refs from and to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commits: Vec<RefChange>,
    /// The tips that the push's `fence-discard` options named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub discards: Vec<String>,
}

impl Decision {
    pub fn new(repository: &str, outcome: Outcome, by: &str, resources: &[&Resource]) -> Self {
        let shown = resources.iter().take(RESOURCES_PER_DECISION);
        Self {
            version: VERSION,
            time: Timestamp::now().to_string(),
            repository: repository.to_owned(),
            outcome,
            by: by.to_owned(),
            resources: shown.map(|name| clipped(name.as_str(), TEXT_BYTES).into_owned()).collect(),
            more_resources: resources.len().checked_sub(RESOURCES_PER_DECISION).filter(|n| *n > 0),
            user: None,
            token: None,
            holder: None,
            code: None,
            cause: None,
            commits: Vec::new(),
            discards: Vec::new(),
        }
    }

    #[must_use]
    pub fn because(mut self, cause: &str) -> Self {
        self.cause = Some(clipped(cause, TEXT_BYTES).into_owned());
        self
    }
}

/// Generation 0 is the file being written.
pub fn file(state: &State, generation: usize) -> PathBuf {
    state.root().join(match generation {
        0 => "decisions.jsonl".to_owned(),
        older => format!("decisions.{older}.jsonl"),
    })
}

/// One `write` to a file opened for appending, so that concurrent lines do not mix.
pub fn append(state: &State, decision: &Decision) -> io::Result<()> {
    let mut line = serde_json::to_vec(decision)?;
    line.push(b'\n');
    let mut log = disk::append_to(&file(state, 0))?;
    log.write_all(&line)?;
    let written = log.metadata()?;
    // Whoever gets the lock rotates, unless someone already has.
    if written.len() >= DECISION_LOG_BYTES as u64
        && log.try_lock().is_ok()
        && fs::metadata(file(state, 0)).is_ok_and(|current| current.ino() == written.ino())
    {
        for generation in (1..DECISION_LOG_FILES).rev() {
            match fs::rename(file(state, generation - 1), file(state, generation)) {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
    }
    Ok(())
}

/// Visits every decision, oldest first, and counts the lines that are damaged or in a newer format.
pub fn read(state: &State, mut visit: impl FnMut(Decision)) -> io::Result<usize> {
    let mut skipped: usize = 0;
    for generation in (0..DECISION_LOG_FILES).rev() {
        let log = match File::open(file(state, generation)) {
            Err(error) if error.kind() == ErrorKind::NotFound => continue,
            log => log?,
        };
        for line in BufReader::new(log).split(b'\n') {
            match serde_json::from_slice::<Decision>(&line?) {
                Ok(decision) if decision.version <= VERSION => visit(decision),
                _ => skipped += 1,
            }
        }
    }
    Ok(skipped)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_is_bounded_and_keeps_the_newest() {
        let temp = tempfile::tempdir().unwrap();
        let state = State::at(temp.path().to_owned());
        for round in 0..DECISION_LOG_FILES + 2 {
            let log = disk::append_to(&file(&state, 0)).unwrap();
            log.set_len(DECISION_LOG_BYTES as u64).unwrap();
            writeln!(&log).unwrap();
            append(&state, &Decision::new(&round.to_string(), Outcome::Passed, "", &[])).unwrap();
        }
        let mut kept = Vec::new();
        let skipped = read(&state, |decision| kept.push(decision.repository)).unwrap();
        assert_eq!((kept, skipped), (vec!["3".into(), "4".into(), "5".into()], 3));
    }
}
