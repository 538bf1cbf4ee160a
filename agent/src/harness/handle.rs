//! `git fence harness NAME`, which a harness runs for each event.
//!
//! This is a courtesy: the server is the fence. So a failure here lets the tool through, with exit
//! code 1, and never exits 2, which would block the tool or erase a prompt.

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, bail};
use fence_common::limits::{HARNESS_CONTEXT_BYTES, HARNESS_INPUT_BYTES};
use fence_common::{Code, disk};
use serde_json::Value;

use super::adapters::claude_code::ClaudeCode;
use super::adapters::copilot::{self, Copilot};
use super::adapters::cursor::{self, Cursor};
use super::adapters::interface::Harness;
use super::adapters::{named, names};
use super::event::{Moment, Verdict};
use super::policy::{Decision, Hook};
use super::wiring::copies;
use super::wiring::edits::{APPROVED, FOR_THE_USER, PROGRAM};
use super::{policy, summary};
use crate::ops::carry::agent::word;
use crate::ops::report;
use crate::session::home::{self, CLIENT};

/// Stands in the place of a harness's name, to filter a summary.
const SUMMARY: &str = "summary";

/// What may follow `git fence harness`.
pub fn choices() -> impl Iterator<Item = &'static str> {
    names().chain([SUMMARY])
}

pub fn run(arguments: &[OsString]) -> ExitCode {
    let (name, is_the_users) = match arguments {
        [name] => (name.to_str().unwrap_or_default(), false),
        [name, flag] if flag == FOR_THE_USER => (name.to_str().unwrap_or_default(), true),
        _ => ("", false),
    };
    let outcome = match name {
        SUMMARY => summary::filter(),
        APPROVED => return before_an_approved_command(),
        name => handle(name, is_the_users),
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

fn handle(name: &str, is_the_users: bool) -> anyhow::Result<()> {
    let Some(mut harness) = named(name) else {
        bail!("give one of {} or {SUMMARY}", names().collect::<Vec<&str>>().join(", "))
    };
    let input = disk::read_at_most(std::io::stdin().lock(), HARNESS_INPUT_BYTES)
        .context("cannot read the event")?;
    let input = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&input);
    let payload: Value = serde_json::from_slice(input).context("the event is not JSON")?;
    // These two also run Claude Code's hooks.
    if name == ClaudeCode.name() && cursor::has_sent(&payload) {
        harness = &Cursor;
    } else if name == ClaudeCode.name() && copilot::has_sent(&payload) {
        harness = &Copilot;
    }
    let hook = Hook { harness, wired_as: name, is_the_users };
    let event = harness.event(&payload)?;
    if event.as_ref().is_some_and(|event| event.event == Moment::Start) {
        // If this fails, the old copy goes on working, and `doctor` says that it is old.
        let _ = copies::follow_an_upgrade();
    }
    let decision = event.map(|event| policy::decide(&event, &hook)).transpose()?;
    let Decision { verdict, command } =
        decision.flatten().inspect(|_| harness.prepare(&payload, &program())).unwrap_or_default();
    let changed = command
        .filter(|_| verdict == Verdict::Pass)
        .and_then(|it| harness.answer_with_command(&payload, it));
    if let Some(answer) =
        changed.or_else(|| harness.answer(&payload, verdict.cut_to(HARNESS_CONTEXT_BYTES)))
    {
        writeln!(std::io::stdout(), "{answer}")?;
    }
    Ok(())
}

/// How a shell can start this program again.
fn program() -> String {
    home::installed(CLIENT).map_or(PROGRAM.to_owned(), |path| word(&path))
}
