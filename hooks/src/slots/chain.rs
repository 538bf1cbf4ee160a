//! Runs the hook that was in a slot before ours.
//!
//! Hooks often look at their own name and folder, so renaming one would break it silently. It
//! moves instead, under its own name, to a folder beside `hooks`, where links stand for
//! everything that used to be its neighbour.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use fence_common::{Refusal, disk};
use rustix::fs::{Access, access};

use super::stub::Slot;

/// Where the earlier hooks of the folder `hooks` are kept.
pub fn kept_folder(hooks: &Path) -> PathBuf {
    hooks.with_added_extension("before-fence")
}

/// Links whatever in `hooks` has no link yet.
pub fn link_neighbours(hooks: &Path) -> io::Result<()> {
    let kept = kept_folder(hooks);
    let back = Path::new("..").join(hooks.file_name().unwrap_or_default());
    for entry in std::fs::read_dir(hooks)? {
        let name = entry?.file_name();
        let link = kept.join(&name);
        if Slot::OF_GIT.iter().all(|slot| name != slot.name()) && link.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(back.join(&name), link)?;
        }
    }
    Ok(())
}

/// The earlier hook's verdict, or success if there is none. It is given `input`, or our own
/// standard input if that has not been read.
pub fn run(
    stub_path: &Path,
    slot: Slot,
    arguments: &[OsString],
    input: Option<&[u8]>,
) -> Result<ExitCode, Refusal> {
    // gitolite links each repository's hooks to one shared folder.
    let stub = stub_path.canonicalize().unwrap_or_else(|_| stub_path.into());
    let hooks = disk::parent_of(&stub);
    let earlier = kept_folder(hooks).join(slot.name());
    if access(&earlier, Access::EXEC_OK).is_err() {
        return Ok(ExitCode::SUCCESS);
    }
    let _ = link_neighbours(hooks);
    let start = |command: &mut Command| {
        let stdin = if input.is_some() { Stdio::piped() } else { Stdio::inherit() };
        command.args(arguments).stdin(stdin).spawn()
    };
    let child = match start(&mut Command::new(&earlier)) {
        // As git does for a script with no `#!` line.
        Err(error) if error.raw_os_error() == Some(rustix::io::Errno::NOEXEC.raw_os_error()) => {
            start(Command::new("/bin/sh").arg(&earlier))
        }
        child => child,
    };
    let status = child.and_then(|mut child| {
        if let (Some(mut stdin), Some(input)) = (child.stdin.take(), input) {
            // A hook need not read its input.
            let _ = stdin.write_all(input);
        }
        child.wait()
    });
    match status {
        Ok(status) if status.success() => Ok(ExitCode::SUCCESS),
        Ok(_) => Ok(ExitCode::FAILURE),
        Err(error) => {
            Err(Refusal::unavailable(format!("cannot run {}: {error}", earlier.display())))
        }
    }
}
