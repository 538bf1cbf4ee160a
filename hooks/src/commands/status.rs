use fence_common::Resource;
use fence_common::text::counted;
use fence_rules::patterns::NameGlob;
use serde_json::json;

use super::export::{Exported, marks_of};
use super::location::Location;
use super::report::Report;
use crate::forge::{Forge, bare};
use crate::install::progress::with_progress;
use crate::settings::{MarksMode, Settings};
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
        "rules": settings.default_policy(),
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
    let policy =
        name.as_ref().map_or_else(|| settings.default_policy(), |name| settings.policy_for(name));
    let mode = match (&policy.issuer, policy.marks) {
        (None, _) => "standalone".to_owned(),
        (Some(url), MarksMode::File) => format!("connected to {url}"),
        (Some(url), MarksMode::None) => format!("connected to {url}, with no marks"),
    };
    let when = |is_on: bool, text: &str| if is_on { text.to_owned() } else { String::new() };
    let overrides = settings.all_policies().count() - 1;
    let rows = [
        ("settings", state.settings_file().display().to_string()),
        ("mode", mode),
        ("scope", policy.scope.map(|scope| scope.to_string()).or(name).unwrap_or_default()),
        ("enabled", when(!policy.enabled, "no")),
        ("guard-ref", joined(&policy.rules.guard_ref)),
        ("guard-path", joined(&policy.rules.guard_path)),
        ("guard-numbers", joined(&policy.rules.guard_numbers)),
        ("guard-serial", joined(&policy.rules.guard_serial)),
        ("idle-after", joined(policy.rules.idle_after.as_slice())),
        ("repo-rules", when(policy.repo_rules, "on")),
        ("trunk", joined(&policy.rules.trunk)),
        ("guard-history", when(policy.rules.guard_history, "on")),
        ("agent-user", joined(&policy.agent_user)),
        ("agent-merges", when(policy.agent_merges, "on")),
        ("exempt-user", joined(&policy.exempt_user)),
        ("warn", when(policy.warn, "on: NOTHING IS REFUSED until you install with --enforce")),
        ("overrides", when(overrides > 0, &overrides.to_string())),
    ];
    rows.into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| format!("{key:<14}{value}"))
        .collect()
}
