//! Each harness's payloads and answers. Events and fields that are not known are ignored.

use std::path::PathBuf;

use anyhow::Context;
use fence_common::limits::HARNESS_CONTEXT_BYTES;
use fence_common::text::clipped;
use serde::Deserialize;
use serde_json::{Value, json};

use super::setup::MCP_NAME;
use super::{Event, Moment, Verdict};
use crate::config::variable;
use crate::session::holder_in;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    ClaudeCode,
    Codex,
    Generic,
}

impl Dialect {
    /// `None` for an event that is of no concern.
    pub fn event(self, payload: &Value) -> anyhow::Result<Option<Event>> {
        if self == Self::Generic {
            return Ok(Some(Event::deserialize(payload)?));
        }
        let text = |value: &Value| value.as_str().map(str::to_owned);
        let (name, tool) = (
            payload["hook_event_name"].as_str(),
            payload["tool_name"].as_str().unwrap_or_default(),
        );
        let moment = match name.context("the event has no hook_event_name")? {
            "PreToolUse" if matches!(tool, "AskUserQuestion" | "ExitPlanMode") => Moment::Wait,
            "PreToolUse" => Moment::BeforeTool,
            "PostToolUse" | "PostToolUseFailure" => Moment::AfterTool,
            "PermissionRequest" => Moment::Wait,
            // Not SubagentStop: the session goes on working under the same grant.
            "Stop" => Moment::TurnEnd,
            "UserPromptSubmit" => Moment::Prompt,
            "SessionStart" if payload["source"] != "startup" => Moment::Resume,
            "SessionEnd" => Moment::Exit,
            _ => return Ok(None),
        };
        let session = payload["session_id"].as_str().context("the event has no session_id")?;
        let harness = if self == Self::Codex { "codex" } else { "claude" };
        let input = &payload["tool_input"];
        let file: Vec<PathBuf> = text(&input["file_path"])
            .or(text(&input["notebook_path"]))
            .map(PathBuf::from)
            .into_iter()
            .collect();
        let (reads, writes, command) = match tool {
            "Read" => (file, Vec::new(), None),
            "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => (Vec::new(), file, None),
            "apply_patch" => {
                (Vec::new(), patched_files(input["command"].as_str().unwrap_or_default()), None)
            }
            "Bash" | "Shell" => (Vec::new(), Vec::new(), text(&input["command"])),
            _ => Default::default(),
        };
        // Codex reports failures as PostToolUse too, and does not say which is which.
        let response = Some(&payload["tool_response"])
            .filter(|response| self == Self::Codex && !response.is_null());
        let output = text(&payload["error"]).or(response.map(|response| {
            text(response).unwrap_or_else(|| response.to_string().replace("\\n", "\n"))
        }));
        Ok(Some(Event {
            event: moment,
            holder: variable("FENCE_HOLDER").or(Some(holder_in(harness, session))),
            agent: text(&payload["agent_id"]),
            cwd: text(&payload["cwd"]).map(PathBuf::from),
            command,
            reads,
            writes,
            output,
            failed: name == Some("PostToolUseFailure"),
            calls_mcp: tool.replace('_', "-").starts_with(&format!("mcp--{MCP_NAME}--")),
            // Codex fails a hook whose output has a field that it does not support there.
            is_mute: self == Self::Codex && moment == Moment::BeforeTool,
        }))
    }

    /// A pass is silence: an explicit "allow" would skip the user's own permission prompt.
    pub fn answer(self, payload: &Value, verdict: Verdict) -> Option<Value> {
        let name = &payload["hook_event_name"];
        let fitted = |text: &str| clipped(text, HARNESS_CONTEXT_BYTES).into_owned();
        Some(match (self, verdict) {
            (Self::Generic, Verdict::Pass) => json!({"decision": "allow"}),
            (Self::Generic, Verdict::Tell(text)) => json!({"decision": "allow", "message": text}),
            (Self::Generic, Verdict::Deny(text)) => json!({"decision": "deny", "message": text}),
            (_, Verdict::Pass) => return None,
            (_, Verdict::Tell(text)) => {
                json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": fitted(&text)}})
            }
            (_, Verdict::Deny(text)) => {
                let output = json!({"hookEventName": name, "permissionDecision": "deny", "permissionDecisionReason": fitted(&text)});
                let mut answer = json!({"hookSpecificOutput": output});
                // Cursor loads Claude Code's settings, but shows the model only this.
                if payload.get("cursor_version").is_some() {
                    answer["agent_message"] = fitted(&text).into();
                }
                answer
            }
        })
    }
}

fn patched_files(patch: &str) -> Vec<PathBuf> {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let named = |line: &str| {
        headers.iter().find_map(|header| Some(PathBuf::from(line.strip_prefix(header)?.trim())))
    };
    patch.lines().filter_map(named).collect()
}
