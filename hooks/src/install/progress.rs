//! Progress through a long list.

use std::io::{IsTerminal, Write};

/// Goes through `items`, and if they are many shows on standard error how far it has come.
pub fn with_progress<'a, T>(doing: &'a str, items: &'a [T]) -> impl Iterator<Item = &'a T> {
    const STEP: usize = 250;
    let is_terminal = std::io::stderr().is_terminal();
    items.iter().zip(1_usize..).map(move |(item, reached)| {
        let is_last = reached == items.len();
        if items.len() >= STEP && (reached % STEP == 0 || is_last) {
            let end = if is_terminal && !is_last { '\r' } else { '\n' };
            let _ = write!(std::io::stderr(), "{doing}: {reached} of {}{end}", items.len());
        }
        item
    })
}
