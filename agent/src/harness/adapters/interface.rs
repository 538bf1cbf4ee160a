//! All that differs from one harness to another.

use std::path::PathBuf;

use fence_common::Refusal;
use serde_json::Value;

use crate::git::WorkTree;
use crate::harness::event::{Event, Verdict};
use crate::session::home::Home;

pub trait Harness {
    /// The word after `git fence harness` and `git fence setup`.
    fn name(&self) -> &'static str;

    /// Reads one payload. `None` is for an event that is of no concern. Events and fields that are
    /// not known must be ignored, since harnesses gain them often.
    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>>;

    /// What to print in answer to `payload`. `None` prints nothing.
    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value>;

    /// Whatever else the harness needs of a hook. `program` is ours, as a word of a command.
    fn prepare(&self, _payload: &Value, _program: &str) {}

    /// For a harness whose settings cannot give its shell a variable: the answer that makes it run
    /// `command` in place of the one in `payload`.
    fn answer_with_command(&self, _payload: &Value, _command: String) -> Option<Value> {
        None
    }

    /// A sentence on a setting that keeps every hook from running in `tree`.
    fn obstacle(&self, _tree: &WorkTree) -> Option<String> {
        None
    }

    /// What `git fence up` edits. A harness with nothing is not offered by `up`.
    fn user_wiring(&self) -> Option<UserWiring> {
        None
    }

    /// The holder, if the environment shows that this harness started our shell. It must be the one
    /// that [`event`](Self::event) names for the same session.
    fn holder_in_shell(&self) -> Option<String> {
        None
    }

    /// What `git fence setup` edits. The first is the file with the hooks, in which `doctor` looks
    /// for our command. A harness with no files is not offered by `setup`.
    fn setup_files(&self) -> &'static [SetupFile] {
        &[]
    }

    /// What `git fence setup --allow` edits too, so that the harness lets our commands run. Each
    /// comes with the rules that it adds, as they are to be printed.
    fn permission_files(&self) -> Vec<(SetupFile, Vec<String>)> {
        Vec::new()
    }

    /// What a person must still do after `git fence setup`, as a whole sentence.
    fn setup_note(&self) -> Option<&'static str> {
        None
    }
}

/// One of a harness's own files, into which our part is merged.
#[derive(Clone, Copy)]
pub struct SetupFile {
    /// From the top of the work tree, or after `~/` from the home folder.
    pub path: &'static str,
    /// Gives the file's new text, which is empty if nothing is left. With `undo` it takes our part
    /// out again.
    pub edit: fn(text: &str, undo: bool) -> anyhow::Result<String>,
}

/// A harness's settings for its user. Only those reach every work tree, present and future.
pub struct UserWiring {
    /// It is installed if this is on the PATH, or if it has its folder.
    pub program: &'static str,
    pub folder: Result<PathBuf, Refusal>,
    /// Each by its path in that folder.
    pub files: Vec<(&'static str, UserEdit)>,
    /// Whether the agent's git gets our settings.
    pub leads_git: bool,
    /// What stays unprotected, or what a person must still do, as whole sentences.
    pub note: Option<&'static str>,
}

/// As [`SetupFile::edit`], with the programs and the git settings of `home`.
pub type UserEdit = fn(text: &str, home: &Home, undo: bool) -> anyhow::Result<String>;
