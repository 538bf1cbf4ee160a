//! The readers of the tools that tell all by names.

use std::ops::Range;
use std::rc::Rc;

use gix::bstr::ByteSlice;

use crate::migration::Migration as Numbered;
use crate::migrations::discover::Sample;
use crate::migrations::folder::{Folder, Reach};
use crate::migrations::sequence::{Check, Key, Migration, Trouble, Version, last_segment};
use crate::repo::Entry;

/// A number with at least this many digits is taken for a time.
const TIME_DIGITS: usize = 8;
const DOCUMENTS: [&str; 6] = [".md", ".mdx", ".markdown", ".rst", ".adoc", ".txt"];
const ATTACHMENTS: [&str; 7] = [".png", ".jpg", ".jpeg", ".gif", ".svg", ".pdf", ".zip"];
const RECORD_FOLDERS: [&str; 3] = ["adr", "adrs", "decisions"];

/// What in a folder bears the names.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    Files,
    /// Those in its subfolders too.
    FilesBeneath,
    /// Its subfolders, each of which holds a file of this name.
    Folders(&'static str),
    /// Its files and its subfolders.
    Entries,
}

pub(super) fn read(
    folders: &[Folder<'_>],
    layout: Layout,
    version_in: fn(&str) -> Option<Version>,
) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut migrations: Vec<Rc<Migration>> = Vec::new();
    let reach = if matches!(layout, Layout::FilesBeneath) { Reach::Beneath } else { Reach::Top };
    for folder in folders {
        migrations.extend(folder.each(reach, "", |name, entry| {
            let content = match (layout, entry.is_folder()) {
                (Layout::Folders(file), true) => folder.find(Some(entry), file)?,
                (Layout::Folders(_), false) | (Layout::Files, true) => return Ok(None),
                _ => Some(entry),
            };
            Ok(migration(folder.path_of(name), content, version_in(last_segment(name))))
        })?);
    }
    Ok(migrations)
}

/// One with no version is none, but a script with a number was surely meant to be one.
pub(super) fn migration(
    path: String,
    file: Option<Entry>,
    version: Option<Version>,
) -> Option<Migration> {
    let name = last_segment(&path);
    let is_a_script = name.to_ascii_lowercase().ends_with(".sql");
    let has_a_number = !digits_at(name, usize::from(name.starts_with(['V', 'v']))).is_empty();
    let trouble = match (&version, file) {
        (None, _) if is_a_script && has_a_number => {
            Some(Trouble::Odd("is not named as its tool wants, so it may never run"))
        }
        (None, _) => return None,
        (Some(_), None) => Some(Trouble::Flaw("has no script in it")),
        (Some(_), Some(_)) => None,
    };
    let labels = version.iter().filter_map(|version| version.label.clone()).collect();
    Some(Migration {
        path,
        content: file.map(|it| it.id),
        version,
        labels,
        trouble,
        ..Migration::default()
    })
}

pub(super) fn digits_at(name: &str, start: usize) -> Range<usize> {
    start..start + name.bytes().skip(start).take_while(u8::is_ascii_digit).count()
}

/// Compares as a number does.
pub(super) fn number(digits: &str) -> (usize, String) {
    let significant = digits.trim_start_matches('0');
    (significant.len(), significant.to_owned())
}

pub(super) fn version(key: Key, check: Check, digits: Range<usize>) -> Version {
    Version { key, check, digits, suffix: 0, is_undo: false, label: None }
}

/// A name of digits, `separator`, anything, and one of `endings`. Its version is a number.
fn integer(name: &str, separator: &str, endings: &[&str], check: Check) -> Option<Version> {
    let digits = digits_at(name, 0);
    let rest = name[digits.end..].strip_prefix(separator).filter(|_| !digits.is_empty())?;
    let is_one = endings.iter().any(|ending| rest.ends_with(ending));
    is_one.then(|| version(vec![number(&name[digits.clone()])], check, digits))
}

