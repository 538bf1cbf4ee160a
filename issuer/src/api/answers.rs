//! From a store's outcome to what the caller reads.

use fence_common::refusal::Facts;
use fence_common::text::quoted;
use fence_common::time::spoken;
use fence_common::wire::{EventsPage, Grant, IncidentsPage, LeasesPage, Waiter};
use fence_common::{Code, Refusal, Resource, Timestamp, Token};

use super::task::{Search, Secret, Task};
use super::{incidents, secrets};
use crate::edge::Answer;
use crate::store::{Case, Ending, Limit, Op, Outcome, Record, Reset};

const HOW_TO_WAIT: &str =
    "Do not write to it. Acquire again with `wait_ms` to wait your turn, or do other work.";

/// What every answer of one round shares.
#[derive(Clone, Copy)]
pub struct Moment {
    pub now: Timestamp,
    pub store_id: u64,
}

/// `waiting` is only for a page of leases.
pub fn answer(outcome: Outcome, task: &Task, moment: Moment, waiting: Vec<Waiter>) -> Answer {
    let Moment { now, store_id } = moment;
    let is_report =
        matches!(&task.command.op, Op::Check { grant, .. } if grant.proof_hash.is_none());
    let refusal = match outcome {
        // No proof was shown, so the answer must not read as a verdict on the grant.
        Outcome::Done { .. } | Outcome::Finished { .. } | Outcome::Unknown { .. } if is_report => {
            return noted();
        }
        Outcome::Done { record } => {
            let proof = match &task.secret {
                Secret::None => return Answer::json(&record.into_lease(now)),
                Secret::Presented(proof) => proof.clone(),
                Secret::Seed(seed) => secrets::proof(seed, &record.salt),
            };
            return Answer::json(&Grant::new(record.into_lease(now), proof));
        }
        Outcome::Leases { records, next } => {
            let leases = records.into_iter().map(|record| record.into_lease(now)).collect();
            return Answer::json(&LeasesPage {
                leases,
                waiting,
                next,
                now_ms: now,
                store_id: Some(store_id),
            });
        }
        Outcome::Events { events, next } => {
            return Answer::json(&EventsPage { events, next, now_ms: now });
        }
        Outcome::Incidents { cases, next } => {
            return Answer::json(&incidents_page(cases, next, task.search.as_ref(), now));
        }
        Outcome::Nothing => return noted(),
        Outcome::Held { record, resource } => held(&record, resource, now),
        Outcome::Finished { record } => finished(&record),
        Outcome::Unknown { token, reset: Some(Reset { at_ms, reason }) } => fenced(
            token,
            None,
            format!(
                "token {token} is not a current grant: every grant ended at {at_ms}, \
                 because {reason}"
            ),
        ),
        Outcome::Unknown { token, reset: None } => fenced(
            token,
            None,
            format!(
                "token {token} is not a current grant: the issuer knows none with that number \
                 and proof"
            ),
        ),
        Outcome::OutOfScope => {
            Refusal::new(Code::Denied, "this key is not for the scope of that grant")
        }
        Outcome::RequestDiffers => Refusal::invalid(
            "request_id",
            "it was used for a different request; make a new one for each",
        ),
        Outcome::NotWider => Refusal::invalid(
            "replaces",
            "the new grant must be in the same scope and cover all that the old one holds",
        ),
        Outcome::NotWhole { resource } => Refusal::invalid(
            "resources",
            format!("{resource} is only part of a resource in the grant; release that as a whole"),
        ),
        Outcome::NotRepeated => Refusal::unavailable("it was not this request's turn"),
        Outcome::Full { limit } => full(limit),
    };
    Answer::refusal(refusal)
}

fn noted() -> Answer {
    Answer::json(&serde_json::json!({"status": "ok"}))
}

fn incidents_page(
    mut cases: Vec<Case>,
    mut next: Option<u64>,
    search: Option<&Search>,
    now: Timestamp,
) -> IncidentsPage {
    if let Some(Search { text, only_refused, limit }) = search {
        cases.retain(|case| {
            (case.refused_count > 0 || !only_refused) && incidents::mentions(case, text)
        });
        if cases.len() > *limit {
            cases.truncate(*limit);
            next = cases.last().map(|case| case.id);
        }
    }
    IncidentsPage {
        incidents: cases.into_iter().map(incidents::explain).collect(),
        next,
        now_ms: now,
    }
}

