//! `git fence reviewed`, by which a holder says that it has read what its work had missed.

use fence_common::text::listed;
use serde_json::json;

use super::report::Report;
use crate::review::record::Record;
use crate::session::Session;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The id that was printed after the changes. Without it, they are shown again
    pub id: Option<String>,
}

pub fn confirm(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let tree = &session.tree;
    let confirmed = Record::of(tree)?.paths();
    Record::change(tree, |record| {
        if args.id == Some(record.id()) {
            record.confirm();
        }
    })?;
    Record::require_reviewed(tree)?;
    let line = if confirmed.is_empty() {
        "There is nothing to review.".to_owned()
    } else {
        format!("You have reviewed the changes under {}.", listed(&confirmed, 8))
    };
    Ok(Report::new(json!({"reviewed": confirmed}), vec![line]))
}
