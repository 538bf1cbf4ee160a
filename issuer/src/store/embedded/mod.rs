//! The embedded store: the [`Ledger`] in memory, and a redb file that it is rebuilt from. One
//! round is one transaction, which is how concurrent grants share a sync.

mod folder;
mod tables;
#[cfg(test)]
mod tests;
mod witness;

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Context;
use fence_common::time::millis;
use fence_common::wire::Event;
use fence_common::{Refusal, Timestamp};
use folder::Folder;
pub use folder::{Purpose, is_in};
use redb::Database;
use tables::Tables;
use witness::{RESERVE, Witness};

use super::ledger::Ledger;
use super::{Bounds, Command, Op, Outcome, Round, Store};
use crate::log;

/// How long lapses and events may stay only in memory, and how many. No guarantee rests on them,
/// and they would add a sync to every check and pages to every grant.
const UNSAVED_EVENTS: usize = 512;
const UNSAVED_FOR: Duration = Duration::from_secs(1);

pub struct Embedded {
    tables: Tables,
    /// `None` only in tests, which bring a disk of their own.
    files: Option<(Folder, Witness)>,
    ledger: Ledger,
    unsaved_events: Vec<Event>,
    saved_at: Instant,
    /// Leases are timed from here, so that a step of the wall clock changes none.
    started: (Instant, Timestamp),
    /// After a failed sync nobody knows what the disk holds, and a retry that succeeds proves
    /// nothing. So the first failure is the answer to everything until a restart.
    failure: Option<Refusal>,
}

impl Embedded {
    pub fn open(path: &Path, bounds: Bounds, purpose: Purpose) -> anyhow::Result<Self> {
        let (folder, database) = Folder::open(path, purpose)?;
        let mut store = Self::load(database, bounds).map_err(|error| folder.explain(&error))?;
        let (found, counter) = (store.tables.summary, &mut store.ledger.counter);
        match &folder.testimony {
            Some(testimony) => {
                if purpose == Purpose::Serve {
                    testimony.require_whole(&found).map_err(|error| folder.explain_loss(&error))?;
                }
                *counter = testimony.highest_token().max(*counter);
            }
            None if found.commit > 0 => {
                log::warn(&format!(
                    "{} is missing or damaged, so nothing shows that the store has its last \
                     change. The issuer skips {RESERVE} tokens, so as to repeat none. If the store \
                     is from a backup, stop the issuer and run `fence-issuer recover`.",
                    folder.witness_path().display()
                ));
                *counter += RESERVE;
            }
            None => {}
        }
        if purpose == Purpose::Recover {
            // The grants end before the witness starts again, so that a crash between the two
            // cannot pass a damaged store off as whole.
            store.ledger.grants.clear();
        }
        // What a killed issuer wrote may be only in the page cache. It must be durable before we
        // answer from it.
        store.save(true).context("cannot write to the store")?;
        let path = folder.witness_path();
        let witness = Witness::start(&path, store.tables.summary)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { files: Some((folder, witness)), ..store })
    }

    fn load(database: Database, bounds: Bounds) -> anyhow::Result<Self> {
        let started = (Instant::now(), Timestamp::now());
        let (tables, ledger) = Tables::load(database, bounds, started.1)?;
        Ok(Self {
            tables,
            files: None,
            ledger,
            unsaved_events: Vec::new(),
            saved_at: started.0,
            started,
            failure: None,
        })
    }

    fn save(&mut self, with_events: bool) -> anyhow::Result<()> {
        if let Some((folder, _)) = &self.files {
            folder.require_in_place()?;
        }
        self.tables.save(&mut self.ledger, with_events.then_some(&self.unsaved_events))?;
        if let Some((_, witness)) = &mut self.files {
            witness.note(self.tables.summary)?;
        }
        self.ledger.must_sync = false;
        if with_events {
            self.unsaved_events.clear();
            (self.saved_at, self.ledger.must_sync_events) = (Instant::now(), false);
        }
        Ok(())
    }

    fn has_unsaved(&self) -> bool {
        !self.unsaved_events.is_empty()
            || !self.ledger.grants.dirty.is_empty()
            || !self.ledger.cases.dirty.is_empty()
    }

    fn finish(&mut self) -> anyhow::Result<()> {
        // Always, so that `meta` has the last transaction's number, whatever opens the store next.
        self.save(true)?;
        if let Some((_, witness)) = &mut self.files {
            witness.close()?;
        }
        Ok(())
    }

    fn round(&mut self, commands: &[&Command]) -> anyhow::Result<Round> {
        let now = self.started.1.plus_ms(millis(self.started.0.elapsed()));
        self.ledger.advance(now);
        let mut outcomes: Vec<Outcome> =
            commands.iter().map(|command| self.ledger.apply(command)).collect();
        let events = std::mem::take(&mut self.ledger.journal.new);
        self.unsaved_events.extend(events.iter().cloned());
        let reads_events = commands.iter().any(|command| matches!(command.op, Op::Events(_)));
        let are_events_due = reads_events
            || self.ledger.must_sync_events
            || self.unsaved_events.len() >= UNSAVED_EVENTS
            || self.saved_at.elapsed() >= UNSAVED_FOR;
        if self.ledger.must_sync || (are_events_due && self.has_unsaved()) {
            self.save(are_events_due)?;
        } else if commands.is_empty()
            && let Some((_, witness)) = &mut self.files
        {
            witness.sync()?;
        }
        for (command, outcome) in commands.iter().zip(&mut outcomes) {
            if let Op::Events(page) = &command.op {
                *outcome = self.tables.read_events(page, &command.scopes)?;
            }
        }
        let freed = self.ledger.freed.replace(Vec::new());
        Ok(Round {
            now,
            outcomes,
            events,
            freed,
            counts: self.ledger.counts(),
            store_id: self.tables.id,
            is_out_of_memory: false,
        })
    }
}

impl Store for Embedded {
    fn run(&mut self, commands: &[&Command]) -> Result<Round, Refusal> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.round(commands).map_err(|error| {
            let refusal = Refusal::unavailable(format!("the issuer's store has failed: {error:#}"))
                .with_remedy("An admin must mend the disk and restart the issuer.");
            self.failure.insert(refusal).clone()
        })
    }

    fn hush(&mut self, key_ids: Vec<String>) {
        self.ledger.journal.hushed = key_ids;
    }

    fn close(&mut self) {
        if self.failure.is_none()
            && let Err(error) = self.finish()
        {
            log::error(&format!("cannot save the last events: {error:#}"));
        }
    }
}
