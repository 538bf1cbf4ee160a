//! What happens in any harness, and what is decided about it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// A new session.
    Start,
    BeforeTool,
    AfterTool,
    /// For a person.
    Wait,
    /// A person has let the tool run, and it is about to.
    Approved,
    TurnEnd,
    /// A subagent has finished. That ends the turn in its work tree, if it had one to itself.
    SubagentEnd,
    /// A person has said something.
    Prompt,
    /// After compaction, or when a session is taken up again.
    Resume,
    Exit,
}

/// Also the payload of `git fence harness generic`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub event: Moment,
    pub holder: Option<String>,
    /// A subagent, which shares its session's grant but has read its own files.
    pub agent: Option<String>,
    pub cwd: Option<PathBuf>,
    /// Where the session began, if `cwd` may be somewhere else.
    pub project: Option<PathBuf>,
    /// The harness's id for this use of a tool.
    pub call: Option<String>,
    /// A shell command.
    pub command: Option<String>,
    /// How long the harness lets the command run.
    pub timeout_ms: Option<u64>,
    /// The command runs on after the tool has answered.
    #[serde(default)]
    pub background: bool,
    #[serde(default)]
    pub reads: Vec<PathBuf>,
    #[serde(default)]
    pub writes: Vec<PathBuf>,
    /// What a tool that may have failed has said.
    pub output: Option<String>,
    #[serde(default)]
    pub failed: bool,
    /// The tool starts `git fence`, or is one of its MCP tools, and nothing in its environment
    /// says for which session.
    #[serde(default)]
    pub hides_caller: bool,
    /// Nothing is known of the tool, so it may change any file.
    #[serde(skip)]
    pub is_unknown_tool: bool,
    /// The harness cannot show the model anything at this moment.
    #[serde(skip)]
    pub is_mute: bool,
}

impl Event {
    /// `holder` gives way to `FENCE_HOLDER`, as it does in the session's shell.
    pub fn new(event: Moment, holder: String, cwd: Option<&str>) -> Self {
        Self {
            event,
            holder: crate::session::config::variable("FENCE_HOLDER").or(Some(holder)),
            agent: None,
            cwd: cwd.map(PathBuf::from),
            project: None,
            call: None,
            command: None,
            timeout_ms: None,
            background: false,
            reads: Vec::new(),
            writes: Vec::new(),
            output: None,
            failed: false,
            hides_caller: false,
            is_unknown_tool: false,
            is_mute: false,
        }
    }
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    #[default]
    Pass,
    /// Pass, and put this before the model.
    Tell(String),
    Deny(String),
}

impl Verdict {
    /// A text that is too long loses its middle, since its end says what to do.
    pub fn cut_to(self, bytes: usize) -> Self {
        let cut = |text: String| {
            if text.len() <= bytes {
                return text;
            }
            let start = &text[..text.floor_char_boundary(bytes / 4)];
            let end = &text[text.ceil_char_boundary(text.len() - bytes * 2 / 3)..];
            format!("{start}\n[Some lines are left out. `git fence show PATH` has them.]\n{end}")
        };
        match self {
            Self::Pass => Self::Pass,
            Self::Tell(text) => Self::Tell(cut(text)),
            Self::Deny(text) => Self::Deny(cut(text)),
        }
    }

    /// The stricter of the two, with the text of both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Pass, only) | (only, Self::Pass) => only,
            (Self::Tell(first), Self::Tell(second)) => Self::Tell(format!("{first}\n{second}")),
            (Self::Tell(first) | Self::Deny(first), Self::Tell(second) | Self::Deny(second)) => {
                Self::Deny(format!("{first}\n{second}"))
            }
        }
    }
}
