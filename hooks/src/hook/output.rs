//! What the pusher reads.

use std::io::Write;
use std::process::ExitCode;

use fence_common::Refusal;
use fence_common::text::printable;

use crate::forge::Forge;

const WARNING: &str = "git-fence: warning only, the push is not refused: ";

pub fn refuse(forge: Forge, refusal: &Refusal) -> ExitCode {
    let prefix = forge.refusal_prefix();
    let lines: Vec<String> = refusal.to_string().lines().map(|l| format!("{prefix}{l}")).collect();
    say(&lines.join("\n"));
    ExitCode::from(refusal.code.exit_code())
}

/// Mentions what would have been a refusal. The line does not start with its code, so that no
/// program takes it for one.
pub fn warn(refusal: &Refusal) {
    say(&format!("{WARNING}{}.", printable(&refusal.cause)));
}

/// The same, for what a rule only warns of. Its advice is worth following.
pub fn advise(warning: &Refusal) {
    say(&format!("{WARNING}{}", warning.in_one_line()));
}

/// A line of what was compared.
pub fn explain(line: impl AsRef<str>) {
    say(&format!("git-fence: {}", printable(line.as_ref())));
}

/// A pusher who has hung up must not change the verdict, as `eprintln!` would by panicking.
pub fn say(text: &str) {
    let _ = std::io::stderr().write_all(format!("{text}\n").as_bytes());
}
