//! The rules of a check, and what it adds to the events and to an incident.

use fence_common::wire::{EventKind, Marked, RefusedWrite};
use fence_common::{Code, Token};

use super::journal::list_in;
use super::{Decided, Intent, Ledger, current, done, winner};
use crate::keys::Scopes;
use crate::store::bounds::first_few;
use crate::store::{Ending, Presented, Record};

impl Ledger {
    pub(super) fn check(
        &mut self,
        grant: &Presented,
        floor: Option<u64>,
        marked: Option<&Marked>,
        intent: Intent<'_>,
        scopes: &Scopes,
    ) -> Decided {
        let mut record = self.genuine(grant, scopes)?;
        if let Some(floor) = floor.filter(|floor| *floor > self.counter) {
            (self.counter, self.must_sync) = (floor, true);
        }
        if let (Some(mark), Some(marked)) = (floor.and_then(Token::new), marked)
            && record.state.is_current()
            && !record.token.passes(mark)
            && record.scope == marked.scope
            && record.resources.iter().any(|held| held.covers(&marked.resource))
        {
            record = self.finish(
                record,
                Ending::Outranked { resource: marked.resource.clone(), winning_token: mark },
            );
        }
        if !self.journal.is_hushed(&record) {
            let event = self.journal.add(self.now, EventKind::Check, &record, intent.writes);
            event.outcome = Some(if record.state.is_current() { "ok" } else { "fenced" }.into());
            event.winning_token = record.ending.as_deref().and_then(winner);
            event.push = intent.push.cloned();
        }
        self.note_request(&record, Some(intent));
        done(current(record)?)
    }

    /// After a check of a grant that is forgotten, or never was.
    pub(super) fn note_unknown(
        &mut self,
        grant: &Presented,
        marked: Option<&Marked>,
        intent: Intent<'_>,
        leaves_event: bool,
        scopes: &Scopes,
    ) {
        let of_case = self.cases.get(grant.token).map(|case| case.grant.clone());
        if let Some(record) = of_case
            && grant.fits(&record)
            && !record.state.is_current()
            && scopes.include(Some(&record.scope))
        {
            self.note_request(&record, Some(intent));
        }
        if leaves_event {
            let known = self.grants.get(grant.token).map(|record| record.scope.clone());
            let event = self.journal.add_bare(self.now, EventKind::Check);
            (event.token, event.outcome) = (Some(grant.token), Some("fenced".into()));
            event.scope = known
                .or(marked.map(|marked| marked.scope.clone()))
                .filter(|scope| scopes.include(Some(scope)));
            list_in(event, first_few(intent.writes), intent.writes.len());
            event.push = intent.push.cloned();
        }
    }

    /// Adds to the grant's incident that its holder is back, and the write that is refused, if any.
    pub(super) fn note_request(&mut self, record: &Record, intent: Option<Intent<'_>>) {
        let refused = intent.and_then(|Intent { writes, push }| {
            let code = match record.state.is_current() {
                true => push?.refused?,
                false if writes.is_empty() && push.is_none() => return None,
                false => Code::Fenced,
            };
            let resources = first_few(writes).to_vec();
            Some(RefusedWrite {
                at_ms: self.now,
                code: code.to_string(),
                resources,
                push: push.cloned(),
            })
        });
        self.must_sync_events |= self.cases.note_request(record, refused, self.now);
    }
}
