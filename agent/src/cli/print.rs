//! Prints how a command ended, as text or as JSON.

use std::io::Write;
use std::process::ExitCode;

use fence_common::wire::ErrorBody;
use fence_common::{Failure, Refusal};
use serde_json::json;

use crate::ops::check::inert;
use crate::ops::report::Report;

pub fn report(report: &Report, as_json: bool) -> ExitCode {
    let text = if as_json && !report.json.is_null() {
        format!("{}\n", report.json)
    } else {
        report.text()
    };
    let _ = std::io::stdout().write_all(inert(text).as_bytes());
    ExitCode::from(report.exit_code)
}

/// Text goes to standard error. JSON goes to standard output, where its reader is.
pub fn failure(error: anyhow::Error, as_json: bool) -> ExitCode {
    let failure = Failure::of(error.as_ref());
    if as_json {
        let json = match error.downcast::<Refusal>() {
            Ok(refusal) => json!(ErrorBody::from(refusal)),
            Err(_) => json!({"error": failure}),
        };
        let _ = writeln!(std::io::stdout(), "{}", inert(json.to_string()));
    } else {
        let _ = writeln!(std::io::stderr(), "{}", inert(failure.message.clone()));
    }
    ExitCode::from(failure.exit_code())
}
