//! Bearer keys: who may do what, in which scopes. The file holds only their hashes.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use anyhow::bail;
use fence_common::text::place_in;
use fence_common::{Holder, Malformed, Scope, disk};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use toml::Spanned;

use crate::log;

pub const VERSION: i64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Acquires, renews, releases, checks and reads.
    Agent,
    /// Checks, with a floor, and reads.
    Hook,
    /// All of that, and revokes.
    Admin,
}

/// A scope, or with a final `*` every scope that starts so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ScopePattern(String);

impl FromStr for ScopePattern {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        let pattern = text.parse::<Scope>()?.to_string();
        if pattern.strip_suffix('*').unwrap_or(&pattern).contains('*') {
            return Err(Malformed::new("a `*` may only end a scope, as in acme/*"));
        }
        Ok(Self(pattern))
    }
}

impl TryFrom<String> for ScopePattern {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Self, Malformed> {
        text.parse()
    }
}

/// The scopes that a caller may see and act in. `None` is all of them.
#[derive(Clone, Debug, Default)]
pub struct Scopes(pub Option<Arc<[ScopePattern]>>);

impl Scopes {
    /// What has no scope is only for those who have all.
    pub fn include(&self, scope: Option<&Scope>) -> bool {
        let (Some(patterns), scope) = (&self.0, scope.map(Scope::as_str)) else { return true };
        scope.is_some_and(|scope| {
            patterns.iter().any(|ScopePattern(pattern)| match pattern.strip_suffix('*') {
                Some(prefix) => scope.starts_with(prefix),
                None => scope == pattern,
            })
        })
    }
}

#[derive(Clone, Debug)]
pub struct Caller {
    /// Empty when the issuer has no keys.
    pub key_hash: Arc<str>,
    pub role: Role,
    pub scopes: Scopes,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub name: Holder,
    pub role: Role,
    pub scopes: Vec<ScopePattern>,
    pub sha256: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Content {
    version: i64,
    #[serde(default)]
    key: Vec<Spanned<Entry>>,
}

/// A key has 256 random bits, so a fast hash is as safe as a slow one.
pub fn hash(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

/// The start of a key's hash, which names the key in grants and events. `None` without keys.
pub fn key_id(key_hash: &str) -> Option<&str> {
    key_hash.get(..12)
}

/// An error names the line but never quotes it, since someone may have pasted a key there.
pub fn parse(text: &str, path: &Path) -> anyhow::Result<Vec<Entry>> {
    let at = |offset: usize, problem: &str| {
        let words =
            problem.split(' ').map(|word| if word.contains(PREFIX) { "(a key)" } else { word });
        anyhow::anyhow!(
            "{}: {}",
            place_in(path, text, offset),
            words.collect::<Vec<&str>>().join(" ").trim()
        )
    };
    let version =
        text.parse::<toml::Table>().ok().and_then(|file| file.get("version")?.as_integer());
    if let Some(newer) = version.filter(|version| *version > VERSION) {
        bail!("{} is in format {newer}; upgrade git-fence to read it", path.display());
    }
    let content: Content = toml::from_str(text)
        .map_err(|error| at(error.span().map_or(0, |span| span.start), error.message()))?;
    if content.version != VERSION {
        return Err(at(0, "the file must start with `version = 1`"));
    }
    let checked = |spanned: Spanned<Entry>| {
        if !hex::decode(&spanned.get_ref().sha256).is_ok_and(|digest| digest.len() == 32) {
            return Err(at(
                spanned.span().start,
                "`sha256` is the key's hash, as 64 hexadecimal digits",
            ));
        }
        Ok(spanned.into_inner())
    };
    content.key.into_iter().map(checked).collect()
}

/// What every key starts with, so that people and secret scanners can tell one.
pub const PREFIX: &str = "fence_";

/// Enough of a file's metadata to tell that it has changed.
type Stamp = Option<(u64, u64, i64, i64)>;

pub struct Keys {
    path: PathBuf,
    stamp: Stamp,
    by_hash: HashMap<String, Caller>,
}

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Keys {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let stamp = stamp(path);
        let caller = |entry: Entry| {
            let has_all = entry.scopes.iter().any(|ScopePattern(pattern)| pattern == "*");
            let scopes = Scopes((!has_all).then(|| entry.scopes.into()));
            let hash = entry.sha256.to_ascii_lowercase();
            (hash.clone(), Caller { key_hash: hash.into(), role: entry.role, scopes })
        };
        let by_hash = parse(&disk::read_text(path).map_err(anyhow::Error::msg)?, path)?
            .into_iter()
            .map(caller)
            .collect();
        Ok(Self { path: path.to_owned(), stamp, by_hash })
    }

    /// A file that has become unreadable changes nothing: locking everyone out would be worse.
    pub fn reload_if_changed(&mut self) {
        let now = stamp(&self.path);
        if now == self.stamp {
            return;
        }
        self.stamp = now;
        match Self::load(&self.path) {
            Ok(keys) => {
                log::info(&format!("reloaded {} keys", keys.by_hash.len()));
                *self = keys;
            }
            Err(error) => log::error(&format!("{error:#}; the keys loaded before stay in force")),
        }
    }

    /// Whether a key that began a wait may still be granted something in `scope`.
    pub fn may_acquire(&self, key_hash: &str, scope: &Scope) -> bool {
        self.by_hash
            .get(key_hash)
            .is_some_and(|caller| caller.role != Role::Hook && caller.scopes.include(Some(scope)))
    }

    pub fn caller(&self, key: &str) -> Option<&Caller> {
        self.by_hash.get(&hash(key))
    }
}
