//! How each harness is started against a model of our own, and what it calls its tools.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::wire::Call;
use crate::Sandbox;
use crate::sandbox::tool;

const KEY: &str = "made-up";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    ClaudeCode,
    Codex,
    Gemini,
    OpenCode,
    Copilot,
}

/// What the model does next.
pub enum Step<'a> {
    Shell(&'a str),
    /// Creates a file with the harness's own tool.
    Write(&'a Path, &'a str),
    /// One of our MCP tools.
    Mcp(&'a str, Value),
    /// Any tool, by the harness's name for it.
    Tool(&'a str, Value),
}

impl Harness {
    /// The word after `git fence setup`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude-code",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Copilot => "copilot",
        }
    }

    /// What its user types to start it.
    pub fn on_the_path(self) -> &'static str {
        if self == Self::ClaudeCode { "claude" } else { self.name() }
    }

    /// Packages are installed without their scripts, which would only link these programs.
    fn program(self) -> String {
        let cpu = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        match self {
            Self::ClaudeCode => format!("@anthropic-ai/claude-code-linux-{cpu}/claude"),
            Self::OpenCode => format!("opencode-linux-{cpu}/bin/opencode"),
            Self::Codex | Self::Gemini | Self::Copilot => format!(".bin/{}", self.name()),
        }
    }

    /// One turn, with no person at hand. Its settings are made anew in the sandbox's home folder, but for
    /// what `git fence up` has put there.
    pub(super) fn command(self, sandbox: &Sandbox, folder: &Path, model: &str) -> Command {
        let mut command = sandbox.command(tool("harnesses/node_modules").join(self.program()));
        command.current_dir(folder).env("PWD", folder).env("SHELL", "/bin/bash");
        // Node would look for this file where it was installed, which is out of sight here.
        command.env("OPENSSL_CONF", "/dev/null");
        let present = |file: &str| std::fs::read_to_string(sandbox.path(file)).unwrap_or_default();
        match self {
            Self::ClaudeCode => {
                let trusted = json!({folder.to_str().unwrap(): {"hasTrustDialogAccepted": true}});
                sandbox.write(".claude.json", json!({"projects": trusted}).to_string());
                command.args(["-p", "go", "--permission-mode", "default"]);
                command.env("ANTHROPIC_BASE_URL", model).env("ANTHROPIC_API_KEY", KEY);
                command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
            }
            Self::Codex => {
                let wired = present(".codex/config.toml");
                let wired =
                    wired.find("[shell_environment_policy").map_or("", |start| &wired[start..]);
                sandbox.write(".codex/config.toml", codex_settings(folder, model) + wired);
                // It will not set up its helpers in a home folder that lies in the temporary one.
                std::fs::create_dir_all(sandbox.path("tmp")).unwrap();
                command.env("TMPDIR", sandbox.path("tmp"));
                command.args(["exec", "go"]).env("SCRIPTED_KEY", KEY);
            }
            Self::Gemini => {
                let wired: Value = serde_json::from_str(&present(".gemini/settings.json"))
                    .unwrap_or(json!({"hooks": {}}));
                let settings = json!({
                    "hooks": wired["hooks"],
                    "security": {"auth": {"selectedType": "gemini-api-key"}},
                    "privacy": {"usageStatisticsEnabled": false},
                    "general": {"enableAutoUpdate": false},
                });
                sandbox.write(".gemini/settings.json", settings.to_string());
                command.args(["-m", "gemini-2.5-flash", "-p", "go"]);
                command.env("GOOGLE_GEMINI_BASE_URL", model).env("GEMINI_API_KEY", KEY);
                command.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
            }
            Self::OpenCode => {
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": {"baseURL": format!("{model}/v1"), "apiKey": KEY},
                    "models": {"model": {}},
                });
                let settings =
                    json!({"model": "scripted/model", "provider": {"scripted": provider}});
                sandbox.write(".config/opencode/opencode.json", settings.to_string());
                command.args(["run", "go"]).env("npm_config_offline", "true");
                for feature in ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"] {
                    command.env(format!("OPENCODE_DISABLE_{feature}"), "1");
                }
            }
            Self::Copilot => {
                command.args(["-p", "go"]).env("COPILOT_OFFLINE", "true");
                command.env("COPILOT_PROVIDER_BASE_URL", format!("{model}/v1"));
                command.env("COPILOT_MODEL", "scripted");
            }
        }
        command
    }

    /// Trusts the folder's hooks, and lets every tool run unasked.
    pub fn allow_all(self, command: &mut Command) {
        match self {
            Self::ClaudeCode => {
                command.args(["--allowedTools", "Bash,Read,Write,Edit,mcp__git-fence"])
            }
            Self::Codex => {
                command.args(["--dangerously-bypass-hook-trust", "-s", "danger-full-access"])
            }
            Self::Gemini => command.arg("--yolo"),
            Self::OpenCode => command,
            Self::Copilot => command.env("COPILOT_ALLOW_ALL", "true"),
        };
    }

    pub(super) fn call(self, step: Step<'_>) -> Call {
        let (tool, arguments) = match step {
            Step::Shell(command) => self.shell(command),
            Step::Write(path, content) => self.write(path, content),
            Step::Mcp(name, arguments) => {
                return Call { tool: format!("{}{name}", self.mcp_prefix()), arguments };
            }
            Step::Tool(name, arguments) => (name, arguments),
        };
        Call { tool: tool.to_owned(), arguments }
    }

    fn shell(self, command: &str) -> (&'static str, Value) {
        match self {
            Self::ClaudeCode => ("Bash", json!({"command": command})),
            Self::Codex => {
                ("exec_command", json!({"cmd": command, "login": false, "yield_time_ms": 30_000}))
            }
            Self::Gemini => ("run_shell_command", json!({"command": command})),
            Self::OpenCode | Self::Copilot => {
                ("bash", json!({"command": command, "description": "A step"}))
            }
        }
    }

    fn write(self, path: &Path, content: &str) -> (&'static str, Value) {
        match self {
            Self::ClaudeCode => ("Write", json!({"file_path": path, "content": content})),
            Self::Codex => {
                let path = path.display();
                let patch =
                    format!("*** Begin Patch\n*** Add File: {path}\n+{content}\n*** End Patch");
                ("apply_patch", patch.into())
            }
            Self::Gemini => ("write_file", json!({"file_path": path, "content": content})),
            Self::OpenCode => ("write", json!({"filePath": path, "content": content})),
            Self::Copilot => ("create", json!({"path": path, "file_text": content})),
        }
    }

    fn mcp_prefix(self) -> &'static str {
        match self {
            Self::ClaudeCode => "mcp__git-fence__",
            Self::Codex => "mcp__git_fence/",
            Self::Gemini => "mcp_git-fence_",
            Self::OpenCode => "git-fence_",
            Self::Copilot => "git-fence-",
        }
    }
}

fn codex_settings(folder: &Path, model: &str) -> String {
    format!(
        r#"model = "gpt-5.5"
model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
features = {{ plugins = false, apps = false }}

[model_providers.scripted]
name = "scripted"
base_url = "{model}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"

[projects.{folder:?}]
trust_level = "trusted"
"#
    )
}
