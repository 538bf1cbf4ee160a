//! What each file held when an agent last read or wrote it: one small file for each, so that
//! parallel hooks need no lock.

use std::path::Path;
use std::time::SystemTime;

use fence_common::limits::FILES_PER_EVENT;
use fence_common::marks::file_name;
use fence_common::text::printable;
use fence_common::{Code, Refusal};

use super::shell::{Effects, Write, WriteKind};
use crate::git::resolved;
use crate::ops::files::{self, Version};
use crate::session::holding::Store;

/// Touched whenever the session runs a program that may change any file, such as a formatter.
const RAN_A_PROGRAM: &str = "ran-a-program";
/// There once the session has left something running, such as a server that writes a log.
const LEFT_A_JOB: &str = "left-a-job";
/// Follows the hash of a file that the agent wrote. Editors and harnesses often format such a file.
const WRITTEN: &str = " written";

pub struct Reads<'a> {
    notes: &'a Store,
    folder: String,
}

impl<'a> Reads<'a> {
    pub fn of(notes: &'a Store, agent: Option<&str>) -> Self {
        Self { notes, folder: format!("reads/{}", file_name(agent.unwrap_or("main"))) }
    }

    fn entry(&self, path: &Path) -> String {
        format!("{}/{}", self.folder, file_name(&resolved(path).to_string_lossy()))
    }

    fn time_of(&self, name: &str) -> Option<SystemTime> {
        self.notes.path(name).metadata().ok()?.modified().ok()
    }

    /// Notes that files may now change without our seeing which.
    pub fn note_command(&self, effects: &Effects) {
        if effects.is_opaque {
            let _ = self.notes.touch(RAN_A_PROGRAM);
        }
        if effects.has_background_job {
            let _ = self.notes.touch(LEFT_A_JOB);
        }
    }

    pub fn record(&self, effects: &Effects) -> anyhow::Result<()> {
        let read = effects.reads.iter().map(|path| (path, ""));
        let written = effects.writes.iter().map(|write| (&write.path, WRITTEN));
        for (path, how) in read.chain(written).take(FILES_PER_EVENT) {
            match files::read(path) {
                Ok(Some(content)) => {
                    let Version(hash) = Version::of(Some(&content));
                    self.notes.jot(&self.entry(path), &format!("{hash}{how}"))?;
                }
                _ => drop(self.notes.take(&self.entry(path))),
            }
        }
        Ok(())
    }

    /// Why `writes` must wait: one of them would lose a change that the agent has not read.
    pub fn objection(&self, writes: &[Write], is_shell: bool) -> Option<String> {
        let mut losing = writes.iter().filter(|write| write.kind != WriteKind::Keep);
        losing.find_map(|write| self.objection_to(write, is_shell))
    }

    fn objection_to(&self, Write { path, kind }: &Write, is_shell: bool) -> Option<String> {
        let entry = self.entry(path);
        let noted = std::fs::read_to_string(self.notes.path(&entry)).ok()?;
        let seen: Version = noted.trim_end_matches(WRITTEN).parse().ok()?;
        let content = files::read(path).ok()?;
        if Version::of(content.as_deref()) == seen {
            return None;
        }
        let (ran, has_a_job) = (self.time_of(RAN_A_PROGRAM), self.time_of(LEFT_A_JOB).is_some());
        // A program may have started a server, and logs are what gets removed.
        let may_still_change =
            (has_a_job && is_shell) || (*kind == WriteKind::Remove && ran.is_some());
        let may_be_its_own = may_still_change
            || has_a_job
            || ran >= self.time_of(&entry)
            || noted.ends_with(WRITTEN);
        // Reading again would not help with these, so each is mentioned at most once.
        if content.is_none() || may_still_change {
            self.notes.take(&entry);
        }
        let cause = format!("{} has changed since you read it", path.display());
        if !may_be_its_own {
            let remedy = "To see the present state, read the file again.";
            return Some(Refusal::new(Code::Fenced, cause).with_remedy(remedy).to_string());
        }
        // Writing a file that has gone loses nothing.
        content?;
        Some(format!(
            "{}, perhaps by a command of your own. Read it again, and go on.",
            printable(&cause)
        ))
    }
}
