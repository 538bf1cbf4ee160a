//! Cursor. It also runs the hooks in Claude Code's settings, with payloads of its own.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use serde_json::{Value, json};

use super::interface::{Harness, SetupFile, UserWiring};
use super::tools;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    MCP_NAME, SAFE_TOOLS, SHELL, edit_instructions, edit_root, edit_server, hook_command,
    is_the_same_hook, plain_json, section, shell_arguments, user_hook_command,
};
use crate::session::config::variable;
use crate::session::home::{Home, folder_named_by};

/// One name that it does not know makes it drop the whole file. Each comes with whether the model can be
/// told anything then. Nothing fires after a compaction, so what is said before one is told at the next tool.
const EVENTS: [(&str, Moment, bool); 8] = [
    ("sessionStart", Moment::Start, true),
    ("beforeSubmitPrompt", Moment::Prompt, false),
    ("preToolUse", Moment::BeforeTool, false),
    ("postToolUse", Moment::AfterTool, true),
    ("postToolUseFailure", Moment::AfterTool, false),
    ("preCompact", Moment::Resume, false),
    ("stop", Moment::TurnEnd, false),
    ("sessionEnd", Moment::Exit, false),
];

pub struct Cursor;

/// Whether `payload`, which came to Claude Code's hook, is from Cursor.
pub fn has_sent(payload: &Value) -> bool {
    payload.get("cursor_version").is_some()
}

impl Harness for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let text = |key: &str| payload[key].as_str().filter(|text| !text.is_empty());
        let name = text("hook_event_name").context("the event has no hook_event_name")?;
        let Some(&(_, moment, is_heard)) = EVENTS.iter().find(|(known, ..)| *known == name) else {
            return Ok(None);
        };
        let session = text("conversation_id").context("the event has no conversation_id")?;
        let root = payload["workspace_roots"][0].as_str();
        let mut event =
            Event::new(moment, format!("{}-{session}", self.name()), text("cwd").or(root));
        (event.project, event.call) =
            (root.map(Into::into), text("tool_use_id").map(str::to_owned));
        let (tool, input) = (text("tool_name").unwrap_or_default(), &payload["tool_input"]);
        // It does not say which server an MCP tool is of, so one with a name of ours may be ours or not.
        let is_like_ours =
            |name: &&str| SAFE_TOOLS.contains(name) || ["read_file", "write_file"].contains(name);
        match tool.strip_prefix("MCP:").filter(is_like_ours) {
            Some(name) => {
                tools::describe(&mut event, &format!("{MCP_NAME}-{name}"), input);
                event.is_unknown_tool = true;
            }
            None => tools::describe(&mut event, tool, input),
        }
        event.output =
            text("tool_output").or(text("error_message")).map(|said| said.replace("\\n", "\n"));
        (event.failed, event.is_mute) = (name == "postToolUseFailure", !is_heard);
        Ok(Some(event))
    }

    /// No answer at all can count as a denial.
    fn answer(&self, _: &Value, verdict: Verdict) -> Option<Value> {
        Some(match verdict {
            Verdict::Pass => json!({}),
            Verdict::Tell(text) => json!({"additional_context": text}),
            Verdict::Deny(text) => {
                json!({"permission": "deny", "agent_message": text, "user_message": text})
            }
        })
    }

    fn user_wiring(&self) -> Option<UserWiring> {
        let edit = |text: &str, home: &Home, undo| {
            edit_hooks_to(&user_hook_command(home, Cursor.name()), text, undo)
        };
        Some(UserWiring {
            program: "cursor-agent",
            folder: folder_named_by("", ".cursor"),
            files: vec![("hooks.json", edit)],
            leads_git: false,
            note: Some(
                "Cursor's shell cannot be given our git settings. A plain push is sent on to `git fence push`, \
                 and one inside a script is not judged.",
            ),
        })
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("CURSOR_CONVERSATION_ID").map(|session| format!("{}-{session}", self.name()))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".cursor/hooks.json", edit: edit_hooks },
            SetupFile { path: ".cursor/mcp.json", edit: edit_mcp },
            SetupFile { path: "AGENTS.md", edit: edit_instructions },
        ]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Cursor loads these only in a workspace that you trust.")
    }
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    edit_hooks_to(&hook_command(Cursor.name()), text, undo)
}

fn edit_hooks_to(command: &str, text: &str, undo: bool) -> anyhow::Result<String> {
    edit_root(plain_json(text)?, |root| {
        if !undo {
            root.entry("version").or_insert(1.into());
        }
        section(root, "hooks", |events| {
            for (event, ..) in EVENTS {
                let hooks = events.entry(event).or_insert(json!([])).as_array_mut();
                let hooks = hooks.with_context(|| format!("`hooks.{event}` must be a list"))?;
                match hooks.iter().position(|hook| is_the_same_hook(hook, command)) {
                    Some(at) if undo => drop(hooks.remove(at)),
                    Some(at) => hooks[at]["command"] = command.into(),
                    None if undo => {}
                    None => {
                        hooks.push(json!({"command": command, "timeout": HOOK_TIMEOUT.as_secs()}))
                    }
                }
                if hooks.is_empty() {
                    events.shift_remove(event);
                }
            }
            Ok(())
        })?;
        if root.keys().eq(["version"]) {
            root.clear();
        }
        Ok(())
    })
}

/// No variable is handed on, since one that is not set would arrive as the text that names it.
fn edit_mcp(text: &str, undo: bool) -> anyhow::Result<String> {
    edit_server(
        plain_json(text)?,
        "mcpServers",
        json!({"command": SHELL, "args": shell_arguments("mcp")}),
        undo,
    )
}
