//! Fills in what most events have.

use fence_common::Resource;
use fence_common::limits::RESOURCES_PER_EVENT;
use fence_common::wire::Event;

use crate::store::Record;

pub fn name_grant(event: &mut Event, record: &Record) {
    event.token = Some(record.token);
    event.scope = Some(record.scope.clone());
    event.holder = Some(record.holder.clone());
    list_in(event, &record.resources);
}

pub fn list_in(event: &mut Event, resources: &[Resource]) {
    event.resources = resources.iter().take(RESOURCES_PER_EVENT).cloned().collect();
    event.more_resources = Some(resources.len() - event.resources.len()).filter(|more| *more > 0);
}
