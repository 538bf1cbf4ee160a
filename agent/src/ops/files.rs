//! Compare-and-swap on a shared file.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;
use std::str::FromStr;

use anyhow::{Context, bail};
use fence_common::limits::{MARKS_LOCK_WAIT, SHARED_FILE_BYTES};
use fence_common::{Code, Malformed, Refusal, disk};
use sha2::{Digest, Sha256};

use crate::git::resolved;
use crate::session::Session;
use crate::session::writes::Attempt;

pub const ABSENT: &str = "absent";

/// A file's SHA-256 in lower case, or `absent`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

impl Version {
    pub fn of(content: Option<&[u8]>) -> Self {
        Self(content.map_or(ABSENT.into(), |content| hex::encode(Sha256::digest(content))))
    }
}

impl FromStr for Version {
    type Err = Malformed;

    fn from_str(text: &str) -> Result<Self, Malformed> {
        if text != ABSENT && !hex::decode(text).is_ok_and(|digest| digest.len() == 32) {
            return Err(Malformed::new(
                "give the SHA-256 that `git fence read` printed, or `absent`",
            ));
        }
        Ok(Self(text.to_ascii_lowercase()))
    }
}

pub fn read(path: &Path) -> anyhow::Result<Option<Vec<u8>>> {
    let content = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        // Opening a pipe would wait for ever.
        Ok(metadata) if !metadata.is_file() => {
            bail!(Refusal::invalid("path", format!("{} is not a file", path.display())))
        }
        _ => File::open(path).and_then(|file| disk::read_at_most(file, SHARED_FILE_BYTES)),
    };
    content.map(Some).with_context(|| format!("cannot read {}", path.display()))
}

/// `session` is `None` outside a work tree, where only the comparison protects.
pub fn write(
    session: Option<&Session>,
    path: &Path,
    expected: &Version,
    content: &[u8],
) -> anyhow::Result<Version> {
    let resource = session.and_then(|session| session.tree.resource_of(path));
    let attempt = Attempt::to_write(resource.as_slice());
    let held = session.map(|session| session.unfenced_for(&attempt)).transpose()?.flatten();
    let holder = session.zip(held.as_ref());
    let announced = holder.filter(|(_, held)| resource.iter().any(|name| held.covers(name)));
    if let Some((session, held)) = announced {
        session.announce(held, &attempt)?;
    }
    if swap(&resolved(path), expected, content)? {
        return Ok(Version::of(Some(content)));
    }
    if let Some((session, held)) = announced {
        session.report_refused(held, &attempt, Code::Fenced);
    }
    // The present hash is not shown: its reader would paste it in without reading the file.
    let mut refusal =
        Refusal::new(Code::Fenced, format!("{} has changed since you read it", path.display()))
            .with_remedy("To read the present state, run `git fence read` on it.");
    refusal.facts.resource = resource;
    Err(match holder {
        Some((session, held)) => session.remember_if_fenced(held, refusal),
        None => refusal.into(),
    })
}

/// The lock is on the folder, because the file itself is about to be replaced.
fn swap(path: &Path, expected: &Version, content: &[u8]) -> anyhow::Result<bool> {
    let folder = disk::parent_of(path);
    let cannot = || format!("cannot write {}", path.display());
    if expected.0 != ABSENT && !folder.exists() {
        return Ok(false);
    }
    let lock =
        std::fs::create_dir_all(folder).and_then(|()| File::open(folder)).with_context(cannot)?;
    disk::lock(&lock, MARKS_LOCK_WAIT)
        .map_err(|error| Refusal::unavailable(format!("{}: {error}", cannot())))?;
    if Version::of(read(path)?.as_deref()) != *expected {
        return Ok(false);
    }
    disk::replace_keeping_mode(path, content).with_context(cannot)?;
    Ok(true)
}

pub fn as_text(content: Option<Vec<u8>>) -> Result<Option<String>, Refusal> {
    let text = content.map(String::from_utf8).transpose();
    text.map_err(|_| {
        Refusal::invalid(
            "path",
            "the file is not UTF-8 text; plain `git fence read` prints any file",
        )
    })
}
