use anyhow::bail;
use fence_common::text::listed;
use fence_common::wire::Revoke;
use fence_common::{Code, Refusal, Token};

use super::options::ClientOptions;
use super::output::print;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The grant's token, as `leases` shows it
    token: Token,
    /// Why. The holder reads it in its refusal
    #[arg(long, default_value = "revoked by an admin")]
    reason: String,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    issuer: ClientOptions,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let lease = match args
        .issuer
        .connect()?
        .revoke(&Revoke { token: args.token, reason: args.reason.clone() })
    {
        // FENCED's advice is for an agent.
        Err(refusal) if refusal.code == Code::Fenced => {
            bail!(
                Refusal::invalid(
                    "token",
                    format!("the issuer knows no grant with token {}", args.token)
                )
                .with_remedy("`fence-issuer leases` lists the current grants.")
            );
        }
        lease => lease?,
    };
    let line = match args.json {
        true => serde_json::to_string(&lease)?,
        false => {
            let names = listed(&lease.resources, 8);
            format!(
                "The grant of {names} to {} is {}.",
                lease.holder.quoted(),
                lease.state.as_str()
            )
        }
    };
    Ok(print(&line)?)
}
