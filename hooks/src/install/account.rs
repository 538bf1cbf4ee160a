//! Running commands as the server's own account.

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use fence_common::git_version::GitVersion;

use super::problem::Problem;
use crate::git;
use crate::settings::Settings;

/// The account that a server runs its hooks as.
#[derive(Clone, Debug)]
pub struct Account {
    pub uid: u32,
    pub gid: u32,
    /// Where its git finds `.gitconfig`.
    pub home: Option<PathBuf>,
    /// The git that it runs. A forge may bring its own.
    pub git: PathBuf,
}

impl Account {
    pub fn owner_of(path: &Path) -> anyhow::Result<Self> {
        let metadata =
            path.metadata().with_context(|| format!("cannot find {}", path.display()))?;
        let uid = metadata.uid();
        let is_me = uid == rustix::process::geteuid().as_raw();
        let home = if is_me { std::env::home_dir() } else { home_of(uid) };
        Ok(Self { uid, gid: metadata.gid(), home, git: "git".into() })
    }

    /// A command that runs as this account if we are root. Of our environment it gets only `PATH`,
    /// since the server does not see the rest either.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir("/").stdin(Stdio::null());
        command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        command.envs(self.home.iter().map(|home| ("HOME", home)));
        if rustix::process::geteuid().is_root() && self.uid != 0 {
            command.uid(self.uid).gid(self.gid);
        }
        command
    }

    /// `None` if its git cannot be run, as on a host where Gitaly keeps its own.
    pub fn git_version(&self) -> Option<GitVersion> {
        GitVersion::in_output(&git::run(self.git().arg("version")).ok()?)
    }

    pub fn old_git(&self) -> Option<Problem> {
        let version = self.git_version().filter(|found| *found < GitVersion::OLDEST_SERVER)?;
        Some(Problem::new(
            "git",
            format!("the server has git {version}, which never runs the hook that raises marks"),
            format!("Upgrade it to {} or later.", GitVersion::OLDEST_SERVER),
        ))
    }

    /// Root can read a key that the hook cannot, and every push with a token would then be refused.
    pub fn require_readable(&self, settings: &Settings) -> Result<(), String> {
        let connected = settings.all_policies().filter(|policy| policy.issuer.is_some());
        let files = connected.flat_map(|policy| [policy.issuer_key_file, policy.issuer_ca_file]);
        match files.flatten().find(|file| !self.can_read(file)) {
            None => Ok(()),
            Some(file) => Err(format!(
                "the server's account (uid {}) cannot read {}; give it that file, and a way to \
                 its folder",
                self.uid,
                file.display()
            )),
        }
    }

    fn can_read(&self, file: &Path) -> bool {
        let mut test = self.command("/bin/sh");
        git::start(test.args(["-c", r#"test -r "$0""#]).arg(file))
            .is_ok_and(|test| test.status.success())
    }

    pub fn git(&self) -> Command {
        self.command(&self.git)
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
