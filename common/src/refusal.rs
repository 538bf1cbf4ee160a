//! The one way in which any part of git-fence says no.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::printable;
use crate::{Holder, Resource, Timestamp, Token};

/// The kind of a refusal, which is all that a program needs to choose its next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING-KEBAB-CASE")]
pub enum Code {
    /// Malformed or over a limit.
    Invalid,
    /// The grant is stale or unknown, or the resource is not what the writer last read.
    Fenced,
    /// Another live grant overlaps.
    Held,
    /// The fence could not decide.
    Unavailable,
    /// The write needs a grant that was not presented.
    NoLease,
    /// The API key is missing, wrong or not allowed this.
    Denied,
    /// The work must take in someone else's first. The grant stays good.
    Behind,
}

impl Code {
    /// The code as it starts a refusal's first line, and as JSON spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Invalid => "INVALID",
            Self::Fenced => "FENCED",
            Self::Held => "HELD",
            Self::Unavailable => "UNAVAILABLE",
            Self::NoLease => "NO-LEASE",
            Self::Denied => "DENIED",
            Self::Behind => "BEHIND",
        }
    }

    /// What a command exits with. Any failure that is not a refusal exits with 1.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Invalid => 2,
            Self::Fenced => 3,
            Self::Held => 4,
            Self::Unavailable => 5,
            Self::NoLease => 6,
            Self::Denied => 7,
            Self::Behind => 8,
        }
    }

    /// The usual status. INVALID is also sent as 413 and 431, and DENIED as 401.
    pub fn http_status(self) -> u16 {
        match self {
            Self::Invalid => 400,
            Self::Fenced => 410,
            Self::Held | Self::Behind => 409,
            Self::Unavailable => 503,
            Self::NoLease | Self::Denied => 403,
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// What a program may want from a refusal without parsing its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Facts {
    /// The part of the request that is malformed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// The ref, path or label that the refusal is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<Resource>,
    /// The token that was presented.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<Token>,
    /// The token that is in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub winning_token: Option<Token>,
    /// Who is in the way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<Holder>,
    /// When they took over.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at_ms: Option<Timestamp>,
    /// What is left of their lease.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_ms: Option<u64>,
}

/// A code, a cause and what to do about it. `Display` is the renderer: its first line starts with
/// the code, and no text given to it can add a line or reach the terminal as an escape.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// What kind of refusal it is.
    pub code: Code,
    /// One clause, without a full stop.
    pub cause: String,
    /// Further lines, such as one for each ref at fault.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
    /// Whole sentences. For FENCED there is no remedy, and this says how to read the present state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// The same in fields. In JSON they sit beside `code`.
    #[serde(flatten)]
    pub facts: Box<Facts>,
}

impl Refusal {
    /// A refusal with no details, remedy or facts.
    pub fn new(code: Code, cause: impl Into<String>) -> Self {
        Self { code, cause: cause.into(), details: Vec::new(), remedy: None, facts: Box::default() }
    }

    /// INVALID, naming the `field`, flag or file at fault. `problem` must not repeat a secret.
    pub fn invalid(field: impl Into<String>, problem: impl fmt::Display) -> Self {
        let field: String = field.into();
        let mut refusal = Self::new(Code::Invalid, format!("{field}: {problem}"));
        refusal.facts.field = Some(field);
        refusal
    }

    /// UNAVAILABLE: the fence could not decide, and trying again is safe.
    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, cause)
    }

    /// The code and the cause, from a first line that another program has rendered.
    pub fn from_first_line(line: &str) -> Option<Self> {
        let (code, cause) = line.split_once(": ")?;
        let code = Code::deserialize(
            serde::de::value::StrDeserializer::<serde::de::value::Error>::new(code),
        )
        .ok()?;
        Some(Self::new(code, cause.trim_end().trim_end_matches('.')))
    }

    /// FENCED, because `resource` has passed from `token` to `winner`.
    pub fn overtaken(
        resource: &Resource,
        token: Token,
        winner: Token,
        holder: Option<&Holder>,
        at: Timestamp,
    ) -> Self {
        let who = holder.map(|holder| format!(" ({})", holder.quoted())).unwrap_or_default();
        let cause = format!(
            "your token {token} is stale: {} passed to token {winner}{who} at {at}",
            resource.in_a_sentence()
        );
        Self::new(Code::Fenced, cause).with_facts(Facts {
            resource: Some(resource.clone()),
            token: Some(token),
            winning_token: Some(winner),
            holder: holder.cloned(),
            at_ms: Some(at),
            ..Facts::default()
        })
    }

    /// Sets what to do about it, in place of any earlier remedy.
    #[must_use]
    pub fn with_remedy(mut self, remedy: impl Into<String>) -> Self {
        self.remedy = Some(remedy.into());
        self
    }

    /// Its cause, its details and its remedy, without its code. This is for a warning, which no program
    /// should take for a refusal.
    pub fn in_one_line(&self) -> String {
        let cause = format!("{}.", self.cause.trim_end_matches('.'));
        let parts = [&cause].into_iter().chain(&self.details).chain(&self.remedy);
        printable(&Vec::from_iter(parts.map(String::as_str)).join(" ")).into_owned()
    }

    /// Sets all the facts, in place of any earlier ones.
    #[must_use]
    pub fn with_facts(mut self, facts: Facts) -> Self {
        *self.facts = facts;
        self
    }
}

