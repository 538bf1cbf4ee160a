//! What a tool may ask about a folder, to tell whether it is its own.

use std::collections::BTreeSet;

use gix::bstr::ByteSlice;

use super::{beneath, is_called_migrations, joined, lineage};
use crate::migrations::sequence::{Version, last_segment, parent_of};
use crate::migrations::tools::Tool;

/// How many files of a folder are read to tell its tool.
pub(super) const SAMPLED_FILES: usize = 6;

/// Gives the content of a file, by its path from the top.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// One folder, as a tool looks at it to tell whether it is its own.
pub(in crate::migrations) struct Sample<'a> {
    pub path: &'a str,
    /// Of the files and folders directly in it.
    pub names: &'a BTreeSet<&'a str>,
    pub(super) files: &'a BTreeSet<&'a str>,
    pub(super) read: Read<'a>,
}

impl Sample<'_> {
    pub fn has(&self, path: &str) -> bool {
        self.files.contains(joined(self.path, path).as_str())
    }

    pub fn has_beside(&self, name: &str) -> bool {
        self.files.contains(joined(parent_of(self.path), name).as_str())
    }

    pub fn has_in_a_subfolder(&self, file: &str) -> bool {
        self.numbered().any(|name| self.has(&format!("{name}/{file}")))
    }

    /// The names of the files in its subfolders that start with a digit.
    pub fn in_numbered_subfolders(&self) -> impl Iterator<Item = &str> {
        self.numbered()
            .flat_map(|name| beneath(self.files, &joined(self.path, name)))
            .map(last_segment)
    }

    /// Whether it or a folder above it has a file of this name.
    pub fn nearby_has(&self, name: &str) -> bool {
        self.nearby(name, "")
    }

    /// The same, for a file that has `text` in it.
    pub fn nearby(&self, name: &str, text: &str) -> bool {
        let mut files = lineage(self.path).map(|folder| joined(folder, name));
        files.any(|file| {
            self.files.contains(file.as_str()) && (text.is_empty() || self.holds(&file, text))
        })
    }

    pub fn any(&self, version_in: fn(&str) -> Option<Version>) -> bool {
        self.numbered().any(|name| version_in(name).is_some())
    }

    /// Whether one of its newest files with a number and this ending has `text`, in any letter case.
    pub fn says(&self, ending: &str, text: &str) -> bool {
        self.says_in(self.numbered().rev(), ending, text)
    }

    /// The same, whatever their names start with.
    pub fn says_in_any(&self, ending: &str, text: &str) -> bool {
        self.says_in(self.names.iter().copied(), ending, text)
    }

    pub fn script_says(&self, text: &str) -> bool {
        self.says("js", text) || self.says("ts", text)
    }

    /// Whether it is called so, or lies directly in a folder that is called just that.
    pub fn is_in_a_folder_of_migrations(&self) -> bool {
        last_segment(self.path).to_lowercase().contains("migrat")
            || is_called_migrations(parent_of(self.path))
    }

    pub(super) fn numbered(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.names.iter().copied().filter(|name| name.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn says_in<'n>(&self, names: impl Iterator<Item = &'n str>, ending: &str, text: &str) -> bool {
        let mut files = names.filter(|name| name.ends_with(ending)).take(SAMPLED_FILES);
        files.any(|name| self.holds(&joined(self.path, name), text))
    }

    fn holds(&self, file: &str, text: &str) -> bool {
        (self.read)(file).is_some_and(|content| content.to_ascii_lowercase().contains_str(text))
    }

    /// Whether so many of its numbers are there twice that they cannot be meant to differ.
    pub(super) fn repeats_its_numbers(&self) -> bool {
        let versions =
            self.names.iter().filter_map(|name| Some((name, Tool::numbered().version_in(name)?)));
        let units: BTreeSet<_> = versions
            .filter(|(_, version)| !version.is_undo)
            .map(|(name, version)| (version.key, &name[..name.len() - version.suffix]))
            .collect();
        let repeats = units.len() - BTreeSet::from_iter(units.iter().map(|(key, _)| key)).len();
        repeats > 2 && 10 * repeats > units.len()
    }
}
