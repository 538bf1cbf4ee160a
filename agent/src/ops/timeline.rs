//! Tells the issuer's incidents for a resource or a holder, and then lines up its events.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fence_common::client::Client;
use fence_common::limits::{SAME_REFUSAL_MS, SHOWN_ENTRIES};
use fence_common::text::{counted, listed, quoted};
use fence_common::time::{measured, millis, spoken};
use fence_common::wire::{Event, EventKind, Incident, PushFacts};
use fence_common::{Code, Holder, Refusal, Resource, Scope, Timestamp, Token};
use serde_json::json;

use super::report::Report;
use crate::session::Session;
use crate::session::config::Config;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "With --holder, only that holder's grants and those that took over from them."
)]
pub struct Args {
    /// Only the grants that overlap this
    resource: Option<String>,
    /// How far back to go
    #[arg(long, default_value = "24h", value_parser = humantime::parse_duration)]
    since: Duration,
}

pub fn run(session: &Session, args: &Args, holder: Option<&str>) -> anyhow::Result<Report> {
    let config = Config::read(&session.tree, None)?;
    let (client, scope) = (config.issuer()?.client(session.deadline)?, config.scope()?);
    let resource = args.resource.as_deref().map(|name| session.resource(name)).transpose()?;
    let filter = Filter { resource, holder, since_ms: millis(args.since) };
    let incidents = read_incidents(&client, &scope, &filter)?;
    let events = filter.pick(read_events(&client, &scope, filter.since_ms)?);
    let silences = silences(&events, &incidents);
    let mut text: Vec<String> = Vec::new();
    let earlier = incidents.len().saturating_sub(SHOWN_ENTRIES);
    if earlier > 0 {
        text.push(format!(
            "Left out: {}, which --json has.",
            counted(earlier, "earlier incident", "earlier incidents")
        ));
    }
    for incident in &incidents[earlier..] {
        text.push(format!("Incident {}: {}.", incident.token, incident.title));
        text.extend(incident.story.iter().map(|sentence| format!("  {sentence}")));
        text.push(String::new());
    }
    if !events.is_empty() {
        text.extend(lines(&events, &silences));
    } else if incidents.is_empty() {
        text.push(format!("Nothing in {scope} in the last {}.", spoken(filter.since_ms)));
    } else {
        text.push("The issuer has no other events of it.".into());
    }
    let silences: Vec<Silence> = silences.into_values().collect();
    Ok(Report::new(json!({"incidents": incidents, "events": events, "silences": silences}), text))
}

struct Filter<'a> {
    resource: Option<Resource>,
    holder: Option<&'a str>,
    since_ms: u64,
}

impl Filter<'_> {
    fn matches(&self, holder: Option<&Holder>, resources: &[Resource]) -> bool {
        self.resource
            .as_ref()
            .is_none_or(|wanted| resources.iter().any(|held| held.overlaps(wanted)))
            && self
                .holder
                .is_none_or(|wanted| holder.is_some_and(|holder| holder.as_str() == wanted))
    }

    fn wants(&self, incident: &Incident) -> bool {
        let written = incident.refused.iter().flat_map(|write| &write.resources);
        let resources: Vec<Resource> = incident.resources.iter().chain(written).cloned().collect();
        let winner = incident.end.as_ref().and_then(|end| end.holder.as_ref());
        self.matches(Some(&incident.holder), &resources) || self.matches(winner, &resources)
    }

    /// All the events of each grant that matches or that took over, and any later recovery.
    fn pick(&self, mut events: Vec<Event>) -> Vec<Event> {
        let matching =
            events.iter().filter(|event| self.matches(event.holder.as_ref(), &event.resources));
        let tokens: BTreeSet<Token> =
            matching.flat_map(|event| [event.token, event.winning_token]).flatten().collect();
        events.retain(|event| event.token.is_none_or(|token| tokens.contains(&token)));
        events.into_iter().skip_while(|event| event.token.is_none()).collect()
    }
}

