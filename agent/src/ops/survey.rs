//! Finds out what is going on: on the remote's branches and, on a laptop, in the rest of the clone.

use crate::git::remote::Remote;
use crate::git::snapshot::Snapshot;
use crate::review::order::{self, Standpoint};
use crate::session::config::Config;

/// `None` where there is neither a remote nor a laptop.
pub fn fetch(config: &Config, standpoint: Standpoint<'_>) -> anyhow::Result<Option<Snapshot>> {
    let Some(remote) = config.remote_to_read() else { return Ok(None) };
    with_local_work(&remote, Snapshot::or_offline(&remote, Snapshot::fetch)?, standpoint).map(Some)
}

pub fn with_local_work(
    remote: &Remote<'_>,
    mut snapshot: Snapshot,
    standpoint: Standpoint<'_>,
) -> anyhow::Result<Snapshot> {
    if remote.laptop.is_some() {
        order::add_local_work(remote, &mut snapshot, standpoint)?;
    }
    Ok(snapshot)
}