/// The same version, where the tool compares `text` letter by letter. So 10 comes before 9, which
/// matters only where versions must rise.
fn as_text(text: &str, version: Version) -> Version {
    let length = if version.check == Check::Rising { 0 } else { text.len() };
    Version { key: vec![(length, text.to_owned())], ..version }
}

fn digits_as_text(name: &str, version: Version) -> Version {
    as_text(&name[version.digits.clone()], version)
}

pub(super) fn golang_migrate(name: &str) -> Option<Version> {
    let direction = name.rsplit('.').skip(1).find(|part| matches!(*part, "up" | "down"))?;
    Some(Version { is_undo: direction == "down", ..integer(name, "_", &[""], Check::Rising)? })
}

pub(super) fn goose(name: &str) -> Option<Version> {
    let version = integer(name, "_", &[".sql", ".go"], Check::Rising)?;
    (version.key[0].0 > 0 && !name.ends_with("_test.go")).then_some(version)
}

pub(super) fn supabase(name: &str) -> Option<Version> {
    Some(digits_as_text(name, integer(name, "_", &[".sql"], Check::Rising)?))
}

pub(super) fn dbmate(name: &str) -> Option<Version> {
    Some(digits_as_text(name, integer(name, "", &[".sql"], Check::Distinct)?))
}

pub(super) fn sqlx(name: &str) -> Option<Version> {
    let version = integer(name, "_", &[".sql"], Check::Distinct)?;
    Some(Version { is_undo: name.ends_with(".down.sql"), ..version })
}

/// The rest of the name is that of a class, which must not be there twice either.
pub(super) fn rails(name: &str) -> Option<Version> {
    let version = integer(name, "_", &[".rb"], Check::Distinct)?;
    let label = name[version.digits.end + 1..].split('.').next().map(str::to_owned);
    Some(Version { label, ..version })
}

pub(super) fn postgrator(name: &str) -> Option<Version> {
    let version = integer(name, ".", &[".sql", ".js", ".mjs", ".cjs"], Check::Rising)?;
    let action = name.split('.').nth(1).filter(|action| matches!(*action, "do" | "undo"))?;
    Some(Version { is_undo: action == "undo", ..version })
}

pub(super) fn atlas(name: &str) -> Option<Version> {
    let text = name.strip_suffix(".sql")?.split('_').next()?;
    Some(as_text(text, version(Vec::new(), Check::Rising, last_digits(text))))
}

pub(super) fn diesel(name: &str) -> Option<Version> {
    let text =
        name.split('_').next().filter(|text| text.starts_with(|c: char| c.is_ascii_digit()))?;
    let digits = numbered(name)?.digits;
    Some(as_text(&text.replace('-', ""), version(Vec::new(), Check::Distinct, digits)))
}

/// It passes over what exports no migration, and such helpers have no number.
pub(super) fn kysely(name: &str) -> Option<Version> {
    let (stem, ending) = name.rsplit_once('.')?;
    let is_a_script = ["js", "ts", "mjs", "mts"].contains(&ending) && !stem.ends_with(".d");
    let version = Version { check: Check::Rising, suffix: ending.len(), ..numbered(name)? };
    is_a_script.then(|| as_text(stem, version))
}

fn last_digits(text: &str) -> Range<usize> {
    text.trim_end_matches(|c: char| c.is_ascii_digit()).len()..text.len()
}

/// Any name with a number, as `guard-numbers` reads it.
pub(super) fn numbered(name: &str) -> Option<Version> {
    let read = Numbered::named(name.as_bytes().as_bstr())?;
    let digits = usize::from(name.starts_with('V'))..read.spelt_number().len();
    let suffix = name.len() - read.stem().len();
    // Some tools let the script that undoes a migration have a name of its own.
    let check = if read.is_down() { Check::Nothing } else { Check::Distinct };
    Some(Version { suffix, is_undo: read.is_down(), ..version(read.number.parts(), check, digits) })
}

/// For a tool that records whole names. Two at one time do no harm, but two with one counter have
/// no order that anybody chose.
pub(super) fn counter(name: &str) -> Option<Version> {
    let version = numbered(name)?;
    let lengths: Vec<usize> = name.split(|c: char| !c.is_ascii_digit()).map(str::len).collect();
    let is_a_time = lengths[0] >= TIME_DIGITS || lengths.starts_with(&[4, 2, 2]);
    Some(if is_a_time { Version { check: Check::Nothing, ..version } } else { version })
}

