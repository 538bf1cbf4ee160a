//! Gemini CLI.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use fence_common::time::millis;
use serde_json::{Map, Value, json};

use super::hook_json;
use super::interface::{Harness, SetupFile};
use crate::harness::caller;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    MCP_NAME, MCP_VARIABLES, PROGRAM, SAFE_TOOLS, edit_instructions, edit_list, edit_server,
    hook_command,
};
use crate::session::config::variable;

const SETTINGS: &str = ".gemini/settings.json";
/// PreCompress is left out, since it fires before every request.
const EVENTS: [&str; 7] = [
    "SessionStart",
    "BeforeAgent",
    "BeforeTool",
    "AfterTool",
    "Notification",
    "AfterAgent",
    "SessionEnd",
];

pub struct Gemini;

impl Harness for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let name = payload["hook_event_name"].as_str();
        let moment = match name.context("the event has no hook_event_name")? {
            "SessionStart" if payload["source"] == "startup" => Moment::Start,
            "SessionStart" => Moment::Resume,
            "BeforeAgent" => Moment::Prompt,
            "BeforeTool" if payload["tool_name"] == "ask_user" => Moment::Wait,
            "BeforeTool" => Moment::BeforeTool,
            "AfterTool" => Moment::AfterTool,
            "Notification" if payload["notification_type"] == "ToolPermission" => Moment::Wait,
            "AfterAgent" => Moment::TurnEnd,
            "SessionEnd" => Moment::Exit,
            _ => return Ok(None),
        };
        let mut event = hook_json::event_at(moment, payload, self.name())?;
        let response = &payload["tool_response"];
        event.output = response["llmContent"].as_str().map(str::to_owned);
        event.failed = !response["error"].is_null();
        // Its shell is not told the session.
        event.hides_caller |= event.command.is_some();
        // It drops the context that comes with a tool's start.
        event.is_mute = moment == Moment::BeforeTool;
        Ok(Some(event))
    }

    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value> {
        match verdict {
            Verdict::Deny(reason) => Some(json!({"decision": "deny", "reason": reason})),
            other => hook_json::answer(payload, other),
        }
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("GEMINI_CLI")?;
        caller::of_shell()
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: SETTINGS, edit: edit_settings },
            SetupFile { path: "GEMINI.md", edit: edit_instructions },
        ]
    }

    fn permission_files(&self) -> Vec<(SetupFile, Vec<String>)> {
        let rules = allowed().into_iter().map(|rule| format!("tools.allowed: {rule}")).collect();
        vec![(SetupFile { path: SETTINGS, edit: edit_permissions }, rules)]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Gemini CLI loads these only in a folder that you trust, and only if it starts there.")
    }
}

fn edit_settings(text: &str, undo: bool) -> anyhow::Result<String> {
    let text = hook_json::edit_hooks(
        &hook_command(Gemini.name()),
        &EVENTS,
        millis(HOOK_TIMEOUT),
        text,
        undo,
    )?;
    // It keeps from a server any variable whose name looks like a secret's, unless it is named.
    let variables: Map<String, Value> =
        MCP_VARIABLES.iter().map(|name| ((*name).to_owned(), format!("${name}").into())).collect();
    let server = json!({"command": PROGRAM, "args": ["mcp"], "env": variables});
    edit_server(&text, "mcpServers", server, undo)
}

/// No shell command is among them: once this list names one, Gemini CLI denies all others.
fn allowed() -> Vec<String> {
    SAFE_TOOLS.map(|tool| format!("mcp_{MCP_NAME}_{tool}")).into()
}

fn edit_permissions(text: &str, undo: bool) -> anyhow::Result<String> {
    edit_list(text, ("tools", "allowed"), &allowed(), undo)
}
