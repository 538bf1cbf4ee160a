//! Puts an incident into words. The API, the status page and `git fence timeline` all show these.

use fence_common::text::{listed, printable, quoted};
use fence_common::time::{measured, spoken};
use fence_common::wire::{End, Incident, RefusedWrite, Silence};

use crate::store::{Case, Ending, Record};

pub fn explain(case: Case) -> Incident {
    let silence = silence_in(&case);
    let story = story(&case, silence.as_ref());
    Incident {
        title: printable(&title(&case, silence.as_ref())).into_owned(),
        story: story.iter().map(|sentence| printable(sentence).into_owned()).collect(),
        end: end_of(&case.grant),
        silence,
        token: case.grant.token,
        at_ms: case.at_ms,
        scope: case.grant.scope,
        holder: case.grant.holder,
        resources: case.grant.resources,
        granted_at_ms: case.grant.granted_at_ms,
        refused: case.refused,
        refused_count: case.refused_count,
    }
}

/// Whether `text` is one of the case's tokens, or part of a holder, a resource, a commit or the reason.
pub fn mentions(case: &Case, text: &str) -> bool {
    let (text, end) = (text.to_lowercase(), end_of(&case.grant));
    let end = end.as_ref();
    let tokens = [Some(case.grant.token), end.and_then(|end| end.winning_token)];
    let holders = [Some(&case.grant.holder), end.and_then(|end| end.holder.as_ref())];
    let changes =
        || case.refused.iter().flat_map(|write| &write.push).flat_map(|push| &push.commits);
    let resources = (case.grant.resources.iter())
        .chain(case.refused.iter().flat_map(|write| &write.resources))
        .chain(changes().map(|change| &change.name));
    let mut names = holders
        .into_iter()
        .flatten()
        .map(|holder| holder.as_str())
        .chain(resources.map(|name| name.as_str()))
        .chain(end.and_then(|end| end.reason.as_deref()));
    let is_commit =
        text.len() >= 7 && changes().flat_map(|change| &change.new).any(|id| id.starts_with(&text));
    is_commit
        || tokens.into_iter().flatten().any(|token| token.to_string() == text)
        || names.any(|name| name.to_lowercase().contains(&text))
}

fn silence_in(Case { grant, back_at_ms, .. }: &Case) -> Option<Silence> {
    if !grant.was_lost_in_silence() {
        return None;
    }
    Some(Silence {
        from_ms: grant.renewed_at_ms,
        lapsed_at_ms: grant.expires_at_ms,
        back_at_ms: *back_at_ms,
        length_ms: back_at_ms.or(grant.finished_at_ms)?.ms_since(grant.renewed_at_ms),
    })
}

fn end_of(grant: &Record) -> Option<End> {
    let (how, winning_token, holder, reason) = match grant.ending.as_deref()?.clone() {
        Ending::Released => ("released", None, None, None),
        Ending::Revoked { reason } => ("revoked", None, None, Some(reason)),
        Ending::Superseded { winning_token, holder, .. } => {
            ("superseded", Some(winning_token), Some(holder), None)
        }
        Ending::Outranked { winning_token, .. } => ("outranked", Some(winning_token), None, None),
    };
    Some(End { how: how.to_owned(), at_ms: grant.finished_at_ms?, winning_token, holder, reason })
}

fn title(case: &Case, silence: Option<&Silence>) -> String {
    let (who, names) = (case.grant.holder.quoted(), listed(&case.grant.resources, 2));
    let refusals = match (case.refused_count, case.refused.first()) {
        (1, Some(write)) => format!("its {} was refused as {}", noun(write), write.code),
        (count, _) => format!("{count} of its writes were refused"),
    };
    let what = match (case.grant.ending.as_deref(), silence) {
        (Some(Ending::Revoked { reason }), _) => {
            format!("lost {names} to a revocation ({})", quoted(reason))
        }
        (Some(Ending::Superseded { holder, resource, .. }), Some(silence)) => {
            let at_least = if silence.back_at_ms.is_none() { "at least " } else { "" };
            let length = measured(silence.length_ms);
            format!("lost {resource} to {} during {at_least}{length} of silence", holder.quoted())
        }
        (Some(Ending::Superseded { holder, resource, widened: false, .. }), None) => {
            format!("paused and lost {resource} to {}", holder.quoted())
        }
        (Some(Ending::Outranked { resource, .. }), _) => {
            format!("had a token below the mark on {resource}")
        }
        _ => format!("was granted {names}"),
    };
    if case.refused_count == 0 {
        format!("{who} {what}")
    } else {
        format!("{who} {what}, and {refusals}")
    }
}

