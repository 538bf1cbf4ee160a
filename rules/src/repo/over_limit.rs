//! The error for what is sound, and too large to be read.

use std::fmt;

/// It names the limit. Unlike damage, this is something that a push can mend.
#[derive(Debug)]
pub(crate) struct OverLimit(pub String);

impl fmt::Display for OverLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for OverLimit {}
