//! What a tool would do to files and repositories.

use std::path::PathBuf;
use std::time::Duration;

/// Paths are from the folder in which the tool starts.
#[derive(Debug, Default)]
pub struct Effects {
    pub git: Vec<GitCommand>,
    pub reads: Vec<PathBuf>,
    pub writes: Vec<Write>,
    /// Where its commands run, apart from where it starts.
    pub folders: Vec<PathBuf>,
    /// It runs a program that may change files which are not named here.
    pub is_opaque: bool,
    /// It leaves something running.
    pub has_background_job: bool,
    /// The longest time that it gives to `timeout`.
    pub timeout: Option<Duration>,
}

#[derive(Debug)]
pub struct Write {
    pub path: PathBuf,
    pub kind: WriteKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteKind {
    /// Overwrites or edits the content.
    Replace,
    Remove,
    /// Puts back what HEAD or the index has.
    Undo,
    /// Loses no content: it appends, moves, or changes only the file's mode or time.
    Keep,
}

#[derive(Clone, Debug, Default)]
pub struct GitCommand {
    pub folder: PathBuf,
    /// What is given by `-c`, as `key=value`.
    pub settings: Vec<String>,
    pub subcommand: String,
    pub arguments: Vec<String>,
    /// `git fence run` starts it.
    pub is_supervised: bool,
}
