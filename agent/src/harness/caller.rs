//! Tells the MCP server which holder is calling it.
//!
//! The server is not told its session, or is told one that goes stale. But the harness starts both
//! it and the hook that runs before each of its tools, so the hook leaves the holder's name under
//! the harness's process.

use std::path::PathBuf;

use crate::git::WorkTree;
use crate::holding::{create_private, state_folder};
use crate::session::Session;

/// What may stand between a harness and us.
const GO_BETWEENS: [&str; 7] = ["sh", "bash", "dash", "zsh", "fish", "env", "git"];
const ANCESTORS: usize = 8;

fn file(tree: &WorkTree) -> Option<PathBuf> {
    let mut pid = std::os::unix::process::parent_id().to_string();
    for _ in 0..ANCESTORS {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let fields: Vec<&str> = rest.split_whitespace().collect();
        if !GO_BETWEENS.contains(&name) {
            // With its start time, since process ids are reused.
            return Some(
                state_folder(tree).join("callers-1").join(format!("{pid}-{}", fields.get(19)?)),
            );
        }
        pid = (*fields.get(1)?).to_owned();
    }
    None
}

pub fn remember(session: &Session) -> anyhow::Result<()> {
    let Some(path) = file(&session.tree)
        .filter(|_| recall(&session.tree).as_deref() != Some(session.holder.as_str()))
    else {
        return Ok(());
    };
    create_private(fence_common::disk::parent_of(&path))?;
    Ok(fence_common::disk::replace(&path, session.holder.as_str().as_bytes())?)
}

pub fn recall(tree: &WorkTree) -> Option<String> {
    std::fs::read_to_string(file(tree)?).ok()
}
