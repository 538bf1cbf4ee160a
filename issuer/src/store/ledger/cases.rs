//! The incidents in memory. They are bounded by themselves, so that no number of events or grants
//! pushes one out.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use fence_common::limits::{REFUSALS_PER_INCIDENT, SAME_REFUSAL_MS};
use fence_common::wire::RefusedWrite;
use fence_common::{Timestamp, Token};

use crate::keys::Scopes;
use crate::store::bounds::first_few;
use crate::store::{Bounds, Case, Outcome, Page, Record};

#[derive(Debug, Default)]
struct Group {
    ids: BTreeSet<u64>,
    bytes: usize,
}

#[derive(Debug)]
pub struct Cases {
    bounds: Bounds,
    /// With its size.
    by_id: BTreeMap<u64, (Box<Case>, usize)>,
    ids: HashMap<Token, u64>,
    groups: HashMap<String, Group>,
    bytes: usize,
    last_id: u64,
    /// What has changed since the store last saved.
    pub dirty: BTreeSet<Token>,
}

impl Cases {
    pub fn new(bounds: Bounds) -> Self {
        let (by_id, ids, groups, dirty) = Default::default();
        Self { bounds, by_id, ids, groups, bytes: 0, last_id: 0, dirty }
    }

    pub fn get(&self, token: Token) -> Option<&Case> {
        Some(&self.by_id.get(self.ids.get(&token)?)?.0)
    }

    /// Opens a case if the grant's end calls for one, and brings an open one up to date.
    pub fn note_end(&mut self, record: &Record, now: Timestamp) {
        if record.ended_badly() || self.get(record.token).is_some() {
            let case = self.draft(record, now);
            if record.ended_badly() { self.publish(case, now) } else { self.put(case) }
        }
    }

    /// The holder has asked about its grant, and `write` is what was refused, if anything.
    /// Returns whether that was news.
    pub fn note_request(
        &mut self,
        record: &Record,
        write: Option<RefusedWrite>,
        now: Timestamp,
    ) -> bool {
        if write.is_none() && !record.ended_badly() {
            return false;
        }
        let mut case = self.draft(record, now);
        let is_back = record.ended_badly() && case.back_at_ms.is_none();
        if is_back {
            case.back_at_ms = Some(now);
        }
        let is_repeat =
            |write: &RefusedWrite| case.refused.last().is_some_and(|last| repeats(last, write));
        match write.filter(|write| !is_repeat(write)) {
            Some(write) => {
                case.refused_count += 1;
                if case.refused.len() < REFUSALS_PER_INCIDENT {
                    case.refused.push(write);
                }
            }
            None if is_back => {}
            None => return false,
        }
        self.publish(case, now);
        true
    }

    pub fn page(&self, page: &Page, scopes: &Scopes) -> Outcome {
        let older = self.by_id.range(..page.before.unwrap_or(u64::MAX)).rev();
        let entries = older.map(|(id, (case, size))| (*id, *size, case.as_ref()));
        let (cases, next) = page.fill(scopes, entries, |case| Some(&case.grant.scope), |_| false);
        Outcome::Incidents { cases: cases.into_iter().cloned().collect(), next }
    }

    /// The case of `record` as it stands, or a new one.
    fn draft(&self, record: &Record, now: Timestamp) -> Case {
        let grant = Record { resources: first_few(&record.resources).to_vec(), ..record.clone() };
        match self.get(record.token) {
            Some(case) => Case { grant, ..case.clone() },
            None => Case {
                id: 0,
                at_ms: now,
                grant,
                back_at_ms: None,
                refused: Vec::new(),
                refused_count: 0,
            },
        }
    }

    fn publish(&mut self, case: Case, now: Timestamp) {
        self.put(Case { id: self.last_id + 1, at_ms: now, ..case });
    }

    /// Adds a case, or replaces the one with its token, and forgets the oldest that no longer fit.
    pub fn put(&mut self, case: Case) {
        let (token, name) = (case.grant.token, case.group());
        let most = match case.grant.key_id {
            Some(_) => self.bounds.share().incident_bytes,
            None => self.bounds.incident_bytes / 2,
        };
        if let Some(old) = self.ids.get(&token) {
            self.forget(*old);
        }
        let size = serde_json::to_vec(&case).map_or(0, |json| json.len());
        let group = self.groups.entry(name.clone()).or_default();
        group.ids.insert(case.id);
        group.bytes += size;
        self.bytes += size;
        self.last_id = self.last_id.max(case.id);
        self.ids.insert(token, case.id);
        self.dirty.insert(token);
        self.by_id.insert(case.id, (Box::new(case), size));
        while let Some(oldest) = self.one_too_many(&name, most) {
            self.forget(oldest);
        }
    }

    fn one_too_many(&self, group: &str, most: usize) -> Option<u64> {
        match self.groups.get(group) {
            Some(group) if group.bytes > most => group.ids.first().copied(),
            _ if self.bytes > self.bounds.incident_bytes => self.by_id.keys().next().copied(),
            _ => None,
        }
    }

    fn forget(&mut self, id: u64) {
        let Some((case, size)) = self.by_id.remove(&id) else { return };
        if let Some(group) = self.groups.get_mut(&case.group()) {
            group.ids.remove(&id);
            group.bytes -= size;
        }
        self.bytes -= size;
        self.ids.remove(&case.grant.token);
        self.dirty.insert(case.grant.token);
    }
}

/// The hook and `git fence` may both report one refusal.
fn repeats(last: &RefusedWrite, write: &RefusedWrite) -> bool {
    let (Some(earlier), Some(push)) = (&last.push, &write.push) else { return false };
    push.refused.is_some()
        && write.at_ms.ms_since(last.at_ms) < SAME_REFUSAL_MS
        && push.commits.first().is_some_and(|change| earlier.commits.contains(change))
}
