//! One file for each harness, which implements [`Harness`] and has an entry in [`ALL`].

pub mod claude_code;
mod codex;
pub mod copilot;
mod gemini;
mod generic;
mod hook_json;
pub mod interface;
mod opencode;
mod tools;

use interface::Harness;

/// Every harness. If one runs inside another, the earlier in this list names the holder.
pub const ALL: &[&dyn Harness] = &[
    &claude_code::ClaudeCode,
    &codex::Codex,
    &gemini::Gemini,
    &opencode::OpenCode,
    &copilot::Copilot,
    &generic::Generic,
];

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|harness| harness.name())
}

pub fn named(name: &str) -> Option<&'static dyn Harness> {
    ALL.iter().copied().find(|harness| harness.name() == name)
}
