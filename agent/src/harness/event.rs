//! What happens in any harness, and what is decided about it.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    BeforeTool,
    AfterTool,
    /// For a person.
    Wait,
    TurnEnd,
    /// A person has said something.
    Prompt,
    /// After compaction, or when a session is taken up again.
    Resume,
    Exit,
}

/// Also the payload of `git fence harness generic`.
#[derive(Debug, Deserialize)]
pub struct Event {
    pub event: Moment,
    pub holder: Option<String>,
    /// A subagent, which shares its session's grant but has read its own files.
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    /// A shell command.
    pub command: Option<String>,
    #[serde(default)]
    pub reads: Vec<PathBuf>,
    #[serde(default)]
    pub writes: Vec<PathBuf>,
    /// What a tool that may have failed has said.
    pub output: Option<String>,
    #[serde(default)]
    pub failed: bool,
    /// The tool is one of our own MCP server's.
    #[serde(skip)]
    pub calls_mcp: bool,
    /// The harness cannot show the model anything at this moment.
    #[serde(skip)]
    pub is_mute: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    /// Pass, and put this before the model.
    Tell(String),
    Deny(String),
}
