use fence_common::Resource;
use fence_common::text::counted;
use serde_json::json;

use super::Report;
use super::export::{Exported, marks_of};
use super::location::Location;
use crate::forges::{Forge, bare};
use crate::install::with_progress;
use crate::settings::{MarksMode, NameGlob, Settings};
use crate::state::State;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the marks of this ref or path, and of those beneath it
    resource: Option<Resource>,
    /// Only the repositories with this name or id
    #[arg(long, value_name = "GLOB")]
    repository: Option<NameGlob>,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let (state, forge) = (&installation.state, installation.record.forge);
    let settings = installation.settings()?;
    let mut marks: Vec<Exported> = Vec::new();
    let mut errors: Vec<String> = Vec::new();
    for repository in
        with_progress("reading marks", &installation.repositories(args.repository.as_ref())?)
    {
        let (found, damaged) =
            marks_of(state, repository).unwrap_or_else(|error| (vec![], vec![error]));
        let wanted = found
            .into_iter()
            .filter(|mark| args.resource.as_ref().is_none_or(|r| is_beneath(&mark.resource, r)));
        marks.extend(wanted.map(|mark| Exported::new(repository, mark)));
        errors.extend(damaged.iter().map(|error| format!("{error}. {}", error.remedy())));
    }
    let mut lines = describe(state, forge, &settings);
    lines.push(counted(marks.len(), "mark", "marks"));
    lines.extend(marks.iter().map(|mark| {
        let holder = mark.holder.as_ref().map(|holder| format!("  {holder}")).unwrap_or_default();
        format!(
            "  {}  {}  token {}  {}{holder}",
            mark.repository, mark.resource, mark.token, mark.time
        )
    }));
    lines.extend(errors.iter().map(|error| format!("problem: {error}")));
    let json = json!({
        "state": state.root().to_string_lossy(),
        "forge": forge,
        "rules": settings.default_rules(),
        "marks": marks,
        "problems": errors,
    });
    Ok(Report::new(json, lines).failed_if(!errors.is_empty()))
}

/// `feat/x` also stands for the branch of that name.
pub fn is_beneath(resource: &Resource, asked: &Resource) -> bool {
    asked.covers(resource)
        || Resource::from_ref(format!("refs/heads/{asked}").as_bytes()).covers(resource)
}

/// The rules in force, in a few lines.
pub fn describe(state: &State, forge: Forge, settings: &Settings) -> Vec<String> {
    fn joined(items: &[impl ToString]) -> String {
        items.iter().map(ToString::to_string).collect::<Vec<String>>().join(", ")
    }
    let name = (forge == Forge::Bare)
        .then(|| bare::repository(fence_common::disk::parent_of(state.root())).name);
    let rules =
        name.as_ref().map_or_else(|| settings.default_rules(), |name| settings.rules_for(name));
    let mode = match (&rules.issuer, rules.marks) {
        (None, _) => "standalone".to_owned(),
        (Some(url), MarksMode::File) => format!("connected to {url}"),
        (Some(url), MarksMode::None) => format!("connected to {url}, with no marks"),
    };
    let when = |is_on: bool, text: &str| if is_on { text.to_owned() } else { String::new() };
    let overrides = settings.all_rules().count() - 1;
    let rows = [
        ("settings", state.settings_file().display().to_string()),
        ("mode", mode),
        ("scope", rules.scope.map(|scope| scope.to_string()).or(name).unwrap_or_default()),
        ("enabled", when(!rules.enabled, "no")),
        ("guard-ref", joined(&rules.guard_ref)),
        ("guard-path", joined(&rules.guard_path)),
        ("trunk", joined(&rules.trunk)),
        ("guard-history", when(rules.guard_history, "on")),
        ("agent-user", joined(&rules.agent_user)),
        ("exempt-user", joined(&rules.exempt_user)),
        ("warn", when(rules.warn, "on: NOTHING IS REFUSED until you install with --enforce")),
        ("overrides", when(overrides > 0, &overrides.to_string())),
    ];
    rows.into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key:<14}{value}"))
        .collect()
}
