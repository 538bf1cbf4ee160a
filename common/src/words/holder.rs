use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::malformed::Malformed;
use crate::limits::HOLDER_BYTES;
use crate::text::{is_unprintable, quoted};

/// A label for who asked. It is never proof of ownership.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Holder(String);

parsed_from_string!(Holder);
shown_as_text!(Holder);

impl Holder {
    /// The name as a message must show it: in quotes that it cannot close.
    pub fn quoted(&self) -> String {
        quoted(&self.0)
    }
}

impl FromStr for Holder {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if text.trim().is_empty() || text.len() > HOLDER_BYTES || text.chars().any(is_unprintable) {
            return Err(Malformed::new(format!(
                "a holder is a label of 1 to {HOLDER_BYTES} bytes with no control characters"
            )));
        }
        Ok(Self(text.to_owned()))
    }
}
