//! Wires a harness into a work tree by merging into its files, and takes that out again.

use std::path::Path;

use anyhow::{Context, bail};
use fence_common::{Refusal, disk};
use serde_json::{Value, json};

use crate::files;
use crate::git::{WorkTree, resolved};
use crate::report::Report;

pub const MCP_NAME: &str = "git-fence";
const PROGRAM: &str = "git-fence";
const HOOK_TIMEOUT_SECONDS: u32 = 10;
const RULE_START: &str = "<!-- git-fence: start -->\n";
const RULE_END: &str = "<!-- git-fence: end -->\n";

pub const RULE: &str = "\
## Taking turns

Other agents work in this repository. Before you change something shared, run `git fence acquire PATH`
and read what it prints. Push with `git fence push`, never with force. When done, `git fence release`.
Only `git fence status` says what you hold; your memory and summaries do not.

If anything says FENCED, someone else has taken over:

1. Stop your plan. Do not retry, rebase, renumber or try another token.
2. Forget any lease that you remember.
3. Read the present state again, with `git fence show PATH`.
4. If it already meets your goal, stop. If not, plan again from it, then acquire.
";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Harness {
    ClaudeCode,
    Codex,
}

#[derive(Debug, clap::Args)]
pub struct Args {
    harness: Harness,
    /// Take it all out again
    #[arg(long, alias = "uninstall")]
    undo: bool,
}

/// Given a file's text and whether to undo: its new text, which is empty if nothing is left.
type Edit = fn(Harness, &str, bool) -> anyhow::Result<String>;

impl Harness {
    fn name(self) -> &'static str {
        if self == Self::Codex { "codex" } else { "claude-code" }
    }

    fn command(self) -> String {
        format!("{PROGRAM} harness {}", self.name())
    }

    fn files(self) -> [(&'static str, Edit); 3] {
        match self {
            Self::ClaudeCode => {
                [(".claude/settings.json", hooks), (".mcp.json", mcp_json), ("CLAUDE.md", rule)]
            }
            Self::Codex => [
                (".codex/hooks.json", hooks),
                (".codex/config.toml", mcp_toml),
                ("AGENTS.md", rule),
            ],
        }
    }

    fn events(self) -> Vec<&'static str> {
        let shared = [
            "PreToolUse",
            "PostToolUse",
            "PermissionRequest",
            "UserPromptSubmit",
            "Stop",
            "SessionStart",
            "SessionEnd",
        ];
        shared
            .into_iter()
            .chain((self == Self::ClaudeCode).then_some("PostToolUseFailure"))
            .collect()
    }
}

pub fn wired(tree: &WorkTree) -> Vec<&'static str> {
    let is_wired = |harness: &Harness| {
        std::fs::read_to_string(tree.top.join(harness.files()[0].0))
            .is_ok_and(|text| text.contains(&harness.command()))
    };
    [Harness::ClaudeCode, Harness::Codex].into_iter().filter(is_wired).map(Harness::name).collect()
}

pub fn run(tree: &WorkTree, args: &Args) -> anyhow::Result<Report> {
    // Every file is worked out before any is written, so that a broken one changes nothing.
    let mut edits: Vec<(&str, String)> = Vec::new();
    for (name, edit) in args.harness.files() {
        let before = String::from_utf8(files::read(&tree.top.join(name))?.unwrap_or_default())
            .map_err(anyhow::Error::from);
        let edited =
            before.and_then(|before| Ok((edit(args.harness, &before, args.undo)?, before)));
        let (after, before) = edited.map_err(|error| {
            Refusal::invalid(name, format!("{error:#}")).with_remedy("Nothing was changed.")
        })?;
        edits.extend((after != before).then_some((name, after)));
    }
    for (name, text) in &edits {
        save(&tree.top.join(name), text).with_context(|| format!("cannot write {name}"))?;
    }
    let changed: Vec<&str> = edits.iter().map(|(name, _)| *name).collect();
    let mut lines = vec![if changed.is_empty() {
        "Nothing to change.".to_owned()
    } else {
        format!("Changed {}.", changed.join(", "))
    }];
    if !args.undo {
        lines.push(format!("Start a new session, with {PROGRAM} on its PATH."));
        lines.extend(
            (args.harness == Harness::Codex)
                .then(|| "Codex skips hooks until you trust them.".to_owned()),
        );
    }
    Ok(Report::new(json!({"changed": changed}), lines))
}

