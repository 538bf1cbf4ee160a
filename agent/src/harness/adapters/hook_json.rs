//! The JSON that Claude Code's hooks speak, and that Codex has taken over: the payloads, the
//! answers, and the `hooks` object in a settings file.

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::tools;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{edit_json, is_the_same_hook};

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

/// `harness` starts the name of the session's holder.
pub fn event(payload: &Value, harness: &str) -> anyhow::Result<Option<Event>> {
    let name = payload["hook_event_name"].as_str().context("the event has no hook_event_name")?;
    let tool = payload["tool_name"].as_str().unwrap_or_default();
    let moment = match name {
        "PreToolUse" if matches!(tool, "AskUserQuestion" | "ExitPlanMode") => Moment::Wait,
        "PreToolUse" => Moment::BeforeTool,
        "PostToolUse" | "PostToolUseFailure" => Moment::AfterTool,
        "PermissionRequest" => Moment::Wait,
        "SubagentStop" => Moment::SubagentEnd,
        "Stop" | "StopFailure" | "Interrupt" => Moment::TurnEnd,
        "UserPromptSubmit" => Moment::Prompt,
        "SessionStart" if payload["source"] == "startup" => Moment::Start,
        "SessionStart" => Moment::Resume,
        "SessionEnd" => Moment::Exit,
        _ => return Ok(None),
    };
    let mut event = event_at(moment, payload, harness)?;
    let printed = |stream: &str| payload["tool_response"][stream].as_str();
    let texts =
        [payload["error"].as_str(), printed("stdout"), printed("stderr")].into_iter().flatten();
    event.output = texts.map(str::to_owned).reduce(|all, text| all + "\n" + &text);
    event.failed = name == "PostToolUseFailure";
    Ok(Some(event))
}

/// Reads the fields that Gemini CLI has too, though it names its events otherwise.
pub fn event_at(moment: Moment, payload: &Value, harness: &str) -> anyhow::Result<Event> {
    let text = |key: &str| payload[key].as_str();
    let session = text("session_id").context("the event has no session_id")?;
    let mut event = Event::new(moment, format!("{harness}-{session}"), text("cwd"));
    event.agent = text("agent_id").map(str::to_owned);
    event.call = text("tool_use_id").map(str::to_owned);
    tools::describe(&mut event, text("tool_name").unwrap_or_default(), &payload["tool_input"]);
    Ok(event)
}

/// A pass is silence: an explicit "allow" would skip the user's own permission prompt.
pub fn answer(payload: &Value, verdict: Verdict) -> Option<Value> {
    let name = &payload["hook_event_name"];
    match verdict {
        Verdict::Pass => None,
        Verdict::Tell(text) => {
            Some(json!({"hookSpecificOutput": {"hookEventName": name, "additionalContext": text}}))
        }
        Verdict::Deny(text) => Some(json!({"hookSpecificOutput": {
            "hookEventName": name,
            "permissionDecision": "deny",
            "permissionDecisionReason": text,
        }})),
    }
}

/// Has a harness run `command` for each of `events`, or with `undo` no longer. `timeout` is in the
/// harness's own unit.
pub fn edit_hooks(
    command: &str,
    events: &[&str],
    timeout: u64,
    text: &str,
    undo: bool,
) -> anyhow::Result<String> {
    let is_ours = |hook: &Value| is_the_same_hook(hook, command);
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
            } else {
                let lists = groups.iter_mut().filter_map(|group| group.get_mut("hooks"));
                match lists.filter_map(Value::as_array_mut).flatten().find(|hook| is_ours(hook)) {
                    Some(hook) => {
                        hook["command"] = command.into();
                        hook["timeout"] = hook["timeout"].as_u64().max(Some(timeout)).into();
                    }
                    None => {
                        let hook =
                            json!({"type": "command", "command": command, "timeout": timeout});
                        groups.push(json!({"hooks": [hook]}));
                    }
                }
            }
            if groups.is_empty() {
                section.shift_remove(event);
            }
        }
        Ok(())
    })
}
