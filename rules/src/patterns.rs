//! The globs, paths and ages that rules are written in.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use fence_common::{Malformed, Resource, Scope};
use gix::bstr::{BStr, BString, ByteSlice};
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
    /// Its segments, in the runs that `**` separates. Only the first run can be empty.
    runs: Vec<Vec<BString>>,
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

/// Whether `name` fits one segment of a pattern. Each part between two stars is taken where it first
/// stands, since no later place can do better. So nothing is tried twice.
fn fits(segment: &[u8], name: &[u8]) -> bool {
    let Some((start, rest)) = segment.split_once_str("*") else { return segment == name };
    let (middle, end) = rest.rsplit_once_str("*").unwrap_or((b"", rest));
    let inside = name.strip_prefix(start).and_then(|name| name.strip_suffix(end));
    let after = |name: &'_ [u8], part: &[u8]| Some(name.find(part)? + part.len());
    let mut parts = middle.split_str("*");
    inside
        .and_then(|inside| parts.try_fold(inside, |name, part| Some(&name[after(name, part)?..])))
        .is_some()
}

impl PathPattern {
    /// The one path that it matches, unless it has a wildcard.
    pub fn literal(&self) -> Option<BString> {
        (!self.text.as_str().contains('*')).then(|| self.text.to_ref().into())
    }

    /// The path that it matches and that `path` is, or lies in. Of several it is the outermost.
    pub fn match_around<'p>(&self, path: &'p BStr) -> Option<&'p BStr> {
        let names: Vec<&[u8]> = path.split_str("/").collect();
        let mut used: usize = 0;
        for (index, run) in self.runs.iter().enumerate() {
            let is_it =
                |names: &[&[u8]]| run.iter().zip(names).all(|(segment, name)| fits(segment, name));
            used += run.len()
                + match index {
                    0 => is_it(names.get(..run.len())?).then_some(0)?,
                    _ => names[used..].windows(run.len()).position(is_it)?,
                };
        }
        let end: usize = names[..used].iter().map(|name| name.len() + 1).sum();
        Some(path[..end - 1].as_bstr())
    }

    /// Whether it could match something inside `folder`.
    pub fn may_match_inside(&self, folder: &BStr) -> bool {
        let (first, names) = (&self.runs[0], || folder.split_str("/"));
        first.iter().zip(names()).all(|(segment, name)| fits(segment, name))
            && (self.runs.len() > 1 || first.len() > names().count())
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
        let segments: Vec<BString> = text.to_ref().split_str("/").map(Into::into).collect();
        let runs = segments.split(|segment| segment == "**").enumerate();
        let runs = runs.filter(|(index, run)| *index == 0 || !run.is_empty());
        Ok(Self { runs: runs.map(|(_, run)| run.to_vec()).collect(), text })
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
    fn it_matches_as_git_does() {
        use gix::glob::wildmatch::Mode;
        let mut random = fastrand::Rng::with_seed(1);
        let mut jumble = |words: &[&str]| {
            let picks = (0..random.usize(1..6)).map(|_| words[random.usize(..words.len())]);
            picks.collect::<Vec<_>>().join("/")
        };
        let mut matches = 0;
        for _ in 0..20_000 {
            let pattern = jumble(&["**", "**", "*", "a", "ab", "a*", "*b", "a*a", "*a*b*"]) + "/*b";
            let path = jumble(&["a", "b", "ab", "aa", "aba", "bab"]);
            let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
            let expected = ends.map(|end| &path[..end]).find(|start| {
                gix::glob::wildmatch(
                    pattern.as_str().into(),
                    (*start).into(),
                    Mode::NO_MATCH_SLASH_LITERAL,
                )
            });
            assert_eq!(around(&pattern, &path).as_deref(), expected, "{pattern} {path}");
            matches += usize::from(expected.is_some());
        }
        assert!(matches > 1000);
    }

    /// A matcher that tries every way would not end.
    #[test]
    fn many_stars_cost_little() {
        let (path, name) = ("a/".repeat(200) + "c", "a".repeat(200));
        for (stars, text) in [("**/", &path), ("**/a/", &path), ("**/*/", &path), ("*a", &name)] {
            let pattern = stars.repeat(40) + "b";
            assert_eq!(around(&pattern, text), None);
            let name = Resource::from_ref(format!("refs/heads/{text}").as_bytes());
            assert!(!pattern.parse::<RefGlob>().unwrap().matches(&name));
        }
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
