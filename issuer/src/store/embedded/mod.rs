//! The embedded store: the [`Ledger`] in memory, and a redb file that it is rebuilt from. One
//! round is one transaction, which is how concurrent grants share a sync.

mod folder;
mod tables;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::time::{Duration, Instant};

use fence_common::time::millis;
use fence_common::wire::Event;
use fence_common::{Refusal, Timestamp};
use folder::Folder;
use redb::Database;

use super::ledger::Ledger;
use super::{Bounds, Command, Op, Outcome, Round, Store};

/// How long lapses and events may stay only in memory, and how many. No guarantee rests on them,
/// and they would add a sync to every check and pages to every grant.
const UNSAVED_EVENTS: usize = 512;
const UNSAVED_FOR: Duration = Duration::from_secs(1);

pub struct Embedded {
    database: Database,
    folder: Option<Folder>,
    bounds: Bounds,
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
    pub fn open(path: &Path, bounds: Bounds) -> anyhow::Result<Self> {
        let (folder, database) = Folder::open(path)?;
        let store = Self::on(database, bounds).map_err(|error| folder.explain(&error))?;
        Ok(Self { folder: Some(folder), ..store })
    }

    fn on(database: Database, bounds: Bounds) -> anyhow::Result<Self> {
        let started = (Instant::now(), Timestamp::now());
        let ledger = tables::load(&database, bounds, started.1)?;
        let mut store = Self {
            database,
            folder: None,
            bounds,
            ledger,
            unsaved_events: Vec::new(),
            saved_at: started.0,
            started,
            failure: None,
        };
        // What a killed issuer wrote may be only in the page cache. It must be durable before we
        // answer from it.
        store.save(true)?;
        Ok(store)
    }

    fn save(&mut self, with_events: bool) -> anyhow::Result<()> {
        self.folder.as_ref().map(Folder::require_in_place).transpose()?;
        let events =
            if with_events { std::mem::take(&mut self.unsaved_events) } else { Vec::new() };
        tables::save(&self.database, &self.ledger, &events, self.bounds.events)?;
        self.ledger.grants.dirty.clear();
        self.ledger.must_sync = false;
        if with_events {
            self.saved_at = Instant::now();
        }
        Ok(())
    }

    fn has_unsaved(&self) -> bool {
        !self.unsaved_events.is_empty() || !self.ledger.grants.dirty.is_empty()
    }

    fn round(&mut self, commands: &[&Command]) -> anyhow::Result<Round> {
        let now = self.started.1.plus_ms(millis(self.started.0.elapsed()));
        self.ledger.advance(now);
        let mut outcomes: Vec<Outcome> =
            commands.iter().map(|command| self.ledger.apply(command)).collect();
        let events = std::mem::take(&mut self.ledger.events);
        self.unsaved_events.extend(events.iter().cloned());
        let reads_events = commands.iter().any(|command| matches!(command.op, Op::Events(_)));
        let are_events_due = reads_events
            || self.unsaved_events.len() >= UNSAVED_EVENTS
            || self.saved_at.elapsed() >= UNSAVED_FOR;
        if self.ledger.must_sync || (are_events_due && self.has_unsaved()) {
            self.save(are_events_due)?;
        }
        for (command, outcome) in commands.iter().zip(&mut outcomes) {
            if let Op::Events(page) = &command.op {
                *outcome = tables::events(&self.database, page, &command.scopes)?;
            }
        }
        let freed = self.ledger.freed.replace(Vec::new());
        Ok(Round { now, outcomes, events, freed, counts: self.ledger.counts() })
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

    fn close(&mut self) {
        if self.failure.is_none()
            && self.has_unsaved()
            && let Err(error) = self.save(true)
        {
            crate::log::error(&format!("cannot save the last events: {error:#}"));
        }
    }
}
