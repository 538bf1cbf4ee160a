//! Tells the MCP server which holder is calling it.
//!
//! The server is not told its session, or is told one that goes stale. But the harness starts both
//! it and the hook that runs before each of its tools, so the hook leaves the holder's name under
//! the harness's process.

use std::path::PathBuf;

use fence_common::disk;
use fence_common::process::Stat;

use crate::git::WorkTree;
use crate::session::Session;
use crate::session::holding::state_folder;
use crate::session::stored::create_private;

/// What may stand between a harness and us.
const GO_BETWEENS: [&str; 7] = ["sh", "bash", "dash", "zsh", "fish", "env", "git"];
const ANCESTORS: usize = 8;

fn file(tree: &WorkTree) -> Option<PathBuf> {
    let mut pid = std::os::unix::process::parent_id();
    for _ in 0..ANCESTORS {
        let Stat { name, parent, started, .. } = Stat::of(pid)?;
        if !GO_BETWEENS.contains(&name.as_str()) {
            // The name has the start time too, since process ids are reused.
            return Some(state_folder(tree).join("callers-1").join(format!("{pid}-{started}")));
        }
        pid = parent;
    }
    None
}

pub fn remember(session: &Session) -> anyhow::Result<()> {
    let Some(path) = file(&session.tree) else { return Ok(()) };
    if recall(&session.tree).as_deref() == Some(session.holder.as_str()) {
        return Ok(());
    }
    create_private(disk::parent_of(&path))?;
    Ok(disk::replace(&path, session.holder.as_str().as_bytes())?)
}

pub fn recall(tree: &WorkTree) -> Option<String> {
    std::fs::read_to_string(file(tree)?).ok()
}
