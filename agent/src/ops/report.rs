//! What a command has to say, for the terminal and for MCP alike.

use std::io::Write;

use fence_common::Failure;
use fence_common::text::printable;
use serde_json::Value;

#[derive(Default)]
pub struct Report {
    pub json: Value,
    pub lines: Vec<String>,
    pub exit_code: u8,
}

impl Report {
    pub fn new(json: Value, lines: Vec<String>) -> Self {
        Self { json, lines, exit_code: 0 }
    }

    /// Commit subjects and file names come from other people, so no line is trusted.
    pub fn text(&self) -> String {
        self.lines.iter().map(|line| format!("{}\n", printable(line))).collect()
    }
}

pub fn describe(error: &anyhow::Error) -> String {
    Failure::of(error.as_ref()).message
}

/// Progress, on standard error.
pub fn note(line: &str) {
    let _ = writeln!(std::io::stderr(), "git-fence: {}", printable(line));
}
