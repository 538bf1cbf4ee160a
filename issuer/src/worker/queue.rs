//! Acquires that wait: first come, first served.
//!
//! Nobody may take a resource that someone earlier is waiting for, even while it is free, or a
//! stream of narrow grants would starve a wide one. Each waiter sleeps on the one thing in its way,
//! so a long queue costs other requests nothing.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use fence_common::limits::{PLACE_KEPT, WAITER_BYTES};
use fence_common::time::millis;
use fence_common::wire;
use fence_common::{Scope, Token};

use super::job::Job;
use super::places::Places;
use crate::keys::Scopes;
use crate::overlaps::OverlapIndex;
use crate::store::Wanted;

/// A place in line. Lower is earlier.
pub type Ticket = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Grant(Token),
    Waiter(Ticket),
}

pub struct Waiter {
    pub job: Job,
    pub since: Instant,
    /// The grant that was in its way when it last tried.
    pub blocker: Option<wire::Blocker>,
    obstacle: Option<Obstacle>,
}

/// The place of a waiter that was cut off, as by a proxy's timeout.
struct KeptPlace {
    request_key: String,
    ticket: Ticket,
    until: Instant,
}

impl Waiter {
    pub fn deadline(&self) -> Instant {
        self.since + self.job.task.wait
    }

    fn describe(&self) -> Option<wire::Waiter> {
        let Wanted { scope, resources, holder, .. } = self.job.wanted()?.clone();
        Some(wire::Waiter {
            scope,
            resources,
            holder,
            waited_ms: millis(self.since.elapsed()),
            blocked_by: None,
            behind: None,
        })
    }
}

pub struct Queue {
    places: Places,
    bytes: Places,
    /// Oldest first.
    kept: VecDeque<KeptPlace>,
    waiters: BTreeMap<Ticket, Waiter>,
    last_ticket: Ticket,
    owners: OverlapIndex,
    asleep: BTreeSet<(Obstacle, Ticket)>,
    /// Those who should try again in the next round.
    awake: BTreeSet<Ticket>,
}

impl Queue {
    pub fn new(most: usize) -> Self {
        let (kept, waiters, owners, asleep, awake) = Default::default();
        let (places, bytes) = (Places::new(most), Places::new(WAITER_BYTES));
        Self { places, bytes, kept, waiters, last_ticket: 0, owners, asleep, awake }
    }

    /// The limit that keeps `job` out of the line, in words.
    pub fn limit_for(&self, job: &Job) -> Option<String> {
        let limit = if !self.places.has_room(&job.task.key_hash, 1) {
            format!("{} waiters", self.places.most)
        } else if !self.bytes.has_room(&job.task.key_hash, job.weight()) {
            format!("{} MiB of waiters", WAITER_BYTES >> 20)
        } else {
            return None;
        };
        Some(format!("the limit is {limit}, and one key may take half of what is free"))
    }

    pub fn len(&self) -> usize {
        self.waiters.len()
    }

