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
    /// It runs one that is not git, and may start git.
    pub runs_a_program: bool,
    pub wipes: Vec<Wipe>,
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

/// Git takes uncommitted work away: from files that it tracks, from others, or from both.
#[derive(Debug)]
pub struct Wipe {
    pub folder: PathBuf,
    /// With none, it is the whole work tree that `folder` is in.
    pub pathspecs: Vec<String>,
    pub tracked: bool,
    pub untracked: bool,
    /// Whether the work trees that lie there go too.
    pub takes_work_trees: bool,
}

/// How far the shell's git settings reach to a command.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    #[default]
    Plain,
    /// It runs here without them.
    Scrubbed,
    /// It runs on another machine, or in a container.
    Elsewhere,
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
    pub reach: Reach,
}
