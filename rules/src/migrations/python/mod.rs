//! Reads the literals that a Python file assigns to some names, without running it.
//!
//! A name that is computed, set under a condition or changed again is [`Value::Unknown`]. The text is
//! taken as bytes, so any encoding that extends ASCII reads alike.

use std::ops::Range;

use fence_common::limits::{PYTHON_NESTING, PYTHON_STATEMENT_TOKENS};
use gix::bstr::ByteSlice;

/// What is assigned to a name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Value {
    /// `None`, and where that stands.
    Nothing(Range<usize>),
    /// A string, and where its text stands.
    Text(String, Range<usize>),
    /// A list or a tuple, and the place just inside its opening bracket.
    List(Vec<Value>, usize),
    /// A call of a function, by the last part of its name.
    Call(String),
    Unknown,
}

/// Where names are looked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Module,
    /// The body of the class of this name, or of any class.
    Class(Option<&'static str>),
}

/// What a scope has.
#[derive(Debug)]
pub(super) struct Assigned<const N: usize> {
    /// One for each name that was asked for.
    pub values: [Option<Value>; N],
    /// For a class that was found: its bases, as they are spelt between the brackets.
    pub bases: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Word,
    /// A string that is just its text: no bytes, no format and no escape.
    Text,
    OtherString,
    Sign(u8),
}

#[derive(Clone, Copy)]
struct Token {
    kind: Kind,
    start: usize,
    end: usize,
    /// How many brackets are open around it.
    depth: usize,
}

/// The statements of a file, one at a time.
struct Lexer<'t> {
    text: &'t [u8],
    at: usize,
    /// Only in a statement that starts with one of these, or with `class`, is what stands in brackets kept.
    names: &'t [&'t str],
    /// Of the present statement.
    tokens: Vec<Token>,
    indent: usize,
}

const INVALID: &str = "is not valid Python";

/// The bytes that can end what stands in brackets, or hide its end.
static MATTERS: [bool; 256] = {
    let (mut table, signs, mut at) = ([false; 256], b"()[]{}'\"#\\\0", 0);
    while at < signs.len() {
        table[signs[at] as usize] = true;
        at += 1;
    }
    table
};

