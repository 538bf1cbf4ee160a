//! The layout of the store file: four redb tables.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Context, ensure};
use fence_common::wire::{Event, EventKind};
use fence_common::{Timestamp, Token};
use redb::{
    Database, ReadOnlyTable, ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition,
    TableError, WriteTransaction,
};
use serde::{Deserialize, Serialize};

use super::witness::Summary;
use crate::keys::Scopes;
use crate::store::ledger::Ledger;
use crate::store::{Bounds, Outcome, Page, Record};

pub const VERSION: u64 = 1;
/// `version`, `counter` and `last_event`, and if the store has them `commit`, `id`, `recovered_at`
/// and `recovered_counter`. A grant with a higher token overrides `counter`, and one with a higher
/// [`Stamp`] overrides `commit`.
pub const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
/// From token to [`Record`], in JSON.
const GRANTS: TableDefinition<u64, &[u8]> = TableDefinition::new("grants");
/// From id to [`Event`], in JSON.
const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");
/// From token to [`Case`](crate::store::Case), in JSON.
const INCIDENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("incidents");

/// The first grant of each transaction carries the transaction's number, which saves writing a
/// page of `meta`.
#[derive(Serialize)]
struct Stamped<'a> {
    commit: u64,
    #[serde(flatten)]
    record: &'a Record,
}

#[derive(Deserialize)]
struct Stamp {
    commit: Option<u64>,
}

pub struct Tables {
    pub database: Database,
    bounds: Bounds,
    pub summary: Summary,
    /// When the store was made or last recovered, which tells it from another.
    pub id: u64,
    checksums: BTreeMap<Token, u32>,
    /// The id and size of each event, oldest first.
    events: VecDeque<(u64, usize)>,
    event_bytes: usize,
}

fn if_there(
    transaction: &ReadTransaction,
    table: TableDefinition<u64, &'static [u8]>,
) -> anyhow::Result<Option<ReadOnlyTable<u64, &'static [u8]>>> {
    match transaction.open_table(table) {
        Err(TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(Some(table?)),
    }
}

impl Tables {
    pub fn load(
        database: Database,
        bounds: Bounds,
        now: Timestamp,
    ) -> anyhow::Result<(Self, Ledger)> {
        let transaction = database.begin_read()?;
        let (summary, checksums, events) = Default::default();
        let mut tables =
            Self { database, bounds, summary, id: now.0, checksums, events, event_bytes: 0 };
        let meta = match transaction.open_table(META) {
            Err(TableError::TableDoesNotExist(_)) => {
                return Ok((tables, Ledger::new(bounds, 0, 0)));
            }
            meta => meta?,
        };
        let optional = |key: &str| -> anyhow::Result<Option<u64>> {
            Ok(meta.get(key)?.map(|number| number.value()))
        };
        let number = |key: &str| optional(key)?.with_context(|| format!("it has no `{key}`"));
        let version = number("version")?;
        ensure!(version <= VERSION, "it is in format {version}; upgrade git-fence to read it");
        let mut ledger = Ledger::new(bounds, number("counter")?, number("last_event")?);
        ledger.recovered =
            optional("recovered_at")?.map(Timestamp).zip(optional("recovered_counter")?);
        tables.id = optional("id")?.unwrap_or(now.0);
        tables.summary.commit = optional("commit")?.unwrap_or(0);
        for row in transaction.open_table(GRANTS)?.iter()? {
            let record = tables.read_grant(row?.1.value(), now)?;
            ledger.counter = ledger.counter.max(record.token.get());
            ledger.grants.put(record);
        }
        if let Some(incidents) = if_there(&transaction, INCIDENTS)? {
            for row in incidents.iter()? {
                if let Ok(case) = serde_json::from_slice(row?.1.value()) {
                    ledger.cases.put(case);
                }
            }
        }
        for row in transaction.open_table(EVENTS)?.iter()? {
            let (id, json) = row?;
            tables.count_event(id.value(), json.value().len());
        }
        ledger.grants.dirty.clear();
        ledger.cases.dirty.clear();
        (tables.summary.counter, tables.summary.last_event) =
            (ledger.counter, ledger.journal.last_id);
        Ok((tables, ledger))
    }

    fn read_grant(&mut self, json: &[u8], now: Timestamp) -> anyhow::Result<Record> {
        let mut record: Record = serde_json::from_slice(json)?;
        let Stamp { commit } = serde_json::from_slice(json)?;
        self.summary.commit = self.summary.commit.max(commit.unwrap_or(0));
        self.count_grant(record.token, Some(json));
        // The clock may have been set back while the issuer was down.
        if record.state.is_current() && record.expires_at_ms > now.plus_ms(record.ttl_ms) {
            (record.renewed_at_ms, record.expires_at_ms) = (now, now.plus_ms(record.ttl_ms));
        }
        Ok(record)
    }

    fn count_grant(&mut self, token: Token, json: Option<&[u8]>) {
        let new = json.map(crc32fast::hash);
        let old = match new {
            Some(new) => self.checksums.insert(token, new),
            None => self.checksums.remove(&token),
        };
        self.summary.digest += u64::from(new.unwrap_or(0));
        self.summary.digest -= u64::from(old.unwrap_or(0));
    }

    fn count_event(&mut self, id: u64, size: usize) {
        self.events.push_back((id, size));
        self.event_bytes += size;
    }

