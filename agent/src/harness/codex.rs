//! Codex.

use anyhow::Context;
use serde_json::Value;

use super::event::{Event, Moment, Verdict};
use super::hook_json;
use super::interface::{Harness, SetupFile};
use super::wiring::{MCP_NAME, PROGRAM, edit_instructions};
use crate::session::config::variable;

pub struct Codex;

impl Harness for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let Some(mut event) = hook_json::event(payload, holder_of)? else { return Ok(None) };
        // Codex reports failures as PostToolUse too, and does not say which is which.
        if event.output.is_none() {
            event.output = match &payload["tool_response"] {
                Value::Null => None,
                Value::String(text) => Some(text.clone()),
                other => Some(other.to_string().replace("\\n", "\n")),
            };
        }
        // Codex fails a hook whose output has a field that it does not support there.
        event.is_mute = event.event == Moment::BeforeTool;
        Ok(Some(event))
    }

    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value> {
        hook_json::answer(payload, verdict)
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("CODEX_THREAD_ID").map(|session| holder_of(&session))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".codex/hooks.json", edit: edit_hooks },
            SetupFile { path: ".codex/config.toml", edit: edit_mcp_toml },
            SetupFile { path: "AGENTS.md", edit: edit_instructions },
        ]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Codex skips hooks until you trust them.")
    }
}

fn holder_of(session: &str) -> String {
    format!("codex-{session}")
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    hook_json::edit_hooks(Codex.name(), &hook_json::EVENTS, text, undo)
}

fn edit_mcp_toml(text: &str, undo: bool) -> anyhow::Result<String> {
    // Not the parser's full report, which quotes a line of a file that may hold keys.
    let mut file: toml_edit::DocumentMut = text
        .parse()
        .map_err(|error: toml_edit::TomlError| anyhow::anyhow!("{}", error.message()))?;
    let mut implicit = toml_edit::Table::new();
    implicit.set_implicit(true);
    let servers = file
        .entry("mcp_servers")
        .or_insert(implicit.into())
        .as_table_like_mut()
        .context("`mcp_servers` must be a table")?;
    match (servers.contains_key(MCP_NAME), undo) {
        (true, true) => drop(servers.remove(MCP_NAME)),
        (false, false) => {
            let mut server = toml_edit::Table::new();
            server["command"] = PROGRAM.into();
            server["args"] = toml_edit::value(toml_edit::Array::from_iter(["mcp"]));
            servers.insert(MCP_NAME, server.into());
        }
        _ => return Ok(text.to_owned()),
    }
    Ok(file.to_string())
}