/// The same, where each migration is a program.
pub(super) fn script(name: &str) -> Option<Version> {
    let ending = name.rsplit('.').next()?;
    let endings = ["js", "cjs", "mjs", "ts", "cts", "mts", "coffee", "php", "cs"];
    counter(name).filter(|_| endings.contains(&ending))
}

fn is_a_document(name: &str) -> bool {
    DOCUMENTS.iter().any(|ending| name.to_ascii_lowercase().ends_with(ending))
}

/// `0008-x`, `ADR-008-x` or `rfc8`.
pub(super) fn record(name: &str) -> Option<Version> {
    let letters = name.bytes().take_while(u8::is_ascii_alphabetic).count();
    let start = letters + usize::from(letters > 0 && name[letters..].starts_with(['-', '_', ' ']));
    let version = counter(&name[start..]).filter(|_| !digits_at(name, start).is_empty())?;
    Some(Version { digits: start..start + version.digits.end, ..version })
}

/// A record is a document with a number, or a folder with a number that holds documents. Each other
/// subfolder has numbers of its own, and so has each prefix but `ADR`.
pub(super) fn records(folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
    let mut records: Vec<Rc<Migration>> = Vec::new();
    for folder in folders {
        records.extend(
            folder
                .each(Reach::Beneath, "", |file, entry| Ok(record_around(folder, file, entry)))?,
        );
    }
    records.sort_by(|one, other| one.path.cmp(&other.path));
    records.dedup_by(|one, other| one.path == other.path);
    Ok(records)
}

/// The record that `file` is, or is part of.
fn record_around(folder: &Folder<'_>, file: &str, entry: Entry) -> Option<Migration> {
    let mut paths = file.match_indices('/').map(|(end, _)| &file[..end]).chain([file]);
    let (path, version) = paths
        .find_map(|it| Some((it, record(last_segment(it))?)))
        .filter(|_| is_a_document(file))?;
    let start = &path[..path.len() - last_segment(path).len() + version.digits.start];
    let start = start.trim_end_matches(['-', '_', ' ']).to_lowercase();
    let line = Some(start.trim_end_matches("adr")).filter(|it| !it.is_empty()).map(Into::into);
    Some(Migration { line, ..migration(folder.path_of(path), Some(entry), Some(version))? })
}

pub(super) fn are_records(sample: &Sample<'_>) -> bool {
    let name = last_segment(sample.path).to_ascii_lowercase();
    let is_their_place = name.split(['-', '_', ' ']).any(|word| RECORD_FOLDERS.contains(&word))
        || name.replace('_', "-").ends_with("decision-records");
    sample.names.iter().any(|name| {
        let is_named_so = is_their_place || name.to_ascii_lowercase().starts_with("adr");
        record(name).is_some_and(|version| version.check == Check::Distinct)
            && (if is_a_document(name) {
                is_named_so
            } else {
                sample.has(&format!("{name}/spec.md"))
            })
    })
}

pub(super) fn are_numbered(sample: &Sample<'_>) -> bool {
    let is_for_reading =
        |name: &str| is_a_document(name) || ATTACHMENTS.iter().any(|it| name.ends_with(it));
    let numbered: Vec<&&str> = sample
        .names
        .iter()
        .filter(|name| numbered(name).is_some() && !is_for_reading(name))
        .collect();
    let scripts = numbered.iter().filter(|name| name.to_lowercase().ends_with(".sql")).count();
    let name = last_segment(sample.path).to_lowercase();
    let is_still_empty = sample.names.iter().all(|name| name.starts_with('.'));
    (sample.is_in_a_folder_of_migrations() && !numbered.is_empty())
        || (scripts > 0 && 2 * scripts >= sample.names.len())
        || (is_still_empty && matches!(name.as_str(), "migrations" | "migration" | "migrate"))
}
