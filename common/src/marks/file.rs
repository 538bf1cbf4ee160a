//! One mark, and the file that holds it:
//!
//! ```text
//! git-fence mark 1
//! resource refs/heads/feat/x
//! token 34
//! time 2027-01-15T08:00:00Z
//! holder agent-b
//! crc32 95d1e0c4
//! ```
//!
//! A line of spaces before the checksum fills the file up to one sector, if it fits in one.

use std::fmt::Write;
use std::path::Path;

use sha2::{Digest, Sha256};

use super::error::Error;
use crate::disk::SECTOR_BYTES;
use crate::{Holder, Resource, Timestamp, Token};

pub(super) const VERSION: u32 = 1;
const NAME: &str = "git-fence mark";

/// The highest token that has been accepted for a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mark {
    /// The ref or path that the mark guards.
    pub resource: Resource,
    /// No write under a lower token may land on the resource.
    pub token: Token,
    /// When this token first wrote, to the second.
    pub at: Timestamp,
    /// Who had the token, if an issuer said so.
    pub holder: Option<Holder>,
    /// Empty unless the history rule judged the write.
    pub history: History,
}

/// What `--guard-history` remembers of a ref, as hexadecimal object ids.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// Where the mark's token last left the ref.
    pub tip: Option<String>,
    /// The newest commit on the ref that someone else put there.
    pub base: Option<String>,
}

pub(super) enum Flaw {
    Damaged(&'static str),
    Newer(u32),
}

impl Flaw {
    pub(super) fn at(self, path: &Path) -> Error {
        let path = path.to_owned();
        match self {
            Self::Damaged(problem) => Error::Damaged { path, problem },
            Self::Newer(version) => Error::Newer { path, version },
        }
    }
}

pub(super) fn check_header(line: &str, name: &str) -> Result<(), Flaw> {
    match line.strip_prefix(name).and_then(|rest| rest.strip_prefix(' ')?.parse().ok()) {
        Some(VERSION) => Ok(()),
        Some(version) if version > VERSION => Err(Flaw::Newer(version)),
        _ => Err(Flaw::Damaged("its first line does not name its format")),
    }
}

impl Mark {
    /// A mark with no holder and no history.
    pub fn new(resource: Resource, token: Token, at: Timestamp) -> Self {
        Self { resource, token, at, holder: None, history: History::default() }
    }

    pub(super) fn encode(&self) -> String {
        let Self { resource, token, at, holder, history } = self;
        let mut text = format!("{NAME} {VERSION}\nresource {resource}\ntoken {token}\ntime {at}\n");
        for (key, value) in [
            ("holder", holder.as_ref().map(Holder::as_str)),
            ("tip", history.tip.as_deref()),
            ("base", history.base.as_deref()),
        ] {
            if let Some(value) = value {
                let _ = writeln!(text, "{key} {value}");
            }
        }
        if let Some(spaces) = SECTOR_BYTES.checked_sub(text.len() + "\ncrc32 00000000\n".len()) {
            let _ = writeln!(text, "{:spaces$}", "");
        }
        let _ = writeln!(text, "crc32 {:08x}", crc32fast::hash(text.as_bytes()));
        text
    }

    pub(super) fn decode(content: &[u8]) -> Result<Self, Flaw> {
        let text = String::from_utf8_lossy(content);
        check_header(text.lines().next().ok_or(Flaw::Damaged("it is empty"))?, NAME)?;
        let end = text.rfind("\ncrc32 ").ok_or(Flaw::Damaged("it is cut short"))?;
        let (body, checksum) = text.split_at(end + 1);
        if checksum != format!("crc32 {:08x}\n", crc32fast::hash(body.as_bytes())) {
            return Err(Flaw::Damaged("its checksum does not match"));
        }
        Self::from_fields(body).ok_or(Flaw::Damaged("a field is missing or malformed"))
    }

    fn from_fields(body: &str) -> Option<Self> {
        let field =
            |key: &str| body.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
        Some(Self {
            resource: Resource::from_ref(field("resource")?.as_bytes()),
            token: field("token")?.parse().ok()?,
            at: Timestamp::parse(field("time")?)?,
            holder: field("holder").map(str::parse).transpose().ok()?,
            history: History {
                tip: field("tip").map(str::to_owned),
                base: field("base").map(str::to_owned),
            },
        })
    }
}

/// A flat file name for any name: a hint for people, then 128 bits of its hash.
///
/// The name itself would not do: `feat` and `feat/x` would need one path to be both a file and a
/// folder, names can be longer than a file system allows, and some file systems fold case.
pub fn file_name(name: &str) -> String {
    let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let hint: String = name.chars().take(60).map(plain).collect();
    format!("{hint}.{}", hex::encode(&Sha256::digest(name)[..16]))
}
