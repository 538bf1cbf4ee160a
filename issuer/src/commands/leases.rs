use fence_common::Scope;
use fence_common::text::{counted, listed};
use fence_common::time::spoken;
use fence_common::wire::{Lease, State};

use super::options::ClientOptions;
use super::output::print;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only this scope
    #[arg(long)]
    scope: Option<Scope>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    issuer: ClientOptions,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let client = args.issuer.connect()?;
    let mut all = client.leases(args.scope.as_ref(), None)?;
    while let Some(after) = all.next {
        let page = client.leases(args.scope.as_ref(), Some(after))?;
        all.leases.extend(page.leases);
        all.next = page.next.filter(|next| *next > after);
    }
    if args.json {
        return Ok(print(&serde_json::to_string(&all)?)?);
    }
    print(&format!(
        "{}, {} waiting",
        counted(all.leases.len(), "current grant", "current grants"),
        all.waiting.len()
    ))?;
    for Lease { token, scope, resources, holder, state, ttl_ms, expires_at_ms, .. } in &all.leases {
        let time = match state {
            State::Live => format!("{} left", spoken(*ttl_ms)),
            _ => format!("lapsed {} ago", spoken(all.now_ms.ms_since(*expires_at_ms))),
        };
        print(&format!("  token {token}  {scope}  {}  {holder}  {time}", listed(resources, 8)))?;
    }
    for waiter in &all.waiting {
        let (names, time) = (listed(&waiter.resources, 8), spoken(waiter.waited_ms));
        let blocker = waiter.blocked_by.as_ref().map(|grant| format!(", on token {}", grant.token));
        let (scope, holder, blocker) = (&waiter.scope, &waiter.holder, blocker.unwrap_or_default());
        print(&format!("  waiting  {scope}  {names}  {holder}  for {time}{blocker}"))?;
    }
    Ok(())
}