    /// One durable transaction. A sync takes longer for each page, so without `events` it touches
    /// no table that it need not.
    pub fn save(&mut self, ledger: &mut Ledger, events: Option<&[Event]>) -> anyhow::Result<()> {
        let transaction = self.database.begin_write()?;
        (self.summary.commit, self.summary.counter) = (self.summary.commit + 1, ledger.counter);
        let is_stamped = self.save_grants(&transaction, ledger)?;
        let is_counter_implied =
            Token::new(ledger.counter).is_some_and(|token| ledger.grants.get(token).is_some());
        if events.is_some() || !is_stamped || !is_counter_implied {
            self.save_meta(&transaction, ledger)?;
        }
        if let Some(events) = events {
            self.save_events(&transaction, events)?;
            save_incidents(&transaction, ledger)?;
        }
        Ok(transaction.commit()?)
    }

    /// Returns whether a grant carries the transaction's number.
    fn save_grants(
        &mut self,
        transaction: &WriteTransaction,
        ledger: &mut Ledger,
    ) -> anyhow::Result<bool> {
        let (mut table, mut is_stamped) = (transaction.open_table(GRANTS)?, false);
        let mut json: Vec<u8> = Vec::new();
        for token in std::mem::take(&mut ledger.grants.dirty) {
            let Some(record) = ledger.grants.get(token) else {
                table.remove(token.get())?;
                self.count_grant(token, None);
                continue;
            };
            json.clear();
            if is_stamped {
                serde_json::to_writer(&mut json, record)?;
            } else {
                serde_json::to_writer(&mut json, &Stamped { commit: self.summary.commit, record })?;
                is_stamped = true;
            }
            table.insert(token.get(), json.as_slice())?;
            self.count_grant(token, Some(&json));
        }
        Ok(is_stamped)
    }

    fn save_meta(&mut self, transaction: &WriteTransaction, ledger: &Ledger) -> anyhow::Result<()> {
        let mut meta = transaction.open_table(META)?;
        self.summary.last_event = ledger.journal.last_id;
        if let Some((at, counter)) = ledger.recovered {
            self.id = at.0;
            meta.insert("recovered_at", at.0)?;
            meta.insert("recovered_counter", counter)?;
        }
        let Summary { commit, counter, last_event, .. } = self.summary;
        for (key, value) in [
            ("version", VERSION),
            ("counter", counter),
            ("last_event", last_event),
            ("commit", commit),
            ("id", self.id),
        ] {
            meta.insert(key, value)?;
        }
        Ok(())
    }

    fn save_events(
        &mut self,
        transaction: &WriteTransaction,
        events: &[Event],
    ) -> anyhow::Result<()> {
        let mut table = transaction.open_table(EVENTS)?;
        let mut json: Vec<u8> = Vec::new();
        for event in events {
            json.clear();
            serde_json::to_writer(&mut json, event)?;
            table.insert(event.id, json.as_slice())?;
            self.count_event(event.id, json.len());
        }
        let mut last_forgotten: u64 = 0;
        while (self.events.len() > self.bounds.events || self.event_bytes > self.bounds.event_bytes)
            && let Some((id, size)) = self.events.pop_front()
        {
            (last_forgotten, self.event_bytes) = (id, self.event_bytes - size);
        }
        Ok(table.retain_in(..=last_forgotten, |_, _| false)?)
    }

    pub fn read_events(&self, page: &Page, scopes: &Scopes) -> anyhow::Result<Outcome> {
        let table = self.database.begin_read()?.open_table(EVENTS)?;
        let before = page.before.or(page.until_ms.map(|until| self.first_after(&table, until)));
        let rows: Box<dyn Iterator<Item = _>> = match before {
            Some(before) => Box::new(table.range(..before)?.rev()),
            None => Box::new(table.range(page.after.unwrap_or(0).saturating_add(1)..)?),
        };
        let mut failure: Option<redb::StorageError> = None;
        let rows = rows.map_while(|row| row.map_err(|error| failure = Some(error)).ok());
        // No guarantee rests on an event, so one that is damaged is left out.
        let entries = rows.filter_map(|(id, json)| {
            let event: Event = serde_json::from_slice(json.value()).ok()?;
            Some((id.value(), json.value().len(), event))
        });
        let (events, next) = page.fill(
            scopes,
            entries,
            |event| event.scope.as_ref(),
            |event| event.kind == EventKind::Recover,
        );
        failure.map_or(Ok(Outcome::Events { events, next }), |error| Err(error.into()))
    }

    /// The id of the first event that is later than `time`.
    fn first_after(&self, table: &ReadOnlyTable<u64, &'static [u8]>, time: Timestamp) -> u64 {
        let time_of = |id: u64| {
            Some(serde_json::from_slice::<Event>(table.get(id).ok()??.value()).ok()?.at_ms)
        };
        let place = self.events.partition_point(|(id, _)| time_of(*id) <= Some(time));
        self.events.get(place).map_or(u64::MAX, |(id, _)| *id)
    }
}

fn save_incidents(transaction: &WriteTransaction, ledger: &mut Ledger) -> anyhow::Result<()> {
    let mut table = transaction.open_table(INCIDENTS)?;
    for token in std::mem::take(&mut ledger.cases.dirty) {
        match ledger.cases.get(token) {
            Some(case) => table.insert(token.get(), serde_json::to_vec(case)?.as_slice())?,
            None => table.remove(token.get())?,
        };
    }
    Ok(())
}
