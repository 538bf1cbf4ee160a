//! Shows what is in a resource now, and who holds it.

use fence_common::Resource;
use fence_common::limits::SHOWN_ENTRIES;
use serde_json::json;

use super::report::Report;
use super::status::others_holding;
use super::survey;
use crate::git::outlook::{Applied, Outlook};
use crate::git::remote_state::RemoteState;
use crate::git::section::{self, Section};
use crate::review::order::Standpoint;
use crate::session::Session;
use crate::session::config::Config;
use crate::session::names::any_name;

const PATHS_SHOWN_APART: usize = 8;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A path, a branch or any label
    #[arg(value_parser = any_name())]
    pub resource: String,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let config = Config::read(
        &session.tree,
        session.store.read()?.grant.and_then(|held| held.remote).as_deref(),
    )?;
    let remote = config.open_remote();
    let snapshot = survey::fetch(&config, Standpoint::default())?;
    let resource = session.resource(&args.resource)?;
    let resources = std::slice::from_ref(&resource);
    let mut present = Present::with_the_database(resources);
    if let (Some(remote), Some(snapshot)) = (&remote, &snapshot) {
        present.add_remote(&RemoteState { remote, snapshot }, resources)?;
    }
    present.add_database();
    // Reading must work when the issuer does not.
    let holders = config.issuer().and_then(|issuer| {
        let leases =
            others_holding(&issuer.client(session.deadline)?, &config.scope()?, Some(&resource))?;
        Ok(leases.iter().map(super::status::describe).collect())
    });
    let holders = holders.unwrap_or_else(|refusal| vec![format!("unknown: {}", refusal.cause)]);
    present.sections.push(Section::listing(format!("Grants on {resource}"), holders));
    let json = json!({
        "resource": resource,
        "state": present.sections,
        "behind": present.outlook.behind,
        "next_numbers": present.outlook.next_numbers(),
        "next_migrations": present.outlook.next,
        "offline": present.offline.is_some(),
    });
    Ok(Report::new(json, present.lines()))
}

/// The present state of some resources, as `acquire` and `show` print it.
#[derive(Default)]
pub struct Present {
    pub sections: Vec<Section>,
    pub outlook: Outlook,
    pub offline: Option<String>,
    /// The section on the database, until it is added.
    database: Option<Section>,
    applied: Option<Applied>,
}

impl Present {
    /// Asks the database that is fenced for one of `resources`, if there is one.
    #[cfg(feature = "database")]
    pub fn with_the_database(resources: &[Resource]) -> Self {
        let (database, applied) = crate::db::listing(resources).unzip();
        Self { database, applied: applied.flatten(), ..Self::default() }
    }

    #[cfg(not(feature = "database"))]
    pub fn with_the_database(_: &[Resource]) -> Self {
        Self::default()
    }

    pub fn add_remote(
        &mut self,
        state: &RemoteState<'_>,
        resources: &[Resource],
    ) -> anyhow::Result<()> {
        let (refs, paths): (Vec<Resource>, Vec<Resource>) =
            resources.iter().cloned().partition(Resource::is_ref);
        // Many paths are shown together, since the reader pays by the word.
        for paths in paths.chunks(if paths.len() > PATHS_SHOWN_APART { paths.len() } else { 1 }) {
            self.sections.extend(state.of_paths(paths)?);
        }
        self.offline.clone_from(&state.snapshot.offline);
        for name in refs.iter().take(SHOWN_ENTRIES).filter(|_| !state.remote.is_the_clone()) {
            self.sections.push(state.of_ref(name)?);
        }
        // It is only advice, so a clone that the rules cannot read goes without.
        self.outlook = Outlook::of(state.remote, state.snapshot, resources, self.applied.as_ref())
            .unwrap_or_default();
        Ok(())
    }

    /// Says whether there is a database.
    pub fn add_database(&mut self) -> bool {
        self.database.take().map(|section| self.sections.push(section)).is_some()
    }

    pub fn lines(&self) -> Vec<String> {
        [section::lines(&self.sections), self.advice()].concat()
    }

    /// What a holder needs to know even if nobody else has done anything.
    pub fn advice(&self) -> Vec<String> {
        self.outlook.lines().into_iter().chain(self.offline.clone()).collect()
    }
}
