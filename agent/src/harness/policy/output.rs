//! Refusals in what a tool has printed, which were met without `git fence`.

use fence_common::Refusal;
use fence_common::text::listed;

use super::pushes::Push;
use crate::session::holding::Held;

const FENCED: &str = "FENCED: ";
const NO_LEASE: &str = "NO-LEASE: ";

pub fn has_a_refusal(text: &str) -> bool {
    text.contains(FENCED) || text.contains(NO_LEASE)
}

/// A refusal of this very token, as git relays a remote's or a client prints a database's. The words
/// alone are not enough, since a log, a test or a page may quote them.
pub fn fenced_in(output: &str, held: &Held) -> Option<Refusal> {
    let ours = format!("your token {} ", held.token);
    output.lines().find_map(|line| {
        let (source, cause) = line.split_once(FENCED)?;
        let is_relayed =
            ["remote: ", "ERROR", "psql:"].iter().any(|start| source.starts_with(start));
        if is_relayed && cause.starts_with(&ours) {
            Refusal::from_first_line(&line[source.len()..])
        } else {
            None
        }
    })
}

/// What a holder should have typed. The remote cannot know that it has a grant.
pub fn after_a_plain_push(output: &str, pushes: &[&Push], held: &Held) -> Option<String> {
    let push = pushes.iter().find(|push| !push.has_token && output.contains(NO_LEASE))?;
    Some(format!(
        "You hold {}, but a plain `git push` does not carry your grant. Type: {}",
        listed(&held.resources, 3),
        format!("git fence push {}", push.as_arguments()?).trim_end()
    ))
}
