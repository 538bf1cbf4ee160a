//! GitHub Enterprise Server is not on this machine, so its install is two files to upload.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::settings_file::{new_settings, save_settings};
use super::summary::report;
use crate::commands::report::Report;
use crate::install::changes::Changes;
use crate::install::servers::ghes;
use crate::install::test_push;
use crate::settings::{MarksMode, edit};
use crate::state::State;

pub fn write(
    options: &edit::Options,
    program: &Path,
    folder: &Path,
    mut changes: Changes,
) -> anyhow::Result<Report> {
    let file = State::at(folder.to_owned()).settings_file();
    let marks = options.marks.or(Some(MarksMode::None));
    let (text, _) = new_settings(&edit::Options { marks, ..options.clone() }, &file)?;
    let program = if program.exists() { program.to_owned() } else { std::env::current_exe()? };
    let environment = ghes::environment(&program, &text, &file)?;
    let (tarball, script) = (folder.join(ghes::ENVIRONMENT_FILE), folder.join(ghes::SCRIPT_FILE));
    changes.make(format!("write {} and {}", tarball.display(), script.display()), || {
        fs::create_dir_all(folder)?;
        fs::write(&script, ghes::SCRIPT)?;
        fs::set_permissions(&script, Permissions::from_mode(0o755))?;
        // It may hold the hook's key.
        let mut output = File::create(&tarball)?;
        output.set_permissions(Permissions::from_mode(0o600))?;
        Ok(output.write_all(&environment.into_tar_gz()?)?)
    })?;
    save_settings(&mut changes, &file, &text)?;
    let closing = vec![
        "No repository is fenced yet. Upload the tarball as a pre-receive hook environment, commit"
            .to_owned(),
        "the script to a repository on the server, and add a pre-receive hook from the two."
            .to_owned(),
        format!("Then, in a clone, this must be refused as FENCED: {}", test_push::BY_HAND),
    ];
    Ok(report(&changes, closing, &[]))
}
