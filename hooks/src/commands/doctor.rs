use fence_common::text::counted;
use serde_json::json;

use super::checks;
use super::idle_rules::Findings;
use super::location::Location;
use super::proof::{self, Proof};
use super::report::Report;
use crate::install::hooks_folder::HooksFolder;
use crate::install::problem::Problem;
use crate::settings::{MarksMode, Policy, Settings};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    proof: proof::Options,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let (state, record, server) =
        (&installation.state, &installation.record, installation.server()?);
    let server = server.as_ref();
    let mut problems: Vec<Problem> = Vec::new();
    let mut notes: Vec<String> = server.notes(state);
    let (mut census, mut warnings) = (server.census()?, Vec::<String>::new());
    let mut folders: Vec<HooksFolder> = checks::fenced_projects(server, state)?;
    if record.per_project {
        census
            .repositories
            .retain(|(_, git_dir)| folders.iter().any(|it| it.hooks.starts_with(git_dir)));
    } else {
        folders.extend(server.hooks_folders()?);
    }
    match installation.settings() {
        Ok(settings) => {
            problems.extend(server.objection_to(&settings));
            problems.extend(checks::issuer_problems(&settings));
            notes.extend(notes_on(&settings));
            let found = Findings::of(server, state, record.forge, &settings, &census);
            problems.extend(found.problems);
            warnings = found.warnings;
        }
        Err(error) => problems.push(Problem::new(
            "settings",
            error.to_string(),
            "Mend a copy, and put it in place with `fence-hook check-settings COPY --apply`.",
        )),
    }
    problems.extend(checks::mark_problems(&installation)?);
    problems.extend(checks::closed_state(state, server.pushers()));

    notes.extend(census.doubt().filter(|_| !record.per_project));
    problems.extend(checks::coverage(server, state, &folders)?);
    let stub = folders.iter().find_map(HooksFolder::installed);
    if let Some(stub) = &stub {
        problems.extend(checks::closed_program(&stub.program, server.pushers()));
    }
    let proof = if folders.is_empty() {
        let remedy = "Give each project the tar from --project-tar, with `gitaly hooks set`.";
        Err(Problem::new("projects", "none on this host has the hook", remedy))
    } else {
        Proof::on_this_host(record.forge, server, state)
            .and_then(|proof| proof.extended(&args.proof, server, state))
    };
    let proof = proof.map_err(|problem| problems.push(problem)).ok();

    let mut lines: Vec<String> = problems.iter().map(|p| format!("problem: {p}")).collect();
    lines.extend(warnings.iter().map(|warning| format!("warning: {warning}")));
    lines.extend(notes.iter().map(|note| format!("note: {note}")));
    match proof.zip(stub) {
        Some((proof, stub)) if problems.is_empty() => {
            let but =
                if warnings.is_empty() { "" } else { " with the hook, but mind the warnings" };
            lines.push(format!("No problem found{but}. The hook is in place for {census}."));
            lines.extend(proof.claims(&stub));
        }
        _ => lines.push(format!("{} found.", counted(problems.len(), "problem", "problems"))),
    }
    let json = json!({
        "ok": problems.is_empty(),
        "checked": folders.len(),
        "repositories": census.repositories.len(),
        "problems": problems,
        "warnings": warnings,
        "notes": notes,
    });
    Ok(proof::with_proved(Report::new(json, lines).failed_if(!problems.is_empty()), proof))
}

fn notes_on(settings: &Settings) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    if settings.all_policies().any(|policy| !policy.enabled) {
        notes.push("`enabled = false` is set, so the fence is off where that applies.".into());
    }
    if settings.all_policies().any(|policy| policy.warn) {
        notes.push("`warn` is on, so pushes that should be refused are only logged.".into());
    }
    if settings.all_policies().all(|policy| guards_nothing(&policy)) {
        notes.push(
            "No marks are kept and nothing is guarded, so a stale agent that leaves its token out \
             is not refused. Set guard-ref or guard-path."
                .into(),
        );
    }
    notes
}

fn guards_nothing(policy: &Policy) -> bool {
    policy.marks == MarksMode::None
        && !policy.repo_rules
        && policy.rules.guard_ref.is_empty()
        && policy.rules.token_paths().next().is_none()
}
