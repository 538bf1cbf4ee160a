use anyhow::bail;
use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::marks::{Error, Mark, Marks};
use fence_common::text::listed;
use fence_common::{Refusal, Resource, Timestamp, Token};
use fence_rules::patterns::NameGlob;
use serde_json::json;

use super::location::{Installation, Location};
use super::report::Report;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A full ref name, a branch or a guarded path
    #[arg(required_unless_present = "lost_marks")]
    resource: Option<String>,
    /// Lower the mark to this token, and keep the ref guarded [default: forget the mark]
    #[arg(long, value_name = "TOKEN")]
    to: Option<Token>,
    /// On a forge: the repository's name or id
    #[arg(long, value_name = "NAME")]
    repository: Option<NameGlob>,
    /// Start afresh where a marks folder has vanished. Stale tokens pass there until marks rise again
    #[arg(long, conflicts_with_all = ["resource", "to"])]
    lost_marks: bool,
    #[command(flatten)]
    location: Location,
}

pub fn run(args: &Args) -> anyhow::Result<Report> {
    let installation = args.location.open()?;
    let Some(name) = &args.resource else { return give_up_lost_marks(&installation, args) };
    let repository = installation.one_repository(args.repository.as_ref())?;
    let marks = installation.state.marks_for_writing(&repository)?;
    let locked = marks.lock(MARKS_LOCK_WAIT)?;
    let spellings = [name.clone(), format!("refs/heads/{name}")]
        .map(|name| Resource::from_ref(name.as_bytes()));
    let Some(resource) =
        spellings.into_iter().chain(name.parse().ok()).find(|r| marks.path_of(r).exists())
    else {
        bail!(
            Refusal::invalid("resource", format!("{name} has no mark in {}", repository.name))
                .with_remedy("`fence-hook status` lists the marks.")
        );
    };
    let before = match locked.get(&resource) {
        Err(Error::Damaged { .. }) => None,
        before => before?,
    };
    let was = before.as_ref().map(|mark| mark.token);
    let what = match args.to {
        Some(token) if was.is_some_and(|was| token > was) => {
            bail!(Refusal::invalid(
                "--to",
                format!("{token} is above the mark; reset only lowers")
            ));
        }
        Some(token) => {
            locked.put(&[Mark::new(resource.clone(), token, Timestamp::now())])?;
            format!("lowered to {token}")
        }
        None => {
            locked.remove([&resource])?;
            "forgotten".to_owned()
        }
    };
    let what =
        format!("{what} (it was {})", was.map_or("damaged".to_owned(), |was| was.to_string()));
    installation.log(&repository, "reset", &[&resource], &what);
    let json =
        json!({"repository": repository.name, "resource": resource, "was": was, "now": args.to});
    Ok(Report::new(json, vec![format!("The mark of {resource} in {} is {what}.", repository.name)]))
}

fn give_up_lost_marks(installation: &Installation, args: &Args) -> anyhow::Result<Report> {
    let state = &installation.state;
    let repositories = installation.repositories(args.repository.as_ref())?;
    let is_lost = |repository: &_| matches!(state.marks(repository), Err(Error::Vanished { .. }));
    let lost: Vec<_> = repositories.into_iter().filter(is_lost).collect();
    Marks::create(&state.marks_root())?;
    for repository in &lost {
        Marks::create(&state.marks_folder(repository))?;
        installation.log(repository, "reset", &[], "lost marks given up");
    }
    let names: Vec<&str> = lost.iter().map(|repository| repository.name.as_str()).collect();
    let line = match names.as_slice() {
        [] => "No repository had lost its marks.".to_owned(),
        names => format!(
            "Starting with no marks: {}. If you have an export, import it now.",
            listed(names, 10)
        ),
    };
    Ok(Report::new(json!({"repositories": names}), vec![line]))
}
