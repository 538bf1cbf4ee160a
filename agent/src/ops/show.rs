//! Shows what is in a resource now, and who holds it.

use fence_common::Resource;
use serde_json::json;

use super::report::Report;
use super::status::others_holding;
use crate::git::remote::{Heads, Remote};
use crate::git::remote_state::RemoteState;
use crate::git::section::{self, Section};
use crate::session::Session;
use crate::session::config::Config;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A path, a branch or any label
    pub resource: String,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let config = Config::read(
        &session.tree,
        session.store.read()?.grant.and_then(|held| held.remote).as_deref(),
    )?;
    let remote = config.open_remote();
    let heads = remote.as_ref().map_or(Ok(Heads::default()), Remote::heads)?;
    remote.as_ref().map(Remote::fetch).transpose()?;
    let resource = session.resource(&args.resource)?;
    let mut sections = present(session, remote.as_ref(), &heads, std::slice::from_ref(&resource))?;
    // Reading must work when the issuer does not.
    let holders = config.issuer().and_then(|issuer| {
        let leases =
            others_holding(&issuer.client(session.deadline)?, &config.scope()?, Some(&resource))?;
        Ok(leases.iter().map(super::status::describe).collect())
    });
    let holders = holders.unwrap_or_else(|refusal| vec![format!("unknown: {}", refusal.cause)]);
    sections.push(Section::listing(format!("Grants on {resource}"), holders));
    let lines = section::lines(&sections);
    Ok(Report::new(json!({"resource": resource, "state": sections}), lines))
}

pub fn present(
    session: &Session,
    remote: Option<&Remote<'_>>,
    heads: &Heads,
    resources: &[Resource],
) -> anyhow::Result<Vec<Section>> {
    let mut sections: Vec<Section> = Vec::new();
    if let Some(remote) = remote {
        for resource in resources {
            sections.extend(RemoteState { tree: &session.tree, remote, heads }.present(resource)?);
        }
    }
    #[cfg(feature = "database")]
    sections.extend(crate::db::listing(resources));
    Ok(sections)
}
