//! Lines up the issuer's events for a resource or a holder.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use fence_common::text::{counted, listed};
use fence_common::time::{millis, spoken};
use fence_common::wire::{Event, EventKind, PushFacts, RefChange};
use fence_common::{Code, Timestamp, Token};
use serde_json::json;

use super::report::Report;
use crate::git::{short_id, short_name};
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
    let (mut events, mut before): (Vec<Event>, Option<u64>) = (Vec::new(), Some(Token::MAX.get()));
    while let Some(cursor) = before {
        let page = client.events_before(Some(&scope), cursor)?;
        let is_recent = |event: &Event| page.now_ms.ms_since(event.at_ms) <= millis(args.since);
        before =
            page.next.filter(|next| *next < cursor && page.events.last().is_none_or(is_recent));
        events.extend(page.events.iter().filter(|event| is_recent(event)).cloned());
    }
    events.reverse();
    let is_wanted = |event: &&Event| {
        resource
            .as_ref()
            .is_none_or(|wanted| event.resources.iter().any(|held| held.overlaps(wanted)))
            && holder.is_none_or(|wanted| {
                event.holder.as_ref().is_some_and(|holder| holder.as_str() == wanted)
            })
    };
    let tokens: BTreeSet<Token> = events
        .iter()
        .filter(is_wanted)
        .flat_map(|event| [event.token, event.winning_token])
        .flatten()
        .collect();
    events.retain(|event| event.token.is_some_and(|token| tokens.contains(&token)));
    let lines = if events.is_empty() {
        vec![format!("Nothing in {scope} in the last {}.", spoken(millis(args.since)))]
    } else {
        lines(&events)
    };
    Ok(Report::new(
        json!({"events": events, "silences": silences(&events).values().collect::<Vec<_>>()}),
        lines,
    ))
}

#[derive(serde::Serialize)]
struct Silence {
    token: Token,
    from_ms: Timestamp,
    to_ms: Timestamp,
}

/// By the id of the event that broke it: each time that a holder let its lease lapse and came back.
fn silences(events: &[Event]) -> BTreeMap<u64, Silence> {
    let mut last: BTreeMap<Token, (Timestamp, bool)> = BTreeMap::new();
    let mut found: BTreeMap<u64, Silence> = BTreeMap::new();
    for (event, token) in events
        .iter()
        .filter(|event| event.holder.is_some())
        .filter_map(|event| Some((event, event.token?)))
    {
        match event.kind {
            EventKind::Lapse => last.entry(token).or_insert((event.at_ms, true)).1 = true,
            EventKind::Supersede | EventKind::Revoke => {}
            _ => {
                if let Some((from_ms, true)) = last.insert(token, (event.at_ms, false)) {
                    found.insert(event.id, Silence { token, from_ms, to_ms: event.at_ms });
                }
            }
        }
    }
    found
}

fn lines(events: &[Event]) -> Vec<String> {
    let silences = silences(events);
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
                spoken(silence.to_ms.ms_since(silence.from_ms))
            )));
        }
        let names = listed(&event.resources, 3);
        let what = match (event.kind, event.outcome.as_deref()) {
            (EventKind::Renew, _) => {
                *renewals.entry(event.token).or_default() += 1;
                continue;
            }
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
                format!("is revoked: {}", event.reason.as_deref().unwrap_or_default())
            }
            (EventKind::Recover | EventKind::Unknown, _) => continue,
        };
        lines.push(row(&what));
    }
    lines
}

/// `None` for a check that only asked, and was told that all is well.
fn describe_check(event: &Event) -> Option<String> {
    let names = listed(&event.resources, 3);
    let refused = match event.outcome.as_deref() {
        Some("ok") => event.push.as_ref().and_then(|push| push.refused),
        _ => Some(Code::Fenced),
    };
    let details = event.push.as_ref().map(describe_push).unwrap_or_default();
    Some(match refused {
        None if names.is_empty() && details.is_empty() => return None,
        None if names.is_empty() => format!("pushes{details}"),
        None => format!("writes {names}{details}"),
        Some(code) if names.is_empty() => format!("!! is told {code}{details}"),
        Some(code) => format!("!! {code} writing {names}{details}"),
    })
}

/// Like ` (x from 0a1b to 2c3d; discards 0a1b)`, or nothing.
fn describe_push(push: &PushFacts) -> String {
    let moves = push.commits.iter().map(|RefChange { name, old, new }| {
        let name = short_name(name.as_str());
        match (old.as_deref().map(short_id), new.as_deref().map(short_id)) {
            (Some(old), Some(new)) => format!("{name} from {old} to {new}"),
            (None, Some(new)) => format!("{name} created at {new}"),
            (Some(old), None) => format!("{name} deleted at {old}"),
            (None, None) => format!("{name} deleted"),
        }
    });
    let discards = push.discards.iter().map(|id| format!("discards {}", short_id(id)));
    let parts: Vec<String> = moves.chain(discards).collect();
    if parts.is_empty() { String::new() } else { format!(" ({})", parts.join("; ")) }
}
