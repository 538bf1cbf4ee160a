//! The rules of grants, as pure decisions: handed the time and a command, they change memory and
//! say what happened. The Lua in `redis/` is the same rules; one suite holds both to them.

mod cases;
mod check;
mod index;
mod journal;
mod tally;

use std::collections::BTreeMap;

use cases::Cases;
use fence_common::wire::{Event, EventKind, PushFacts, State};
use fence_common::{Resource, Timestamp, Token};
use index::Index;
pub use journal::Journal;

use super::{
    Bounds, Command, Counts, Ending, Limit, Op, Outcome, Page, Presented, Record, Reset, SWEEP,
    Wanted,
};
use crate::keys::Scopes;

const RECOVERED: &str = "an admin recovered the store";

#[derive(Debug)]
pub struct Ledger {
    bounds: Bounds,
    now: Timestamp,
    pub grants: Index,
    pub cases: Cases,
    pub journal: Journal,
    /// The highest token given out, or reported as a floor.
    pub counter: u64,
    /// When the store was last recovered, and the counter then.
    pub recovered: Option<(Timestamp, u64)>,
    pub freed: Option<Vec<Token>>,
    /// Whether something has changed that must be durable before anyone hears of it.
    pub must_sync: bool,
    /// The same, for an incident or a recovery, which is saved together with the events.
    pub must_sync_events: bool,
}

/// The early way out of a decision.
type Decided = Result<Outcome, Outcome>;

/// What a check says of the write that it is for.
#[derive(Clone, Copy)]
struct Intent<'a> {
    writes: &'a [Resource],
    push: Option<&'a PushFacts>,
}

fn done(record: Record) -> Decided {
    Ok(Outcome::Done { record: Box::new(record) })
}

impl Ledger {
    pub fn new(bounds: Bounds, counter: u64, last_event: u64) -> Self {
        Self {
            bounds,
            now: Timestamp::default(),
            grants: Index::default(),
            cases: Cases::new(bounds),
            journal: Journal { last_id: last_event, ..Journal::default() },
            counter,
            recovered: None,
            freed: Some(Vec::new()),
            must_sync: false,
            must_sync_events: false,
        }
    }

    pub fn counts(&self) -> Counts {
        Counts { live: self.grants.all.live.len(), lapsed: self.grants.all.lapsed.len() }
    }

    /// Moves the clock on, lapsing and forgetting what is due.
    pub fn advance(&mut self, now: Timestamp) {
        self.now = now;
        let due = self.grants.all.live.iter().take(SWEEP).take_while(|(at, _)| *at <= now);
        for token in due.map(|(_, token)| *token).collect::<Vec<Token>>() {
            let Some(mut record) = self.grants.take(token) else { continue };
            record.state = State::Lapsed;
            self.event(EventKind::Lapse, &record).at_ms = record.expires_at_ms;
            self.free(token);
            self.grants.put(record);
        }
        let Bounds { retain_ms, lapsed, finished, .. } = self.bounds;
        let mut old: Vec<Token> = Vec::new();
        for (timers, most) in
            [(&self.grants.all.lapsed, lapsed), (&self.grants.all.finished, finished)]
        {
            let excess = timers.len().saturating_sub(most);
            let oldest = timers.iter().take(SWEEP).enumerate();
            let due =
                oldest.take_while(|(rank, (at, _))| *rank < excess || at.plus_ms(retain_ms) <= now);
            old.extend(due.map(|(_, (_, token))| *token));
        }
        old.into_iter().for_each(|token| self.forget(token));
    }

    fn forget(&mut self, token: Token) {
        // A lapsed grant that has been called unknown must not come back after a crash.
        self.must_sync |= self.grants.take(token).is_some_and(|record| record.state.is_current());
    }

    fn make_room(&mut self, key: Option<&str>) {
        for _ in 0..SWEEP {
            let Some(token) = self.grants.one_too_many(key, &self.bounds) else { return };
            self.forget(token);
        }
    }

