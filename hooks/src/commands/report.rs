//! What the commands hand back to be printed.

use serde_json::Value;

/// What a command has to say, as JSON and as text.
#[derive(Default)]
pub struct Report {
    pub json: Value,
    pub lines: Vec<String>,
    pub is_failure: bool,
}

impl Report {
    pub fn new(json: Value, lines: Vec<String>) -> Self {
        Self { json, lines, is_failure: false }
    }

    pub fn failed_if(self, is_failure: bool) -> Self {
        Self { is_failure, ..self }
    }
}
