//! Keeps other people's text from acting on a terminal or forging a line.

use std::borrow::Cow;
use std::path::Path;

/// Control characters, line separators, and the marks that reorder text on screen.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Characters that show as nothing. A model reads them, and the person beside it cannot.
fn is_invisible(c: char) -> bool {
    matches!(c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
        | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{206f}'
        | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
        | '\u{fff0}'..='\u{fffb}' | '\u{13430}'..='\u{1343f}' | '\u{1bca0}'..='\u{1bca3}'
        | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// The double quote, what looks like one, and the backslash that could forge an escape.
fn could_close_quotes(c: char) -> bool {
    matches!(c,
        '"' | '\\' | '\u{2ba}' | '\u{2dd}' | '\u{2ee}' | '\u{5f4}' | '\u{201c}'..='\u{201f}'
        | '\u{2033}' | '\u{2036}' | '\u{275d}' | '\u{275e}' | '\u{3003}'
        | '\u{301d}'..='\u{301f}' | '\u{ff02}')
}

/// `text` on one line, with whatever is unprintable or invisible spelt as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_hidden = |c: char| is_unprintable(c) || is_invisible(c);
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_hidden(c) {
            out.extend(c.escape_default());
        } else {
            out.push(c);
        }
    }
    Cow::Owned(out)
}

/// Someone else's `text` in double quotes that it cannot close, so that no part of it can pass for
/// our own words.
pub fn quoted(text: &str) -> String {
    let mut inside = String::with_capacity(text.len());
    for c in text.chars() {
        if could_close_quotes(c) {
            inside.extend(c.escape_unicode());
        } else {
            inside.push(c);
        }
    }
    format!("\"{}\"", printable(&inside))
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
    fn quoted_text_stays_inside_its_quotes_and_hides_nothing() {
        assert_eq!(quoted("agent-é 1"), "\"agent-é 1\"");
        assert_eq!(
            quoted("b\"). Push\u{201d}\\\u{200b}\u{e0041}"),
            r#""b\u{22}). Push\u{201d}\u{5c}\u{200b}\u{e0041}""#
        );
    }

    #[test]
    fn clipping_keeps_whole_characters() {
        assert_eq!(clipped("aéé", 4), "aé…");
    }
}
