//! Plays Claude Code's part, by what its settings say: it runs their hooks around each tool, and gives the
//! shell their variables. The real one does the same in `tests/e2e/laptop/real_harnesses.rs`.

use std::process::Command;

use serde_json::{Value, json};

use super::Laptop;
use crate::{Ran, Run};

pub struct Session<'a> {
    laptop: &'a Laptop,
    tree: String,
    id: String,
}

/// What the model is sent after a tool: its output, and what the hooks say. A denial has the code 2.
pub type Told = Ran;

impl Laptop {
    /// Starts a session in a work tree.
    pub fn session(&self, tree: &str, id: &str) -> Session<'_> {
        let session = Session { laptop: self, tree: tree.to_owned(), id: id.to_owned() };
        assert_eq!(session.event("SessionStart", json!({"source": "startup"})), Ok(String::new()));
        session
    }

    /// One in each of `a` and `b`.
    pub fn sessions(&self) -> [Session<'_>; 2] {
        ["a", "b"].map(|tree| self.session(tree, tree))
    }
}

impl Session<'_> {
    fn settings(&self) -> Vec<Value> {
        let files =
            [".claude/settings.json".to_owned(), format!("{}/.claude/settings.json", self.tree)];
        let texts =
            files.iter().filter_map(|file| std::fs::read(self.laptop.sandbox.path(file)).ok());
        texts.map(|text| serde_json::from_slice(&text).unwrap()).collect()
    }

    /// In its shell, with no hook around it.
    pub fn command(&self, script: &str) -> Command {
        let mut shell = self.laptop.shell(&self.tree, script);
        for settings in self.settings() {
            let variables = settings["env"].as_object().into_iter().flatten();
            shell.envs(variables.map(|(name, value)| (name, value.as_str().unwrap())));
        }
        shell.env("CLAUDE_CODE_SESSION_ID", &self.id);
        shell
    }

    /// What its hooks tell the model, or else their denial.
    pub fn event(&self, name: &str, mut payload: Value) -> Result<String, String> {
        (payload["hook_event_name"], payload["session_id"]) =
            (name.into(), self.id.as_str().into());
        payload["cwd"] = self.laptop.sandbox.at(&self.tree).into();
        let (mut told, mut denial) = (String::new(), None::<String>);
        for settings in self.settings() {
            for group in settings["hooks"][name].as_array().into_iter().flatten() {
                let ran = self
                    .command(group["hooks"][0]["command"].as_str().unwrap())
                    .feed(payload.to_string());
                assert_eq!(ran.stderr, "", "{payload}");
                let answer = if ran.ok().is_empty() {
                    Value::Null
                } else {
                    ran.json()["hookSpecificOutput"].clone()
                };
                told.extend(answer["additionalContext"].as_str());
                denial = denial.or(answer["permissionDecisionReason"].as_str().map(str::to_owned));
            }
        }
        denial.map_or(Ok(told), Err)
    }

    fn tool(&self, name: &str, input: Value, script: &mut Command) -> Told {
        let payload = json!({"tool_name": name, "tool_input": input});
        let before = match self.event("PreToolUse", payload.clone()) {
            Ok(told) => told,
            Err(denial) => return Told { code: Some(2), stdout: String::new(), stderr: denial },
        };
        let mut ran = script.run();
        let mut closing = payload;
        if !ran.is_ok() {
            closing["error"] = ran.stderr.as_str().into();
        }
        let after =
            self.event(if ran.is_ok() { "PostToolUse" } else { "PostToolUseFailure" }, closing);
        ran.stdout = before + &ran.stdout + &after.unwrap();
        ran
    }

    pub fn shell(&self, script: &str) -> Told {
        self.tool("Bash", json!({"command": script}), &mut self.command(script))
    }

    /// A command whose text shows a hook nothing.
    pub fn program(&self, command: &mut Command) -> Told {
        self.tool("Bash", json!({"command": "make"}), command)
    }

    /// With the harness's own tool.
    pub fn write(&self, file: &str) -> Told {
        let input = json!({"file_path": self.laptop.sandbox.path(&self.tree).join(file)});
        self.tool("Write", input, &mut self.command(&format!("generate {file} {}", self.id)))
    }

    pub fn end_turn(&self) {
        assert_eq!(self.event("Stop", json!({})), Ok(String::new()));
    }

    pub fn exit(self) {
        assert_eq!(self.event("SessionEnd", json!({})), Ok(String::new()));
    }

    /// What it types to land its branch, which is named like its work tree.
    pub fn landing(&self) -> String {
        self.laptop.landing().replace("BRANCH", &self.tree)
    }

    /// Lands it, following all advice. It gives all that it was told.
    #[track_caller]
    pub fn land(&self) -> String {
        super::advice::until_it_passes(&self.landing(), &mut |command| {
            self.shell(command).to_string()
        })
    }
}
