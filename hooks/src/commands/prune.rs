use std::collections::HashSet;
use std::time::Duration;

use anyhow::Context;
use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::marks::Mark;
use fence_common::text::counted;
use fence_common::time::millis;
use fence_common::{Resource, Timestamp};
use fence_rules::patterns::NameGlob;
use serde_json::json;

use super::export::{Exported, marks_of};
use super::location::{Installation, Location};
use super::report::Report;
use crate::install::progress::with_progress;
use crate::install::server::Server;
use crate::state::Repository;
use crate::{git, hook};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Spare marks younger than this. It must be longer than any agent can stall
    #[arg(long, value_name = "AGE", default_value = "90d", value_parser = humantime::parse_duration)]
    older_than: Duration,
    /// Only the repositories with this name or id
    #[arg(long, value_name = "GLOB")]
    repository: Option<NameGlob>,
    /// Also prune repositories that cannot be found. They may be deleted, or only renamed
    #[arg(long)]
    missing_repositories: bool,
    /// Say what would be forgotten, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let server = installation.server()?;
    let mut pruned: Vec<Exported> = Vec::new();
    let mut skipped: Vec<String> = Vec::new();
    for repository in
        with_progress("pruning", &installation.repositories(args.repository.as_ref())?)
    {
        match prune(&installation, server.as_ref(), repository, args) {
            Ok(marks) => {
                pruned.extend(marks.into_iter().map(|mark| Exported::new(repository, mark)))
            }
            Err(error) => skipped.push(format!("{}: {error:#}", repository.name)),
        }
    }
    if !args.dry_run {
        hook::sweep_notes(&installation.state.notes_folder());
    }
    let mut lines: Vec<String> = pruned
        .iter()
        .map(|mark| format!("  {}  {}  token {}", mark.repository, mark.resource, mark.token))
        .collect();
    lines.extend(skipped.iter().map(|why| format!("skipped {why}")));
    let verb = if args.dry_run { "Would forget" } else { "Forgot" };
    lines.push(format!("{verb} {}.", counted(pruned.len(), "mark", "marks")));
    Ok(Report::new(json!({"dry_run": args.dry_run, "pruned": pruned, "skipped": skipped}), lines))
}

fn prune(
    installation: &Installation,
    server: &dyn Server,
    repository: &Repository,
    args: &Args,
) -> anyhow::Result<Vec<Mark>> {
    let now = Timestamp::now();
    let (mut old, _) = marks_of(&installation.state, repository)?;
    old.retain(|mark| now.ms_since(mark.at) >= millis(args.older_than));
    if old.is_empty() {
        return Ok(old);
    }
    let found = server.locate(&installation.state, repository).context("its marks are kept")?;
    if let Some(git_dir) = found {
        let listed = git::run(
            server.account().git_in(&git_dir).args(["for-each-ref", "--format=%(refname)"]),
        )?;
        let present: HashSet<Resource> =
            listed.split(|byte| *byte == b'\n').map(Resource::from_ref).collect();
        old.retain(|mark| mark.resource.is_ref() && !present.contains(&mark.resource));
    } else if !args.missing_repositories {
        anyhow::bail!("it cannot be found; if it is gone for good, give --missing-repositories");
    }
    if !args.dry_run && !old.is_empty() {
        let marks = installation.state.marks_for_writing(repository)?;
        let locked = marks.lock(MARKS_LOCK_WAIT)?;
        // A push may have raised one since it was listed.
        old.retain(|mark| {
            locked.get(&mark.resource).is_ok_and(|present| present.as_ref() == Some(mark))
        });
        let names: Vec<&Resource> = old.iter().map(|mark| &mark.resource).collect();
        locked.remove(names.iter().copied())?;
        installation.log(repository, "prune", &names, "forgotten");
    }
    Ok(old)
}
