//! From raw bodies to validated work. Every refusal names the field at fault.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::time::Duration;

use fence_common::advice::segments;
use fence_common::limits::{
    REASON_BYTES, RESOURCES_PER_GRANT, SEGMENTS_PER_GRANT, TTL_DEFAULT_MS, TTL_MAX_MS, TTL_MIN_MS,
    WAIT_MAX_MS, WRITES_PER_CHECK,
};
use fence_common::text::{clipped, is_unprintable};
use fence_common::wire::{self, Credentials};
use fence_common::words::random_hex;
use fence_common::{Proof, Refusal, Resource, Timestamp, Token};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::secrets;
use super::task::{Secret, Task};
use crate::store::{Op, Presented, Wanted, how_many_fit};

/// Shorter than any proof or key, so that one sent in the wrong place is not sent back.
pub const NAME_BYTES: usize = 24;

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    // serde would also take an array, field by field.
    if body.trim_ascii_start().first() != Some(&b'{') {
        return Err(Refusal::invalid("body", "it must be a JSON object"));
    }
    // Tracking the path costs time, so only a request that has failed pays for it.
    serde_json::from_slice(body).or_else(|_| {
        serde_json::from_slice::<serde::de::IgnoredAny>(body)
            .map_err(|error| Refusal::invalid("body", format!("it is not valid JSON: {error}")))?;
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(body))
            .map_err(|error| field_error(&error))
    })
}

fn field_error(error: &serde_path_to_error::Error<serde_json::Error>) -> Refusal {
    let message = error.inner().to_string();
    let message = message.rsplit_once(" at line ").map_or(message.as_str(), |(message, _)| message);
    let mut path = error.path().to_string();
    if let Some(name) = ["missing field `", "duplicate field `"]
        .iter()
        .find_map(|start| message.strip_prefix(start))
    {
        let name = name.trim_end_matches('`');
        path = if path == "." { name.to_owned() } else { format!("{path}.{name}") };
    }
    // serde's own words repeat the value, which may be a secret.
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| match expected {
        "u64" => "a whole number, 0 or more",
        "a sequence" => "a list",
        expected if expected.starts_with("struct") => "an object",
        expected => expected,
    });
    let problem = match (message.split([' ', ':']).next(), expected) {
        (Some("missing"), _) => "it is required".to_owned(),
        (Some("duplicate"), _) => "it is given twice".to_owned(),
        (Some("unknown"), Some(expected)) => format!("there is no such field; expected {expected}"),
        (Some("invalid"), Some(expected)) => format!("it must be {expected}"),
        _ => message.to_owned(),
    };
    Refusal::invalid(clipped(&path, NAME_BYTES), problem)
}

