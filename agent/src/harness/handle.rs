//! `git fence harness NAME`, which a harness runs for each event.
//!
//! This is a courtesy: the server is the fence. So a failure here lets the tool through, with exit
//! code 1, and never exits 2, which would block the tool or erase a prompt.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use fence_common::disk;
use fence_common::limits::HARNESS_INPUT_BYTES;

use super::event::Verdict;
use super::{named, names, policy, summary};
use crate::ops::report;

/// Stands in the place of a harness's name, to filter a summary.
const SUMMARY: &str = "summary";

/// What may follow `git fence harness`.
pub fn choices() -> impl Iterator<Item = &'static str> {
    names().chain([SUMMARY])
}

pub fn run(arguments: &[OsString]) -> ExitCode {
    match handle(arguments) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(std::io::stderr(), "git-fence harness: {}", report::describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn handle(arguments: &[OsString]) -> anyhow::Result<()> {
    let name = match arguments {
        [name] => name.to_str().unwrap_or_default(),
        _ => "",
    };
    if name == SUMMARY {
        return summary::filter();
    }
    let Some(harness) = named(name) else {
        bail!("give one of {} or {SUMMARY}", names().collect::<Vec<&str>>().join(", "))
    };
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)
        .context("cannot read the event")?;
    let payload: serde_json::Value =
        serde_json::from_slice(&input).context("the event is not JSON")?;
    let verdict = match harness.event(&payload)? {
        Some(event) => policy::decide(&event)?,
        None => Verdict::Pass,
    };
    if let Some(answer) = harness.answer(&payload, verdict) {
        writeln!(std::io::stdout(), "{answer}")?;
    }
    Ok(())
}
