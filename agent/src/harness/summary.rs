//! A filter for compaction summaries. A summary that says "I hold the lease" outlives the lease,
//! so such sentences go, and the live status is put in their place. A sentence that may mean anything
//! else stays, since the status overrides it anyway and a lost fact cannot be got back.

use std::io::Write;
use std::path::Path;

use fence_common::disk;
use fence_common::limits::{HARNESS_DEADLINE, HARNESS_INPUT_BYTES};

use super::default_holder;
use super::policy::notices::{STATUS_HEADING, live_status};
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

    fn is_token(&self, word: &str) -> bool {
        self.tokens.iter().any(|token| token == word)
    }

    /// A grant that was released is forgotten, so any relative path counts as a resource.
    fn is_resource(&self, word: &str) -> bool {
        (word.contains('/') && !word.starts_with('/'))
            || self.resources.iter().any(|resource| resource == word)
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
            text.split_inclusive(". ").map(|sentence| facts_of(sentence, ours)).collect();
        if !rest.is_empty() || text.is_empty() {
            kept.extend([bullet, rest.trim_end(), "\n"]);
        }
    }
    kept
}

/// The sentence without those of its clauses that are claims.
fn facts_of(sentence: &str, ours: &Ours) -> String {
    let lower = normalised(sentence);
    let words = words_of(&lower);
    let is_an_option = |word: &&str| {
        word.starts_with("fence-proof=")
            || word.strip_prefix("fence=").is_some_and(|token| ours.is_token(token))
    };
    if words.iter().any(is_an_option) {
        return String::new();
    }
    if words.iter().any(|word| DOUBTS.contains(word)) {
        return sentence.to_owned();
    }
    let (mut kept, mut follows_a_claim) = (String::new(), false);
    for (joint, clause) in clauses_of(sentence) {
        let lower = normalised(clause);
        let words = words_of(&lower);
        // The claim may go on, as in "I hold the lease on db/migrations and docs".
        follows_a_claim = is_claim(&words, ours) || (follows_a_claim && says_no_more(&words, ours));
        if !follows_a_claim {
            kept.extend([if kept.is_empty() { "" } else { joint }, clause]);
        }
    }
    if follows_a_claim && !kept.is_empty() {
        kept.push_str(&sentence[sentence.trim_end_matches(['.', ' ']).len()..]);
    }
    kept
}

/// Each clause, with the words that join it to the one before.
fn clauses_of(sentence: &str) -> Vec<(&'static str, &str)> {
    let mut clauses: Vec<(&str, &str)> = Vec::new();
    let (mut joint, mut rest) = ("", sentence);
    while let Some((at, next)) = JOINTS.iter().filter_map(|j| Some((rest.find(j)?, *j))).min() {
        clauses.push((joint, &rest[..at]));
        (joint, rest) = (next, &rest[at + next.len()..]);
    }
    clauses.push((joint, rest));
    clauses
}

fn normalised(text: &str) -> String {
    text.to_lowercase().replace('’', "'")
}

fn words_of(text: &str) -> Vec<&str> {
    text.split(|c: char| c.is_whitespace() || ",;:()`*\"".contains(c))
        .map(|word| word.trim_end_matches(['.', '!']))
        .filter(|word| !word.is_empty())
        .collect()
}

const JOINTS: &[&str] = &[", and ", " and ", "; ", ", so ", ", but ", ", then "];
const HOLDING: &[&str] = &["hold", "holding", "acquired", "renewed", "granted"];
const HAVING: &[&str] = &["have", "own", "got", "took"];
const GRANTS: &[&str] = &["lease", "grant"];
/// These may stand before the verb of a claim.
const SPEAKER: &[&str] = &["i", "we", "i'm", "we're", "i've", "we've"];
const ASIDES: &[&str] =
    &["still", "currently", "now", "already", "successfully", "am", "are", "was", "have"];
/// With one of these, a sentence tells of a plan, a condition, a reason or a loss.
const DOUBTS: &[&str] = &[
    "not", "no", "never", "don't", "didn't", "if", "unless", "must", "should", "need", "when",
    "released", "lost", "stale", "fenced", "expired", "which", "because",
];
/// The other words that it takes to describe a grant.
const DESCRIBING: &str = "a active an another at covers current exclusive expires fence fencing \
    for git-fence good held in is it live lock minute minutes more my of on our seconds the token \
    under until valid with";

/// Whether the words can only describe a grant, so that no other fact would go with them.
fn says_no_more(words: &[&str], ours: &Ours) -> bool {
    words.iter().all(|word| {
        [HOLDING, GRANTS, ASIDES].iter().any(|list| list.contains(word))
            || DESCRIBING.split_whitespace().any(|known| known == *word)
            || word.trim_end_matches(['s', 'm', 'h']).parse::<u64>().is_ok()
            || ours.is_resource(word)
    })
}

fn is_claim(words: &[&str], ours: &Ours) -> bool {
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let has_our_token = words.windows(2).any(|pair| pair[0] == "token" && ours.is_token(pair[1]));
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
            ["token", token, ..] => ours.is_token(token),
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
        // With no speaker, "hold" is an order.
        if HOLDING.contains(word) && (*word, index) != ("hold", 0) && is_said_of_oneself(index) {
            let is_ours = ours.resources.iter().any(|resource| resource == next);
            return is_a_grant_at(index + 1) || is_ours || (ours.is_resource(next) && has_a_token);
        }
        let is_had = HAVING.contains(word) && is_said_of_oneself(index);
        let is_owned = matches!(*word, "my" | "our") && says_no_more(words, ours);
        (is_had || is_owned) && is_a_grant_at(index + 1)
    };
    words.iter().enumerate().any(is_a_claim_at)
        || (has_our_token && (has(GRANTS) || has_a_resource) && says_no_more(words, ours))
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
            "I hold the lease on db/migrations and docs; it expires in 2 minutes.",
        ] {
            assert_eq!(without_claims(claim, &ours()), "", "{claim}");
        }
        let mixed = "1. Wrote 0042.sql. I hold the lease. Tests pass.\n";
        assert_eq!(without_claims(mixed, &ours()), "1. Wrote 0042.sql. Tests pass.\n");
        for (sentence, fact) in [
            (
                "I hold docs, and the user said to keep the old column.",
                "the user said to keep the old column.\n",
            ),
            ("Wrote 0042.sql and acquired docs. Tests pass.", "Wrote 0042.sql. Tests pass.\n"),
        ] {
            assert_eq!(without_claims(sentence, &ours()), fact);
        }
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
            Added 0042_total.sql to db/migrations under token 33, and it adds a column.\n\
            The lexer in src/lexer.rs crashes on token 33.\n\
            The OAuth refresh grant returns token 33 twice.\n\
            The tenant signed our lease.\n\
            Call the page My Lease.\n\
            Our lease on /var/lib/dhcp expires hourly.\n\
            Hold docs until legal has reviewed them.\n\
            My grant proposal is due on Friday.\n";
        assert_eq!(without_claims(facts, &ours()), facts);
    }
}
