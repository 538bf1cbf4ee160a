//! `DELIMITER` lines, which are commands of the `mysql` client and mean nothing to the server.

/// The texts to send, one after another. Statements that end in `;` stay together, because the
/// server knows better where they end: a routine's body may have some without any `DELIMITER`.
pub fn batches(sql: &str) -> Vec<&str> {
    let mut batches: Vec<&str> = Vec::new();
    let mut delimiter = ";";
    // Where the open batch has its first code, and where its last code ends.
    let (mut start, mut end): (Option<usize>, usize) = (None, 0);
    let (mut at, mut is_in_a_statement) = (0, false);
    while let Some(first) = sql[at..].chars().next() {
        let rest = &sql[at..];
        if !is_in_a_statement && let Some((new, length)) = directive(rest) {
            batches.extend(start.take().map(|start| &sql[start..end]));
            delimiter = new;
            at += length;
        } else if rest.starts_with(delimiter) {
            if delimiter != ";" {
                batches.extend(start.take().map(|start| &sql[start..end]));
            }
            is_in_a_statement = false;
            at += delimiter.len();
        } else if let Some(length) = comment(rest) {
            at += length;
        } else if first.is_ascii_whitespace() {
            at += 1;
        } else {
            start.get_or_insert(at);
            is_in_a_statement = true;
            at += quoted(rest).unwrap_or(first.len_utf8());
            end = at;
        }
    }
    batches.extend(start.map(|start| &sql[start..end]));
    batches
}

/// The new delimiter and the length of the line, if `rest` starts with such a line.
fn directive(rest: &str) -> Option<(&str, usize)> {
    let line = rest.split('\n').next()?;
    let mut words = line.split_ascii_whitespace();
    if !words.next()?.eq_ignore_ascii_case("delimiter") {
        return None;
    }
    Some((words.next()?, line.len()))
}

/// The length of the comment that `rest` starts with. The server runs what is in `/*! … */`, and a
/// comment that never ends is left for it to refuse.
fn comment(rest: &str) -> Option<usize> {
    match rest.as_bytes() {
        [b'#', ..] | [b'-', b'-'] | [b'-', b'-', 0..=b' ', ..] => {
            Some(rest.find('\n').unwrap_or(rest.len()))
        }
        [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => None,
        [b'/', b'*', ..] => rest[2..].find("*/").map(|end| end + 4),
        _ => None,
    }
}

/// The length of the string or quoted name that `rest` starts with.
fn quoted(rest: &str) -> Option<usize> {
    let mut characters = rest.char_indices();
    let (_, quote @ ('\'' | '"' | '`')) = characters.next()? else { return None };
    while let Some((at, character)) = characters.next() {
        if character == quote {
            return Some(at + 1);
        } else if character == '\\' && quote != '`' {
            characters.next();
        }
    }
    Some(rest.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_between_statements_changes_the_delimiter() {
        let plain = "CREATE TABLE t (\ndelimiter text);\nSELECT '\\';\nDELIMITER x'";
        let body = "CREATE PROCEDURE p() BEGIN SELECT '$$'; /* $$ */ SELECT `$$`; END";
        let sql = format!(
            "{plain};\r\n# it's\r\ndelimiter $$\r\n{body}$$ -- $$\n/*!50003 DO 1 */ $$\n\
             DELIMITER ;\nDO 2; -- the end"
        );
        assert_eq!(batches(&sql), [plain, body, "/*!50003 DO 1 */", "DO 2"]);
    }

    #[test]
    fn any_text_splits_on_character_boundaries() {
        let pieces = ["DELIMITER ", "é", ";", "'", "\\", "`", "/*", "*/", "--", "#", "\n", " "];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let sql: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(batches(&sql).iter().all(|batch| !batch.is_empty()), "{sql:?}");
        }
    }
}
