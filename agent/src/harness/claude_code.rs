//! Claude Code.

use serde_json::Value;

use super::event::{Event, Verdict};
use super::hook_json;
use super::interface::{Harness, SetupFile};
use super::wiring::{edit_instructions, edit_mcp_json};
use crate::session::config::variable;

pub struct ClaudeCode;

impl Harness for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        hook_json::event(payload, holder_of)
    }

    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value> {
        hook_json::answer(payload, verdict)
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("CLAUDE_CODE_SESSION_ID").map(|session| holder_of(&session))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".claude/settings.json", edit: edit_hooks },
            SetupFile { path: ".mcp.json", edit: edit_mcp_json },
            SetupFile { path: "CLAUDE.md", edit: edit_instructions },
        ]
    }
}

fn holder_of(session: &str) -> String {
    format!("claude-{session}")
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    let events = [&hook_json::EVENTS[..], &["PostToolUseFailure"]].concat();
    hook_json::edit_hooks(ClaudeCode.name(), &events, text, undo)
}
