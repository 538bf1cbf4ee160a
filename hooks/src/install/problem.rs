//! What `install` and `doctor` report.

use std::fmt;
use std::path::Path;

use serde::Serialize;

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

/// A path as a word of a shell command in a remedy.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    shlex::try_quote(&text).map_or_else(|_| text.to_string(), Into::into)
}
