//! Numbers the events, and fills in what most of them have.

use fence_common::wire::{Event, EventKind};
use fence_common::{Resource, Timestamp};

use crate::store::Record;
use crate::store::bounds::first_few;

#[derive(Debug, Default)]
pub struct Journal {
    pub last_id: u64,
    /// Since they were last collected.
    pub new: Vec<Event>,
    /// See [`Store::hush`](crate::store::Store::hush).
    pub hushed: Vec<String>,
}

impl Journal {
    pub fn is_hushed(&self, record: &Record) -> bool {
        record.key_id.as_ref().is_some_and(|key| self.hushed.contains(key))
    }

    pub fn add_bare(&mut self, now: Timestamp, kind: EventKind) -> &mut Event {
        self.last_id += 1;
        self.new.push_mut(Event::new(self.last_id, now, kind))
    }

    pub fn add_grant(&mut self, record: &Record) {
        self.add(record.granted_at_ms, EventKind::Grant, record, &record.resources).ttl_ms =
            Some(record.ttl_ms);
    }

    pub fn add(
        &mut self,
        now: Timestamp,
        kind: EventKind,
        record: &Record,
        resources: &[Resource],
    ) -> &mut Event {
        let named = if self.is_hushed(record) { &[] } else { first_few(resources) };
        let event = self.add_bare(now, kind);
        event.token = Some(record.token);
        event.scope = Some(record.scope.clone());
        event.holder = Some(record.holder.clone());
        event.key_id.clone_from(&record.key_id);
        list_in(event, named, resources.len());
        event
    }
}

pub fn list_in(event: &mut Event, named: &[Resource], total: usize) {
    event.resources = named.to_vec();
    if total > named.len() {
        event.more_resources = Some(total - named.len());
    }
}
