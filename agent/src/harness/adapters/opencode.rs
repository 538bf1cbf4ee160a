//! OpenCode, which has plugins in place of hooks. Ours, `opencode.js`, sends the payloads read here.

use anyhow::Context;
use fence_common::limits::HOOK_TIMEOUT;
use fence_common::time::millis;
use serde::Deserialize;
use serde_json::{Value, json};

use super::generic::Generic;
use super::interface::{Harness, SetupFile, UserWiring};
use super::tools;
use crate::git::settings::including;
use crate::harness::event::{Event, Moment, Verdict};
use crate::harness::wiring::edits::{
    FOR_THE_USER, SHELL, edit_instructions, edit_server, shell_arguments, whole_file,
};
use crate::session::config::variable;
use crate::session::home::{CLIENT, Home, folder_named_by};

pub struct OpenCode;

impl Harness for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>> {
        let text = |key: &str| payload[key].as_str();
        let Ok(moment) = Moment::deserialize(&payload["event"]) else { return Ok(None) };
        let session = text("session").context("the event has no session")?;
        let mut event = Event::new(moment, format!("{}-{session}", self.name()), text("cwd"));
        event.agent = text("agent").map(str::to_owned);
        event.call = text("call").map(str::to_owned);
        event.output = text("output").map(str::to_owned);
        event.failed = payload["failed"] == true;
        tools::describe(&mut event, text("tool").unwrap_or_default(), &payload["input"]);
        // A plugin can add to a tool's result, but can only stop its start.
        event.is_mute = matches!(moment, Moment::BeforeTool | Moment::Approved);
        Ok(Some(event))
    }

    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value> {
        Generic.answer(payload, verdict)
    }

    fn user_wiring(&self) -> Option<UserWiring> {
        Some(UserWiring {
            program: "opencode",
            folder: folder_named_by("XDG_CONFIG_HOME", ".config")
                .map(|folder| folder.join("opencode")),
            files: vec![("plugins/git-fence-up.js", edit_user_plugin)],
            leads_git: true,
            note: None,
        })
    }

    fn holder_in_shell(&self) -> Option<String> {
        variable("FENCE_OPENCODE_SESSION").map(|session| format!("{}-{session}", self.name()))
    }

    fn setup_files(&self) -> &'static [SetupFile] {
        &[
            SetupFile { path: ".opencode/plugins/git-fence.js", edit: edit_plugin },
            SetupFile { path: "opencode.json", edit: edit_mcp },
            SetupFile { path: "AGENTS.md", edit: edit_instructions },
        ]
    }
}

fn command(words: &str) -> Value {
    let [flag, script] = shell_arguments(words);
    json!([SHELL, flag, script])
}

fn edit_plugin(_: &str, undo: bool) -> anyhow::Result<String> {
    plugin(json!({"command": command(&format!("harness {}", OpenCode.name()))}), undo)
}

fn edit_user_plugin(_: &str, home: &Home, undo: bool) -> anyhow::Result<String> {
    let command =
        json!([home.program(CLIENT).to_string_lossy(), "harness", OpenCode.name(), FOR_THE_USER]);
    plugin(json!({"command": command, "gitSetting": including(&home.git_settings())}), undo)
}

fn plugin(mut wiring: Value, undo: bool) -> anyhow::Result<String> {
    wiring["timeout"] = millis(HOOK_TIMEOUT).into();
    whole_file(include_str!("opencode.js").replace("WIRING", &wiring.to_string()), undo)
}

fn edit_mcp(text: &str, undo: bool) -> anyhow::Result<String> {
    let text = edit_server(text, "mcp", json!({"type": "local", "command": command("mcp")}), undo)?;
    // OpenCode adds this key to any file that lacks it, so a file with nothing else was ours.
    let is_bare = serde_json::from_str::<serde_json::Map<String, Value>>(&text)
        .is_ok_and(|settings| settings.keys().eq(["$schema"]));
    Ok(if is_bare { String::new() } else { text })
}