/// Oldest first. An issuer that is too old to keep incidents has none.
fn read_incidents(
    client: &Client,
    scope: &Scope,
    filter: &Filter<'_>,
) -> Result<Vec<Incident>, Refusal> {
    let (mut incidents, mut before): (Vec<Incident>, Option<u64>) =
        (Vec::new(), Some(Token::MAX.get()));
    while let Some(cursor) = before {
        let page = match client.incidents(Some(scope), Some(cursor)) {
            Err(refusal) if refusal.code == Code::Invalid => break,
            page => page?,
        };
        let is_recent =
            |incident: &&Incident| page.now_ms.ms_since(incident.at_ms) <= filter.since_ms;
        before = page.next.filter(|next| {
            *next < cursor && page.incidents.last().is_none_or(|last| is_recent(&last))
        });
        incidents.extend(
            page.incidents
                .iter()
                .filter(is_recent)
                .filter(|incident| filter.wants(incident))
                .cloned(),
        );
    }
    incidents.reverse();
    Ok(incidents)
}

/// Oldest first.
fn read_events(client: &Client, scope: &Scope, since_ms: u64) -> Result<Vec<Event>, Refusal> {
    let (mut events, mut before): (Vec<Event>, Option<u64>) = (Vec::new(), Some(Token::MAX.get()));
    while let Some(cursor) = before {
        let page = client.events_before(Some(scope), cursor)?;
        let is_recent = |event: &Event| page.now_ms.ms_since(event.at_ms) <= since_ms;
        before =
            page.next.filter(|next| *next < cursor && page.events.last().is_none_or(is_recent));
        events.extend(page.events.iter().filter(|event| is_recent(event)).cloned());
    }
    events.reverse();
    Ok(events)
}

#[derive(serde::Serialize)]
struct Silence {
    token: Token,
    from_ms: Timestamp,
    to_ms: Timestamp,
}

/// Each time that a holder let its lease lapse and came back, by the id of its first event after that.
/// A silence starts at the last renewal. If it cost the grant, its incident says when it ended.
fn silences(events: &[Event], incidents: &[Incident]) -> BTreeMap<u64, Silence> {
    let mut renewed: BTreeMap<Token, Timestamp> = BTreeMap::new();
    let mut silent: BTreeMap<Token, Timestamp> = BTreeMap::new();
    let mut found: BTreeMap<u64, Silence> = BTreeMap::new();
    for event in events.iter().filter(|event| event.holder.is_some()) {
        let Some(token) = event.token else { continue };
        let is_back = match (event.kind, event.outcome.as_deref()) {
            (EventKind::Check, outcome) => outcome != Some("ok"),
            (EventKind::Release, outcome) => outcome != Some("partial"),
            (kind, _) => kind == EventKind::Resume,
        };
        if is_back && let Some(from_ms) = silent.remove(&token) {
            let incident = incidents.iter().find(|incident| incident.token == token);
            let told = incident.and_then(|incident| incident.silence.as_ref());
            let (from_ms, to_ms) = match told.filter(|_| event.kind == EventKind::Check) {
                Some(told) => (told.from_ms, told.back_at_ms.unwrap_or(event.at_ms)),
                None => (
                    event
                        .gap_ms
                        .map_or(from_ms, |gap| Timestamp(event.at_ms.0.saturating_sub(gap))),
                    event.at_ms,
                ),
            };
            found.insert(event.id, Silence { token, from_ms, to_ms });
        }
        match event.kind {
            EventKind::Grant | EventKind::Renew | EventKind::Resume => {
                renewed.insert(token, event.at_ms)
            }
            EventKind::Lapse => silent.insert(token, *renewed.get(&token).unwrap_or(&event.at_ms)),
            _ => None,
        };
    }
    found
}

