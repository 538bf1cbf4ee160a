use fence_common::limits::{RETAIN_DEFAULT, TOKEN_MAX};

use super::options::StoreOptions;
use super::output::print;
use crate::store::{Command, Op};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A number at or above every token ever given out. On Redis, 0 will do: its clock is above them
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(..TOKEN_MAX))]
    floor: u64,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreOptions,
}

/// Works on the store itself, so that a restored one need not serve a single stale answer first.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let recover = Command { op: Op::Recover { floor: args.floor }, scopes: Default::default() };
    let store = args.store.describe()?;
    args.store.open(RETAIN_DEFAULT)?.run(&[&recover])?;
    let line = match args.json {
        true => serde_json::json!({"floor": args.floor, "store": store}).to_string(),
        false => format!(
            "In {store}: every earlier grant has ended, and every new token will be above {}.",
            args.floor
        ),
    };
    Ok(print(&line)?)
}