pub fn within(
    field: &str,
    value: Option<u64>,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>, Refusal> {
    match value {
        Some(value) if !range.contains(&value) => Err(Refusal::invalid(
            field,
            format!("it must be from {} to {}", range.start(), range.end()),
        )),
        value => Ok(value),
    }
}

/// Sorted, without those that another of them covers.
fn resource_set(mut resources: Vec<Resource>) -> Result<Vec<Resource>, Refusal> {
    if !(1..=RESOURCES_PER_GRANT).contains(&resources.len()) {
        let problem =
            format!("give 1 to {RESOURCES_PER_GRANT}; one resource covers every name beneath it");
        return Err(Refusal::invalid("resources", problem));
    }
    if segments(&resources) > SEGMENTS_PER_GRANT {
        return Err(Refusal::invalid(
            "resources",
            format!("the limit is {SEGMENTS_PER_GRANT} segments in all"),
        ));
    }
    resources.sort();
    let mut kept: HashSet<&str> = HashSet::new();
    let widest = resources.iter().filter(|resource| {
        resource.lineage().all(|name| !kept.contains(name)) && kept.insert(resource.as_str())
    });
    Ok(widest.cloned().collect())
}

pub fn acquire(body: &[u8]) -> Result<Task, Refusal> {
    let request: wire::Acquire = parse(body)?;
    let resources = resource_set(request.resources)?;
    let ttl_ms =
        within("ttl_ms", request.ttl_ms, TTL_MIN_MS..=TTL_MAX_MS)?.unwrap_or(TTL_DEFAULT_MS);
    let wait =
        Duration::from_millis(within("wait_ms", request.wait_ms, 0..=WAIT_MAX_MS)?.unwrap_or(0));
    let random =
        || random_hex().map_err(|error| Refusal::unavailable(format!("no randomness: {error}")));
    let request_id = request.request_id.as_ref().map(|id| id.expose());
    let (seed, salt) = (request_id.map_or_else(random, |id| Ok(id.to_owned()))?, random()?);
    // `wait_ms` is left out, so that a retry may wait for what is left of its time.
    let fingerprint = request_id.map(|_| {
        let numbers =
            format!("{ttl_ms} {}", request.replaces.as_ref().map_or(0, |old| old.token.get()));
        let fixed = [request.scope.as_str(), request.holder.as_str(), &numbers];
        secrets::fingerprint(fixed.into_iter().chain(resources.iter().map(Resource::as_str)))
    });
    let wanted = Wanted {
        proof_hash: secrets::proof_hash(&secrets::proof(&seed, &salt)),
        request_key: request_id.map(secrets::request_key),
        replaces: request.replaces.as_ref().map(secrets::presented),
        scope: request.scope,
        holder: request.holder,
        resources,
        ttl_ms,
        salt,
        fingerprint,
        key_id: None,
        repeat_only: false,
    };
    Ok(Task { wait, ..Task::new(Op::Acquire(wanted), Secret::Seed(seed)) })
}

pub fn renew(body: &[u8]) -> Result<Task, Refusal> {
    let wire::Renew { token, proof, ttl_ms } = parse(body)?;
    let ttl_ms = within("ttl_ms", ttl_ms, TTL_MIN_MS..=TTL_MAX_MS)?;
    let credentials = Credentials { token, proof };
    Ok(Task::new(
        Op::Renew { grant: secrets::presented(&credentials), ttl_ms },
        Secret::Presented(credentials.proof),
    ))
}

pub fn release(body: &[u8]) -> Result<Task, Refusal> {
    let wire::Release { token, proof, resources, resumable } = parse(body)?;
    let (resources, resumable) =
        (resources.map(resource_set).transpose()?, resumable == Some(true));
    if resumable && resources.is_some() {
        return Err(Refusal::invalid(
            "resumable",
            "it lapses the whole grant, so leave `resources` out",
        ));
    }
    let grant = secrets::presented(&Credentials { token, proof });
    Ok(Task::new(Op::Release { grant, resources, resumable }, Secret::None))
}

/// A [`wire::Check`], and the `push` that may come with it. The fields are spelt out again because
/// serde cannot refuse unknown fields beside a flattened struct.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CheckBody {
    token: Token,
    proof: Proof,
    floor: Option<u64>,
    marked: Option<wire::Marked>,
    writes: Option<Vec<Resource>>,
    push: Option<wire::PushFacts>,
}

/// Also cuts `push` down to what an event has room for.
fn accept_write(writes: &[Resource], push: Option<&mut wire::PushFacts>) -> Result<(), Refusal> {
    if let Some(push) = push {
        push.validate()?;
        push.commits.truncate(how_many_fit(push.commits.iter().map(|change| &change.name)));
    }
    if writes.len() > WRITES_PER_CHECK {
        return Err(Refusal::invalid("writes", format!("give at most {WRITES_PER_CHECK}")));
    }
    Ok(())
}

/// To the store it is a check without a proof.
pub fn refused(body: &[u8]) -> Result<Task, Refusal> {
    let wire::Refused { token, writes, mut push } = parse(body)?;
    accept_write(&writes, Some(&mut push))?;
    if push.refused.is_none() {
        return Err(Refusal::invalid("push.refused", "it is required"));
    }
    let (grant, push) = (Presented { token, proof_hash: None }, Some(push));
    let op = Op::Check { grant, floor: None, marked: None, writes, push, records_unknown: false };
    Ok(Task::new(op, Secret::None))
}

pub fn check(body: &[u8]) -> Result<Task, Refusal> {
    let CheckBody { token, proof, floor, marked, writes, mut push } = parse(body)?;
    let writes = writes.unwrap_or_default();
    accept_write(&writes, push.as_mut())?;
    // A wild mark must not use the counter up, nor turn a sound check into an error.
    let is_in_reach =
        |floor: u64| Token::new(floor).is_some_and(|mark| !mark.is_out_of_reach(Timestamp::now()));
    let floor = floor.map(|floor| if is_in_reach(floor) { floor } else { 0 });
    // `fence-hook doctor` asks about the last token there is, with nothing to write.
    let records_unknown = token != Token::MAX || !writes.is_empty();
    let grant = secrets::presented(&Credentials { token, proof });
    Ok(Task::new(Op::Check { grant, floor, marked, writes, push, records_unknown }, Secret::None))
}

pub fn revoke(body: &[u8]) -> Result<Task, Refusal> {
    let wire::Revoke { token, reason } = parse(body)?;
    if reason.trim().is_empty() || reason.len() > REASON_BYTES || reason.chars().any(is_unprintable)
    {
        return Err(Refusal::invalid(
            "reason",
            format!("give one line of 1 to {REASON_BYTES} bytes"),
        ));
    }
    Ok(Task::new(Op::Revoke { token, reason }, Secret::None))
}
