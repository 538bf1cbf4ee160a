//! Hands a grant from one holder to another, so that an orchestrator can acquire for its worker.

use anyhow::{Context, bail};
use fence_common::limits::{GRANT_LOCK_WAIT, SETTINGS_BYTES};
use fence_common::wire::{self, Grant};
use fence_common::{Proof, Refusal, Token, disk};
use serde::Deserialize;
use serde_json::json;

use super::acquire;
use super::report::Report;
use super::survey;
use crate::review::order::Standpoint;
use crate::session::Session;
use crate::session::config::Config;
use crate::session::holding::Held;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print your grant as the issuer's JSON. It includes the proof, which is a secret
    Export,
    /// Take over the grant on standard input, and show what is there now
    Import {
        /// The remote to push to [default: as for `git push`]
        #[arg(long)]
        remote: Option<String>,
    },
}

/// All that is believed of an imported grant. The rest comes from the issuer.
#[derive(Deserialize)]
struct Presented {
    token: Token,
    proof: Proof,
}

pub fn run(session: &Session, command: &Command) -> anyhow::Result<Report> {
    match command {
        Command::Export => export(session),
        Command::Import { remote } => import(session, remote.as_deref()),
    }
}

fn export(session: &Session) -> anyhow::Result<Report> {
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let held = session.grant()?;
    let grant = json!(Grant::new(session.check(&held, &[])?, held.proof));
    Ok(Report::new(grant.clone(), vec![grant.to_string()]))
}

fn import(session: &Session, remote: Option<&str>) -> anyhow::Result<Report> {
    let input = disk::read_at_most(std::io::stdin().lock(), SETTINGS_BYTES)
        .context("cannot read standard input")?;
    let input = String::from_utf8_lossy(&input);
    // The parser's own error is left out, because it may quote the proof.
    let Ok(Presented { token, proof }) = serde_json::from_str(input.trim_start_matches('\u{feff}'))
    else {
        bail!(
            Refusal::invalid("grant", "standard input must be JSON with a `token` and a `proof`")
                .with_remedy("Pipe in `git fence grant export`, or the answer to /v1/acquire.")
        );
    };
    let _lock = session.lock_grant(GRANT_LOCK_WAIT)?;
    let before = session.store.read()?;
    let same = before.unfenced_grant();
    if let Some(held) = same.filter(|held| held.token != token) {
        let problem = format!("you hold another here, with token {}", held.token);
        bail!(Refusal::invalid("grant", problem).with_remedy("Run `git fence release` first."));
    }
    let config = Config::read(&session.tree, remote)?;
    let (issuer, scope) = (config.issuer()?, config.scope()?);
    let grant =
        issuer.client(session.deadline)?.renew(&wire::Renew { token, proof, ttl_ms: None })?;
    if grant.lease.scope != scope {
        let problem = format!("it is for {}, and this repository is {scope}", grant.lease.scope);
        bail!(Refusal::invalid("grant", problem).with_remedy(format!("Acquire one in {scope}.")));
    }
    if let Some(lost) = before.grant.as_ref().filter(|lost| lost.token != token) {
        session.release(lost, None, false)?;
    }
    let mut held = Held::of(grant, None, issuer, config.remote.clone());
    held.widened_from = same.map(|same| same.widened_from.clone()).unwrap_or_default();
    let snapshot =
        survey::fetch(&config, Standpoint { held: &held.resources, ..Standpoint::default() })?;
    session.keep_grant(&held, same)?;
    acquire::show_what_is_there(session, &before, &acquire::Taken { config, held, snapshot })
}
