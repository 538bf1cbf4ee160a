//! The entry point for a harness's hooks. Each dialect turns its payload into one [`Event`], and
//! the [`policy`] knows none of them.
//!
//! This is a courtesy: the server is the fence. So a failure here lets the tool through, with exit
//! code 1, and never exits 2, which would block the tool or erase a prompt.

pub mod caller;
mod dialects;
mod force;
mod policy;
mod reads;
pub mod setup;
mod shell;
mod summary;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use dialects::Dialect;
use fence_common::disk;
use fence_common::limits::HARNESS_INPUT_BYTES;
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

pub fn run(arguments: &[OsString]) -> ExitCode {
    match handle(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(
                std::io::stderr(),
                "git-fence harness: {}",
                crate::report::describe(&error)
            );
            ExitCode::FAILURE
        }
    }
}

fn handle(arguments: &[OsString]) -> anyhow::Result<()> {
    let dialect =
        match arguments.first().and_then(|name| name.to_str()).filter(|_| arguments.len() == 1) {
            Some("claude-code") => Dialect::ClaudeCode,
            Some("codex") => Dialect::Codex,
            Some("generic") => Dialect::Generic,
            Some("summary") => return summary::filter(),
            _ => bail!("give one of claude-code, codex, generic or summary"),
        };
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)
        .context("cannot read the event")?;
    let payload: serde_json::Value =
        serde_json::from_slice(&input).context("the event is not JSON")?;
    let verdict = match dialect.event(&payload)? {
        Some(event) => policy::decide(&event)?,
        None => Verdict::Pass,
    };
    if let Some(answer) = dialect.answer(&payload, verdict) {
        writeln!(std::io::stdout(), "{answer}")?;
    }
    Ok(())
}
