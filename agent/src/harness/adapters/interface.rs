//! All that differs from one harness to another.

use serde_json::Value;

use crate::harness::event::{Event, Verdict};

pub trait Harness {
    /// The word after `git fence harness` and `git fence setup`.
    fn name(&self) -> &'static str;

    /// Reads one payload. `None` is for an event that is of no concern. Events and fields that are
    /// not known must be ignored, since harnesses gain them often.
    fn event(&self, payload: &Value) -> anyhow::Result<Option<Event>>;

    /// What to print in answer to `payload`. `None` prints nothing.
    fn answer(&self, payload: &Value, verdict: Verdict) -> Option<Value>;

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
    /// From the top of the work tree.
    pub path: &'static str,
    /// Gives the file's new text, which is empty if nothing is left. With `undo` it takes our part
    /// out again.
    pub edit: fn(text: &str, undo: bool) -> anyhow::Result<String>,
}