    /// Everything but [`Op::Events`], since events are not kept in memory.
    pub fn apply(&mut self, Command { op, scopes }: &Command) -> Outcome {
        let decided = match op {
            Op::Acquire(wanted) => self.acquire(wanted, scopes),
            Op::Renew { grant, ttl_ms } => self.renew(grant, *ttl_ms, scopes),
            Op::Release { grant, resources, resumable } => {
                self.release(grant, resources.as_deref(), *resumable, scopes)
            }
            Op::Check { grant, floor, marked, writes, push, records_unknown } => {
                let (marked, intent) = (marked.as_ref(), Intent { writes, push: push.as_ref() });
                let decided = self.check(grant, *floor, marked, intent, scopes);
                if matches!(decided, Err(Outcome::Unknown { .. })) {
                    self.note_unknown(grant, marked, intent, *records_unknown, scopes);
                }
                decided
            }
            Op::Revoke { token, reason } => self.revoke(*token, reason, scopes),
            Op::Abandon { token } => self.abandon(*token),
            Op::Recover { floor } => Ok(self.recover(*floor)),
            Op::Leases(page) => Ok(self.leases(page, scopes)),
            Op::Incidents(page) => Ok(self.cases.page(page, scopes)),
            Op::Incident { token } => {
                let case =
                    self.cases.get(*token).filter(|case| scopes.include(Some(&case.grant.scope)));
                Ok(Outcome::Incidents { cases: Vec::from_iter(case.cloned()), next: None })
            }
            Op::Events(_) | Op::Ping => Ok(Outcome::Nothing),
        };
        if let (Op::Acquire(_) | Op::Release { .. }, Ok(Outcome::Done { record })) = (op, &decided)
        {
            self.make_room(record.key_id.as_deref());
        }
        decided.unwrap_or_else(|refused| refused)
    }

    fn genuine(&self, grant: &Presented, scopes: &Scopes) -> Result<Record, Outcome> {
        let record = self.grants.get(grant.token).filter(|record| grant.fits(record));
        self.reachable(record, grant.token, scopes)
    }

    fn reachable(
        &self,
        record: Option<&Record>,
        token: Token,
        scopes: &Scopes,
    ) -> Result<Record, Outcome> {
        match record {
            None => {
                let since = self.recovered.filter(|(_, counter)| token.get() <= *counter);
                let reset = since.map(|(at_ms, _)| Reset { at_ms, reason: RECOVERED.into() });
                Err(Outcome::Unknown { token, reset })
            }
            Some(record) if !scopes.include(Some(&record.scope)) => Err(Outcome::OutOfScope),
            Some(record) => Ok(record.clone()),
        }
    }

    fn acquire(&mut self, wanted: &Wanted, scopes: &Scopes) -> Decided {
        let repeated = wanted.request_key.as_ref().and_then(|key| self.grants.requests.get(key));
        if let Some(record) = repeated.and_then(|token| self.grants.get(*token)) {
            if record.fingerprint != wanted.fingerprint {
                return Err(Outcome::RequestDiffers);
            }
            return done(current(record.clone())?);
        } else if wanted.repeat_only {
            return Err(Outcome::NotRepeated);
        }
        let replaced = wanted
            .replaces
            .as_ref()
            .map(|grant| current(self.genuine(grant, scopes)?))
            .transpose()?;
        if let Some(old) = &replaced {
            let is_kept =
                |held: &Resource| wanted.resources.iter().any(|resource| resource.covers(held));
            if old.scope != wanted.scope || !old.resources.iter().all(is_kept) {
                return Err(Outcome::NotWider);
            }
        }
        let replaced = replaced.map(|old| old.token);
        let overlapped = self.overlapped(wanted, replaced)?;
        if let Some(limit) = self.grants.limit_for(wanted, &self.bounds) {
            return Err(Outcome::Full { limit });
        }
        let token = Token::new(self.counter + 1).ok_or(Outcome::Full { limit: Limit::Tokens })?;
        self.counter = token.get();
        for (old, resource) in overlapped {
            let widened = Some(old) == replaced;
            let Some(old) = self.grants.take(old) else { continue };
            self.finish(
                old,
                Ending::Superseded {
                    resource,
                    winning_token: token,
                    holder: wanted.holder.clone(),
                    widened,
                },
            );
        }
        let record = wanted.granted(token, self.now);
        self.journal.add_grant(&record);
        self.save(record)
    }

