//! Writing the installer's options into the settings file.

use std::path::Path;

use anyhow::ensure;
use fence_common::{Refusal, disk};

use crate::install::changes::Changes;
use crate::settings::{MarksMode, Settings, edit};

/// The settings file with the options applied, checked but not yet saved.
pub fn new_settings(options: &edit::Options, file: &Path) -> anyhow::Result<(String, Settings)> {
    let invalid = |problem: String| Refusal::invalid("settings", problem);
    let before =
        if file.exists() { disk::read_text(file).map_err(invalid)? } else { edit::NEW_FILE.into() };
    let has_issuer =
        Settings::parse(&before, file).map_err(invalid)?.default_policy().issuer.is_some();
    ensure!(
        options.marks != Some(MarksMode::None) || has_issuer || options.issuer.is_some(),
        Refusal::invalid("--issuer", "it is needed where no marks are kept")
    );
    let text = options.applied_to(&before)?;
    let settings = Settings::parse(&text, file).map_err(invalid)?;
    settings.require_usable_files().map_err(invalid)?;
    Ok((text, settings))
}

pub fn save_settings(changes: &mut Changes, file: &Path, text: &str) -> anyhow::Result<()> {
    if disk::read_text(file).is_ok_and(|present| present == text) {
        return Ok(());
    }
    changes.make(format!("write {}", file.display()), || Ok(disk::replace(file, text.as_bytes())?))
}
