//! `git fence harness NAME`, which a harness runs for each event.
//!
//! This is a courtesy: the server is the fence. So a failure here lets the tool through, with exit
//! code 1, and never exits 2, which would block the tool or erase a prompt.

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, bail};
use fence_common::limits::{HARNESS_CONTEXT_BYTES, HARNESS_INPUT_BYTES};
use fence_common::{Code, disk};
use serde_json::Value;

use super::adapters::claude_code::ClaudeCode;
use super::adapters::copilot::{self, Copilot};
use super::adapters::interface::Harness;
use super::adapters::{named, names};
use super::event::Verdict;
use super::wiring::edits::APPROVED;
use super::wiring::setup;
use super::{policy, summary};
use crate::git::WorkTree;
use crate::ops::report;

/// Stands in the place of a harness's name, to filter a summary.
const SUMMARY: &str = "summary";

/// What may follow `git fence harness`.
pub fn choices() -> impl Iterator<Item = &'static str> {
    names().chain([SUMMARY])
}

pub fn run(arguments: &[OsString]) -> ExitCode {
    let name = match arguments {
        [name] => name.to_str().unwrap_or_default(),
        _ => "",
    };
    let outcome = match name {
        SUMMARY => summary::filter(),
        APPROVED => return before_an_approved_command(),
        name => handle(name),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    let _ = writeln!(std::io::stderr(), "git-fence harness: {}", report::describe(&error));
    // Copilot CLI takes any failure as a denial.
    if copilot::may_be_caller() || name == Copilot.name() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// It runs in the agent's own shell, which stops at FENCED and ignores any other failure.
fn before_an_approved_command() -> ExitCode {
    match policy::decide_on_approval() {
        Ok(Verdict::Deny(text)) => {
            let _ = writeln!(std::io::stderr(), "{text}");
            ExitCode::from(Code::Fenced.exit_code())
        }
        _ => ExitCode::SUCCESS,
    }
}

fn handle(name: &str) -> anyhow::Result<()> {
    let Some(mut harness) = named(name) else {
        bail!("give one of {} or {SUMMARY}", names().collect::<Vec<&str>>().join(", "))
    };
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)
        .context("cannot read the event")?;
    let payload: Value = serde_json::from_slice(&input).context("the event is not JSON")?;
    if name == ClaudeCode.name() && copilot::has_sent(&payload) {
        // With hooks of its own too, Copilot CLI sends each event twice.
        if WorkTree::around(Path::new(".")).is_some_and(|tree| setup::is_wired(&tree, &Copilot)) {
            return Ok(());
        }
        harness = &Copilot;
    }
    let verdict = match harness.event(&payload)? {
        Some(event) => policy::decide(&event, harness.name())?,
        None => Verdict::Pass,
    };
    if let Some(answer) = harness.answer(&payload, verdict.cut_to(HARNESS_CONTEXT_BYTES)) {
        writeln!(std::io::stdout(), "{answer}")?;
    }
    Ok(())
}
