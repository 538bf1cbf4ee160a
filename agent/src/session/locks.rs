//! What one holder's commands know of each other. These are the kernel's locks, so a command that
//! is killed leaves none behind.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::time::Duration;

use fence_common::{Code, Refusal, disk};

use super::holding::Store;

const RUNNING: &str = "running.lock";

/// What to do where a sandbox keeps `git fence` from the git folder or from the network.
pub const OUT_OF_THE_SANDBOX: &str = "Trying again here will not help. If this shell is in a \
    sandbox, use the git-fence MCP tools, which run outside it. Or ask a person to run \
    `git fence setup HARNESS --allow`, and then run `git fence` as a command by itself, with no \
    pipe or redirection.";

fn open(store: &Store, name: &str) -> Result<File, Refusal> {
    let path = store.path(name);
    let folder = disk::parent_of(&path);
    let open = || -> io::Result<File> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        File::options().append(true).create(true).mode(0o600).open(&path)
    };
    open().map_err(|error| {
        let cause = format!("cannot keep a grant in {}: {error}", folder.display());
        match error.kind() {
            ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem => {
                Refusal::new(Code::Denied, cause).with_remedy(OUT_OF_THE_SANDBOX)
            }
            _ => Refusal::unavailable(cause),
        }
    })
}

/// DENIED if a grant could not be saved.
pub fn require_writable(store: &Store) -> Result<(), Refusal> {
    open(store, RUNNING).map(drop)
}

/// Held by the one command that may acquire, push or release.
pub(super) fn grant(store: &Store, wait: Duration) -> Result<File, Refusal> {
    let file = open(store, "grant.lock")?;
    disk::lock(&file, wait).map_err(|_| {
        Refusal::unavailable("another command of yours is still acquiring, pushing or releasing")
    })?;
    Ok(file)
}

/// Says that a command runs under the grant, until the file is dropped.
pub fn mark_running(store: &Store) -> anyhow::Result<File> {
    let file = open(store, RUNNING)?;
    file.lock_shared()?;
    Ok(file)
}

/// Whether `git fence run` has a command running under the grant.
pub fn is_running(store: &Store) -> bool {
    File::open(store.path(RUNNING)).is_ok_and(|file| file.try_lock().is_err())
}
