//! Keeps other people's text from acting on a terminal or forging a line.

use std::borrow::Cow;
use std::path::Path;

/// Control characters, line separators, and the marks that reorder text on screen.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` on one line, with whatever is unprintable spelt as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_unprintable) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_unprintable(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// At most `max_bytes` of `text`, and an ellipsis if there was more.
pub fn clipped(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}…", &text[..text.floor_char_boundary(max_bytes)]))
}

/// `1 mark`, `2 marks`.
pub fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// `a, b, c and 4 more`.
pub fn listed<T: AsRef<str>>(items: &[T], shown: usize) -> String {
    let names: Vec<&str> = items.iter().take(shown).map(AsRef::as_ref).collect();
    match items.len() - names.len() {
        0 => names.join(", "),
        more => format!("{} and {more} more", names.join(", ")),
    }
}

/// `settings.toml, line 3`, for the byte at `offset` in that file's `text`.
pub fn place_in(path: &Path, text: &str, offset: usize) -> String {
    let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
    format!("{}, line {line}", path.display())
}

/// The first line of a message, for a place that has room for only one.
pub fn first_line(message: &impl ToString) -> String {
    message.to_string().lines().next().unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), r"a\u{1b}[2J\nb\u{202e}é");
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clipped("aéé", 4), "aé…");
    }
}
