//! What `git fence setup` puts into any harness's files, and the edits that suit several of them.

use anyhow::Context;
use serde_json::{Value, json};

pub const MCP_NAME: &str = "git-fence";
pub const PROGRAM: &str = "git-fence";
pub const HOOK_TIMEOUT_SECONDS: u32 = 10;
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

/// Our server, in a JSON file that lists them under `mcpServers`.
pub fn edit_mcp_json(text: &str, undo: bool) -> anyhow::Result<String> {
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
