//! Finds where PostgreSQL statements end. The server parses the SQL; this is only to tell which
//! scripts can run in a transaction, and to send the others one statement at a time.

use std::ops::Range;

#[derive(Debug, PartialEq, Eq)]
pub struct Statement {
    pub bytes: Range<usize>,
    /// Its unquoted words outside parentheses, in upper case, each between spaces.
    words: String,
}

impl Statement {
    fn starts(&self, openings: &[&str]) -> bool {
        openings.iter().any(|opening| self.words.starts_with(&format!(" {opening} ")))
    }

    pub fn begins(&self) -> bool {
        [" BEGIN ", " BEGIN TRANSACTION ", " BEGIN WORK ", " START TRANSACTION "]
            .contains(&self.words.as_str())
    }

    pub fn commits(&self) -> bool {
        self.starts(&["COMMIT", "END"])
    }

    pub fn cannot_be_in_a_transaction(&self) -> bool {
        let whole = [
            "VACUUM",
            "CREATE DATABASE",
            "DROP DATABASE",
            "ALTER SYSTEM",
            "CREATE TABLESPACE",
            "DROP TABLESPACE",
            "REINDEX SCHEMA",
            "REINDEX DATABASE",
        ];
        self.starts(&whole)
            || self.commits()
            || (self.starts(&["ROLLBACK", "ABORT"]) && !self.words.contains(" TO "))
            || (self.words.contains(" CONCURRENTLY ") && !self.starts(&["REFRESH"]))
    }
}

fn is_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || byte >= 0x80
}

/// The length of the comment that `rest` starts with, if it does.
fn comment(rest: &[u8]) -> Option<usize> {
    if rest.starts_with(b"--") {
        return Some(
            rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(rest.len()),
        );
    }
    let (mut depth, mut at): (usize, usize) = (1, rest.starts_with(b"/*").then_some(2)?);
    while depth > 0 && at < rest.len() {
        (depth, at) = match rest.get(at..at + 2) {
            Some(b"/*") => (depth + 1, at + 2),
            Some(b"*/") => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    // One that never ends is left in, for the server to refuse.
    (depth == 0).then_some(at)
}

/// The length of the string or quoted name that `rest` starts with, if it does.
fn quoted(rest: &[u8]) -> Option<usize> {
    let (quote, mut at, has_escapes) = match rest {
        [b'E' | b'e', b'\'', ..] => (b'\'', 2, true),
        [quote @ (b'\'' | b'"'), ..] => (*quote, 1, false),
        [b'$', after @ ..] => {
            let length = after
                .iter()
                .position(|byte| *byte == b'$' || !is_word(*byte))
                .filter(|end| after[*end] == b'$')?
                + 2;
            let (tag, body) = rest.split_at(length);
            return Some(
                body.windows(length)
                    .position(|window| window == tag)
                    .map_or(rest.len(), |end| end + 2 * length),
            );
        }
        _ => return None,
    };
    while let Some(byte) = rest.get(at) {
        if (has_escapes && *byte == b'\\') || (*byte == quote && rest.get(at + 1) == Some(&quote)) {
            at += 1;
        } else if *byte == quote {
            return Some(at + 1);
        }
        at += 1;
    }
    Some(rest.len())
}

pub fn split(sql: &str) -> Vec<Statement> {
    let (mut statements, mut open): (Vec<Statement>, Option<Statement>) = Default::default();
    let (mut at, mut parentheses, mut blocks): (usize, usize, usize) = (0, 0, 0);
    while let Some(rest @ [first, ..]) = sql.as_bytes().get(at..) {
        if let Some(length) = comment(rest).or(first.is_ascii_whitespace().then_some(1)) {
            at += length;
            continue;
        } else if *first == b';' && parentheses == 0 && blocks == 0 {
            statements.extend(open.take());
            at += 1;
            continue;
        }
        let statement = open.get_or_insert(Statement { bytes: at..at, words: " ".into() });
        let string = quoted(rest);
        let length =
            string.unwrap_or(rest.iter().take_while(|byte| is_word(**byte)).count().max(1));
        match first {
            b'(' => parentheses += 1,
            b')' => parentheses = parentheses.saturating_sub(1),
            first if string.is_none() && parentheses == 0 && is_word(*first) => {
                statement.words.extend([&sql[at..at + length].to_ascii_uppercase(), " "]);
                // A function's body may be BEGIN ATOMIC … END, with semicolons and CASE … END inside.
                if statement.words.ends_with(" BEGIN ATOMIC ")
                    || (blocks > 0 && statement.words.ends_with(" CASE "))
                {
                    blocks += 1;
                } else if statement.words.ends_with(" END ") {
                    blocks = blocks.saturating_sub(1);
                }
            }
            _ => {}
        }
        at += length;
        statement.bytes.end = at;
    }
    statements.extend(open);
    statements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn semicolons_in_quotes_comments_and_bodies_end_nothing() {
        let statements = [
            r#"SELECT ';', E'\';''', ";""#,
            "DO $a$ BEGIN PERFORM $$;$$; END $a$",
            "SELECT a$b$, $1 /* ; /* ; */ ; */ , é",
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; END",
            "CREATE RULE r AS ON INSERT TO t DO (SELECT 'concurrently'; SELECT 2)",
        ];
        let sql = format!("-- ;\r\n{} -- the end", statements.join(";;\r\n"));
        let found = split(&sql);
        assert_eq!(
            found.iter().map(|statement| &sql[statement.bytes.clone()]).collect::<Vec<_>>(),
            statements
        );
        assert!(!found.iter().any(Statement::cannot_be_in_a_transaction));
    }

    #[test]
    fn any_text_splits_on_character_boundaries() {
        let pieces = [
            "'",
            "\"",
            "E'",
            "\\",
            "$",
            "$$",
            "$a$",
            ";",
            "(",
            ")",
            "/*",
            "*/",
            "--",
            "\n",
            " ",
            "é",
            "BEGIN ATOMIC ",
            "END",
        ];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let sql: String =
                (0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(
                split(&sql)
                    .into_iter()
                    .all(|statement| sql.get(statement.bytes).is_some_and(|text| !text.is_empty())),
                "{sql:?}"
            );
        }
    }
}
