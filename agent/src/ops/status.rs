//! Asks the issuer what this holder has, and renews it.

use std::time::Duration;

use fence_common::client::Client;
use fence_common::limits::SHOWN_ENTRIES;
use fence_common::text::listed;
use fence_common::time::millis;
use fence_common::wire::{Lease, State};
use fence_common::{Refusal, Resource, Scope, Timestamp};
use serde_json::json;

use super::report::Report;
use crate::review::record::Record;
use crate::session::Session;

/// Pages of other people's grants to look through. They are only for information.
const PAGES: usize = 10;

/// Absolute times only: whoever reads this may be reading it much later.
pub fn describe(lease: &Lease) -> String {
    let Lease { token, holder, expires_at_ms, .. } = lease;
    let time = match lease.state {
        State::Live => format!("live until {expires_at_ms}"),
        _ => format!("lapsed at {expires_at_ms}, and anyone may take it"),
    };
    format!("{} holds {} with token {token}, {time}", holder.quoted(), listed(&lease.resources, 8))
}

pub fn others_holding(
    client: &Client,
    scope: &Scope,
    resource: Option<&Resource>,
) -> Result<Vec<Lease>, Refusal> {
    let (mut found, mut after): (Vec<Lease>, Option<u64>) = Default::default();
    for _ in 0..PAGES {
        let page = client.leases(Some(scope), after)?;
        let overlaps = |lease: &Lease| {
            resource.is_none_or(|wanted| lease.resources.iter().any(|held| held.overlaps(wanted)))
        };
        found.extend(page.leases.into_iter().filter(overlaps));
        after = page.next;
        if after.is_none() || found.len() >= SHOWN_ENTRIES {
            break;
        }
    }
    found.truncate(SHOWN_ENTRIES);
    Ok(found)
}

pub fn run(session: &Session) -> anyhow::Result<Report> {
    let mut report = grants(session)?;
    let paths = Record::of(&session.tree)?.paths();
    if !paths.is_empty() {
        report.lines.push(format!(
            "Others have changed {} since your work there began. `git fence reviewed` shows how.",
            listed(&paths, 8)
        ));
    }
    report.json["unreviewed"] = json!(paths);
    Ok(report)
}

fn grants(session: &Session) -> anyhow::Result<Report> {
    let now = Timestamp::now();
    let Some(held) = session.unfenced()? else {
        let line = format!("At {now}, \"{}\" holds no grant in this work tree.", session.holder);
        return Ok(Report::new(
            json!({"holder": session.holder, "grant": null, "others": []}),
            vec![line],
        ));
    };
    let lease = session.check(&held, &[])?;
    let mut others = others_holding(&session.client(&held)?, &held.scope, None)?;
    others.retain(|other| other.token != lease.token);
    let mut lines = vec![format!("At {now}, by the issuer: {}.", describe(&lease))];
    lines
        .extend(others.iter().map(|other| format!("Also in {}: {}.", held.scope, describe(other))));
    Ok(Report::new(json!({"holder": session.holder, "grant": lease, "others": others}), lines))
}

pub fn renew(session: &Session, ttl: Option<Duration>) -> anyhow::Result<Report> {
    let lease = session.renew(&session.grant()?, ttl.map(millis))?;
    if let Some(ttl) = ttl {
        session.store.update(|holding| {
            holding.grant.iter_mut().for_each(|held| held.ttl_ms = millis(ttl))
        })?;
    }
    Ok(Report::new(json!({"grant": lease}), vec![format!("{}.", describe(&lease))]))
}