    pub fn has_awake(&self) -> bool {
        !self.awake.is_empty()
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Waiter> {
        self.waiters.get(&ticket)
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut Waiter> {
        self.waiters.get_mut(&ticket)
    }

    pub fn join(&mut self, job: Job) {
        let now = Instant::now();
        while self.kept.pop_front_if(|place| place.until <= now).is_some() {}
        let own = self
            .kept
            .iter()
            .position(|place| Some(place.request_key.as_str()) == job.request_key());
        self.last_ticket += 1;
        let ticket = own
            .and_then(|own| self.kept.remove(own))
            .map_or(self.last_ticket, |place| place.ticket);
        self.enter(ticket, job, now);
    }

    fn enter(&mut self, ticket: Ticket, job: Job, since: Instant) {
        self.places.take(&job.task.key_hash, 1);
        self.bytes.take(&job.task.key_hash, job.weight());
        if let Some(wanted) = job.wanted() {
            self.owners.add(&wanted.scope, &wanted.resources, ticket);
        }
        self.waiters.insert(ticket, Waiter { job, since, blocker: None, obstacle: None });
        self.awake.insert(ticket);
    }

    pub fn leave(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.waiters.remove(&ticket)?;
        self.places.give_back(&waiter.job.task.key_hash, 1);
        self.bytes.give_back(&waiter.job.task.key_hash, waiter.job.weight());
        if let Some(wanted) = waiter.job.wanted() {
            self.owners.remove(&wanted.scope, &wanted.resources, ticket);
        }
        waiter.obstacle.map(|obstacle| self.asleep.remove(&(obstacle, ticket)));
        self.awake.remove(&ticket);
        self.wake(Obstacle::Waiter(ticket));
        Some(waiter)
    }

    /// Takes out a waiter whose client has gone. If the same request comes again, or already has,
    /// it gets this place.
    pub fn cut_off(&mut self, ticket: Ticket) {
        let Some(waiter) = self.leave(ticket) else { return };
        let Some(request_key) = waiter.job.request_key() else { return };
        let is_repeat = |other: &Waiter| other.job.request_key() == Some(request_key);
        let repeat = self
            .waiters
            .range(ticket..)
            .find(|(_, other)| is_repeat(other))
            .map(|(later, _)| *later);
        if let Some(repeat) = repeat.and_then(|later| self.leave(later)) {
            return self.enter(ticket, repeat.job, repeat.since);
        }
        if self.kept.len() >= self.places.most {
            self.kept.pop_front();
        }
        let (request_key, until) = (request_key.to_owned(), Instant::now() + PLACE_KEPT);
        self.kept.push_back(KeptPlace { request_key, ticket, until });
    }

    /// The waiter just ahead of `ticket` that wants something which overlaps.
    ///
    /// A holder that widens its grant goes first, since those in line may be waiting for it.
    pub fn ahead_of(&self, wanted: &Wanted, ticket: Ticket) -> Option<Ticket> {
        if self.waiters.is_empty() || wanted.replaces.is_some() {
            return None;
        }
        let others = wanted
            .resources
            .iter()
            .flat_map(|resource| self.owners.overlapping(&wanted.scope, resource));
        others.filter(|other| *other < ticket).max()
    }

    pub fn put_to_sleep(&mut self, ticket: Ticket, obstacle: Obstacle) {
        let is_gone =
            matches!(obstacle, Obstacle::Waiter(ahead) if !self.waiters.contains_key(&ahead));
        let Some(waiter) = self.waiters.get_mut(&ticket) else { return };
        waiter.obstacle.take().map(|old| self.asleep.remove(&(old, ticket)));
        if is_gone {
            self.awake.insert(ticket);
        } else {
            waiter.obstacle = Some(obstacle);
            self.asleep.insert((obstacle, ticket));
        }
    }

    pub fn wake(&mut self, obstacle: Obstacle) {
        let sleepers = self.asleep.range((obstacle, 0)..=(obstacle, Ticket::MAX));
        self.awake.extend(sleepers.map(|(_, ticket)| *ticket));
    }

    pub fn wake_those(&mut self, is_due: impl Fn(&Waiter) -> bool) {
        self.awake.extend(
            self.waiters.iter().filter(|(_, waiter)| is_due(waiter)).map(|(ticket, _)| *ticket),
        );
    }

    /// The earliest of those who are awake.
    pub fn take_awake(&mut self, most: usize) -> Vec<Ticket> {
        std::iter::from_fn(|| self.awake.pop_first()).take(most).collect()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Job> + use<> {
        std::mem::replace(self, Self::new(self.places.most))
            .waiters
            .into_values()
            .map(|waiter| waiter.job)
    }

    pub fn describe(&self, ticket: Ticket) -> Option<wire::Waiter> {
        self.waiters.get(&ticket)?.describe()
    }

    /// The same, with what it waits for.
    fn describe_fully(&self, waiter: &Waiter) -> Option<wire::Waiter> {
        let ahead = |waiter: &Waiter| match waiter.obstacle {
            Some(Obstacle::Waiter(ticket)) => self.waiters.get(&ticket),
            _ => None,
        };
        let front = std::iter::successors(Some(waiter), |waiter| ahead(waiter)).last()?;
        let behind =
            ahead(waiter).and_then(|ahead| ahead.job.wanted()).map(|wanted| wanted.holder.clone());
        Some(wire::Waiter { blocked_by: front.blocker.clone(), behind, ..waiter.describe()? })
    }

    /// The first in line that a caller may see.
    pub fn visible(&self, only: Option<&Scope>, scopes: &Scopes, most: usize) -> Vec<wire::Waiter> {
        let is_visible = |waiter: &&Waiter| {
            let scope = waiter.job.wanted().map(|wanted| &wanted.scope);
            scopes.include(scope) && (only.is_none() || only == scope)
        };
        let mut bytes: usize = 0;
        let fits = |waiter: &wire::Waiter| {
            let names = waiter
                .resources
                .iter()
                .chain(waiter.blocked_by.as_ref().map(|grant| &grant.resource));
            bytes += names.map(|resource| resource.as_str().len()).sum::<usize>();
            bytes <= fence_common::limits::PAGE_BYTES
        };
        self.waiters
            .values()
            .filter(is_visible)
            .filter_map(|waiter| self.describe_fully(waiter))
            .take(most)
            .take_while(fits)
            .collect()
    }
}