fn is_in_a_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl Lexer<'_> {
    /// Reads the next statement, if there is one.
    fn advance(&mut self) -> Result<bool, String> {
        let (text, mut depth) = (self.text, 0_usize);
        // What follows a semicolon is as deep as what came before it.
        let mut line_start =
            (self.at == 0 || text.get(self.at - 1) != Some(&b';')).then_some(self.at);
        let mut keeps_all = true;
        self.tokens.clear();
        while let Some(&byte) = text.get(self.at) {
            let mut token =
                Token { kind: Kind::Sign(byte), start: self.at, end: self.at + 1, depth };
            let first = self.at;
            self.at += 1;
            match byte {
                b' ' | b'\t' | b'\x0c' => {
                    self.skip_while(|byte| byte == b' ');
                    continue;
                }
                b'\n' | b'\r' | b';' if depth == 0 && !self.tokens.is_empty() => return Ok(true),
                b'\n' | b'\r' => {
                    line_start = Some(self.at);
                    continue;
                }
                b'#' => {
                    self.skip_while(|byte| byte != b'\n' && byte != b'\r');
                    continue;
                }
                b'\\' => {
                    self.at += if text[self.at..].starts_with(b"\r\n") { 2 } else { 1 };
                    continue;
                }
                b'\0' => return Err("is binary, or not in an encoding that Python reads".into()),
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => {
                    depth = depth.checked_sub(1).ok_or(INVALID)?;
                    token.depth = depth;
                }
                b'"' | b'\'' => token = self.string(token, b"")?,
                _ if depth > 0 && !keeps_all => {
                    self.skip_while(|byte| !MATTERS[usize::from(byte)]);
                    continue;
                }
                _ if is_in_a_word(byte) => {
                    self.skip_while(is_in_a_word);
                    (token.kind, token.end) = (Kind::Word, self.at);
                    let word = &text[token.start..token.end];
                    if word.len() <= 2
                        && matches!(text.get(self.at), Some(b'"' | b'\''))
                        && word.iter().all(|letter| b"bfrtu".contains(&letter.to_ascii_lowercase()))
                    {
                        self.at += 1;
                        token = self.string(token, word)?;
                    }
                }
                _ => {}
            }
            if self.tokens.is_empty() {
                self.indent = line_start.map_or(self.indent, |start| first - start);
                let word = &text[token.start..token.end];
                keeps_all = self.names.iter().chain(&["class"]).any(|name| name.as_bytes() == word);
            }
            if (keeps_all || token.depth == 0) && self.tokens.len() < PYTHON_STATEMENT_TOKENS {
                self.tokens.push(token);
            }
        }
        if depth > 0 { Err(INVALID.into()) } else { Ok(!self.tokens.is_empty()) }
    }

    fn skip_while(&mut self, goes_on: impl Fn(u8) -> bool) {
        self.at += self.text[self.at..].iter().take_while(|byte| goes_on(**byte)).count();
    }

    /// Reads on from just after the first quote. The token is its text, without the quotes.
    fn string(&mut self, token: Token, prefix: &[u8]) -> Result<Token, String> {
        let (text, quotes) = (self.text, [self.text[self.at - 1]; 3]);
        let closing =
            if text[self.at - 1..].starts_with(&quotes) { &quotes[..] } else { &quotes[..1] };
        self.at += closing.len() - 1;
        let (start, mut is_plain) = (self.at, prefix.iter().all(|letter| b"ruRU".contains(letter)));
        loop {
            match *text.get(self.at).ok_or(INVALID)? {
                b'\\' => {
                    is_plain = false;
                    self.at += if text[self.at + 1..].starts_with(b"\r\n") { 2 } else { 1 };
                }
                b'\n' if closing.len() == 1 => return Err(INVALID.into()),
                byte if byte == quotes[0] && text[self.at..].starts_with(closing) => break,
                _ => {}
            }
            self.at += 1;
        }
        let (kind, end) = (if is_plain { Kind::Text } else { Kind::OtherString }, self.at);
        self.at += closing.len();
        Ok(Token { kind, start, end, ..token })
    }

    fn word(&self, position: usize) -> &[u8] {
        let token = self.tokens.get(position).filter(|token| token.kind == Kind::Word);
        token.map_or(&[], |token| &self.text[token.start..token.end])
    }

    fn has_sign(&self, position: usize, signs: &[u8]) -> bool {
        matches!(self.tokens.get(position), Some(Token { kind: Kind::Sign(sign), .. }) if signs.contains(sign))
    }

    /// Whether the statement gives the name at `position` a value, or may change the one that it has.
    fn changes(&self, position: usize) -> bool {
        let is_assigned = self.has_sign(position + 1, b"=") && !self.has_sign(position + 2, b"=");
        let is_extended = self.has_sign(position + 1, b"+*") && self.has_sign(position + 2, b"=");
        let starts = position == 0 || self.has_sign(position - 1, b".:");
        is_assigned || is_extended || (starts && self.has_sign(position + 1, b".[:,"))
    }

    /// The value of a statement like `name = value` or `name: type = value`.
    fn assigned(&self) -> Option<Value> {
        if !self.has_sign(1, b"=:") || self.tokens.len() == PYTHON_STATEMENT_TOKENS {
            return Some(Value::Unknown);
        }
        let equals =
            self.tokens.iter().position(|it| it.depth == 0 && it.kind == Kind::Sign(b'='))?;
        Some(value(self.text, &self.tokens[equals + 1..]))
    }
}

