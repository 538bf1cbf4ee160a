//! What `git fence setup` puts into any harness's files, and the edits that suit several of them.

use anyhow::Context;
use serde_json::{Value, json};

pub const MCP_NAME: &str = "git-fence";
pub const PROGRAM: &str = "git-fence";
/// After `git fence harness`, for the line that a harness runs before each shell command.
pub const APPROVED: &str = "approved";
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
    format!("{PROGRAM} harness {harness}")
}

/// Changes the object under `key`. A file that `change` leaves alone keeps every byte.
pub fn edit_json(
    text: &str,
    key: &str,
    change: impl FnOnce(&mut serde_json::Map<String, Value>) -> anyhow::Result<()>,
) -> anyhow::Result<String> {
    let bare = text.trim_start_matches('\u{feff}').trim();
    let before: Value = if bare.is_empty() {
        json!({})
    } else {
        serde_json::from_str(bare).context("it must be plain JSON, with no comments")?
    };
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
    let server = json!({"type": "stdio", "command": PROGRAM, "args": ["mcp"]});
    edit_server(text, "mcpServers", server, undo)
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
