//! Putting the hook in a server's path, taking it out, and telling whether it would run.

pub mod archive;
pub mod proof;
pub mod push_options;
pub mod record;
pub mod site;

use std::fmt;
use std::io::{IsTerminal, Write};

use anyhow::Context;
use serde::Serialize;

/// What an install has done, or on a dry run would do.
#[derive(Debug)]
pub struct Changes {
    pub is_dry_run: bool,
    pub made: Vec<String>,
}

impl Changes {
    /// `description` is in the imperative: "turn push options on".
    pub fn make(
        &mut self,
        description: impl Into<String>,
        action: impl FnOnce() -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let description: String = description.into();
        if !self.is_dry_run {
            action().with_context(|| format!("cannot {description}"))?;
        }
        self.made.push(description);
        Ok(())
    }
}

/// A reason why the fence would not work, and what to do about it.
#[derive(Debug, Serialize)]
pub struct Problem {
    pub subject: String,
    pub problem: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(
        subject: impl Into<String>,
        problem: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { subject: subject.into(), problem: problem.into(), remedy: remedy.into() }
    }

    pub fn reinstall(subject: impl Into<String>, problem: impl Into<String>) -> Self {
        Self::new(subject, problem, "Run the installer again; it keeps the settings and the marks.")
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}. {}", self.subject, self.problem.trim_end_matches('.'), self.remedy)
    }
}

/// Goes through `items`, and if they are many shows on standard error how far it has come.
pub fn with_progress<'a, T>(doing: &'a str, items: &'a [T]) -> impl Iterator<Item = &'a T> {
    const STEP: usize = 250;
    let is_terminal = std::io::stderr().is_terminal();
    items.iter().zip(1_usize..).map(move |(item, reached)| {
        let is_last = reached == items.len();
        if items.len() >= STEP && (reached % STEP == 0 || is_last) {
            let end = if is_terminal && !is_last { '\r' } else { '\n' };
            let _ = write!(std::io::stderr(), "{doing}: {reached} of {}{end}", items.len());
        }
        item
    })
}
