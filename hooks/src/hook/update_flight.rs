//! Writes that have passed Gitaly's update hook and not yet landed.
//!
//! That hook runs just before git locks the ref, and no hook reports a failure. So a write counts
//! as in flight until its ref has moved, and for [`LANDING_WINDOW`] at most. A higher token on the
//! same ref or path waits that long, and so cannot land first.

use std::fs;
use std::time::Duration;

use fence_common::disk::{Disk, Flush, RealDisk};
use fence_common::limits::{FLIGHT_WAIT, LANDING_WINDOW};
use fence_common::marks::Error;
use fence_common::time::millis;
use fence_common::{Refusal, Resource, Timestamp, Token};
use fence_rules::repo::Update;
use fence_rules::tokens::Write;
use fence_rules::undecided;
use gix::hash::Kind;
use serde::{Deserialize, Serialize};

use super::landing::Flights;
use super::push::Push;
use super::{own_work, repository};

/// One entry in a repository's list of them.
#[derive(Serialize, Deserialize)]
struct Flight {
    token: Token,
    name: Resource,
    from: Option<String>,
    /// The ref, and the guarded paths that change with it.
    resources: Vec<Resource>,
    began_ms: u64,
}

pub struct UpdateFlights<'a> {
    pub push: &'a Push<'a>,
    pub hash: Kind,
    /// With a symbolic ref followed.
    pub update: &'a Update,
}

impl Flights for UpdateFlights<'_> {
    fn patience(&self) -> Duration {
        LANDING_WINDOW + FLIGHT_WAIT
    }

    fn begin(&self, token: Token, writes: &[Write]) -> Result<Option<Resource>, Refusal> {
        let Self { push, hash, update } = *self;
        let refs = repository::refs(&push.invocation.git_dir, hash);
        let tip_of = |name: &Resource| refs.tip(name).map_err(|error| undecided(&error));
        let file = push.notes_folder().join("flights");
        // The list is cut short only if its writer died, and then git gave that update up.
        let listed = fs::read(&file).unwrap_or_default();
        let mut flights: Vec<Flight> = serde_json::from_slice(&listed).unwrap_or_default();
        let now = Timestamp::now().0;
        flights.retain(|flight| now.abs_diff(flight.began_ms) < millis(LANDING_WINDOW));

        let resources: Vec<Resource> = writes.iter().map(|write| write.resource.clone()).collect();
        for flight in flights.iter().filter(|flight| !flight.token.passes(token)) {
            if let Some(shared) = resources.iter().find(|name| flight.resources.contains(name))
                && tip_of(&flight.name)?.map(|id| id.to_string()) == flight.from
            {
                return Ok(Some(shared.clone()));
            }
        }

        // Git would fail this update, after the marks had risen for it.
        let tip = tip_of(&update.name)?;
        let is_blind_delete = update.new.is_none() && (update.old.is_none() || tip.is_none());
        if tip != update.old && !is_blind_delete {
            let cause = format!("{} changed while this push was waiting", update.name);
            return Err(Refusal::unavailable(cause).with_remedy("Fetch it before you push again."));
        }
        writes.iter().for_each(|write| own_work::set_aside(push, tip, write));

        // A flight from another tip is over, but would seem not to be if the ref moved back there.
        let from = tip.map(|id| id.to_string());
        flights.retain(|flight| flight.name != update.name || flight.from == from);
        flights.push(Flight { token, name: update.name.clone(), from, resources, began_ms: now });
        let write = || RealDisk.write(&file, &serde_json::to_vec(&flights)?, Flush::Later);
        write().map_err(Error::io("write", &file))?;
        Ok(None)
    }
}
