//! A second, small file that says how far the store had got.
//!
//! After a crash, redb cannot tell a damaged last commit from an unfinished one, and drops either
//! without a word. The witness is written after each commit and before its answers, so a store
//! that is behind its witness has lost something that was acknowledged.
//!
//! A sync for each of those writes would halve the issuer's speed. So a power cut may leave the
//! witness behind, and only its `ceiling` is always durable.

use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::ensure;
use fence_common::disk::{self, SECTOR_BYTES};
use serde::{Deserialize, Serialize};

const VERSION: u64 = 1;
/// How far the ceiling is put above the counter. It is far more than one round can grant.
pub const RESERVE: u64 = 10_000;

/// What a store file holds, in short.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// How many transactions it has had.
    pub commit: u64,
    pub counter: u64,
    pub last_event: u64,
    /// The sum of the checksums of its grants.
    pub digest: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Testimony {
    version: u64,
    summary: Summary,
    /// No token above this has been acknowledged.
    ceiling: u64,
    /// Until the machine restarts, the last write is there whether it was synced or not.
    boot: Option<String>,
}

fn this_boot() -> Option<String> {
    Some(std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

impl Testimony {
    /// `None` if there is no witness, or it is damaged itself.
    pub fn read(path: &Path) -> anyhow::Result<Option<Self>> {
        let content = match std::fs::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            content => content?,
        };
        let text = String::from_utf8_lossy(&content);
        let Some((json, checksum)) = text.trim_end().split_once('\n') else { return Ok(None) };
        if checksum != checksum_of(json) {
            return Ok(None);
        }
        let version =
            serde_json::from_str::<serde_json::Value>(json)?["version"].as_u64().unwrap_or(0);
        ensure!(version <= VERSION, "it is in format {version}; upgrade git-fence to read it");
        Ok(Some(serde_json::from_str(json)?))
    }

    /// A number at or above every token that was given out.
    pub fn highest_token(&self) -> u64 {
        if self.boot.is_some() && self.boot == this_boot() {
            self.summary.counter
        } else {
            self.ceiling
        }
    }

    /// Fails if `found` lacks something that was acknowledged.
    pub fn require_whole(&self, found: &Summary) -> anyhow::Result<()> {
        let known = &self.summary;
        ensure!(
            found.commit >= known.commit && found.counter >= known.counter,
            "it lacks changes that the issuer had acknowledged"
        );
        // A store that has moved on, as under an older issuer, has grants that the witness
        // never saw.
        let has_moved_on = found.commit > known.commit || found.last_event > known.last_event;
        ensure!(
            has_moved_on || found.digest == known.digest,
            "its grants are not those that the issuer wrote"
        );
        Ok(())
    }
}

fn checksum_of(json: &str) -> String {
    format!("{:08x}", crc32fast::hash(json.as_bytes()))
}

/// One sector, which the disk writes whole or not at all.
fn sector(testimony: &Testimony) -> io::Result<String> {
    let json = serde_json::to_string(testimony)?;
    let mut text = format!("{json}\n{}", checksum_of(&json));
    text.push_str(&" ".repeat(SECTOR_BYTES.saturating_sub(text.len() + 1)));
    Ok(text + "\n")
}

pub struct Witness {
    file: File,
    testimony: Testimony,
    is_synced: bool,
}

impl Witness {
    /// Starts from `summary`, whatever the file said before.
    pub fn start(path: &Path, summary: Summary) -> io::Result<Self> {
        let testimony =
            Testimony { version: VERSION, summary, ceiling: summary.counter, boot: this_boot() };
        // One that is there is written where it lies, which needs no free space.
        if !path.metadata().is_ok_and(|file| file.len() == SECTOR_BYTES as u64) {
            disk::replace(path, sector(&testimony)?.as_bytes())?;
        }
        let file = OpenOptions::new().write(true).open(path)?;
        let mut witness = Self { file, testimony, is_synced: false };
        witness.close()?;
        Ok(witness)
    }

    /// Must be called after each commit, before anyone hears of it.
    pub fn note(&mut self, summary: Summary) -> io::Result<()> {
        self.testimony.summary = summary;
        if summary.counter <= self.testimony.ceiling {
            return self.write();
        }
        self.testimony.ceiling = summary.counter + RESERVE;
        self.write()?;
        self.sync()
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if !self.is_synced {
            self.file.sync_data()?;
            self.is_synced = true;
        }
        Ok(())
    }

    /// Gives the reserve back, so that the next start skips no tokens.
    pub fn close(&mut self) -> io::Result<()> {
        self.testimony.ceiling = self.testimony.summary.counter;
        self.write()?;
        self.sync()
    }

    fn write(&mut self) -> io::Result<()> {
        self.is_synced = false;
        self.file.write_all_at(sector(&self.testimony)?.as_bytes(), 0)
    }
}
