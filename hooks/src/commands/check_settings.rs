use std::path::PathBuf;

use anyhow::{Context, bail};
use fence_common::{Refusal, disk};
use serde_json::json;

use super::location::Location;
use super::report::Report;
use crate::install::account::Account;
use crate::install::problem::Problem;
use crate::settings::Settings;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An edited copy [default: the file in use]
    file: Option<PathBuf>,
    /// If it is sound, make it the file in use, atomically
    #[arg(long, requires = "file")]
    apply: bool,
    /// Show the rules that it gives for the repository of this name
    #[arg(long, value_name = "NAME")]
    repository: Option<String>,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let in_use = || args.location.open().map(|installation| installation.state.settings_file());
    let file = args.file.clone().map_or_else(in_use, Ok)?;
    let invalid = |problem: String| Refusal::invalid("settings", problem);
    let text = disk::read_text(&file).map_err(invalid)?;
    let target = args.apply.then(in_use).transpose()?;
    let mut settings = Settings::parse(&text, &file).map_err(invalid)?;
    if let Some(target) = &target {
        // Relative names in it will start from the state folder.
        settings = Settings::parse(&text, target).map_err(invalid)?;
    }
    settings.require_usable_files().map_err(invalid)?;
    if let Some(target) = &target {
        Account::owner_of(disk::parent_of(target))?.require_readable(&settings).map_err(invalid)?;
        // The settings can be mended even while the server's own configuration cannot be read.
        if let Ok(server) = args.location.open()?.server()
            && let Some(Problem { subject, problem, remedy }) = server.objection_to(&settings)
        {
            bail!(Refusal::invalid(subject, problem).with_remedy(remedy));
        }
    }
    let mut lines = vec![format!("{} is sound.", file.display())];
    if let Some(target) = &target {
        disk::replace(target, text.as_bytes())
            .with_context(|| format!("cannot write {}", target.display()))?;
        lines.push(format!("It is now in use, as {}.", target.display()));
    }
    let policy = args
        .repository
        .as_ref()
        .map_or_else(|| settings.default_policy(), |name| settings.policy_for(name));
    if args.repository.is_some() {
        lines.extend(toml::to_string(&policy)?.lines().map(str::to_owned));
    }
    Ok(Report::new(json!({"ok": true, "applied": args.apply, "rules": policy}), lines))
}
