//! Acquires that wait: first come, first served.
//!
//! Nobody may take a resource that someone earlier is waiting for, even while it is free, or a
//! stream of narrow grants would starve a wide one. Each waiter sleeps on the one thing in its way,
//! so a long queue costs other requests nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use fence_common::time::millis;
use fence_common::wire;
use fence_common::{Scope, Token};

use super::job::Job;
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
    obstacle: Option<Obstacle>,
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

#[derive(Default)]
pub struct Queue {
    waiters: BTreeMap<Ticket, Waiter>,
    last_ticket: Ticket,
    owners: OverlapIndex,
    asleep: BTreeSet<(Obstacle, Ticket)>,
    /// Those who should try again in the next round.
    awake: BTreeSet<Ticket>,
}

impl Queue {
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
        self.last_ticket += 1;
        if let Some(wanted) = job.wanted() {
            self.owners.add(&wanted.scope, &wanted.resources, self.last_ticket);
        }
        self.waiters
            .insert(self.last_ticket, Waiter { job, since: Instant::now(), obstacle: None });
        self.awake.insert(self.last_ticket);
    }

    pub fn leave(&mut self, ticket: Ticket) -> Option<Waiter> {
        let waiter = self.waiters.remove(&ticket)?;
        if let Some(wanted) = waiter.job.wanted() {
            self.owners.remove(&wanted.scope, &wanted.resources, ticket);
        }
        waiter.obstacle.map(|obstacle| self.asleep.remove(&(obstacle, ticket)));
        self.awake.remove(&ticket);
        self.wake(Obstacle::Waiter(ticket));
        Some(waiter)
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
        std::mem::take(self).waiters.into_values().map(|waiter| waiter.job)
    }

    pub fn describe(&self, ticket: Ticket) -> Option<wire::Waiter> {
        self.waiters.get(&ticket)?.describe()
    }

    /// The first in line that a caller may see.
    pub fn visible(&self, only: Option<&Scope>, scopes: &Scopes, most: usize) -> Vec<wire::Waiter> {
        let is_visible = |waiter: &&Waiter| {
            let scope = waiter.job.wanted().map(|wanted| &wanted.scope);
            scopes.include(scope) && (only.is_none() || only == scope)
        };
        let mut bytes: usize = 0;
        let fits = |waiter: &wire::Waiter| {
            bytes += waiter.resources.iter().map(|resource| resource.as_str().len()).sum::<usize>();
            bytes <= fence_common::limits::PAGE_BYTES
        };
        self.waiters
            .values()
            .filter(is_visible)
            .filter_map(Waiter::describe)
            .take(most)
            .take_while(fits)
            .collect()
    }
}
