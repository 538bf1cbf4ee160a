use std::io::{BufWriter, Write};

use anyhow::{Context, bail};
use fence_common::marks::{Error, History, Mark};
use fence_common::{Holder, Resource, Timestamp, Token};
use fence_rules::patterns::NameGlob;
use serde::{Deserialize, Serialize};

use super::location::Location;
use super::report::Report;
use crate::install::progress::with_progress;
use crate::state::{Repository, State};

pub const VERSION: u32 = 1;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only the repositories with this name or id
    #[arg(long, value_name = "GLOB")]
    repository: Option<NameGlob>,
    #[command(flatten)]
    location: Location,
}

/// One line of an export.
#[derive(Debug, Serialize, Deserialize)]
pub struct Exported {
    pub version: u32,
    pub repository: String,
    pub id: Option<String>,
    pub resource: String,
    pub token: Token,
    pub time: String,
    pub holder: Option<Holder>,
    pub tip: Option<String>,
    pub base: Option<String>,
}

impl Exported {
    pub fn new(repository: &Repository, mark: Mark) -> Self {
        Self {
            version: VERSION,
            repository: repository.name.clone(),
            id: repository.id.clone(),
            resource: mark.resource.to_string(),
            token: mark.token,
            time: mark.at.to_string(),
            holder: mark.holder,
            tip: mark.history.tip,
            base: mark.history.base,
        }
    }

    pub fn into_parts(self) -> anyhow::Result<(Repository, Mark)> {
        let Self { repository: name, id, resource, token, time, holder, tip, base, .. } = self;
        if id.as_deref().is_some_and(|id| !Repository::is_usable_id(id)) {
            bail!("`id` is not a repository's id");
        } else if [&tip, &base]
            .into_iter()
            .flatten()
            .any(|id| fence_rules::ObjectId::from_hex(id.as_bytes()).is_err())
        {
            bail!("`tip` and `base` must be whole object ids");
        }
        let Ok(at) = time.parse::<jiff::Timestamp>() else {
            bail!("`time` must look like 2027-01-15T08:00:00Z or 2027-01-15T09:00:00+01:00");
        };
        let at = Timestamp(u64::try_from(at.as_millisecond()).context("`time` is before 1970")?);
        let resource = Resource::from_ref(resource.as_bytes());
        Ok((
            Repository { id, name },
            Mark { resource, token, at, holder, history: History { tip, base } },
        ))
    }
}

/// A repository's marks in order of name, and the errors of those that cannot be read.
pub fn marks_of(state: &State, repository: &Repository) -> Result<(Vec<Mark>, Vec<Error>), Error> {
    let (mut marks, mut errors): (Vec<Mark>, Vec<Error>) = Default::default();
    if let Some(store) = state.marks(repository)? {
        for read in store.list()? {
            read.map_or_else(|error| errors.push(error), |mark| marks.push(mark));
        }
    }
    marks.sort_by(|a, b| a.resource.cmp(&b.resource));
    Ok((marks, errors))
}

/// Writes all that can be read before it reports what cannot.
pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    fence_common::marks::Marks::open(&installation.state.marks_root())?;
    let mut output = BufWriter::new(std::io::stdout().lock());
    let mut errors: Vec<Error> = Vec::new();
    for repository in
        with_progress("exporting", &installation.repositories(args.repository.as_ref())?)
    {
        let (marks, damaged) =
            marks_of(&installation.state, repository).unwrap_or_else(|e| (vec![], vec![e]));
        errors.extend(damaged);
        for mark in marks {
            writeln!(output, "{}", serde_json::to_string(&Exported::new(repository, mark))?)?;
        }
    }
    output.flush().context("cannot write the export")?;
    for error in &errors {
        let _ = writeln!(
            std::io::stderr(),
            "left out: {}",
            fence_common::text::printable(&error.to_string())
        );
    }
    Ok(Report::default().failed_if(!errors.is_empty()))
}
