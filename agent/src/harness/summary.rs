//! A filter for compaction summaries. A summary that says "I hold the lease" outlives the lease,
//! so such sentences go, and the live status is put in their place. A sentence that may mean anything
//! else stays, since the status overrides it anyway and a lost fact cannot be got back.

use std::io::Write;
use std::path::Path;

use fence_common::disk;
use fence_common::limits::{HARNESS_DEADLINE, HARNESS_INPUT_BYTES};

use super::default_holder;
use super::notices::{STATUS_HEADING, live_status};
use crate::git::short_name;
use crate::session::Session;

const STATUS_END: &str = "End of git-fence status.";

pub fn filter() -> anyhow::Result<()> {
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)?;
    let (status, ours) = match Session::open(Path::new("."), &default_holder()) {
        Ok(session) => {
            let session = Session { deadline: HARNESS_DEADLINE, ..session };
            (live_status(&session), Ours::of(&session))
        }
        // Whatever goes wrong, the summary itself must come through.
        Err(refusal) => {
            let status =
                format!("{STATUS_HEADING}\nNo grant could be confirmed: {}.", refusal.cause);
            (status, Ours::default())
        }
    };
    let summary = without_claims(&String::from_utf8_lossy(&input), &ours);
    Ok(writeln!(std::io::stdout(), "{}\n\n{status}\n{STATUS_END}", summary.trim_end())?)
}

/// The words by which a sentence can be known to be about this holder's grants, in lower case.
#[derive(Default)]
struct Ours {
    tokens: Vec<String>,
    resources: Vec<String>,
}

impl Ours {
    fn of(session: &Session) -> Self {
        let holding = session.store.read().unwrap_or_default();
        let held =
            holding.grant.iter().flat_map(|held| held.widened_from.iter().chain([&held.token]));
        let lost = holding.fenced.iter().flat_map(|fenced| &fenced.refusal.facts.token);
        let names = holding.last_granted().iter().map(|resource| short_name(resource.as_str()));
        Self {
            tokens: held.chain(lost).map(ToString::to_string).collect(),
            resources: names.map(str::to_lowercase).collect(),
        }
    }

    /// A grant that was released is forgotten, so any word with a slash in it counts as a resource.
    fn is_resource(&self, word: &str) -> bool {
        word.contains('/') || self.resources.iter().any(|resource| resource == word)
    }
}

fn without_claims(summary: &str, ours: &Ours) -> String {
    let earlier = summary
        .split_once(STATUS_HEADING)
        .and_then(|(before, rest)| Some((before, rest.split_once(STATUS_END)?.1)));
    let summary = earlier.map_or(summary.to_owned(), |(before, after)| [before, after].concat());
    let mut kept = String::new();
    for line in summary.lines() {
        let start =
            line.find(|c: char| c.is_alphabetic() || "`\"(".contains(c)).unwrap_or(line.len());
        let (bullet, text) = line.split_at(start);
        let rest: String =
            text.split_inclusive(". ").filter(|sentence| !is_claim(sentence, ours)).collect();
        if !rest.is_empty() || text.is_empty() {
            kept.extend([bullet, rest.trim_end(), "\n"]);
        }
    }
    kept
}

const HOLDING: &[&str] = &["hold", "holding", "acquired", "renewed", "granted"];
const HAVING: &[&str] = &["have", "own", "got", "took"];
const GRANTS: &[&str] = &["lease", "grant"];
/// These may stand before the verb of a claim.
const SPEAKER: &[&str] = &["i", "we", "i'm", "we're", "i've", "we've"];
const ASIDES: &[&str] =
    &["still", "currently", "now", "already", "successfully", "am", "are", "was", "have"];
/// With one of these, a sentence tells of a plan, a condition or a loss.
const DOUBTS: &[&str] = &[
    "not", "no", "never", "don't", "didn't", "if", "unless", "must", "should", "need", "when",
    "released", "lost", "stale", "fenced", "expired",
];

