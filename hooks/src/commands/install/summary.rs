//! What an install says when it ends.

use serde_json::json;

use crate::commands::report::Report;
use crate::install::changes::Changes;
use crate::install::problem::Problem;

pub fn report(changes: &Changes, closing: Vec<String>, problems: &[Problem]) -> Report {
    let verb = if changes.is_dry_run { "would" } else { "done:" };
    let closing =
        if changes.is_dry_run { vec!["Dry run: nothing was changed.".to_owned()] } else { closing };
    let json = json!({
        "ok": problems.is_empty(),
        "dry_run": changes.is_dry_run,
        "changes": changes.made,
        "problems": problems,
        "summary": closing,
    });
    let made = changes.made.iter().map(|change| format!("{verb} {change}"));
    let lines =
        made.chain(problems.iter().map(|problem| format!("problem: {problem}"))).chain(closing);
    Report::new(json, lines.collect()).failed_if(!problems.is_empty())
}