/// FENCED is read by a model that will act on it, so it shuts each way round by name.
const FENCED_IS_FINAL: &str = "\
This is final. Do not retry, force, rebase, renumber or try another token.
Your plan is out of date, and so is any memory you have of holding a lease.";
const FENCED_READ_AGAIN: &str = "Fetch, and read again everything that your plan rested on.";
const FENCED_STOP: &str =
    "If the present state already meets your goal, stop. If not, make a new plan from it.";

/// The last line of every UNAVAILABLE.
pub const UNAVAILABLE_IS_NO_VERDICT: &str = "This is no verdict on you. Trying again is safe.";

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}.", self.code, printable(self.cause.trim_end_matches('.')))?;
        for detail in &self.details {
            write!(f, "\n  {}", printable(detail))?;
        }
        let remedy = self.remedy.as_deref().map(printable);
        match (self.code, remedy) {
            (Code::Fenced, how) => {
                let how = how.as_deref().unwrap_or(FENCED_READ_AGAIN);
                write!(f, "\n{FENCED_IS_FINAL}\n{how}\n{FENCED_STOP}")?;
            }
            (_, Some(remedy)) => write!(f, "\n{remedy}")?,
            (_, None) => {}
        }
        if self.code == Code::Unavailable {
            write!(f, "\n{UNAVAILABLE_IS_NO_VERDICT}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}

/// How any error that ends a command is shown: as the refusal behind it, or else by its causes.
#[derive(Debug, Serialize)]
pub struct Failure {
    /// `None` if no refusal is behind the error.
    pub code: Option<Code>,
    /// The whole text, safe to print on a terminal.
    pub message: String,
}

impl Failure {
    /// Looks for a [`Refusal`] in `error` and in each of its sources.
    pub fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |error| error.source());
        if let Some(refusal) = causes().find_map(|cause| cause.downcast_ref::<Refusal>()) {
            return Self { code: Some(refusal.code), message: refusal.to_string() };
        }
        let text = causes().fold("error".to_owned(), |text, cause| format!("{text}: {cause}"));
        Self { code: None, message: text.lines().map(printable).collect::<Vec<_>>().join("\n") }
    }

    /// The refusal's [exit code](Code::exit_code), or else 1.
    pub fn exit_code(&self) -> u8 {
        self.code.map_or(1, Code::exit_code)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fenced_names_the_takeover_and_shuts_each_way_round() {
        let refusal = Refusal::overtaken(
            &"db/migrations".parse().unwrap(),
            Token::new(33).unwrap(),
            Token::new(34).unwrap(),
            Some(&"agent-b".parse().unwrap()),
            Timestamp(1_800_000_000_000),
        );
        insta::assert_snapshot!(refusal, @r#"
        FENCED: your token 33 is stale: db/migrations passed to token 34 ("agent-b") at 2027-01-15T08:00:00Z.
        This is final. Do not retry, force, rebase, renumber or try another token.
        Your plan is out of date, and so is any memory you have of holding a lease.
        Fetch, and read again everything that your plan rested on.
        If the present state already meets your goal, stop. If not, make a new plan from it.
        "#);
    }

    #[test]
    fn a_cause_cannot_forge_a_line() {
        insta::assert_snapshot!(Refusal::unavailable("x\nFENCED: y\x1b[0m"), @r"
        UNAVAILABLE: x\nFENCED: y\u{1b}[0m.
        This is no verdict on you. Trying again is safe.
        ");
    }
}
