use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize};

use super::malformed::Malformed;
use crate::Timestamp;
use crate::limits::{FLOOR_AHEAD_MS, FLOOR_MAX, TOKEN_MAX};

/// An integer from 1 to 2^53-1. All come from one counter, so any two compare.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Token(u64);

impl Token {
    /// The first token of a new counter.
    pub const MIN: Self = Self(1);
    /// The last token that a counter can give.
    pub const MAX: Self = Self(TOKEN_MAX);

    /// `None` for 0, and for a number above [`Token::MAX`].
    pub const fn new(number: u64) -> Option<Self> {
        match number {
            1..=TOKEN_MAX => Some(Self(number)),
            _ => None,
        }
    }

    /// The token as a plain number.
    pub const fn get(self) -> u64 {
        self.0
    }

    /// Whether this is higher than any issuer has counted by itself at the time `now`. The fastest
    /// counter is that of the Redis store, which follows the clock in microseconds.
    pub fn is_out_of_reach(self, now: Timestamp) -> bool {
        self.0 > now.plus_ms(FLOOR_AHEAD_MS).0.saturating_mul(1000).min(FLOOR_MAX)
    }

    /// The rule of the fence. An equal token passes, since a holder writes more than once.
    pub fn passes(self, mark: Self) -> bool {
        self >= mark
    }
}

fn malformed() -> Malformed {
    Malformed::new(format!("a token is a whole number from 1 to {TOKEN_MAX}, in plain digits"))
}

impl FromStr for Token {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        // `u64::from_str` alone would take a leading `+`.
        if !text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(malformed());
        }
        text.parse().ok().and_then(Self::new).ok_or_else(malformed)
    }
}

impl<'de> Deserialize<'de> for Token {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let number = u64::deserialize(deserializer).ok();
        number.and_then(Self::new).ok_or_else(|| serde::de::Error::custom(malformed()))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_digits_in_range_are_tokens() {
        assert_eq!("9007199254740991".parse(), Ok(Token::MAX));
        for text in ["", "0", "-1", "+1", "1e3", " 1", "1.0", "٣", "9007199254740992"] {
            assert_eq!(text.parse::<Token>(), Err(malformed()), "{text:?}");
        }
    }
}
