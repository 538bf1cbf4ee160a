//! Our copies of the programs, which hooks run. An installer may clean its own away, as `uvx` and `npx`
//! do, or put a slow launcher before them, as npm does.

use std::ffi::OsString;
use std::fs::File;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use fence_common::disk;

use super::wired::Wired;
use crate::session::home::{self, CLIENT, Home, ISSUER};
use crate::session::local_issuer::LocalIssuer;

/// A file beside the copies, with the path of the `git-fence` that was copied. An upgrade shows there.
const ORIGIN: &str = "origin";
/// An empty file beside the copies. It says that hooks of `setup` run them, which `down` knows nothing of.
const FOR_SETUP: &str = "kept-for-setup";

/// The copies that have been made anew, and whether each is the first.
pub type Made = Vec<(PathBuf, bool)>;

/// Copies the program that is running, and its issuer. The caller holds [`Wired::lock`].
pub fn make(home: &Home, needs_the_issuer: bool, made: &mut Made) -> anyhow::Result<()> {
    let client = home::installed(CLIENT).context("cannot tell where this program is")?;
    let issuer = home::installed(ISSUER);
    ensure!(
        issuer.is_some() || !needs_the_issuer,
        "{ISSUER} is missing. It belongs beside git-fence, or on the PATH"
    );
    // Another clone may use the local issuer, though this one does not.
    let issuer = issuer.filter(|_| needs_the_issuer || home.program(ISSUER).exists());
    copy_both(home, &client, issuer.as_deref(), made)?;

    let is_the_copy = client.canonicalize().ok() == home.program(CLIENT).canonicalize().ok();
    if is_the_copy || origin(home).as_ref() == Some(&client) {
        return Ok(());
    }
    let note = home.program(ORIGIN);
    disk::replace(&note, client.as_os_str().as_bytes())
        .with_context(|| format!("cannot write {}", note.display()))
}

fn origin(home: &Home) -> Option<PathBuf> {
    Some(OsString::from_vec(std::fs::read(home.program(ORIGIN)).ok()?).into())
}

/// The same for `setup`, whose copies outlast `down`.
pub fn make_for_setup(home: &Home, needs_the_issuer: bool) -> anyhow::Result<()> {
    let _lock = Wired::lock(home)?;
    make(home, needs_the_issuer, &mut Made::new())?;
    let note = home.program(FOR_SETUP);
    std::fs::write(&note, "").with_context(|| format!("cannot write {}", note.display()))
}

pub fn are_kept_for_setup(home: &Home) -> bool {
    home.program(FOR_SETUP).exists()
}

/// Whether there is a copy, and it is not of the program that is running.
pub fn are_of_another_build(home: &Home) -> bool {
    let copy = home.program(CLIENT);
    copy.exists() && !home::installed(CLIENT).is_some_and(|running| is_a_copy(&running, &copy))
}

/// If the program that is running is a copy, and its original has been replaced, copies that again.
pub fn follow_an_upgrade() -> anyhow::Result<()> {
    let Some(running) = home::installed(CLIENT) else { return Ok(()) };
    let home = Home(disk::parent_of(disk::parent_of(&running)).to_owned());
    let Some(client) = origin(&home).filter(|_| running == home.program(CLIENT)) else {
        return Ok(());
    };
    // The original may have been in a folder such as /tmp, where anyone can put another in its place.
    let user = running.metadata()?.uid();
    let is_trusted = |path: &Path| {
        let owners = [path.symlink_metadata(), path.metadata()];
        owners.iter().all(|file| file.as_ref().is_ok_and(|file| [0, user].contains(&file.uid())))
    };
    let issuer = Some(client.with_file_name(ISSUER))
        .filter(|issuer| is_trusted(issuer) && home.program(ISSUER).exists());
    let is_current = is_a_copy(&client, &running)
        && issuer.iter().all(|issuer| is_a_copy(issuer, &home.program(ISSUER)));
    if is_current || !is_trusted(&client) {
        return Ok(());
    }
    let _lock = Wired::lock(&home)?;
    copy_both(&home, &client, issuer.as_deref(), &mut Made::new())
}

fn copy_both(
    home: &Home,
    client: &Path,
    issuer: Option<&Path>,
    made: &mut Made,
) -> anyhow::Result<()> {
    copy(client, &home.program(CLIENT), made)?;
    if let Some(issuer) = issuer
        && copy(issuer, &home.program(ISSUER), made)?
    {
        // Whoever needs it next starts the new one, on the same store.
        LocalIssuer(home).stop()?;
    }
    Ok(())
}

/// Says whether the copy had to be made anew. A hook that starts meanwhile gets the old or the new.
fn copy(source: &Path, target: &Path, made: &mut Made) -> anyhow::Result<bool> {
    if is_a_copy(source, target) {
        return Ok(false);
    }
    let cannot_write = || format!("cannot write {}", target.display());
    let stage = || {
        let staged = tempfile::NamedTempFile::new_in(disk::parent_of(target))?.into_temp_path();
        let modified = source.metadata()?.modified()?;
        std::fs::copy(source, &staged)?;
        let file = File::open(&staged)?;
        file.set_modified(modified)?;
        file.sync_all().map(|()| staged)
    };
    let staged = stage().with_context(cannot_write)?;
    // An installer may be halfway through writing the original.
    let tried = Command::new(&staged).arg("--version").stdin(Stdio::null()).output();
    ensure!(
        tried.is_ok_and(|ran| ran.status.success() && !ran.stdout.is_empty()),
        "a copy of {} does not run in {}. It is damaged, or that volume is mounted noexec",
        source.display(),
        disk::parent_of(target).display()
    );
    made.push((target.to_owned(), !target.exists()));
    staged.persist(target).with_context(cannot_write)?;
    Ok(true)
}

/// Takes out the copies that were the first. The others have replaced what cannot be put back.
pub fn take_back(home: &Home, made: &Made) {
    for (program, _) in made.iter().filter(|(_, is_the_first)| *is_the_first) {
        let _ = std::fs::remove_file(program);
    }
    if !home.program(CLIENT).exists() {
        let _ = std::fs::remove_file(home.program(ORIGIN));
    }
}

/// Our copies keep the size and the time of their originals.
fn is_a_copy(source: &Path, target: &Path) -> bool {
    let stamp = |path: &Path| path.metadata().ok().map(|file| (file.len(), file.modified().ok()));
    stamp(target).is_some() && stamp(source) == stamp(target)
}
