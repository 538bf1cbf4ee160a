//! Flyway: `V1.2__name.sql`, and classes with such names, in any subfolder.

use std::rc::Rc;

use gix::bstr::ByteSlice;

use super::names::{migration, number, version};
use crate::migrations::discover::Sample;
use crate::migrations::folder::{Folder, Reach};
use crate::migrations::sequence::{Check, Key, Migration, Trouble, Version, last_segment};
use crate::repo::Entry;

const CLASSES: [&str; 4] = [".java", ".kt", ".scala", ".groovy"];

/// Whether a migration of this name is a class, whose text has its name in it.
pub(in crate::migrations) fn is_a_class(name: &str) -> bool {
    CLASSES.iter().any(|ending| name.ends_with(ending))
}

/// To Flyway, 1 is 01 and 1.0.
fn key(spelt: &str) -> Option<Key> {
    let is_a_number = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let parts = spelt.split(['.', '_']).map(|part| is_a_number(part).then(|| number(part)));
    let mut key: Key = parts.collect::<Option<Key>>()?;
    while key.pop_if(|(length, _)| *length == 0).is_some() {}
    Some(key)
}

/// The version after the first letter, and the rest of the name.
fn start_of(name: &str) -> Option<(Version, &str)> {
    let rest = name.strip_prefix(['V', 'U'])?;
    let end = rest.find(|c: char| !c.is_ascii_digit() && c != '.' && c != '_')?;
    let spelt = rest[..end].split("__").next()?.trim_end_matches(['.', '_']);
    let version = version(key(spelt)?, Check::Rising, 1..1 + spelt.len());
    Some((Version { is_undo: name.starts_with('U'), ..version }, &rest[spelt.len()..]))
}

pub(super) fn version_in(name: &str) -> Option<Version> {
    // A script's settings are in a file beside it.
    let script = name.strip_suffix(".conf").unwrap_or(name);
    let (version, rest) = start_of(script)?;
    let is_a_script = rest.to_ascii_lowercase().ends_with(".sql") || is_a_class(rest);
    let is_well_named = rest.starts_with("__") || rest.rfind('.') == Some(0);
    (is_a_script && is_well_named)
        .then_some(Version { suffix: name.len() - script.len(), ..version })
}

/// What a class gives as its version, if it does not leave that to its name.
fn declared(text: &[u8]) -> Result<Option<Key>, String> {
    if !text.contains_str("MigrationVersion getVersion") && !text.contains_str("fun getVersion") {
        return Ok(None);
    }
    let literals =
        text.split_str("fromVersion(\"").skip(1).filter_map(|rest| rest.split_str("\"").next());
    match literals.collect::<Vec<&[u8]>>()[..] {
        [only] if let Some(key) = key(&only.to_str_lossy()) => Ok(Some(key)),
        _ => Err("computes its version".into()),
    }
}

pub(super) fn read(folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut migrations: Vec<Rc<Migration>> = Vec::new();
    for folder in folders {
        migrations
            .extend(folder.each(Reach::Beneath, "", |file, entry| read_one(folder, file, entry))?);
    }
    Ok(migrations)
}

fn read_one(folder: &Folder<'_>, file: &str, entry: Entry) -> anyhow::Result<Option<Migration>> {
    let (name, path) = (last_segment(file), folder.path_of(file));
    let mut version = version_in(name);
    if let Some((named, _)) = start_of(name).filter(|_| is_a_class(name)) {
        match &*folder.parsed(entry, declared)? {
            Ok(None) => {}
            Ok(Some(key)) => version = Some(Version { key: key.clone(), ..named }),
            Err(why) => {
                let (content, trouble) = (Some(entry.id), Some(Trouble::Unread(why.clone())));
                return Ok(Some(Migration { path, content, trouble, ..Migration::default() }));
            }
        }
    }
    Ok(migration(path, Some(entry), version))
}

/// Its migrations may all lie in folders for each year or release.
pub(super) fn recognises(sample: &Sample<'_>) -> bool {
    let mut names = sample.names.iter().copied().chain(sample.in_numbered_subfolders());
    names.any(|name| name.contains("__") && version_in(name).is_some())
}
