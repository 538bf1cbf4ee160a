//! One file for each harness, which implements [`Harness`] and has an entry in [`ALL`].

pub mod claude_code;
mod codex;
pub mod copilot;
pub mod cursor;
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
    &cursor::Cursor,
    &generic::Generic,
];

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|harness| harness.name())
}

pub fn named(name: &str) -> Option<&'static dyn Harness> {
    ALL.iter().copied().find(|harness| harness.name() == name)
}

/// Whether a holder's name, or that of its folder, is one that an adapter gives to a session.
pub fn is_a_session(holder: &str) -> bool {
    let mut prefixes = names().filter_map(|name| name.split('-').next());
    prefixes.any(|prefix| holder.strip_prefix(prefix).is_some_and(|rest| rest.starts_with('-')))
}
