//! Claude Code.

use std::io::Write;
use std::path::PathBuf;

use fence_common::limits::HOOK_TIMEOUT;
use serde_json::Value;

use super::hook_json;
use super::interface::{Harness, SetupFile};
use crate::harness::event::{Event, Verdict};
use crate::harness::wiring::edits::{
    APPROVED, MCP_NAME, SAFE_COMMANDS, SAFE_TOOLS, edit_instructions, edit_list, edit_mcp_json,
    hook_command,
};
use crate::session::config::variable;

const SETTINGS: &str = ".claude/settings.json";
const HOLDER_PREFIX: &str = "claude";

pub struct ClaudeCode;

impl Harness for ClaudeCode {
    fn name(&self) -> &'static str {
        "claude-code"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let Some(mut event) = hook_json::event(payload, HOLDER_PREFIX)? else { return Ok(None) };
        event.project = variable("CLAUDE_PROJECT_DIR").map(PathBuf::from).or(event.project);
        if payload["hook_event_name"] == "SessionStart" {
            // Without it, the tool's closing event still resumes the grant.
            let _ = hear_of_approvals();
        }
        Ok(Some(event))
    }

    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value> {
        hook_json::answer(payload, verdict)
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("CLAUDE_CODE_SESSION_ID").map(|session| format!("{HOLDER_PREFIX}-{session}"))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: SETTINGS, edit: edit_hooks },
            SetupFile { path: ".mcp.json", edit: edit_mcp_json },
            SetupFile { path: "CLAUDE.md", edit: edit_instructions },
        ]
    }

    fn permission_files(&self) -> Vec<(SetupFile, Vec<String>)> {
        let allowed = allowed().into_iter().map(|rule| format!("permissions.allow: {rule}"));
        let freed = freed().into_iter().map(|rule| format!("sandbox.excludedCommands: {rule}"));
        vec![(SetupFile { path: SETTINGS, edit: edit_permissions }, allowed.chain(freed).collect())]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Start Claude Code at the top of the work tree: in a subfolder it loads no hooks.")
    }
}

/// No hook fires between a person's approval and the command. But Claude Code runs the lines of
/// this file in the shell just before each command, so one of them can stand in for that hook.
fn hear_of_approvals() -> std::io::Result<()> {
    let Some(path) = variable("CLAUDE_ENV_FILE") else { return Ok(()) };
    let fenced = fence_common::Code::Fenced.exit_code();
    let command = hook_command(APPROVED);
    let line = format!("{command} </dev/null || [ $? != {fenced} ] || exit {fenced}\n");
    if std::fs::read_to_string(&path).is_ok_and(|text| text.contains(&line)) {
        return Ok(());
    }
    std::fs::File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    let events = [&hook_json::EVENTS[..], &["PostToolUseFailure", "SubagentStop"]].concat();
    // Copilot CLI runs these hooks too, and denies the tool if one fails, even for want of our program.
    let command = format!("{} || test -n \"$COPILOT_CLI\"", hook_command(ClaudeCode.name()));
    hook_json::edit_hooks(&command, &events, HOOK_TIMEOUT.as_secs(), text, undo)
}

/// The commands that run outside Claude Code's sandbox, where that is on.
fn freed() -> Vec<String> {
    SAFE_COMMANDS.map(|command| format!("git fence {command}:*")).into()
}

fn allowed() -> Vec<String> {
    let commands = freed().into_iter().map(|pattern| format!("Bash({pattern})"));
    commands.chain(SAFE_TOOLS.map(|tool| format!("mcp__{MCP_NAME}__{tool}"))).collect()
}

fn edit_permissions(text: &str, undo: bool) -> anyhow::Result<String> {
    let text = edit_list(text, ("permissions", "allow"), &allowed(), undo)?;
    edit_list(&text, ("sandbox", "excludedCommands"), &freed(), undo)
}
