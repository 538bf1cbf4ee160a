//! GitHub Enterprise Server, which runs a script from a repository inside an uploaded chroot. It
//! promises no lasting storage, so the issuer decides and no marks are kept.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use fence_common::disk;

use super::ghes_names;
use crate::forge::Forge;
use crate::install::archive::Archive;
use crate::settings::{MarksMode, Settings};
use crate::slots::stub::{Slot, Stub};
use crate::state::State;

pub const ENVIRONMENT_FILE: &str = "git-fence-environment.tar.gz";
pub const SCRIPT_FILE: &str = "git-fence.sh";
pub const SCRIPT: &str = "#!/bin/sh\nexec /opt/git-fence/pre-receive\n";
const HOME: &str = "/opt/git-fence";
const SYSTEM_CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";

/// The chroot: the hook, its settings, the files that they name, and this machine's `/bin/sh`.
pub fn environment(
    program: &Path,
    settings_text: &str,
    settings_file: &Path,
) -> anyhow::Result<Archive> {
    let settings = Settings::parse(settings_text, settings_file).map_err(anyhow::Error::msg)?;
    let state = State::at(HOME.into());
    let stub = Stub {
        slot: Slot::PreReceive,
        forge: Forge::Ghes,
        program: state.root().join("fence-hook"),
        state: state.root().to_owned(),
        users: Vec::new(),
    };
    let mut archive = Archive::default();
    archive.add(&state.root().join(stub.slot.name()), stub.render()?.into_bytes(), 0o755);
    archive.add(&state.settings_file(), settings_text.into(), 0o644);
    archive.copy(program, &stub.program, 0o755)?;
    archive.copy(Path::new("/bin/sh"), Path::new("/bin/sh"), 0o755)?;
    for library in libraries(program).into_iter().chain(libraries(Path::new("/bin/sh"))) {
        archive.copy(&library, &library, 0o755)?;
    }
    let inside =
        Settings::parse(settings_text, &state.settings_file()).map_err(anyhow::Error::msg)?;
    for (here, there) in settings.all_policies().zip(inside.all_policies()) {
        ensure!(
            here.marks == MarksMode::None,
            "GitHub Enterprise Server keeps no files between pushes, so `marks` must be \"none\""
        );
        let files = [
            (here.issuer_key_file, there.issuer_key_file),
            (here.issuer_ca_file, there.issuer_ca_file),
        ];
        for (from, to) in files.into_iter().filter_map(|(from, to)| from.zip(to)) {
            archive.copy(&from, &to, 0o644).context("the settings name a file for the chroot")?;
        }
    }
    ghes_names::add_to(&mut archive, disk::parent_of(settings_file))?;
    let certificates = Path::new(SYSTEM_CERTIFICATES);
    if certificates.is_file() {
        archive.copy(certificates, certificates, 0o644)?;
    }
    Ok(archive)
}

/// The shared libraries that a program needs. A static one has none, and makes `ldd` fail.
fn libraries(program: &Path) -> Vec<PathBuf> {
    let listed = Command::new("ldd").arg(program).output().map(|output| output.stdout);
    let listed = String::from_utf8_lossy(&listed.unwrap_or_default()).into_owned();
    listed.split_whitespace().filter(|word| word.starts_with('/')).map(PathBuf::from).collect()
}
