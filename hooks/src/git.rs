//! Starting `git`, and reading its answer.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, bail};

/// Git as a hook runs it: in the environment that the server gave.
pub fn inherited(git_dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.env("LC_ALL", "C").stdin(Stdio::null()).arg("--git-dir").arg(git_dir);
    command
}

pub fn start(command: &mut Command) -> anyhow::Result<Output> {
    command.output().with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// Standard output without its last line break, or `None` for exit code 1, by which
/// `config --get` and `symbolic-ref -q` say that there is no such thing.
pub fn lookup(command: &mut Command) -> anyhow::Result<Option<Vec<u8>>> {
    let output = start(command)?;
    if output.status.code() == Some(1) && output.stderr.is_empty() {
        return Ok(None);
    }
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        bail!("{} failed: {}", command.get_program().display(), complaint.trim());
    }
    Ok(Some(output.stdout.strip_suffix(b"\n").unwrap_or(&output.stdout).to_vec()))
}

pub fn run(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    lookup(command)?.with_context(|| format!("{} failed", command.get_program().display()))
}

/// A [`lookup`] whose answer is a path.
pub fn lookup_path(command: &mut Command) -> anyhow::Result<Option<PathBuf>> {
    use std::os::unix::ffi::OsStringExt;
    let answer = lookup(command)?.filter(|bytes| !bytes.is_empty());
    Ok(answer.map(|bytes| std::ffi::OsString::from_vec(bytes).into()))
}
