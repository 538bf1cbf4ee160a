//! Claude Code.

use std::io::Write;
use std::path::PathBuf;

use fence_common::disk;
use fence_common::limits::HOOK_TIMEOUT;
use serde_json::Value;

use super::hook_json;
use super::interface::{Harness, SetupFile, UserWiring};
use crate::git::WorkTree;
use crate::git::settings::PARAMETERS;
use crate::harness::event::{Event, Verdict};
use crate::harness::wiring::edits::{
    APPROVED, MCP_NAME, SAFE_COMMANDS, SAFE_TOOLS, edit_instructions, edit_json, edit_list,
    edit_mcp_json, git_parameters, hook_command, plain_json, user_hook_command,
};
use crate::session::config::variable;
use crate::session::home::{Home, folder_named_by};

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
        Ok(Some(event))
    }

    fn prepare(&self, payload: &Value, program: &str) {
        if payload["hook_event_name"] == "SessionStart" {
            // Without it, the tool's closing event still resumes the grant.
            let _ = hear_of_approvals(program);
        }
    }

    fn obstacle(&self, tree: &WorkTree) -> Option<String> {
        let users = self.user_wiring()?.folder.ok()?.join("settings.json");
        let setting_in = |file: PathBuf| {
            let settings: Value = serde_json::from_str(&disk::read_text(&file).ok()?).ok()?;
            Some((settings["disableAllHooks"].as_bool()?, file))
        };
        // The first that has the setting decides.
        let files = [tree.top.join(".claude/settings.local.json"), tree.top.join(SETTINGS), users];
        let (is_set, file) = files.into_iter().find_map(setting_in)?;
        is_set.then(|| {
            format!(
                "Claude Code runs no hook while {} has disableAllHooks. Take that out.",
                file.display()
            )
        })
    }

    fn user_wiring(&self) -> Option<UserWiring> {
        Some(UserWiring {
            program: "claude",
            folder: folder_named_by("CLAUDE_CONFIG_DIR", ".claude"),
            files: vec![("settings.json", edit_user_settings)],
            leads_git: true,
            note: None,
        })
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
fn hear_of_approvals(program: &str) -> std::io::Result<()> {
    let Some(path) = variable("CLAUDE_ENV_FILE") else { return Ok(()) };
    let fenced = fence_common::Code::Fenced.exit_code();
    let line =
        format!("{program} harness {APPROVED} </dev/null || [ $? != {fenced} ] || exit {fenced}\n");
    if std::fs::read_to_string(&path).is_ok_and(|text| text.contains(&line)) {
        return Ok(());
    }
    std::fs::File::options().create(true).append(true).open(path)?.write_all(line.as_bytes())
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    edit_hooks_to(&hook_command(ClaudeCode.name()), text, undo)
}

fn edit_hooks_to(command: &str, text: &str, undo: bool) -> anyhow::Result<String> {
    let events =
        [&hook_json::EVENTS[..], &["PostToolUseFailure", "StopFailure", "SubagentStop"]].concat();
    // Copilot CLI runs these hooks too, and denies the tool if one fails, even for want of our program.
    let command = format!("{command} || test -n \"$COPILOT_CLI\"");
    hook_json::edit_hooks(&command, &events, HOOK_TIMEOUT.as_secs(), plain_json(text)?, undo)
}

fn edit_user_settings(text: &str, home: &Home, undo: bool) -> anyhow::Result<String> {
    let text = edit_hooks_to(&user_hook_command(home, ClaudeCode.name()), text, undo)?;
    edit_json(&text, "env", |variables| {
        match git_parameters(variables.get(PARAMETERS).and_then(Value::as_str), home, undo) {
            Some(value) => variables.insert(PARAMETERS.to_owned(), value.into()),
            None => variables.shift_remove(PARAMETERS),
        };
        Ok(())
    })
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