    /// The grants that `wanted` would supersede, each with a resource that it loses.
    fn overlapped(
        &self,
        wanted: &Wanted,
        replaced: Option<Token>,
    ) -> Result<BTreeMap<Token, Resource>, Outcome> {
        let mut overlapped: BTreeMap<Token, Resource> = BTreeMap::new();
        for resource in &wanted.resources {
            let owners = self.grants.owners.overlapping(&wanted.scope, resource);
            for other in owners.filter_map(|owner| self.grants.get(Token::new(owner)?)) {
                let held =
                    other.resources.iter().find(|held| held.overlaps(resource)).unwrap_or(resource);
                if other.state_at(self.now) == State::Live && Some(other.token) != replaced {
                    return Err(Outcome::Held {
                        record: Box::new(other.clone()),
                        resource: held.clone(),
                    });
                }
                overlapped.entry(other.token).or_insert_with(|| held.clone());
            }
        }
        Ok(overlapped)
    }

    fn renew(&mut self, grant: &Presented, ttl_ms: Option<u64>, scopes: &Scopes) -> Decided {
        let record = self.genuine(grant, scopes)?;
        self.note_request(&record, None);
        let mut record = current(record)?;
        let kind = if record.state_at(self.now) == State::Live {
            EventKind::Renew
        } else {
            EventKind::Resume
        };
        let gap_ms = self.now.ms_since(record.renewed_at_ms);
        record.state = State::Live;
        record.ttl_ms = ttl_ms.unwrap_or(record.ttl_ms);
        record.renewed_at_ms = self.now;
        record.expires_at_ms = self.now.plus_ms(record.ttl_ms);
        let event = self.event(kind, &record);
        (event.ttl_ms, event.gap_ms) = (Some(record.ttl_ms), Some(gap_ms));
        self.save(record)
    }

    fn release(
        &mut self,
        grant: &Presented,
        only: Option<&[Resource]>,
        resumable: bool,
        scopes: &Scopes,
    ) -> Decided {
        let mut record = self.genuine(grant, scopes)?;
        self.note_request(&record, None);
        if !record.state.is_current() || (resumable && record.state == State::Lapsed) {
            return done(record);
        }
        if resumable {
            (record.state, record.expires_at_ms) =
                (State::Lapsed, record.expires_at_ms.min(self.now));
            self.event(EventKind::Release, &record).outcome = Some("resumable".into());
            self.free(record.token);
            return self.save(record);
        }
        let Some(only) = only else { return done(self.finish(record, Ending::Released)) };
        let is_part = |name: &&Resource| {
            record.resources.iter().any(|held| held.covers(name) && held != *name)
        };
        if let Some(resource) = only.iter().find(is_part) {
            return Err(Outcome::NotWhole { resource: resource.clone() });
        }
        let (given_up, kept): (Vec<Resource>, Vec<Resource>) = record
            .resources
            .iter()
            .cloned()
            .partition(|held| only.iter().any(|name| name.covers(held)));
        if given_up.is_empty() {
            return done(record);
        } else if kept.is_empty() {
            return done(self.finish(record, Ending::Released));
        }
        self.journal.add(self.now, EventKind::Release, &record, &given_up).outcome =
            Some("partial".into());
        record.resources = kept;
        self.free(record.token);
        self.save(record)
    }

