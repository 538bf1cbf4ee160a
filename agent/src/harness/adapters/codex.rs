//! Codex.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use serde_json::Value;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike};

use super::hook_json;
use super::interface::{Harness, SetupFile, UserWiring};
use crate::git::settings::PARAMETERS;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    MCP_NAME, MCP_VARIABLES, SAFE_COMMANDS, SAFE_TOOLS, SHELL, edit_instructions, git_parameters,
    hook_command, plain_json, shell_arguments, user_hook_command, whole_file,
};
use crate::session::config::variable;
use crate::session::home::{Home, folder_named_by};

const APPROVE: &str = "approve";

pub struct Codex;

impl Harness for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let Some(mut event) = hook_json::event(payload, self.name())? else { return Ok(None) };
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

    fn user_wiring(&self) -> Option<UserWiring> {
        let edit_hooks = |text: &str, home: &Home, undo| {
            edit_hooks_to(&user_hook_command(home, Codex.name()), text, undo)
        };
        Some(UserWiring {
            program: "codex",
            folder: folder_named_by("CODEX_HOME", ".codex"),
            files: vec![("hooks.json", edit_hooks), ("config.toml", edit_shell_variables)],
            leads_git: true,
            note: Some(
                "Codex skips hooks until you trust them, and only its plain git is judged until then. \
                 In its sandbox, `git fence` needs an approval, as `git commit` does.",
            ),
        })
    }

    fn holder_in_shell(&self) -> Option<String> {
        // A subagent has a thread of its own, and its hooks name the session.
        let session = variable("CODEX_SESSION_ID").or_else(|| variable("CODEX_THREAD_ID"))?;
        Some(format!("{}-{session}", self.name()))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".codex/hooks.json", edit: edit_hooks },
            SetupFile { path: ".codex/config.toml", edit: edit_mcp_toml },
            SetupFile { path: "AGENTS.md", edit: edit_instructions },
        ]
    }

    fn permission_files(&self) -> Vec<(SetupFile, Vec<String>)> {
        let approvals = SAFE_TOOLS.map(|tool| {
            format!("mcp_servers.{MCP_NAME}.tools.{tool}.approval_mode = \"{APPROVE}\"")
        });
        vec![
            (SetupFile { path: ".codex/rules/git-fence.rules", edit: edit_rules }, prefix_rules()),
            (SetupFile { path: ".codex/config.toml", edit: edit_approvals }, approvals.into()),
        ]
    }

    fn setup_note(&self) -> Option<&'static str> {
        Some("Codex skips hooks until you trust them.")
    }
}

fn edit_hooks(text: &str, undo: bool) -> anyhow::Result<String> {
    edit_hooks_to(&hook_command(Codex.name()), text, undo)
}

fn edit_hooks_to(command: &str, text: &str, undo: bool) -> anyhow::Result<String> {
    let events = [&hook_json::EVENTS[..], &["Interrupt"]].concat();
    hook_json::edit_hooks(command, &events, HOOK_TIMEOUT.as_secs(), plain_json(text)?, undo)
}

fn edit_shell_variables(text: &str, home: &Home, undo: bool) -> anyhow::Result<String> {
    let (mut file, policy) = (parse(text)?, "shell_environment_policy");
    let variables = table(&mut file, &[policy, "set"])?;
    let present = variables.get(PARAMETERS).and_then(Item::as_str).map(str::to_owned);
    match git_parameters(present.as_deref(), home, undo) {
        value if value == present => return Ok(text.to_owned()),
        Some(value) => variables.insert(PARAMETERS, toml_edit::value(value)),
        None => variables.remove(PARAMETERS),
    };
    if variables.is_empty() {
        table(&mut file, &[policy])?.remove("set");
    }
    text_if_changed(text, &file)
}

/// A command that such a rule allows runs outside the sandbox.
fn prefix_rules() -> Vec<String> {
    let rule = |command: &str| {
        format!(r#"prefix_rule(pattern = ["git", "fence", "{command}"], decision = "allow")"#)
    };
    SAFE_COMMANDS.map(rule).into()
}

fn edit_rules(_: &str, undo: bool) -> anyhow::Result<String> {
    whole_file(prefix_rules().join("\n") + "\n", undo)
}

fn parse(text: &str) -> anyhow::Result<DocumentMut> {
    // Not the parser's full report, which quotes a line of a file that may hold keys.
    text.parse().map_err(|error: toml_edit::TomlError| anyhow::anyhow!("{}", error.message()))
}

/// The table at `keys`, which is made if need be.
fn table<'a>(file: &'a mut DocumentMut, keys: &[&str]) -> anyhow::Result<&'a mut dyn TableLike> {
    let mut table: &mut dyn TableLike = file.as_table_mut();
    for key in keys {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let inner = table.entry(key).or_insert(Item::Table(implicit)).as_table_like_mut();
        table = inner.with_context(|| format!("`{key}` must be a table"))?;
    }
    Ok(table)
}

/// The parser has line ends of its own, and drops a byte-order mark. The file keeps both as it had them.
fn text_if_changed(text: &str, file: &DocumentMut) -> anyhow::Result<String> {
    let mut after = file.to_string();
    if after == parse(text)?.to_string() {
        return Ok(text.to_owned());
    } else if text.contains("\r\n") {
        after = after.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(if text.starts_with('\u{feff}') { format!("\u{feff}{after}") } else { after })
}

fn edit_mcp_toml(text: &str, undo: bool) -> anyhow::Result<String> {
    let mut file = parse(text)?;
    if undo {
        table(&mut file, &["mcp_servers"])?.remove(MCP_NAME);
        return text_if_changed(text, &file);
    }
    let server = table(&mut file, &["mcp_servers", MCP_NAME])?;
    if server.is_empty() {
        server.insert("command", SHELL.into());
        server.insert("args", toml_edit::value(Array::from_iter(shell_arguments("mcp"))));
    }
    let variables = server.entry("env_vars").or_insert(toml_edit::value(Array::new()));
    let variables = variables.as_array_mut().context("`env_vars` must be a list")?;
    // The last leads to our copy of the program.
    for name in MCP_VARIABLES.into_iter().chain(["XDG_DATA_HOME"]) {
        if !variables.iter().any(|other| other.as_str() == Some(name)) {
            variables.push(name);
        }
    }
    text_if_changed(text, &file)
}

/// There is nothing to undo, since they go with the server's own table.
fn edit_approvals(text: &str, undo: bool) -> anyhow::Result<String> {
    let mut file = parse(text)?;
    if !undo {
        for tool in SAFE_TOOLS {
            table(&mut file, &["mcp_servers", MCP_NAME, "tools", tool])?
                .insert("approval_mode", APPROVE.into());
        }
    }
    text_if_changed(text, &file)
}
