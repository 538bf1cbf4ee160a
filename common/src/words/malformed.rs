use std::fmt;

/// Why some text is not a word. It states the accepted form and never repeats the text, which
/// may be a secret in the wrong place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Malformed(String);

impl Malformed {
    /// `accepted_form` says what would have been right, as a clause without a full stop.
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
