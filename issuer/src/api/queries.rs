//! From the query of a page to validated work. Every refusal names the parameter at fault.

use std::ops::RangeInclusive;

use fence_common::limits::{PAGE_DEFAULT, PAGE_MAX, SEARCH_BYTES, TOKEN_MAX};
use fence_common::text::clipped;
use fence_common::{Refusal, Timestamp, Token};

use super::bodies::{NAME_BYTES, within};
use super::task::{Search, Secret, Task};
use crate::store::{Op, Page};

#[derive(Default)]
struct Query {
    page: Page,
    token: Option<Token>,
    text: String,
    only_refused: bool,
}

/// `extras` are the parameters that the route takes besides `scope` and `limit`.
fn parse(query: &str, extras: &[&str]) -> Result<Query, Refusal> {
    let mut parsed =
        Query { page: Page { limit: PAGE_DEFAULT, ..Page::default() }, ..Query::default() };
    let page = &mut parsed.page;
    for (name, value) in form_urlencoded::parse(query.as_bytes()) {
        let number = |range: RangeInclusive<u64>| {
            within(&name, Some(value.parse().unwrap_or(u64::MAX)), range)
        };
        match (name.as_ref(), extras.contains(&name.as_ref())) {
            ("scope", _) if value.is_empty() => {}
            ("scope", _) => {
                page.scope =
                    Some(value.parse().map_err(|problem| Refusal::invalid("scope", problem))?)
            }
            ("limit", _) => {
                page.limit =
                    number(1..=PAGE_MAX as u64)?.map_or(PAGE_DEFAULT, |limit| limit as usize)
            }
            ("after", true) => page.after = number(0..=TOKEN_MAX)?,
            ("before", true) => page.before = number(0..=TOKEN_MAX)?,
            ("until_ms", true) => page.until_ms = number(0..=TOKEN_MAX)?.map(Timestamp),
            ("token", true) => parsed.token = number(1..=TOKEN_MAX)?.and_then(Token::new),
            ("refused", true) => {
                parsed.only_refused = value
                    .parse()
                    .map_err(|_| Refusal::invalid("refused", "it must be true or false"))?;
            }
            ("q", true) if value.len() > SEARCH_BYTES => {
                return Err(Refusal::invalid("q", format!("the limit is {SEARCH_BYTES} bytes")));
            }
            ("q", true) => value.trim().clone_into(&mut parsed.text),
            (other, _) => {
                let problem = format!(
                    "there is no such parameter; expected scope, {} or limit",
                    extras.join(", ")
                );
                return Err(Refusal::invalid(clipped(other, NAME_BYTES), problem));
            }
        }
    }
    Ok(parsed)
}

pub fn leases(query: &str) -> Result<Task, Refusal> {
    Ok(Task::new(Op::Leases(parse(query, &["after"])?.page), Secret::None))
}

pub fn events(query: &str) -> Result<Task, Refusal> {
    let page = parse(query, &["after", "before", "until_ms"])?.page;
    if page.after.is_some() && (page.before.is_some() || page.until_ms.is_some()) {
        let field = if page.before.is_some() { "before" } else { "until_ms" };
        return Err(Refusal::invalid(field, "it pages backwards, so leave `after` out"));
    }
    Ok(Task::new(Op::Events(page), Secret::None))
}

pub fn incidents(query: &str) -> Result<Task, Refusal> {
    let Query { page, token, text, only_refused } =
        parse(query, &["before", "token", "q", "refused"])?;
    if let Some(token) = token {
        return Ok(Task::new(Op::Incident { token }, Secret::None));
    } else if text.is_empty() && !only_refused {
        return Ok(Task::new(Op::Incidents(page), Secret::None));
    }
    let search = Some(Search { text, only_refused, limit: page.limit });
    Ok(Task { search, ..Task::new(Op::Incidents(Page { limit: PAGE_MAX, ..page }), Secret::None) })
}
