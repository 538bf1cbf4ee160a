//! The globs, paths and ages that rules are written in.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use fence_common::{Malformed, Resource, Scope};
use gix::bstr::{BStr, BString, ByteSlice};
use gix::glob::wildmatch;
use glob::Pattern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Matches full ref names. One that does not start with `refs/` is about branches. Its `*` also
/// matches `/`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefGlob(Pattern);

/// Matches the names of users or repositories, without regard to letter case.
#[derive(Clone, Debug)]
pub struct NameGlob(Pattern);

/// A file or folder, from the top of the repository. `*` stands for any part of one name, and `**`
/// for any number of folders. Each path that it matches is a resource of its own.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PathPattern {
    text: Resource,
    /// The same for git's matcher, to which `?` and `[` would otherwise be special too.
    glob: BString,
}

/// A span of time, such as `14d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Age(pub Duration);

fn pattern(glob: &str) -> Result<Pattern, Malformed> {
    Pattern::new(glob)
        .map_err(|error| Malformed::new(format!("{glob:?} is not a glob: {}", error.msg)))
}

impl RefGlob {
    /// Whether it matches this full ref name.
    pub fn matches(&self, name: &Resource) -> bool {
        self.0.matches(name.as_str())
    }
}

impl FromStr for RefGlob {
    type Err = Malformed;

    fn from_str(glob: &str) -> Result<Self, Malformed> {
        // Such a glob would be accepted and then guard nothing.
        if glob.split('/').any(str::is_empty) || glob.contains(char::is_whitespace) {
            return Err(Malformed::new(format!(
                "{glob:?} can match no ref; write it like main, agents/* or refs/tags/v*"
            )));
        }
        let prefix = if glob.starts_with("refs/") { "" } else { "refs/heads/" };
        pattern(&format!("{prefix}{glob}")).map(Self)
    }
}

impl NameGlob {
    /// Whether it matches this name.
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(&name.to_lowercase())
    }

    /// As [`matches`](Self::matches), with or without a trailing `.git`.
    pub fn matches_repository(&self, name: &str) -> bool {
        name.parse::<Scope>().is_ok_and(|scope| {
            self.matches(scope.as_str()) || self.matches(&format!("{scope}.git"))
        })
    }
}

impl FromStr for NameGlob {
    type Err = Malformed;

    fn from_str(glob: &str) -> Result<Self, Malformed> {
        if glob.is_empty() {
            return Err(Malformed::new("an empty glob matches nothing; write it like agent-*"));
        }
        pattern(&glob.to_lowercase()).map(Self)
    }
}

fn glob_matches(glob: &[u8], path: &[u8]) -> bool {
    wildmatch(glob.as_bstr(), path.as_bstr(), wildmatch::Mode::NO_MATCH_SLASH_LITERAL)
}

impl PathPattern {
    /// The one path that it matches, unless it has a wildcard.
    pub fn literal(&self) -> Option<BString> {
        (!self.text.as_str().contains('*')).then(|| self.text.to_ref().into())
    }

    /// The path that it matches and that `path` is, or lies in. Of several it is the outermost.
    pub fn match_around<'p>(&self, path: &'p BStr) -> Option<&'p BStr> {
        let ends = path.find_iter("/").chain([path.len()]);
        ends.map(|end| path[..end].as_bstr()).find(|start| glob_matches(&self.glob, start))
    }

    /// Whether it could match something inside `folder`.
    pub fn may_match_inside(&self, folder: &BStr) -> bool {
        let mut segments = self.glob.split_str("/");
        for name in folder.split_str("/") {
            match segments.next() {
                Some(b"**") => return true,
                Some(segment) if glob_matches(segment, name) => {}
                _ => return false,
            }
        }
        segments.next().is_some()
    }
}

impl FromStr for PathPattern {
    type Err = Malformed;

    fn from_str(given: &str) -> Result<Self, Malformed> {
        let cannot = |why: &str| Malformed::new(format!("{given:?} cannot be guarded; {why}"));
        // A path covers all that is beneath it, so `db/**` is `db`.
        let text = match given.trim_end_matches('/').trim_end_matches("/**").parse::<Resource>() {
            Ok(text) if text.lineage().next() != Some("refs") && !given.contains('\\') => text,
            _ => {
                return Err(cannot(
                    "give a file or folder such as db/migrations, with forward slashes, no \"..\" \
                     and no leading refs/",
                ));
            }
        };
        let is_misplaced = |segment: &str| segment.contains("**") && segment != "**";
        if text.as_str() == "**" || text.as_str().split('/').any(is_misplaced) {
            return Err(cannot("`**` stands alone and before a name, as in **/package-lock.json"));
        }
        let glob = text.to_ref().replace("?", "\\?").replace("[", "\\[").into();
        Ok(Self { text, glob })
    }
}

impl FromStr for Age {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let problem = || Malformed::new(format!("{text:?} is no span of time; write it like 14d"));
        humantime::parse_duration(text).map(Self).map_err(|_| problem())
    }
}

impl fmt::Display for RefGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl fmt::Display for NameGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.as_str())
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl fmt::Display for Age {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        humantime::format_duration(self.0).fmt(f)
    }
}

macro_rules! written_as_text {
    ($($name:ident),*) => {$(
        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_str(Parsed(std::marker::PhantomData))
            }
        }
    )*};
}

written_as_text!(RefGlob, NameGlob, PathPattern, Age);

/// Fails inside the visitor, so that the error points at the entry and not at its whole list.
struct Parsed<T>(std::marker::PhantomData<T>);

impl<T: FromStr<Err = Malformed>> serde::de::Visitor<'_> for Parsed<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<T, E> {
        text.parse().map_err(E::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(pattern: &str, path: &str) -> Option<String> {
        pattern.parse::<PathPattern>().unwrap().match_around(path.into()).map(ToString::to_string)
    }

    #[test]
    fn one_star_stays_in_a_segment_and_two_cross_them() {
        assert_eq!(around("**/a.lock", "a.lock").unwrap(), "a.lock");
        assert_eq!(around("**/a.lock", "x/y/a.lock").unwrap(), "x/y/a.lock");
        assert_eq!(around("**/a.lock", "x/data.lock"), None);
        assert_eq!(around("apps/*/db", "apps/shop/db/1.sql").unwrap(), "apps/shop/db");
        assert_eq!(around("apps/*/db", "apps/a/b/db/1.sql"), None);
        assert_eq!(around("./db/**", "db/m/1.sql").unwrap(), "db");
        assert_eq!(around("db", "db2/1.sql"), None);
    }

    #[test]
    fn brackets_and_question_marks_are_only_themselves() {
        assert_eq!(around("app/[id]", "app/[id]/page").unwrap(), "app/[id]");
        assert_eq!(around("app/[id]", "app/i"), None);
        assert_eq!(around("*/a?", "x/ab"), None);
    }

    #[test]
    fn a_pattern_that_would_guard_nothing_or_surprise_is_refused() {
        for text in ["", "**", "db/**.sql", "../db", "refs/heads/x", "db\\m"] {
            assert!(text.parse::<PathPattern>().is_err(), "{text:?}");
        }
    }
}
