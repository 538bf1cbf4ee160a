//! The one place that starts `git`.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, bail};

/// The account that a server runs its hooks as.
#[derive(Clone, Debug)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    /// Where its git finds `.gitconfig`.
    pub home: Option<PathBuf>,
}

impl Account {
    pub fn owner_of(path: &Path) -> anyhow::Result<Self> {
        let metadata =
            path.metadata().with_context(|| format!("cannot find {}", path.display()))?;
        let uid = metadata.uid();
        let is_me = uid == rustix::process::geteuid().as_raw();
        let home = if is_me { std::env::home_dir() } else { home_of(uid) };
        Ok(Self { uid, gid: metadata.gid(), home })
    }

    /// A command that runs as this account if we are root, with little of our environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        for name in ["PATH", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command.envs(self.home.iter().map(|home| ("HOME", home)));
        if rustix::process::geteuid().is_root() && self.uid != 0 {
            command.uid(self.uid).gid(self.gid);
        }
        command
    }

    pub fn can_read(&self, file: &Path) -> bool {
        let mut test = self.command("/bin/sh");
        start(test.args(["-c", r#"test -r "$0""#]).arg(file))
            .is_ok_and(|test| test.status.success())
    }

    pub fn git(&self) -> Command {
        self.command("git")
    }

    pub fn git_in(&self, git_dir: &Path) -> Command {
        let mut command = self.git();
        command.arg("--git-dir").arg(git_dir);
        command
    }
}

/// Read from the file, because a static binary cannot ask the name service.
fn home_of(uid: u32) -> Option<PathBuf> {
    std::fs::read_to_string("/etc/passwd").ok()?.lines().find_map(|line| {
        let fields: Vec<&str> = line.split(':').collect();
        (fields.get(2)?.parse() == Ok(uid)).then_some(PathBuf::from(fields.get(5)?))
    })
}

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
