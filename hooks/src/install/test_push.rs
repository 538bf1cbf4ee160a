//! Shows on this host that the hook works: a stale token, presented as the server's account, must
//! come back FENCED. This does not pass through a forge, as [`super::url_push`] does.

use std::fs::File;
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, bail};
use fence_common::wire::{PROBE_NOT_ENFORCED, PROBE_REFS, TOKEN_OPTION};
use fence_common::words::random_hex;

use crate::git;
use crate::hook::probe::{LAST_HOOK_PROBE, PROBE_EXPECTED};
use crate::install::account::Account;
use crate::slots::stub::Slot;

/// What the hook said when it refused the probe as FENCED.
#[derive(Clone, Copy, Debug)]
pub struct Answer {
    /// False under `warn`, and where the fence is switched off.
    pub is_enforced: bool,
    /// Whether it found the flag that was left for it in this installation.
    pub was_expected: bool,
}

/// What anyone can run from a clone to see the same through the forge's front door.
pub const BY_HAND: &str = "git push -o fence=1 origin :refs/fence-probe/test";

/// A folder that `account` can write in. `near` is used because `/tmp` is often mounted noexec.
pub fn scratch_folder(account: &Account, near: &Path) -> anyhow::Result<tempfile::TempDir> {
    let scratch = tempfile::TempDir::with_prefix_in(".proof-", near)
        .with_context(|| format!("cannot write in {}", near.display()))?;
    if rustix::process::geteuid().is_root() {
        chown(scratch.path(), Some(account.uid), Some(account.gid))?;
    }
    Ok(scratch)
}

/// An empty repository whose pre-receive starts `hook`, for a server that has none to lend.
pub fn repository_running(
    account: &Account,
    scratch: &Path,
    hook: &Path,
) -> anyhow::Result<PathBuf> {
    let git_dir = scratch.join("proof.git");
    git::run(account.git().args(["init", "--quiet", "--bare"]).arg(&git_dir))?;
    super::push_options::turn_on(account.git_in(&git_dir).arg("config"))?;
    let script = git_dir.join("hooks/pre-receive");
    super::hooks_folder::create_folders(&git_dir.join("hooks"))?;
    std::fs::write(
        &script,
        format!("#!/bin/sh\nexec {}\n", shlex::try_quote(&hook.to_string_lossy())?),
    )?;
    std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o755))?;
    Ok(git_dir)
}

/// A real push straight to a repository's disk. It deletes a ref that does not exist, so it leaves
/// nothing even if no hook stops it.
pub fn with_git(account: &Account, git_dir: &Path) -> anyhow::Result<Answer> {
    let name = format!("{PROBE_REFS}{}", random_hex()?);
    let mut push = account.git_in(git_dir);
    push.args(["push", "--no-verify", "-o", &format!("{TOKEN_OPTION}=1")]);
    // Gitea's own hook, which runs beside ours, then has nothing to do.
    push.env("GITEA_INTERNAL_PUSH", "true").arg(git_dir).arg(format!(":{name}"));
    let answer = expect_fenced("a push with a stale token", &git::start(&mut push)?)?;

    let mut update = account.git_in(git_dir);
    // Run from where receive-pack runs, for a relative `core.hooksPath`. The name has no folder,
    // because git would make one for its lock and leave it.
    let name = format!("refs/fence-probe-{}", random_hex()?);
    update.current_dir(git_dir).env(LAST_HOOK_PROBE, "1").args(["update-ref", "-d", &name]);
    expect_fenced("a test of the reference-transaction hook", &git::start(&mut update)?)?;
    Ok(answer)
}

/// Starts both stubs in a folder of custom hooks as Gitaly would. That takes no git, which a Gitaly
/// host need not have.
pub fn as_gitaly(account: &Account, scratch: &Path, hooks: &Path) -> anyhow::Result<Answer> {
    let (name, zero) = (format!("{PROBE_REFS}{}", random_hex()?), "0".repeat(40));
    let input = scratch.join("input");
    std::fs::write(&input, format!("{zero} {zero} {name}\n"))?;
    let mut pre_receive = account.command(hooks.join(Slot::PreReceive.in_gitaly()));
    pre_receive.env("GIT_DIR", scratch).stdin(File::open(&input)?);
    pre_receive.env("GIT_PUSH_OPTION_COUNT", "1");
    pre_receive.env("GIT_PUSH_OPTION_0", format!("{TOKEN_OPTION}=1"));
    let answer = expect_fenced("a stale token", &git::start(&mut pre_receive)?)?;

    let mut update = account.command(hooks.join(Slot::Update.in_gitaly()));
    update.env("GIT_DIR", scratch).env(LAST_HOOK_PROBE, "1").args([&name, &zero, &zero]);
    expect_fenced("a test of the update hook", &git::start(&mut update)?)?;
    Ok(answer)
}

pub fn expect_fenced(what: &str, output: &Output) -> anyhow::Result<Answer> {
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        bail!("{what} went through, so the hook is not being run");
    } else if !said.contains("FENCED: ") {
        let lines = said.lines().map(|line| line.trim_start_matches("remote:").trim());
        let lines: Vec<&str> = lines.filter(|line| !line.is_empty()).take(3).collect();
        bail!("{what} failed, but not as FENCED: {}", lines.join(" "));
    }
    Ok(Answer {
        is_enforced: !said.contains(PROBE_NOT_ENFORCED),
        was_expected: said.contains(PROBE_EXPECTED),
    })
}
