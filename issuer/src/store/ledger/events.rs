//! Numbers the events, and fills in what they all have.

use fence_common::Resource;
use fence_common::limits::RESOURCES_PER_EVENT;
use fence_common::wire::{Event, EventKind};

use super::Ledger;
use crate::store::Record;

impl Ledger {
    pub(super) fn bare_event(&mut self, kind: EventKind) -> &mut Event {
        self.last_event += 1;
        self.events.push_mut(Event::new(self.last_event, self.now, kind))
    }

    pub(super) fn event(&mut self, kind: EventKind, record: &Record) -> &mut Event {
        let event = self.bare_event(kind);
        event.token = Some(record.token);
        event.scope = Some(record.scope.clone());
        event.holder = Some(record.holder.clone());
        list_in(event, &record.resources);
        event
    }
}

pub fn list_in(event: &mut Event, resources: &[Resource]) {
    event.resources = resources.iter().take(RESOURCES_PER_EVENT).cloned().collect();
    event.more_resources = Some(resources.len() - event.resources.len()).filter(|more| *more > 0);
}