fn story(case: &Case, silence: Option<&Silence>) -> Vec<String> {
    let (grant, who) = (&case.grant, case.grant.holder.quoted());
    let names = listed(&grant.resources, 3);
    let mut steps = vec![(
        grant.granted_at_ms,
        format!("{who} was granted {names} in {}, with token {}", grant.scope, grant.token),
    )];
    // Things that fall in one millisecond stay in the order in which they are added.
    let (earlier, later): (Vec<&RefusedWrite>, Vec<&RefusedWrite>) =
        case.refused.iter().partition(|write| Some(write.at_ms) < grant.finished_at_ms);
    steps.extend(earlier.into_iter().map(|write| (write.at_ms, refusal(&who, write))));
    if let Some(silence) = silence {
        let lease = spoken(grant.ttl_ms);
        let what =
            format!("its lease of {lease} ran out: it had not renewed since {}", silence.from_ms);
        steps.push((silence.lapsed_at_ms, what));
    }
    steps.extend(
        grant.finished_at_ms.zip(grant.ending.as_deref().map(|ending| ended(&who, ending))),
    );
    if let Some(back) = case.back_at_ms {
        let after =
            silence.map(|silence| format!(" after {} of silence", measured(silence.length_ms)));
        steps.push((
            back,
            format!("{who} came back{}, and found its grant gone", after.unwrap_or_default()),
        ));
    }
    steps.extend(later.into_iter().map(|write| (write.at_ms, refusal(&who, write))));
    steps.sort_by_key(|(at, _)| *at);
    let mut story: Vec<String> =
        steps.into_iter().map(|(at, what)| format!("At {at}, {what}.")).collect();
    match case.refused_count.saturating_sub(case.refused.len() as u64) {
        0 if case.back_at_ms.is_none() && grant.ended_badly() => {
            story.push(format!("{who} has not used this grant since."))
        }
        0 => {}
        more => story.push(format!("Of its later writes, {more} more met a refusal.")),
    }
    story
}

fn ended(who: &str, ending: &Ending) -> String {
    match ending {
        Ending::Released => format!("{who} released the grant"),
        Ending::Revoked { reason } => format!("an admin revoked the grant: {}", quoted(reason)),
        Ending::Superseded { winning_token, widened: true, .. } => {
            format!("{who} swapped the grant for a wider one, with token {winning_token}")
        }
        Ending::Superseded { resource, winning_token, holder, .. } => {
            let resource = resource.in_a_sentence();
            format!("{} took over {resource}, with token {winning_token}", holder.quoted())
        }
        Ending::Outranked { resource, winning_token } => {
            let resource = resource.in_a_sentence();
            format!(
                "the grant ended, because {resource} had been written under token {winning_token}"
            )
        }
    }
}

fn noun(write: &RefusedWrite) -> &'static str {
    let is_to_a_ref = write.resources.iter().any(|resource| resource.is_ref());
    let is_a_push = write.push.as_ref().is_some_and(|push| is_to_a_ref || !push.commits.is_empty());
    if is_a_push { "push" } else { "write" }
}

fn refusal(who: &str, write: &RefusedWrite) -> String {
    let mut text = format!("a {} by {who}", noun(write));
    if !write.resources.is_empty() {
        text += &format!(" to {}", listed(&write.resources, 3));
    }
    text += &format!(" was refused as {}", write.code);
    match write.push.as_ref().map(|push| push.describe()) {
        Some(commits) if !commits.is_empty() => format!("{text} ({commits})"),
        _ => text,
    }
}
