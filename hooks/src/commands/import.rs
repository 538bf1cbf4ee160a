use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use fence_common::limits::{MARK_BYTES, MARKS_LOCK_WAIT};
use fence_common::marks::Mark;
use fence_common::text::counted;
use fence_common::{Refusal, Resource};
use fence_rules::patterns::NameGlob;
use serde_json::json;

use super::export::{Exported, VERSION};
use super::location::{Location, is_named};
use super::report::Report;
use crate::forge::Forge;
use crate::install::progress::with_progress;
use crate::state::Repository;

/// Marks written under one hold of the lock, so that pushes get their turn in between.
const BATCH: usize = 2000;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// What `export` wrote, or - for standard input
    file: PathBuf,
    /// Only the repositories in the file with this name or id
    #[arg(long, value_name = "GLOB")]
    repository: Option<NameGlob>,
    /// Put one repository's marks under this id, such as project-12 or repo-7
    #[arg(long, value_name = "ID")]
    into: Option<String>,
    #[command(flatten)]
    location: Location,
}

type Found = BTreeMap<Repository, BTreeMap<Resource, Mark>>;

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let is_bare = installation.record.forge == Forge::Bare;
    let found = read(args)?;
    ensure!(
        found.len() <= 1 || (!is_bare && args.into.is_none()),
        Refusal::invalid(
            "--repository",
            "the file holds several repositories; name the one to import"
        )
    );
    let mut work: Vec<(Repository, Vec<Mark>)> = Vec::new();
    for (Repository { id, name }, marks) in found {
        let repository = match args.into.clone().or(id).filter(|id| Repository::is_usable_id(id)) {
            _ if is_bare => installation.one_repository(None)?,
            // It may have been renamed since the export.
            Some(id) => Repository {
                name: installation.state.recorded_name(&id)?.unwrap_or(name),
                id: Some(id),
            },
            None => bail!(Refusal::invalid(
                "--into",
                format!("give the id that {name} has on this server")
            )),
        };
        work.push((repository, marks.into_values().collect()));
    }
    let (mut raised, mut total): (usize, usize) = (0, 0);
    for (repository, marks) in with_progress("importing", &work) {
        let store = installation.state.marks_for_writing(repository)?;
        for batch in marks.chunks(BATCH) {
            let locked = store.lock(MARKS_LOCK_WAIT)?;
            let mut higher: Vec<Mark> = Vec::new();
            for mark in batch {
                if locked.get(&mark.resource)?.is_none_or(|present| present.token < mark.token) {
                    higher.push(mark.clone());
                }
            }
            locked.put(&higher)?;
            drop(locked);
            let names: Vec<&Resource> = higher.iter().map(|mark| &mark.resource).collect();
            if !names.is_empty() {
                installation.log(repository, "import", &names, "raised");
            }
            (raised, total) = (raised + higher.len(), total + batch.len());
        }
    }
    let line =
        format!("Raised {}; {} already as high.", counted(raised, "mark", "marks"), total - raised);
    Ok(Report::new(json!({"raised": raised, "unchanged": total - raised}), vec![line]))
}

/// The whole file is checked before anything is written.
fn read(args: &Args) -> anyhow::Result<Found> {
    let shown = args.file.display();
    let mut input: Box<dyn BufRead> = match args.file.to_str() {
        Some("-") => Box::new(std::io::stdin().lock()),
        _ => Box::new(BufReader::new(
            std::fs::File::open(&args.file).with_context(|| format!("cannot read {shown}"))?,
        )),
    };
    let mut found = Found::new();
    for number in 1_usize.. {
        let invalid = |problem: &dyn std::fmt::Display| {
            Refusal::invalid(format!("{shown}, line {number}"), problem)
                .with_remedy("Nothing was imported.")
        };
        let mut line = String::new();
        if input.by_ref().take(MARK_BYTES as u64).read_line(&mut line).map_err(|e| invalid(&e))?
            == 0
        {
            break;
        }
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            continue;
        }
        let (repository, mark) = parse(line).map_err(|error| invalid(&error))?;
        if args.repository.as_ref().is_none_or(|glob| is_named(&repository, glob)) {
            let marks = found.entry(repository).or_default();
            if marks.get(&mark.resource).is_none_or(|other| other.token < mark.token) {
                marks.insert(mark.resource.clone(), mark);
            }
        }
    }
    Ok(found)
}

fn parse(line: &str) -> anyhow::Result<(Repository, Mark)> {
    let json: serde_json::Value = serde_json::from_str(line).context("it is not a line of JSON")?;
    ensure!(
        json["version"].as_u64().is_none_or(|version| version <= VERSION.into()),
        "it is from a newer git-fence; upgrade to read it"
    );
    serde_json::from_value::<Exported>(json)?.into_parts()
}
