//! The project's vocabulary as types. A value that exists has been validated and normalised, so
//! `==` is the right comparison.

use std::fmt;

/// Gives a newtype over `String` its conversions, all of which go through its `FromStr`.
macro_rules! parsed_from_string {
    ($name:ident) => {
        impl TryFrom<String> for $name {
            type Error = $crate::Malformed;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }
    };
}

/// Gives a newtype over `String` that is no secret the means to be shown.
macro_rules! shown_as_text {
    ($name:ident) => {
        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

mod holder;
mod resource;
mod scope;
mod secret;
mod token;

pub use holder::Holder;
pub use resource::Resource;
pub use scope::Scope;
pub use secret::{Proof, RequestId, random_hex};
pub use token::Token;

/// Why some text is not a word. It states the accepted form and never repeats the text, which
/// may be a secret in the wrong place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(String);

impl Malformed {
    pub fn new(accepted_form: impl Into<String>) -> Self {
        Self(accepted_form.into())
    }
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Malformed {}
