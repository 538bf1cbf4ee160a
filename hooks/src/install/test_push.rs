//! Shows that the hook runs, in the only way that counts: a real push with a stale token, made as
//! the server's account, must come back FENCED.

use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Output;

use anyhow::{Context, bail};
use fence_common::wire::{PROBE_REFS, TOKEN_OPTION};
use fence_common::words::random_hex;

use crate::forge::Forge;
use crate::git;
use crate::hook::probe::TRANSACTION_PROBE;
use crate::install::account::Account;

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

/// The push deletes a ref that does not exist, so it leaves nothing even if no hook stops it.
pub fn prove(forge: Forge, account: &Account, git_dir: &Path) -> anyhow::Result<()> {
    let name = format!("{PROBE_REFS}{}", random_hex()?);
    let mut push = account.git_in(git_dir);
    push.args(["push", "--no-verify", "-o", &format!("{TOKEN_OPTION}=1")]);
    // Gitea's own hook, which runs beside ours, then has nothing to do.
    push.env("GITEA_INTERNAL_PUSH", "true");
    expect_fenced(
        "a push with a stale token",
        &git::start(push.arg(git_dir).arg(format!(":{name}")))?,
    )?;
    if forge.lands_late() {
        let mut update = account.git_in(git_dir);
        // Run from where receive-pack runs, for a relative `core.hooksPath`. The name has no folder,
        // because git would make one for its lock and leave it.
        let name = format!("refs/fence-probe-{}", random_hex()?);
        update.current_dir(git_dir).env(TRANSACTION_PROBE, "1").args(["update-ref", "-d", &name]);
        expect_fenced("a test of the reference-transaction hook", &git::start(&mut update)?)?;
    }
    Ok(())
}

fn expect_fenced(what: &str, output: &Output) -> anyhow::Result<()> {
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() {
        bail!("{what} went through, so git is not running the hook");
    } else if !said.contains("FENCED: ") {
        let lines: Vec<&str> =
            said.lines().map(|line| line.trim_start_matches("remote:").trim()).take(2).collect();
        bail!("{what} failed, but not as FENCED: {}", lines.join(" "));
    }
    Ok(())
}
