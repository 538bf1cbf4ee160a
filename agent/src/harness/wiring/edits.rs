//! What `git fence setup` and `git fence up` put into any harness's files, and the edits that suit several of them.

use anyhow::Context;
use serde_json::{Value, json};

pub use super::json::{edit_json, edit_root, plain_json, section};
use crate::git::settings::{self, PARAMETERS};
use crate::ops::carry::agent::word;
use crate::session::home::{CLIENT, Home};

pub const MCP_NAME: &str = "git-fence";
pub const PROGRAM: &str = "git-fence";
/// Before [`PROGRAM`] in a project's files. Those are committed, so they can name nobody's home folder,
/// and must serve a teammate who has no copy. It has no `${…}`, which some harnesses expand themselves.
pub const COPY_FIRST: &str =
    r#"PATH="$XDG_DATA_HOME/git-fence/bin:$HOME/.local/share/git-fence/bin:$PATH" "#;
/// Runs [`shell_arguments`].
pub const SHELL: &str = "sh";
/// After `git fence harness`, for the line that a harness runs before each shell command.
pub const APPROVED: &str = "approved";
/// After a harness's name, for a hook in the user's settings. It acts only in a clone that is enrolled.
pub const FOR_THE_USER: &str = "--up";
/// What `setup --allow` lets through. None of these runs a command that it is given, writes a file
/// that it is given, or prints a proof.
pub const SAFE_COMMANDS: [&str; 10] = [
    "acquire", "show", "push", "renew", "release", "status", "reviewed", "check", "timeline",
    "doctor",
];
/// The same, among the MCP tools.
pub const SAFE_TOOLS: [&str; 6] =
    ["acquire", "release", "status", "read_state", "push", "reviewed"];
/// What our MCP server needs of the environment, in a harness that hands it only what is named.
pub const MCP_VARIABLES: [&str; 6] = [
    "FENCE_ISSUER",
    "FENCE_KEY_FILE",
    "FENCE_CA_FILE",
    "FENCE_PROXY",
    "FENCE_HOLDER",
    "SSH_AUTH_SOCK",
];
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

HELD means that it is someone else's turn: do other work, or wait with `git fence acquire PATH`.
BEHIND means that your turn is good, but your work must take in someone else's first. Read the changes
that it shows, and make your work fit after them. If it gives an id, then run `git fence reviewed ID`.
";

/// What the harness of that name is to run for each event.
pub fn hook_command(harness: &str) -> String {
    format!("{COPY_FIRST}{PROGRAM} harness {harness}")
}

/// The same, in the user's settings.
pub fn user_hook_command(home: &Home, harness: &str) -> String {
    format!("{} harness {harness} {FOR_THE_USER}", word(&home.program(CLIENT)))
}

/// Runs our program with `words`, where a harness takes a program and its arguments, and not a command.
pub fn shell_arguments(words: &str) -> [String; 2] {
    ["-c".to_owned(), format!("{COPY_FIRST}exec {PROGRAM} {words}")]
}

/// Whether `hook` runs `command`, whatever it falls back on and wherever it looks for the program.
pub fn is_the_same_hook(hook: &Value, command: &str) -> bool {
    fn core(command: &str) -> &str {
        let bare = command.split(" || ").next().unwrap_or(command);
        let bare = bare.strip_prefix(COPY_FIRST).unwrap_or(bare);
        bare.rfind(" harness ")
            .filter(|_| bare.ends_with(FOR_THE_USER))
            .map_or(bare, |at| &bare[at..])
    }
    hook["command"].as_str().map(core) == Some(core(command))
}

/// What a harness's settings should give its shell as [`PARAMETERS`], where they give `present` now.
pub fn git_parameters(present: Option<&str>, home: &Home, undo: bool) -> Option<String> {
    let theirs = present.map(settings::without_ours).filter(|theirs| !theirs.is_empty());
    let ours = (!undo).then(|| settings::including(&home.git_settings()));
    [theirs, ours].into_iter().flatten().reduce(|theirs, ours| format!("{theirs} {ours}"))
}

/// Sets that variable, for a harness whose settings cannot.
pub fn prefix(home: &Home) -> String {
    let setting = settings::including(&home.git_settings());
    format!("export {PARAMETERS}={}; ", shlex::try_quote(&setting).unwrap_or_default())
}

/// A command as the model wrote it.
pub fn without_the_prefix(command: &str) -> &str {
    let end = command.strip_prefix("export ").filter(|rest| rest.starts_with(PARAMETERS));
    let rest = end.and_then(|rest| rest.split_once(settings::FOR_AGENTS)?.1.split_once("; "));
    rest.map_or(command, |(_, rest)| rest)
}

/// Puts `server` under our name in the object under `key`, unless someone has written their own.
pub fn edit_server(text: &str, key: &str, server: Value, undo: bool) -> anyhow::Result<String> {
    edit_json(text, key, |servers| {
        if undo {
            servers.shift_remove(MCP_NAME);
        } else {
            servers.entry(MCP_NAME).or_insert(server);
        }
        Ok(())
    })
}

/// Our server in `.mcp.json`.
pub fn edit_mcp_json(text: &str, undo: bool) -> anyhow::Result<String> {
    let server = json!({"type": "stdio", "command": SHELL, "args": shell_arguments("mcp")});
    edit_server(plain_json(text)?, "mcpServers", server, undo)
}

/// Adds `entries` to the list `name` in the object under `key`, or with `undo` takes them out.
pub fn edit_list(
    text: &str,
    (key, name): (&str, &str),
    entries: &[String],
    undo: bool,
) -> anyhow::Result<String> {
    edit_json(text, key, |section| {
        let was_empty = section.get(name) == Some(&json!([]));
        let list = section.entry(name).or_insert(json!([])).as_array_mut();
        let list = list.with_context(|| format!("`{key}.{name}` must be a list"))?;
        for entry in entries {
            if undo {
                list.retain(|other| other != entry);
            } else if !list.iter().any(|other| other == entry) {
                list.push(entry.as_str().into());
            }
        }
        if list.is_empty() && !was_empty {
            section.shift_remove(name);
        }
        Ok(())
    })
}

/// For a file that is ours alone.
pub fn whole_file(content: String, undo: bool) -> anyhow::Result<String> {
    Ok(if undo { String::new() } else { content })
}

/// [`RULE`], between markers in a Markdown file of instructions.
pub fn edit_instructions(text: &str, undo: bool) -> anyhow::Result<String> {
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
