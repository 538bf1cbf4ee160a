//! What the tests take from outside. Under `tests/run NAME`, each thing is installed when a test first
//! asks for it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use crate::sandbox::outer_command;
use crate::{Run, project_root};

fn is_on_demand() -> bool {
    std::env::var_os("FENCE_INSTALL_ON_DEMAND").is_some()
}

/// `name` is one that `tests/provide` knows.
pub fn need(name: &str) {
    static PROVIDED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    // One at a time, since apt takes no second caller.
    let mut provided = PROVIDED.lock().unwrap_or_else(PoisonError::into_inner);
    if is_on_demand() && !provided.contains(name) {
        outer_command(project_root().join("tests/provide")).arg(name).run().ok();
        provided.insert(name.to_owned());
    }
}

/// A system's program, by its name or its path in `/usr`, is needed if it is not on `path`.
pub(crate) fn program(program: &Path, path: &OsStr) {
    let is_the_systems = program.starts_with("/usr") || program.iter().count() == 1;
    let is_there = || std::env::split_paths(path).any(|folder| folder.join(program).exists());
    if is_on_demand() && is_the_systems && !is_there() {
        need(program.file_name().unwrap().to_str().unwrap());
    }
}
