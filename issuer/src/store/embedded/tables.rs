//! The layout of the store file: three redb tables.

use anyhow::{Context, ensure};
use fence_common::wire::Event;
use fence_common::{Timestamp, Token};
use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, TableError};

use crate::keys::Scopes;
use crate::store::ledger::Ledger;
use crate::store::{Bounds, Outcome, Page, Record};

pub const VERSION: u64 = 1;
/// `version`, `counter` and `last_event`. A grant with a higher token overrides `counter`.
pub const META: TableDefinition<&str, u64> = TableDefinition::new("meta");
/// From token to [`Record`], in JSON.
const GRANTS: TableDefinition<u64, &[u8]> = TableDefinition::new("grants");
/// From id to [`Event`], in JSON.
const EVENTS: TableDefinition<u64, &[u8]> = TableDefinition::new("events");

pub fn load(database: &Database, bounds: Bounds, now: Timestamp) -> anyhow::Result<Ledger> {
    let transaction = database.begin_read()?;
    let meta = match transaction.open_table(META) {
        Err(TableError::TableDoesNotExist(_)) => return Ok(Ledger::new(bounds, 0, 0)),
        meta => meta?,
    };
    let number = |key: &str| -> anyhow::Result<u64> {
        Ok(meta.get(key)?.with_context(|| format!("it has no `{key}`"))?.value())
    };
    let version = number("version")?;
    ensure!(version <= VERSION, "it is in format {version}; upgrade git-fence to read it");
    let mut ledger = Ledger::new(bounds, number("counter")?, number("last_event")?);
    for row in transaction.open_table(GRANTS)?.iter()? {
        let mut record: Record = serde_json::from_slice(row?.1.value())?;
        // The clock may have been set back while we were down.
        record.expires_at_ms = record.expires_at_ms.min(now.plus_ms(record.ttl_ms));
        ledger.counter = ledger.counter.max(record.token.get());
        ledger.grants.put(record);
    }
    ledger.grants.dirty.clear();
    Ok(ledger)
}

/// One durable transaction. A sync takes longer for each page, so it touches no table that it need not.
pub fn save(
    database: &Database,
    ledger: &Ledger,
    events: &[Event],
    events_kept: usize,
) -> anyhow::Result<()> {
    let transaction = database.begin_write()?;
    let mut grants = transaction.open_table(GRANTS)?;
    for token in &ledger.grants.dirty {
        match ledger.grants.get(*token) {
            Some(record) => grants.insert(token.get(), serde_json::to_vec(record)?.as_slice())?,
            None => grants.remove(token.get())?,
        };
    }
    drop(grants);
    let is_counter_implied =
        Token::new(ledger.counter).is_some_and(|token| ledger.grants.get(token).is_some());
    if !is_counter_implied || !events.is_empty() {
        let mut meta = transaction.open_table(META)?;
        for (key, value) in
            [("version", VERSION), ("counter", ledger.counter), ("last_event", ledger.last_event)]
        {
            meta.insert(key, value)?;
        }
        let mut table = transaction.open_table(EVENTS)?;
        for event in events {
            table.insert(event.id, serde_json::to_vec(event)?.as_slice())?;
        }
        table.retain_in(..=ledger.last_event.saturating_sub(events_kept as u64), |_, _| false)?;
    }
    Ok(transaction.commit()?)
}

pub fn events(database: &Database, page: &Page, scopes: &Scopes) -> anyhow::Result<Outcome> {
    let table = database.begin_read()?.open_table(EVENTS)?;
    let rows: Box<dyn Iterator<Item = _>> = match page.before {
        Some(before) => Box::new(table.range(..before)?.rev()),
        None => Box::new(table.range(page.after.unwrap_or(0).saturating_add(1)..)?),
    };
    let mut failure: Option<anyhow::Error> = None;
    let entries = rows.map_while(|row| {
        let read = || -> anyhow::Result<(u64, usize, Event)> {
            let (id, json) = row?;
            Ok((id.value(), json.value().len(), serde_json::from_slice(json.value())?))
        };
        read().map_err(|error| failure = Some(error)).ok()
    });
    let (events, next) = page.fill(scopes, entries, |event| event.scope.as_ref());
    failure.map_or(Ok(Outcome::Events { events, next }), Err)
}
