//! Proves the fence from end to end: a push with a stale token goes to a repository's URL, through
//! the server, and must come back FENCED from this very installation.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail};
use fence_common::limits::{SETTINGS_BYTES, URL_PROOF_DEADLINE};
use fence_common::wire::{PROBE_REFS, TOKEN_OPTION};
use fence_common::{disk, words};

use super::test_push::{Answer, expect_fenced};
use crate::git;
use crate::hook::probe::flag_file;
use crate::state::State;

const POLL: Duration = Duration::from_millis(10);

/// The push is made as whoever runs this command, with their keys and their git settings. It
/// deletes a ref that does not exist, so it changes nothing even if no hook stops it.
pub fn stale_push(git_program: &Path, state: &State, url: &str) -> anyhow::Result<Answer> {
    let id = words::random_hex()?;
    let flag = flag_file(state, &id);
    disk::create_folder(disk::parent_of(&flag))
        .and_then(|()| disk::create_new(&flag))
        .with_context(|| format!("cannot write {}", flag.display()))?;
    let output = push(git_program, url, &id);
    let _ = fs::remove_file(&flag);
    expect_fenced("a push with a stale token", &output?)
        .map_err(|error| anyhow!(without_credentials(&error.to_string(), url)))
}

fn push(git_program: &Path, url: &str, id: &str) -> anyhow::Result<Output> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let (git_dir, log) = (scratch.path().join("empty.git"), scratch.path().join("log"));
    let git = || {
        let mut git = Command::new(git_program);
        git.env("LC_ALL", "C").stdin(Stdio::null()).arg("--git-dir").arg(&git_dir);
        git
    };
    git::run(git().args(["init", "--quiet", "--bare", "--template="]))?;
    let mut push = git();
    push.args(["push", "--no-verify", "-o", &format!("{TOKEN_OPTION}=1"), "--", url]);
    push.arg(format!(":{PROBE_REFS}{id}")).stdout(Stdio::null()).stderr(File::create(&log)?);
    let mut child = push.spawn().context("cannot run git")?;
    let deadline = Instant::now() + URL_PROOF_DEADLINE;
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            let stderr = disk::read_at_most(File::open(&log)?, SETTINGS_BYTES)
                .context("cannot read the server's answer")?;
            return Ok(Output { status, stdout: Vec::new(), stderr });
        }
        std::thread::sleep(POLL);
    }
    let _ = child.kill();
    let _ = child.wait();
    bail!("the server did not answer within {URL_PROOF_DEADLINE:?}")
}

/// Git sometimes repeats a URL whole, and it may hold a password or an access token.
fn without_credentials(text: &str, url: &str) -> String {
    match url.split_once("://").and_then(|(_, rest)| rest.rsplit_once('@')) {
        Some((credentials, _)) => text.replace(&format!("{credentials}@"), ""),
        None => text.to_owned(),
    }
}
