//! Gives up all or part of a grant, or pauses it.

use fence_common::text::listed;
use serde_json::json;

use super::report::Report;
use crate::session::Session;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Only these [default: all]
    #[arg(value_name = "RESOURCE")]
    pub resources: Vec<String>,
    /// Let others take it, but go on at the next write if nobody has
    #[arg(long, conflicts_with = "resources")]
    pub resumable: bool,
}

pub fn run(session: &Session, args: &Args) -> anyhow::Result<Report> {
    let only = Some(session.resources(&args.resources)?).filter(|only| !only.is_empty());
    let kept = match session.store.read()?.grant {
        Some(held) => session.release(&held, only, args.resumable)?,
        None => Vec::new(),
    };
    let line = match kept.as_slice() {
        [] => "Released. You hold nothing.".to_owned(),
        kept if args.resumable => format!(
            "Paused. Your next write resumes {}, unless someone takes it first.",
            listed(kept, 8)
        ),
        kept => format!("Released. You still hold {}.", listed(kept, 8)),
    };
    Ok(Report::new(json!({"resources": kept}), vec![line]))
}
