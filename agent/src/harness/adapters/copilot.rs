//! GitHub Copilot CLI. It also runs the hooks in Claude Code's settings, and then uses Claude Code's
//! names for most fields, so both spellings are read here.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use serde_json::{Map, Value, json};

use super::interface::{Harness, SetupFile, UserWiring};
use super::tools;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    edit_instructions, edit_mcp_json, hook_command, user_hook_command, whole_file,
};
use crate::session::config::variable;
use crate::session::home::{Home, folder_named_by};

/// permissionRequest is left out, since it fires even when nobody is asked.
const EVENTS: [&str; 8] = [
    "sessionStart",
    "userPromptSubmitted",
    "preToolUse",
    "postToolUse",
    "postToolUseFailure",
    "notification",
    "agentStop",
    "sessionEnd",
];

pub struct Copilot;

/// Whether Copilot CLI started this hook, or started a harness that did.
pub fn may_be_caller() -> bool {
    variable("COPILOT_CLI").is_some()
}

/// Whether `payload`, which came to Claude Code's hook, is from Copilot CLI.
pub fn has_sent(payload: &Value) -> bool {
    payload.get("sessionId").is_some() || (may_be_caller() && payload.get("timestamp").is_some())
}

/// Its own payloads do not name their event, but each has a field that no later one here has.
fn moment_of(payload: &Value) -> Option<Moment> {
    let has = |keys: &[&str]| keys.iter().any(|key| payload.get(key).is_some());
    let tool = payload["toolName"].as_str().or(payload["tool_name"].as_str());
    if has(&["hookName"]) {
        None
    } else if let Some(kind) = payload["notification_type"].as_str() {
        matches!(kind, "permission_prompt" | "elicitation_dialog").then_some(Moment::Wait)
    } else if tool.is_some() && has(&["toolResult", "tool_result", "error"]) {
        Some(Moment::AfterTool)
    } else if let Some(tool) = tool {
        let is_question = matches!(tool, "ask_user" | "AskUserQuestion");
        Some(if is_question { Moment::Wait } else { Moment::BeforeTool })
    } else if has(&["stopReason", "stop_reason"]) {
        Some(Moment::TurnEnd)
    } else if let Some(source) = payload["source"].as_str() {
        Some(if matches!(source, "new" | "startup") { Moment::Start } else { Moment::Resume })
    } else if has(&["prompt"]) {
        Some(Moment::Prompt)
    } else {
        has(&["reason"]).then_some(Moment::Exit)
    }
}

/// Some versions send them as JSON within a string.
fn arguments_in(payload: &Value) -> Value {
    let input = payload.get("toolArgs").unwrap_or(&payload["tool_input"]);
    input.as_str().and_then(|text| serde_json::from_str(text).ok()).unwrap_or_else(|| input.clone())
}

impl Harness for Copilot {
    fn name(&self) -> &'static str {
        "copilot"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let Some(moment) = moment_of(payload) else { return Ok(None) };
        let field = |own: &str, claudes: &str| payload.get(own).unwrap_or(&payload[claudes]);
        let session = field("sessionId", "session_id").as_str();
        let holder = format!("{}-{}", self.name(), session.context("the event has no sessionId")?);
        let mut event = Event::new(moment, holder, payload["cwd"].as_str());
        event.project = variable("COPILOT_PROJECT_DIR").map(Into::into);
        let tool = field("toolName", "tool_name").as_str().unwrap_or_default();
        tools::describe(&mut event, tool, &arguments_in(payload));
        let outputs = [
            &payload["toolResult"]["textResultForLlm"],
            &payload["tool_result"]["text_result_for_llm"],
            &payload["error"],
        ];
        event.output = outputs.iter().find_map(|output| output.as_str()).map(str::to_owned);
        event.failed = payload.get("error").is_some();
        event.is_mute = matches!(moment, Moment::BeforeTool | Moment::Prompt);
        Ok(Some(event))
    }

    fn answer(&self, _: &Value, verdict: Verdict) -> Option<Value> {
        match verdict {
            Verdict::Pass => None,
            Verdict::Tell(text) => Some(json!({"additionalContext": text})),
            Verdict::Deny(text) => {
                Some(json!({"permissionDecision": "deny", "permissionDecisionReason": text}))
            }
        }
    }

    fn answer_with_command(&self, payload: &Value, command: String) -> Option<Value> {
        let mut arguments = arguments_in(payload);
        arguments.as_object_mut()?.insert("command".into(), command.into());
        Some(json!({"modifiedArgs": arguments}))
    }

    fn user_wiring(&self) -> Option<UserWiring> {
        let edit =
            |_: &str, home: &Home, undo| hooks_file(&user_hook_command(home, Copilot.name()), undo);
        Some(UserWiring {
            program: "copilot",
            folder: folder_named_by("COPILOT_HOME", ".copilot"),
            files: vec![("hooks/git-fence.json", edit)],
            leads_git: true,
            note: None,
        })
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("COPILOT_AGENT_SESSION_ID").map(|session| format!("{}-{session}", self.name()))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".github/hooks/git-fence.json", edit: edit_hooks },
            SetupFile { path: ".mcp.json", edit: edit_mcp_json },
            SetupFile { path: "AGENTS.md", edit: edit_instructions },
        ]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Copilot CLI loads these only in a folder that you trust.")
    }
}

fn edit_hooks(_: &str, undo: bool) -> anyhow::Result<String> {
    hooks_file(&hook_command(Copilot.name()), undo)
}

fn hooks_file(command: &str, undo: bool) -> anyhow::Result<String> {
    // A hook that fails denies the tool, as it would for a teammate who lacks our program.
    let command = format!("{command} || true");
    let hook = json!([{"type": "command", "bash": command, "timeoutSec": HOOK_TIMEOUT.as_secs()}]);
    let hooks: Map<String, Value> =
        EVENTS.iter().map(|event| ((*event).to_owned(), hook.clone())).collect();
    whole_file(format!("{:#}\n", json!({"version": 1, "hooks": hooks})), undo)
}