fn full(limit: Limit) -> Refusal {
    const MORE_MEMORY: &str = "Release some or let them lapse, or ask an admin to raise --memory.";
    const FEWER: &str = "Grants must be released or lapse first.";
    let mebibytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
    let (cause, remedy) = match limit {
        Limit::Live(most) => (format!("the issuer is at its limit of {most} live grants"), FEWER),
        Limit::LiveOfKey(most) => {
            (format!("this key is at its limit of {most} live grants"), FEWER)
        }
        Limit::Bytes(most) => (
            format!("the issuer is at its limit of {} MiB for live grants", mebibytes(most)),
            MORE_MEMORY,
        ),
        Limit::BytesOfKey(most) => (
            format!("this key is at its limit of {} MiB for live grants", mebibytes(most)),
            MORE_MEMORY,
        ),
        Limit::Tokens => (
            "the issuer has given out its highest token".to_owned(),
            "An admin must start a new store, and reset every mark.",
        ),
        Limit::RedisMemory => (
            "Redis is at its maxmemory limit, so nothing more is granted".to_owned(),
            "An admin must raise maxmemory, or free memory in Redis.",
        ),
    };
    Refusal::unavailable(cause).with_remedy(remedy)
}

/// Adds to HELD why an acquire that asked to wait did not.
pub fn could_not_wait(mut held: Refusal, limit: &str) -> Refusal {
    held.cause += &format!(", and this acquire could not wait: {limit}");
    held.with_remedy("Do not write to it. Try again later, or do other work.")
}

pub fn held(record: &Record, resource: Resource, now: Timestamp) -> Refusal {
    let left = record.expires_at_ms.ms_since(now);
    let cause = format!(
        "{} is held by {} for another {}",
        resource.in_a_sentence(),
        record.holder.quoted(),
        spoken(left)
    );
    let facts = Facts {
        resource: Some(resource),
        holder: Some(record.holder.clone()),
        ttl_ms: Some(left),
        ..Facts::default()
    };
    Refusal::new(Code::Held, cause).with_remedy(HOW_TO_WAIT).with_facts(facts)
}

/// Free for the moment, but promised to someone who asked first.
pub fn behind(waiter: Waiter) -> Refusal {
    let names: Vec<String> = waiter.resources.iter().map(Resource::in_a_sentence).collect();
    let names = fence_common::text::listed(&names, 3);
    let cause = format!(
        "{} is ahead of you, and has waited {} for {names}",
        waiter.holder.quoted(),
        spoken(waiter.waited_ms)
    );
    let facts = Facts { holder: Some(waiter.holder), ..Facts::default() };
    Refusal::new(Code::Held, cause).with_remedy(HOW_TO_WAIT).with_facts(facts)
}

fn finished(record: &Record) -> Refusal {
    let (token, at) = (record.token, record.finished_at_ms.unwrap_or_default());
    let how = match record.ending.as_deref() {
        Some(Ending::Superseded { resource, winning_token, holder, .. }) => {
            return Refusal::overtaken(resource, token, *winning_token, Some(holder), at);
        }
        Some(Ending::Outranked { resource, winning_token }) => {
            let name = resource.in_a_sentence();
            let cause = format!(
                "your token {token} is stale: {name} has been written \
                 under token {winning_token}"
            );
            let mut refusal = fenced(token, Some(resource), cause);
            refusal.facts.winning_token = Some(*winning_token);
            return refusal;
        }
        Some(Ending::Revoked { reason }) => format!("was revoked at {at} ({})", quoted(reason)),
        Some(Ending::Released) | None => format!("was released at {at}"),
    };
    let names = fence_common::text::listed(&record.resources, 3);
    fenced(
        token,
        record.resources.first(),
        format!("your token {token} is stale: its grant of {names} {how}"),
    )
}

fn fenced(token: Token, resource: Option<&Resource>, cause: String) -> Refusal {
    Refusal::new(Code::Fenced, cause).with_facts(Facts {
        token: Some(token),
        resource: resource.cloned(),
        ..Facts::default()
    })
}
