//! The globs and paths that settings are written in. In a glob, `*` also matches `/`.

use std::fmt;
use std::str::FromStr;

use fence_common::{Malformed, Resource, Scope};
use glob::Pattern;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Matches full ref names. One that does not start with `refs/` is about branches.
#[derive(Clone, Debug)]
pub struct RefGlob(Pattern);

/// Matches the names of users or repositories, without regard to letter case.
#[derive(Clone, Debug)]
pub struct NameGlob(Pattern);

/// A file or folder, from the top of the repository.
#[derive(Clone, Debug)]
pub struct GuardedPath(pub Resource);

fn pattern(glob: &str) -> Result<Pattern, Malformed> {
    Pattern::new(glob)
        .map_err(|error| Malformed::new(format!("{glob:?} is not a glob: {}", error.msg)))
}

impl RefGlob {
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

impl FromStr for GuardedPath {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        match text.parse::<Resource>() {
            Ok(path) if path.lineage().next() != Some("refs") && !text.contains(['*', '\\']) => {
                Ok(Self(path))
            }
            _ => Err(Malformed::new(format!(
                "{text:?} cannot be guarded; give a file or folder such as db/migrations, with \
                 forward slashes, no wildcard, no \"..\" and no leading refs/"
            ))),
        }
    }
}

macro_rules! written_as_text {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(self.0.as_str())
            }
        }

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

written_as_text!(RefGlob, NameGlob, GuardedPath);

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
