use fence_common::limits::{RECOVER_FLOOR_MAX, RETAIN_DEFAULT};

use super::options::StoreOptions;
use super::output::print;
use crate::store::embedded::Purpose;
use crate::store::{Bounds, Command, Op};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A number at or above every token ever given out. On Redis, 0 will do: its clock is above them
    #[arg(long, value_name = "N", value_parser = floor)]
    floor: u64,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    store: StoreOptions,
}

fn floor(text: &str) -> Result<u64, String> {
    match text.parse() {
        Ok(floor) if floor <= RECOVER_FLOOR_MAX => Ok(floor),
        _ => Err(format!(
            "give a number from 0 to {RECOVER_FLOOR_MAX}. A higher one would leave too few tokens: \
             lower such a mark with `fence-hook reset`"
        )),
    }
}

/// Works on the store itself, so that a restored one need not serve a single stale answer first.
pub fn run(args: &Args) -> anyhow::Result<()> {
    let recover = Command { op: Op::Recover { floor: args.floor }, scopes: Default::default() };
    let store = args.store.describe()?;
    let mut opened = args.store.open(Bounds::new(RETAIN_DEFAULT, 0), Purpose::Recover)?;
    opened.run(&[&recover])?;
    opened.close();
    let line = match args.json {
        true => serde_json::json!({"floor": args.floor, "store": store}).to_string(),
        false => format!(
            "In {store}: every earlier grant has ended, and every new token will be above {}.",
            args.floor
        ),
    };
    Ok(print(&line)?)
}
