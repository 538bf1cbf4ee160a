//! Shell commands that a harness is running under a stated timeout. No hook fires while one runs,
//! so every renewal meanwhile must last until its end. Each has a small file, so that parallel hooks
//! need no lock.

use std::time::Duration;

use fence_common::Timestamp;
use fence_common::limits::COMMAND_LEASE;
use fence_common::marks::file_name;
use fence_common::time::millis;

use super::holding::Store;

const FOLDER: &str = "commands-1";

fn name_of(command: &str) -> String {
    format!("{FOLDER}/{}", file_name(command))
}

pub fn begin(store: &Store, command: &str, timeout: Duration) -> anyhow::Result<()> {
    let end = Timestamp::now().plus_ms(millis(timeout.min(COMMAND_LEASE)));
    store.jot(&name_of(command), &end.0.to_string())
}

pub fn end(store: &Store, command: &str) {
    store.take(&name_of(command));
}

/// A command that was denied or interrupted has no event for its end.
pub fn end_all(store: &Store) {
    let _ = std::fs::remove_dir_all(store.path(FOLDER));
}

/// Until the last of them must have ended.
pub fn time_left_ms(store: &Store) -> Option<u64> {
    let entries = std::fs::read_dir(store.path(FOLDER)).ok()?.flatten();
    let ends = entries.filter_map(|entry| std::fs::read_to_string(entry.path()).ok()?.parse().ok());
    Some(Timestamp(ends.max()?).ms_since(Timestamp::now()).min(millis(COMMAND_LEASE)))
}
