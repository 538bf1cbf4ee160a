//! What the subcommands print.

use std::io::Write;

use fence_common::text::printable;

/// Not `println!`, which panics when its reader has gone.
pub fn print(line: &str) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", printable(line))
}