/// `tokens` are a whole expression.
fn value(text: &[u8], tokens: &[Token]) -> Value {
    let spelt = |token: &Token| String::from_utf8_lossy(&text[token.start..token.end]);
    let (Some(first), Some(last)) = (tokens.first(), tokens.last()) else { return Value::Unknown };
    let mut outer = tokens.iter().filter(|token| token.depth == first.depth);
    if first.depth > PYTHON_NESTING {
        return Value::Unknown;
    } else if outer.clone().any(|token| token.kind == Kind::Sign(b',')) {
        return Value::List(items(text, tokens), first.start);
    } else if tokens.iter().all(|token| token.kind == Kind::Text) {
        // Strings that stand side by side are one.
        return Value::Text(tokens.iter().map(spelt).collect(), first.start..last.end);
    }
    let (inside, count) =
        (tokens.get(1..tokens.len() - 1).unwrap_or_default(), outer.clone().count());
    match (first.kind, last.kind) {
        (Kind::Word, _) if tokens.len() == 1 && spelt(first) == "None" => {
            Value::Nothing(first.start..first.end)
        }
        (Kind::Sign(b'('), Kind::Sign(b')')) if count == 2 && !inside.is_empty() => {
            value(text, inside)
        }
        (Kind::Sign(b'(' | b'['), Kind::Sign(b')' | b']')) if count == 2 => {
            Value::List(items(text, inside), first.end)
        }
        (Kind::Word, Kind::Sign(b')')) => {
            // A call is words with dots between them, and then a pair of brackets.
            let is_in_a_name = |(position, token): (usize, &Token)| {
                token.kind == if position % 2 == 0 { Kind::Word } else { Kind::Sign(b'.') }
            };
            let is_a_call =
                outer.clone().take(count.saturating_sub(2)).enumerate().all(is_in_a_name);
            let name = outer.nth_back(2).filter(|_| is_a_call);
            name.map_or(Value::Unknown, |name| Value::Call(spelt(name).into_owned()))
        }
        _ => Value::Unknown,
    }
}

/// The expressions between the commas.
fn items(text: &[u8], tokens: &[Token]) -> Vec<Value> {
    let is_a_comma =
        |token: &Token| token.kind == Kind::Sign(b',') && token.depth == tokens[0].depth;
    tokens.split(is_a_comma).filter(|item| !item.is_empty()).map(|item| value(text, item)).collect()
}

/// What `scope` assigns to `names`. An error is the rest of a sentence that starts with the file's path.
pub(super) fn read<const N: usize>(
    text: &[u8],
    scope: Scope,
    names: [&str; N],
) -> Result<Assigned<N>, String> {
    if text.contains_str("\n<<<<<<< ") {
        return Err("has the marks of a merge conflict".into());
    }
    let at = if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 };
    let mut lexer = Lexer { text, at, names: &names, tokens: Vec::new(), indent: 0 };
    let mut found = Assigned { values: [const { None }; N], bases: None };
    // Whether we are in the scope, how deep its own statements are, and how deep a function within it is.
    let (mut is_inside, mut body, mut function) = (scope == Scope::Module, Some(0), None::<usize>);
    while lexer.advance()? {
        let indent = lexer.indent;
        function = function.filter(|start| indent > *start);
        if let (Scope::Class(name), 0) = (scope, indent) {
            is_inside =
                lexer.word(0) == b"class" && name.is_none_or(|it| lexer.word(1) == it.as_bytes());
            if is_inside {
                let colon =
                    lexer.tokens.iter().position(|it| it.depth == 0 && it.kind == Kind::Sign(b':'));
                let header: Vec<Token> = lexer.tokens.drain(..=colon.ok_or(INVALID)?).collect();
                let bases = header.iter().filter(|token| token.depth > 0);
                found.bases = Some(
                    bases.map(|it| String::from_utf8_lossy(&text[it.start..it.end])).collect(),
                );
                body = (!lexer.tokens.is_empty()).then_some(0);
            }
        } else if is_inside {
            body.get_or_insert(indent);
        }
        if function.is_none() && matches!(lexer.word(0), b"def" | b"async" | b"class") {
            function = Some(indent);
        }
        for position in (0..lexer.tokens.len()).filter(|at| lexer.tokens[*at].depth == 0) {
            let Some(index) = names.iter().position(|name| name.as_bytes() == lexer.word(position))
            else {
                continue;
            };
            let (slot, is_in_scope) = (&mut found.values[index], is_inside && function.is_none());
            let is_an_attribute = position > 0 && lexer.has_sign(position - 1, b".");
            let is_in_reach = if is_an_attribute { scope != Scope::Module } else { is_in_scope };
            if is_in_reach && lexer.changes(position) {
                let is_plain = position == 0 && body == Some(indent) && slot.is_none();
                *slot = if is_plain { lexer.assigned() } else { Some(Value::Unknown) };
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests;