fn is_claim(sentence: &str, ours: &Ours) -> bool {
    let lower = sentence.to_lowercase().replace('’', "'");
    let words: Vec<&str> = lower
        .split(|c: char| c.is_whitespace() || ",;:()`*\"".contains(c))
        .map(|word| word.trim_end_matches(['.', '!']))
        .filter(|word| !word.is_empty())
        .collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let is_our_token = |word: &str| ours.tokens.iter().any(|token| token == word);
    let is_an_option = |word: &&str| {
        word.starts_with("fence-proof=") || word.strip_prefix("fence=").is_some_and(is_our_token)
    };
    if words.iter().any(is_an_option) {
        return true;
    }
    if has(DOUBTS) {
        return false;
    }
    let has_our_token = words.windows(2).any(|pair| pair[0] == "token" && is_our_token(pair[1]));
    let has_a_token =
        words.windows(2).any(|pair| pair[0] == "token" && pair[1].parse::<u64>().is_ok());
    let has_a_resource = words.iter().any(|word| ours.is_resource(word));
    // Whether the words from `index` on are like "the lease on db/migrations", or end at "the lease".
    let is_a_grant_at = |index: usize| {
        let is_filler = |word: &&&str| {
            matches!(**word, "the" | "a" | "an" | "git-fence" | "fencing" | "exclusive")
        };
        let rest: Vec<&str> = words[index..].iter().skip_while(is_filler).copied().collect();
        match rest.as_slice() {
            ["lease"] => true,
            ["token", token, ..] => is_our_token(token),
            [noun, ..] if GRANTS.contains(noun) && has_our_token => true,
            ["lease" | "grant" | "lock", "on" | "for" | "of", what, ..] => ours.is_resource(what),
            _ => false,
        }
    };
    let is_said_of_oneself = |index: usize| {
        let subject = words[..index].iter().rfind(|word| !ASIDES.contains(word));
        subject.is_none_or(|word| SPEAKER.contains(word))
    };
    let is_a_claim_at = |(index, word): (usize, &&str)| {
        let next = words.get(index + 1).copied().unwrap_or_default();
        if HOLDING.contains(word) && is_said_of_oneself(index) {
            let is_ours = ours.resources.iter().any(|resource| resource == next);
            return is_a_grant_at(index + 1) || is_ours || (ours.is_resource(next) && has_a_token);
        }
        let is_had = HAVING.contains(word) && is_said_of_oneself(index);
        (is_had || matches!(*word, "my" | "our")) && is_a_grant_at(index + 1)
    };
    words.iter().enumerate().any(is_a_claim_at)
        || (has_our_token && (has(GRANTS) || has_a_resource))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ours() -> Ours {
        Ours { tokens: vec!["33".into()], resources: vec!["db/migrations".into(), "docs".into()] }
    }

    #[test]
    fn claims_to_our_grants_go() {
        for claim in [
            "- I hold the lease on db/migrations.",
            "We still have the lease.",
            "Push with `-o fence=33`",
            "Acquired db/migrations (token 33)",
            "I'm currently holding docs.",
            "My lease on `db/migrations` is valid for 2 more minutes.",
            "Lease: db/migrations, token 33",
            "I was granted api/schema with token 7.",
        ] {
            assert_eq!(without_claims(claim, &ours()), "", "{claim}");
        }
        let mixed = "1. Wrote 0042.sql. I hold the lease. Tests pass.\n";
        assert_eq!(without_claims(mixed, &ours()), "1. Wrote 0042.sql. Tests pass.\n");
    }

    #[test]
    fn facts_stay() {
        let facts = "The leases table has a tenant_id column.\n\
            Our lease model has an end date, and each lease expires after a year.\n\
            We hold the lease on the Berlin office.\n\
            The parser fails at token 33 of the input.\n\
            agent-b holds the lease on db/migrations with token 34.\n\
            I no longer hold the lease on db/migrations.\n\
            The worker holds a lock while it renews the DHCP lease.\n\
            I have db/migrations/0042.sql ready.\n\
            Set geofence=12 in the settings.\n\
            My grant proposal is due on Friday.\n";
        assert_eq!(without_claims(facts, &ours()), facts);
    }
}
