use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::malformed::Malformed;
use crate::limits::SCOPE_BYTES;
use crate::text::is_unprintable;

/// One repository, such as `acme/shop`, held in lower case and without a trailing `.git`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Scope(String);

parsed_from_string!(Scope);
shown_as_text!(Scope);

impl FromStr for Scope {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let lower = text.to_lowercase();
        // Trimmed until nothing changes, so that a scope read back from storage is the same scope.
        let mut name = lower.as_str();
        loop {
            let trimmed = name.trim().trim_matches('/').trim_end_matches(".git");
            if trimmed == name {
                break;
            }
            name = trimmed;
        }
        if name.is_empty() || name.len() > SCOPE_BYTES || name.chars().any(is_unprintable) {
            return Err(Malformed::new(format!(
                "a scope is a repository's name, such as acme/shop: 1 to {SCOPE_BYTES} bytes \
                 with no control characters"
            )));
        }
        Ok(Self(name.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_and_dot_git_do_not_count() {
        for text in ["acme/shop", "Acme/Shop.GIT", "/acme/shop.git/", "acme/shop/.git"] {
            assert_eq!(text.parse::<Scope>().unwrap().as_str(), "acme/shop");
        }
        for text in ["", ".git", "a\nb"] {
            assert!(text.parse::<Scope>().is_err(), "{text:?}");
        }
    }
}