fn lines(events: &[Event], silences: &BTreeMap<u64, Silence>) -> Vec<String> {
    let overruled = overruled(events);
    let holder_of = |event: &Event| {
        event.holder.as_ref().map_or("(no such grant)".to_owned(), ToString::to_string)
    };
    let width = events.iter().map(|event| holder_of(event).chars().count()).max().unwrap_or(0);
    let mut renewals: BTreeMap<Option<Token>, usize> = BTreeMap::new();
    let mut lines: Vec<String> = Vec::new();
    for event in events {
        let row = |what: &str| {
            format!(
                "{}  {:<width$}  {}  {what}",
                event.at_ms,
                holder_of(event),
                event.token.map_or(0, Token::get)
            )
        };
        if let Some(silence) = silences.get(&event.id) {
            lines.push(row(&format!(
                "!! back after {} of silence",
                measured(silence.to_ms.ms_since(silence.from_ms))
            )));
        }
        let names = listed(&event.resources, 3);
        let what = match (event.kind, event.outcome.as_deref()) {
            (EventKind::Renew, _) => {
                *renewals.entry(event.token).or_default() += 1;
                continue;
            }
            (EventKind::Check, _) if overruled.contains(&event.id) => continue,
            (EventKind::Check, _) => match describe_check(event) {
                Some(what) => what,
                None => continue,
            },
            (EventKind::Grant, _) => {
                format!("is granted {names}, for {}", spoken(event.ttl_ms.unwrap_or(0)))
            }
            (EventKind::Lapse, _) => {
                let count = renewals.get(&event.token).copied().unwrap_or(0);
                format!(
                    "!! has gone silent: the lease lapses, after {}",
                    counted(count, "renewal", "renewals")
                )
            }
            (EventKind::Resume, _) => "resumes".into(),
            (EventKind::Release, Some("resumable")) => "pauses".into(),
            (EventKind::Release, _) => format!("releases {names}"),
            (EventKind::Supersede, _) => {
                format!("is superseded by {}", event.winning_token.map_or(0, Token::get))
            }
            (EventKind::Revoke, _) => {
                format!("is revoked: {}", quoted(event.reason.as_deref().unwrap_or_default()))
            }
            (EventKind::Recover, _) => {
                let reason = event.reason.as_deref().unwrap_or_default();
                lines.push(format!("{}  !! every grant ends, because {reason}", event.at_ms));
                continue;
            }
            (EventKind::Unknown, _) => continue,
        };
        lines.push(row(&what));
    }
    lines
}

/// The code with which whoever sent a check refuses its write.
fn reported(event: &Event) -> Option<Code> {
    event.push.as_ref()?.refused
}

fn refusal_of(check: &Event) -> Option<Code> {
    if check.outcome.as_deref() == Some("ok") { reported(check) } else { Some(Code::Fenced) }
}

/// One push may be checked by `git fence`, then by the hook, and then be reported as refused. Only
/// the last word on it counts, and these are the ids of the others. The status page does the same.
fn overruled(events: &[Event]) -> BTreeSet<u64> {
    let mut later: BTreeMap<(Option<Token>, String), &Event> = BTreeMap::new();
    let mut ids: BTreeSet<u64> = BTreeSet::new();
    for check in events.iter().rev().filter(|event| event.kind == EventKind::Check) {
        let commits = check.push.as_ref().map_or(&[][..], |push| &push.commits);
        let subjects: Vec<String> = match commits {
            [] => vec![json!(check.resources).to_string()],
            _ => commits.iter().map(|change| json!(change).to_string()).collect(),
        };
        if let Some(next) = later.get(&(check.token, subjects[0].clone())) {
            let is_reported = reported(next).is_some();
            let is_overruled = match refusal_of(check) {
                Some(_) => is_reported && next.at_ms.ms_since(check.at_ms) < SAME_REFUSAL_MS,
                None => is_reported || !commits.is_empty(),
            };
            if is_overruled {
                ids.insert(check.id);
            }
        }
        later.extend(subjects.into_iter().map(|subject| ((check.token, subject), check)));
    }
    ids
}

/// `None` for a check that only asked, and was told that all is well.
fn describe_check(event: &Event) -> Option<String> {
    let names = listed(&event.resources, 3);
    let details = event.push.as_ref().map(describe_push).unwrap_or_default();
    Some(match refusal_of(event) {
        None if names.is_empty() && details.is_empty() => return None,
        None if names.is_empty() => format!("pushes{details}"),
        None => format!("writes {names}{details}"),
        Some(code) if names.is_empty() => format!("!! is told {code}{details}"),
        Some(code) => format!("!! {code} writing {names}{details}"),
    })
}

/// Like ` (x from 0a1b to 2c3d; discards 0a1b)`, or nothing.
fn describe_push(push: &PushFacts) -> String {
    let text = push.describe();
    if text.is_empty() { text } else { format!(" ({text})") }
}
