//! Where a holder knows a ref to be on the remote.

use std::collections::BTreeMap;

use fence_common::refusal::Facts;
use fence_common::{Code, Refusal, Resource};

use crate::git::remote::Remote;
use crate::git::short_id;
use crate::session::Session;
use crate::session::holding::{Branch, Held, Position};

/// What was recorded of the ref, and then the plain pushes of this work tree's commits that went on
/// from there. An agent that types `git push` once has not been overtaken by anyone.
pub fn known(session: &Session, remote: &Remote<'_>, name: &str) -> anyhow::Result<Branch> {
    let mut known = session.store.read()?.branches.remove(name).unwrap_or_default();
    if known.attempted.is_none()
        && let Some(tip) = remote.pushed_from_here(name, known.recorded.tip.as_deref())
        && remote.heads()?.tips.get(name) == Some(&tip)
    {
        known.recorded.tip = Some(tip);
    }
    Ok(known)
}

/// Where the remote has the ref `now`, if this holder put it there.
pub fn settle(
    held: &Held,
    name: &str,
    known: &Branch,
    now: &BTreeMap<String, String>,
) -> Result<Position, Refusal> {
    let tip = now.get(name).map(String::as_str);
    known.at(tip).ok_or_else(|| {
        let place = |tip: Option<&str>| {
            tip.map_or("absent".to_owned(), |tip| format!("at {}", short_id(tip)))
        };
        let (then, now) = (place(known.recorded.tip.as_deref()), place(tip));
        let cause = format!(
            "{name} was {then} when you read it with token {}, and is now {now}",
            held.token
        );
        let resource = Some(Resource::from_ref(name.as_bytes()));
        Refusal::new(Code::Fenced, cause).with_facts(Facts { resource, ..Facts::default() })
    })
}

/// Tags are not recorded with a grant. One that this holder did not push is someone else's.
pub fn of_tag(known: &Branch, now: Option<&str>) -> Position {
    let id = now.map(str::to_owned);
    known.at(now).unwrap_or(Position { tip: id.clone(), base: id })
}
