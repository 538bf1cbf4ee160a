//! A filter for compaction summaries. A summary that says "I hold the lease" outlives the lease,
//! so such sentences go, and the live status is put in their place.

use std::io::Write;
use std::path::Path;

use fence_common::disk;
use fence_common::limits::{HARNESS_DEADLINE, HARNESS_INPUT_BYTES};

use super::default_holder;
use super::policy::{STATUS_HEADING, live_status};
use crate::session::Session;

const STATUS_END: &str = "End of git-fence status.";

pub fn filter() -> anyhow::Result<()> {
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)?;
    let status = match Session::open(Path::new("."), &default_holder()) {
        Ok(session) => live_status(&Session { deadline: HARNESS_DEADLINE, ..session }),
        // Whatever goes wrong, the summary itself must come through.
        Err(refusal) => {
            format!("{STATUS_HEADING}\nNo grant could be confirmed: {}.", refusal.cause)
        }
    };
    let summary = without_claims(&String::from_utf8_lossy(&input));
    Ok(writeln!(std::io::stdout(), "{}\n\n{status}\n{STATUS_END}", summary.trim_end())?)
}

fn without_claims(summary: &str) -> String {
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
            text.split_inclusive(". ").filter(|sentence| !is_claim(sentence)).collect();
        if !rest.is_empty() || text.is_empty() {
            kept.extend([bullet, rest.trim_end(), "\n"]);
        }
    }
    kept
}

fn is_claim(sentence: &str) -> bool {
    let lower = sentence.to_lowercase();
    let words: Vec<&str> = lower
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty())
        .collect();
    let has = |any: &[&str]| words.iter().any(|word| any.contains(word));
    let is_numbered = words
        .windows(2)
        .any(|pair| pair[0] == "token" && pair[1].bytes().all(|byte| byte.is_ascii_digit()));
    let possesses = has(&[
        "hold", "holds", "holding", "held", "acquired", "granted", "own", "owns", "my", "our",
        "renewed", "expires",
    ]);
    let is_asserted = possesses
        || has(&[
            "have",
            "has",
            "got",
            "took",
            "active",
            "valid",
            "live",
            "current",
            "until",
            "left",
            "remaining",
        ]);
    lower.contains("fence=")
        || lower.contains("fence-proof")
        || is_numbered
        || (has(&["lease", "leases", "fencing"]) && (is_asserted || lower.contains("lease:")))
        || (has(&["grant", "lock", "ownership"]) && possesses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn claims_go_and_the_rest_stays() {
        let summary = "## State\n- I hold the lease on db/migrations.\n1. Wrote 0042.sql. Lease is valid for 2 more minutes. Tests pass.\n\
                       Push with `-o fence=33`\n\nAcquired db/migrations (token 33)\nThe release is blocked by the auth token.\n\
                       Next: add a leases table for the rental model.\n";
        assert_eq!(
            without_claims(summary),
            "## State\n1. Wrote 0042.sql. Tests pass.\n\nThe release is blocked by the auth token.\n\
             Next: add a leases table for the rental model.\n"
        );
    }
}
