//! The programs that run agents. Each is one file that implements [`Harness`], and one entry in
//! [`ALL`]. It turns its payloads into [events](event), and the [`policy`] knows none of them.

mod claude_code;
mod codex;
mod copilot;
mod gemini;
mod generic;
mod opencode;

pub mod caller;
mod event;
mod guarded;
pub mod handle;
pub mod health;
mod hook_json;
mod interface;
mod notices;
mod output;
mod places;
mod plain_push;
mod policy;
mod pushes;
mod reads;
pub mod setup;
mod shell;
mod summary;
mod tool_use;
mod tools;
pub mod wiring;

use interface::Harness;

use crate::session::config::variable;

/// Every harness. If one runs inside another, the earlier in this list names the holder.
const ALL: &[&dyn Harness] = &[
    &claude_code::ClaudeCode,
    &codex::Codex,
    &gemini::Gemini,
    &opencode::OpenCode,
    &copilot::Copilot,
    &generic::Generic,
];

fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|harness| harness.name())
}

fn named(name: &str) -> Option<&'static dyn Harness> {
    ALL.iter().copied().find(|harness| harness.name() == name)
}

/// Who is asking, when `--holder` does not say.
pub fn default_holder() -> String {
    variable("FENCE_HOLDER")
        .or_else(|| ALL.iter().find_map(|harness| harness.holder_in_shell()))
        .or_else(|| variable("USER"))
        .unwrap_or_else(|| "agent".into())
}