    fn revoke(&mut self, token: Token, reason: &str, scopes: &Scopes) -> Decided {
        let record = self.reachable(self.grants.get(token), token, scopes)?;
        if !record.state.is_current() {
            return done(record);
        }
        self.must_sync_events = true;
        done(self.finish(record, Ending::Revoked { reason: reason.to_owned() }))
    }

    fn abandon(&mut self, token: Token) -> Decided {
        let record = current(self.reachable(self.grants.get(token), token, &Scopes::default())?)?;
        // Its waiter may come back with the same request id, and should then wait afresh.
        done(self.finish(Record { request_key: None, ..record }, Ending::Released))
    }

    fn recover(&mut self, floor: u64) -> Outcome {
        self.grants.clear();
        (self.counter, self.freed) = (self.counter.max(floor), None);
        (self.recovered, self.must_sync_events) = (Some((self.now, self.counter)), true);
        self.journal.add_bare(self.now, EventKind::Recover).reason = Some(RECOVERED.into());
        Outcome::Nothing
    }

    fn leases(&self, page: &Page, scopes: &Scopes) -> Outcome {
        const FIXED_BYTES: usize = 256;
        let tokens = self.grants.current.range(page.after.unwrap_or(0).saturating_add(1)..);
        let entries =
            tokens.filter_map(|token| self.grants.get(Token::new(*token)?)).map(|record| {
                let names: usize =
                    record.resources.iter().map(|resource| resource.as_str().len()).sum();
                (record.token.get(), FIXED_BYTES + names, record)
            });
        let (records, next) = page.fill(scopes, entries, |record| Some(&record.scope), |_| false);
        Outcome::Leases { records: records.into_iter().cloned().collect(), next }
    }

    fn save(&mut self, record: Record) -> Decided {
        self.must_sync = true;
        self.grants.put(record.clone());
        done(record)
    }

    fn finish(&mut self, mut record: Record, ending: Ending) -> Record {
        let (kind, state) = match ending {
            Ending::Released => (EventKind::Release, State::Ended),
            Ending::Revoked { .. } => (EventKind::Revoke, State::Ended),
            Ending::Superseded { .. } | Ending::Outranked { .. } => {
                (EventKind::Supersede, State::Superseded)
            }
        };
        let (now, winning_token) = (self.now, winner(&ending));
        (record.state, record.finished_at_ms, record.ending) =
            (state, Some(now), Some(Box::new(ending)));
        let event = self.event(kind, &record);
        (event.held_ms, event.winning_token) =
            (Some(now.ms_since(record.granted_at_ms)), winning_token);
        match record.ending.as_deref() {
            Some(Ending::Released) => event.outcome = Some("ended".into()),
            Some(Ending::Revoked { reason }) => event.reason = Some(reason.clone()),
            _ if record.was_lost_in_silence() => {
                event.silent_ms = Some(now.ms_since(record.renewed_at_ms))
            }
            _ => {}
        }
        self.cases.note_end(&record, now);
        self.free(record.token);
        self.must_sync = true;
        self.grants.put(record.clone());
        record
    }

    fn event(&mut self, kind: EventKind, record: &Record) -> &mut Event {
        self.journal.add(self.now, kind, record, &record.resources)
    }

    fn free(&mut self, token: Token) {
        if let Some(freed) = &mut self.freed {
            freed.push(token);
        }
    }
}

fn current(record: Record) -> Result<Record, Outcome> {
    if record.state.is_current() {
        Ok(record)
    } else {
        Err(Outcome::Finished { record: Box::new(record) })
    }
}

fn winner(ending: &Ending) -> Option<Token> {
    match ending {
        Ending::Superseded { winning_token, .. } | Ending::Outranked { winning_token, .. } => {
            Some(*winning_token)
        }
        Ending::Released | Ending::Revoked { .. } => None,
    }
}
