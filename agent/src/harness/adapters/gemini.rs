//! Gemini CLI.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use fence_common::time::millis;
use serde_json::{Map, Value, json};

use super::hook_json;
use super::interface::{Harness, SetupFile, UserWiring};
use crate::harness::caller;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    MCP_NAME, MCP_VARIABLES, SAFE_TOOLS, SHELL, edit_instructions, edit_list, edit_server,
    hook_command, prefix, shell_arguments, user_hook_command, whole_file,
};
use crate::session::config::variable;
use crate::session::home::{Home, folder_named_by};

const SETTINGS: &str = ".gemini/settings.json";
/// It reads no policy from a project.
const POLICY: &str = "~/.gemini/policies/git-fence.toml";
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

    fn answer_with_command(&self, _: &Value, command: String) -> Option<Value> {
        Some(
            json!({"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": {"command": command}}}),
        )
    }

    fn user_wiring(&self) -> Option<UserWiring> {
        let edit = |text: &str, home: &Home, undo| {
            edit_hooks(&user_hook_command(home, Gemini.name()), text, undo)
        };
        Some(UserWiring {
            program: "gemini",
            folder: folder_named_by("GEMINI_CLI_HOME", "").map(|home| home.join(".gemini")),
            files: vec![("settings.json", edit), ("policies/git-fence-up.toml", allow_the_prefix)],
            leads_git: true,
            note: None,
        })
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
        let rules = SAFE_TOOLS
            .map(|tool| format!("the tool {tool} of the MCP server {MCP_NAME}, in every project"));
        vec![
            (SetupFile { path: POLICY, edit: edit_policy }, rules.into()),
            (SetupFile { path: SETTINGS, edit: drop_the_old_list }, Vec::new()),
        ]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Gemini CLI loads these only in a folder that you trust, and only if it starts there.")
    }
}

fn edit_hooks(command: &str, text: &str, undo: bool) -> anyhow::Result<String> {
    hook_json::edit_hooks(command, &EVENTS, millis(HOOK_TIMEOUT), text, undo)
}

fn edit_settings(text: &str, undo: bool) -> anyhow::Result<String> {
    let text = edit_hooks(&hook_command(Gemini.name()), text, undo)?;
    // It keeps from a server any variable whose name looks like a secret's, unless it is named.
    let variables: Map<String, Value> =
        MCP_VARIABLES.iter().map(|name| ((*name).to_owned(), format!("${name}").into())).collect();
    let server = json!({"command": SHELL, "args": shell_arguments("mcp"), "env": variables});
    edit_server(&text, "mcpServers", server, undo)
}

/// It holds each part of a command to its user's rules, and those would not know the part that we add.
/// Under `--yolo` the rule would only do harm: a command that matches a pattern may have no `$(…)`.
fn allow_the_prefix(_: &str, home: &Home, undo: bool) -> anyhow::Result<String> {
    // The pattern is held against the command as JSON spells it. It allows nothing to follow in the same part.
    let spelt = Value::from(prefix(home).trim_end_matches([';', ' '])).to_string();
    let escape = |c: char| r"\.+*?()|[]{}^$".contains(c).then_some('\\').into_iter().chain([c]);
    let ours: String = spelt[1..spelt.len() - 1].chars().flat_map(escape).collect();
    let pattern = toml_edit::Value::from(format!("{ours}(?:; |\")"));
    let rule = format!(
        "[[rule]]\ntoolName = \"run_shell_command\"\ncommandRegex = {pattern}\ndecision = \"allow\"\npriority = 100\n\
         modes = [\"default\", \"autoEdit\"]\n"
    );
    whole_file(rule, undo)
}

fn edit_policy(_: &str, undo: bool) -> anyhow::Result<String> {
    let rule = |tool: &str| {
        format!(
            "[[rule]]\nmcpName = \"{MCP_NAME}\"\ntoolName = \"{tool}\"\ndecision = \"allow\"\npriority = 100\n"
        )
    };
    whole_file(SAFE_TOOLS.map(rule).join("\n"), undo)
}

/// An earlier release allowed the tools in `tools.allowed`, which is deprecated.
fn drop_the_old_list(text: &str, _: bool) -> anyhow::Result<String> {
    edit_list(
        text,
        ("tools", "allowed"),
        &SAFE_TOOLS.map(|tool| format!("mcp_{MCP_NAME}_{tool}")),
        true,
    )
}