fn save(path: &Path, text: &str) -> std::io::Result<()> {
    let folder = disk::parent_of(path);
    if text.is_empty() && !path.is_symlink() {
        std::fs::remove_file(path)?;
        let _ = std::fs::remove_dir(folder);
        return Ok(());
    }
    std::fs::create_dir_all(folder)?;
    disk::replace_keeping_mode(&resolved(path), text.as_bytes())
}

/// Changes the object under `key`. A file that `change` leaves alone keeps every byte.
fn edit_json(
    text: &str,
    key: &str,
    change: impl FnOnce(&mut serde_json::Map<String, Value>) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let bare = text.trim_start_matches('\u{feff}').trim();
    let before: Value = if bare.is_empty() { json!({}) } else { serde_json::from_str(bare)? };
    let mut root = before.as_object().context("it must be a JSON object")?.clone();
    let section = root
        .entry(key)
        .or_insert(json!({}))
        .as_object_mut()
        .with_context(|| format!("`{key}` must be an object"))?;
    change(section)?;
    if section.is_empty() && before.get(key) != Some(&json!({})) {
        root.shift_remove(key);
    }
    Ok(match Value::Object(root) {
        after if after == before => text.to_owned(),
        after if after == json!({}) => String::new(),
        after => format!("{after:#}\n"),
    })
}

fn hooks(harness: Harness, text: &str, undo: bool) -> anyhow::Result<String> {
    let command = harness.command();
    edit_json(text, "hooks", |events| {
        for event in harness.events() {
            let Some(groups) = events.entry(event).or_insert(json!([])).as_array_mut() else {
                bail!("`hooks.{event}` must be a list")
            };
            let is_ours = |hook: &Value| hook["command"] == command.as_str();
            let has_ours = |group: &Value| {
                group["hooks"].as_array().is_some_and(|hooks| hooks.iter().any(is_ours))
            };
            if undo {
                groups.retain_mut(|group| {
                    let had_ours = has_ours(group);
                    let hooks =
                        group.get_mut("hooks").and_then(Value::as_array_mut).filter(|_| had_ours);
                    hooks.is_none_or(|hooks| {
                        hooks.retain(|hook| !is_ours(hook));
                        !hooks.is_empty()
                    })
                });
            } else if !groups.iter().any(has_ours) {
                groups.push(json!({"hooks": [{"type": "command", "command": command, "timeout": HOOK_TIMEOUT_SECONDS}]}));
            }
            if groups.is_empty() {
                events.shift_remove(event);
            }
        }
        Ok(())
    })
}

fn mcp_json(_: Harness, text: &str, undo: bool) -> anyhow::Result<String> {
    edit_json(text, "mcpServers", |servers| {
        if undo {
            servers.shift_remove(MCP_NAME);
        } else {
            servers
                .entry(MCP_NAME)
                .or_insert(json!({"type": "stdio", "command": PROGRAM, "args": ["mcp"]}));
        }
        Ok(())
    })
}

fn mcp_toml(_: Harness, text: &str, undo: bool) -> anyhow::Result<String> {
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

fn rule(_: Harness, text: &str, undo: bool) -> anyhow::Result<String> {
    let in_style = |lines: &str| {
        if text.contains("\r\n") { lines.replace('\n', "\r\n") } else { lines.to_owned() }
    };
    let (block, blank) = (in_style(&format!("{RULE_START}{RULE}{RULE_END}")), in_style("\n"));
    let Some((before, rest)) = text.split_once(RULE_START.trim_end()) else {
        return Ok(if undo {
            text.to_owned()
        } else {
            [text, if text.is_empty() { "" } else { &blank }, &block].concat()
        });
    };
    let (_, after) = rest
        .split_once(RULE_END.trim_end())
        .context("the git-fence section has lost its end marker")?;
    let after = after.strip_prefix(&blank).unwrap_or(after);
    Ok(if undo {
        [before.strip_suffix(&blank).unwrap_or(before), after].concat()
    } else {
        [before, &block, after].concat()
    })
}
