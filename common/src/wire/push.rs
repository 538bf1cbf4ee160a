//! What a check tells the issuer about the push that it is for.

use serde::{Deserialize, Deserializer, Serialize};

use crate::limits::{COMMITS_PER_CHECK, DISCARDS_PER_CHECK};
use crate::{Code, Refusal, Resource};

/// The `push` of a check, and of its event. It is only for people to read, and decides nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PushFacts {
    /// The refs that the push moves.
    pub commits: Vec<RefChange>,
    /// The tips that the push says it means to throw away, as hexadecimal object ids.
    pub discards: Vec<String>,
    /// The code with which the sender refuses the push, even if the grant is current.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Code>,
}

/// One ref's move, in hexadecimal object ids.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RefChange {
    /// The ref's full name.
    #[serde(rename = "ref")]
    pub name: Resource,
    /// Where the ref was. `None` if the push creates it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// Where the push leaves it. `None` if the push deletes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<String>,
}

impl PushFacts {
    /// The same, with no more of each list than an issuer takes.
    pub(crate) fn cut_to_limits(&self) -> Self {
        Self {
            commits: self.commits.iter().take(COMMITS_PER_CHECK).cloned().collect(),
            discards: self.discards.iter().take(DISCARDS_PER_CHECK).cloned().collect(),
            refused: self.refused,
        }
    }

    /// Like `x from 0a1b to 2c3d; discards 0a1b`. It is empty if the push names no commit.
    pub fn describe(&self) -> String {
        let moves = self.commits.iter().map(|RefChange { name, old, new }| {
            let name = name.as_str().strip_prefix("refs/heads/").unwrap_or(name.as_str());
            match (old.as_deref().map(short), new.as_deref().map(short)) {
                (Some(old), Some(new)) => format!("{name} from {old} to {new}"),
                (None, Some(new)) => format!("{name} created at {new}"),
                (Some(old), None) => format!("{name} deleted at {old}"),
                (None, None) => format!("{name} deleted"),
            }
        });
        let discards = self.discards.iter().map(|id| format!("discards {}", short(id)));
        moves.chain(discards).collect::<Vec<String>>().join("; ")
    }

    /// INVALID if a list is over its limit, or an object id is not 40 or 64 hexadecimal digits.
    pub fn validate(&self) -> Result<(), Refusal> {
        let too_many =
            |field: &str, most: usize| Refusal::invalid(field, format!("give at most {most}"));
        if self.commits.len() > COMMITS_PER_CHECK {
            return Err(too_many("push.commits", COMMITS_PER_CHECK));
        }
        if self.discards.len() > DISCARDS_PER_CHECK {
            return Err(too_many("push.discards", DISCARDS_PER_CHECK));
        }
        require_ids(
            "push.commits",
            self.commits.iter().flat_map(|change| [&change.old, &change.new]).flatten(),
        )?;
        require_ids("push.discards", self.discards.iter())
    }
}

/// [`PushFacts`] refuses unknown fields and codes, as a request must. In an answer from a newer
/// issuer they must not make the whole page unreadable.
pub(super) fn push_if_known<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<PushFacts>, D::Error> {
    Ok(serde_json::from_value(serde_json::Value::deserialize(from)?).ok())
}

fn short(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

fn require_ids<'a>(field: &str, mut ids: impl Iterator<Item = &'a String>) -> Result<(), Refusal> {
    if ids.all(|id| matches!(id.len(), 40 | 64) && id.bytes().all(|byte| byte.is_ascii_hexdigit()))
    {
        return Ok(());
    }
    Err(Refusal::invalid(field, "an object id is 40 or 64 hexadecimal digits"))
}
