use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::Refusal;

/// Why marks could not be read or written. Each becomes UNAVAILABLE, never FENCED.
#[derive(Debug)]
pub enum Error {
    /// The folder or its `FORMAT` file is gone, as when a disk is not mounted.
    Vanished {
        /// Where the marks should be.
        folder: PathBuf,
    },
    /// A file is not what was written, so its token is unknown.
    Damaged {
        /// The damaged file.
        path: PathBuf,
        /// What gave it away, as a clause.
        problem: &'static str,
    },
    /// A later release wrote the file, in a format that this one cannot read.
    Newer {
        /// The file in that format.
        path: PathBuf,
        /// The format's number.
        version: u32,
    },
    /// The system refused an operation, or the lock was not free in time.
    Io {
        /// What was tried, worded to follow "cannot".
        action: &'static str,
        /// The file or folder that it was tried on.
        path: PathBuf,
        /// The system's own error.
        source: io::Error,
    },
}

impl Error {
    /// For `map_err`: turns a failure to do `action` to `path` into [`Error::Io`].
    pub fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action, path: path.to_owned(), source }
    }

    /// What an admin can do about it, as a whole sentence.
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Vanished { .. } => {
                "An admin must mount or restore it, or give its marks up with `fence-hook reset --lost-marks`."
            }
            Self::Damaged { .. } => {
                "An admin must restore the file, or replace it with `fence-hook reset`."
            }
            Self::Newer { .. } => "An admin must upgrade git-fence.",
            Self::Io { .. } => "If this lasts, an admin should run `fence-hook doctor`.",
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vanished { folder } => {
                write!(f, "the marks folder {} has vanished", folder.display())
            }
            Self::Damaged { path, problem } => {
                write!(f, "{} is damaged: {problem}", path.display())
            }
            Self::Newer { path, version } => write!(
                f,
                "{} is in format {version}, which is newer than this git-fence reads",
                path.display()
            ),
            Self::Io { action, path, source } => {
                write!(f, "cannot {action} {}: {source}", path.display())
            }
        }
    }
}

impl std::error::Error for Error {}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self::unavailable(error.to_string()).with_remedy(error.remedy())
    }
}
