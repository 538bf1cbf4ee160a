//! The JSON that Claude Code's hooks speak, and that Codex has taken over: the payloads, the
//! answers, and the `hooks` object in a settings file.

use std::path::PathBuf;

use anyhow::{Context, bail};
use fence_common::limits::HARNESS_CONTEXT_BYTES;
use fence_common::text::clipped;
use serde_json::{Value, json};

use super::event::{Event, Moment, Verdict};
use super::wiring::{HOOK_TIMEOUT_SECONDS, MCP_NAME, edit_json, hook_command};
use crate::session::config::variable;

/// The events that both harnesses have.
pub const EVENTS: [&str; 7] = [
    "PreToolUse",
    "PostToolUse",
    "PermissionRequest",
    "UserPromptSubmit",
    "Stop",
    "SessionStart",
    "SessionEnd",
];

/// `holder_of` names the holder for a session's id.
pub fn event(payload: &Value, holder_of: fn(&str) -> String) -> anyhow::Result<Option<Event>> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let name = payload["hook_event_name"].as_str().context("the event has no hook_event_name")?;
    let tool = payload["tool_name"].as_str().unwrap_or_default();
    let moment = match name {
        "PreToolUse" if matches!(tool, "AskUserQuestion" | "ExitPlanMode") => Moment::Wait,
        "PreToolUse" => Moment::BeforeTool,
        "PostToolUse" | "PostToolUseFailure" => Moment::AfterTool,
        "PermissionRequest" => Moment::Wait,
        // SubagentStop is left out, since the session goes on working under the same grant.
        "Stop" => Moment::TurnEnd,
        "UserPromptSubmit" => Moment::Prompt,
        "SessionStart" if payload["source"] != "startup" => Moment::Resume,
        "SessionEnd" => Moment::Exit,
        _ => return Ok(None),
    };
    let session = payload["session_id"].as_str().context("the event has no session_id")?;
    let input = &payload["tool_input"];
    let file = input["file_path"].as_str().or(input["notebook_path"].as_str());
    let file: Vec<PathBuf> = file.map(PathBuf::from).into_iter().collect();
    let (reads, writes, command) = match tool {
        "Read" => (file, Vec::new(), None),
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => (Vec::new(), file, None),
        "apply_patch" => {
            (Vec::new(), patched_files(input["command"].as_str().unwrap_or_default()), None)
        }
        "Bash" | "Shell" => (Vec::new(), Vec::new(), text(&input["command"])),
        _ => Default::default(),
    };
    Ok(Some(Event {
        event: moment,
        holder: variable("FENCE_HOLDER").or(Some(holder_of(session))),
        agent: text(&payload["agent_id"]),
        cwd: text(&payload["cwd"]).map(PathBuf::from),
        command,
        reads,
        writes,
        output: text(&payload["error"]),
        failed: name == "PostToolUseFailure",
        calls_mcp: tool.replace('_', "-").starts_with(&format!("mcp--{MCP_NAME}--")),
        is_mute: false,
    }))
}

fn patched_files(patch: &str) -> Vec<PathBuf> {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let named = |line: &str| {
        headers.iter().find_map(|header| Some(PathBuf::from(line.strip_prefix(header)?.trim())))
    };
    patch.lines().filter_map(named).collect()
}

/// A pass is silence: an explicit "allow" would skip the user's own permission prompt.
pub fn answer(payload: &Value, verdict: Verdict) -> Option<Value> {
    let name = &payload["hook_event_name"];
    match verdict {
        Verdict::Pass => None,
        Verdict::Tell(text) => {
            let text = clipped(&text, HARNESS_CONTEXT_BYTES);
            Some(json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}))
        }
        Verdict::Deny(text) => {
            let text = clipped(&text, HARNESS_CONTEXT_BYTES);
            let mut answer = json!({"hookSpecificOutput": {
                "hookEventName": name,
                "permissionDecision": "deny",
                "permissionDecisionReason": text,
            }});
            // Cursor loads Claude Code's settings, but shows the model only this.
            if payload.get("cursor_version").is_some() {
                answer["agent_message"] = text.into();
            }
            Some(answer)
        }
    }
}

/// Has `harness` run our hook for each of `events`, or with `undo` no longer.
pub fn edit_hooks(
    harness: &str,
    events: &[&str],
    text: &str,
    undo: bool,
) -> anyhow::Result<String> {
    let command = hook_command(harness);
    let is_ours = |hook: &Value| hook["command"] == command.as_str();
    let has_ours =
        |group: &Value| group["hooks"].as_array().is_some_and(|hooks| hooks.iter().any(is_ours));
    edit_json(text, "hooks", |section| {
        for &event in events {
            let Some(groups) = section.entry(event).or_insert(json!([])).as_array_mut() else {
                bail!("`hooks.{event}` must be a list")
            };
            if undo {
                // A group goes with our hook only if nothing else is left in it.
                groups.retain_mut(|group| {
                    match group.get_mut("hooks").and_then(Value::as_array_mut) {
                        Some(hooks) if hooks.iter().any(is_ours) => {
                            hooks.retain(|hook| !is_ours(hook));
                            !hooks.is_empty()
                        }
                        _ => true,
                    }
                });
            } else if !groups.iter().any(has_ours) {
                let hook =
                    json!({"type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS});
                groups.push(json!({"hooks": [hook]}));
            }
            if groups.is_empty() {
                section.shift_remove(event);
            }
        }
        Ok(())
    })
}
