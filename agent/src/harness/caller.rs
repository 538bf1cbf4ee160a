//! Tells the MCP server which holder is calling it, and from which folder.
//!
//! The server is not told its session, or is told one that goes stale, and it stays in the folder in
//! which it started. But the harness starts both it and the hook that runs before each of its tools,
//! so the hook leaves both under the name of the harness's process.

use std::path::{Path, PathBuf};

use fence_common::disk;
use fence_common::marks::file_name;
use fence_common::process::Stat;

use crate::git::WorkTree;
use crate::session::Session;
use crate::session::holding::{Store, shared_folder};
use crate::session::stored::create_private;

const FOLDER: &str = "callers-1";
/// What may stand between a harness and us.
const GO_BETWEENS: [&str; 7] = ["sh", "bash", "dash", "zsh", "fish", "env", "git"];
const ANCESTORS: usize = 16;

/// The processes above us that could be a harness, nearest first. Each name has the start time too,
/// since process ids are reused.
fn processes() -> impl Iterator<Item = String> {
    let with_stat = |pid: u32| Some((pid, Stat::of(pid)?));
    let first = with_stat(std::os::unix::process::parent_id());
    std::iter::successors(first, move |(_, stat)| with_stat(stat.parent))
        .take(ANCESTORS)
        .filter(|(_, stat)| !GO_BETWEENS.contains(&stat.name.as_str()))
        .map(|(pid, stat)| format!("{pid}-{}", stat.started))
}

fn path(tree: &WorkTree, name: &str) -> PathBuf {
    shared_folder(tree).join(FOLDER).join(name)
}

/// `call` is the harness's id for this use of the tool. It tells parallel subagents apart.
pub fn remember(sessions: &[Session], folder: &Path, call: Option<&str>) -> anyhow::Result<()> {
    let Some(process) = processes().next() else { return Ok(()) };
    let folder = std::path::absolute(folder)?;
    let folder = folder.to_string_lossy();
    for Session { tree, holder, .. } in sessions {
        keep(&path(tree, &process), holder.as_str())?;
        keep(&path(tree, &format!("{process}.folder")), &folder)?;
        if let Some(call) = call {
            Store::shared(tree).jot(&format!("{FOLDER}/{process}.{}", file_name(call)), &folder)?;
        }
    }
    Ok(())
}

fn keep(path: &Path, text: &str) -> anyhow::Result<()> {
    if std::fs::read_to_string(path).is_ok_and(|kept| kept == text) {
        return Ok(());
    }
    create_private(disk::parent_of(path))?;
    Ok(disk::replace(path, text.as_bytes())?)
}

/// The holder and the folder of the MCP call that is being served. One of `ids` may be the call's.
pub fn recall(tree: &WorkTree, ids: &[String]) -> Option<(String, Option<PathBuf>)> {
    let process = processes().next()?;
    let read = |name: String| std::fs::read_to_string(path(tree, &name)).ok();
    let of_call = ids.iter().find_map(|id| read(format!("{process}.{}", file_name(id))));
    let folder = of_call.or_else(|| read(format!("{process}.folder")));
    Some((read(process)?, folder.map(PathBuf::from)))
}

/// The holder, for a shell that is not told its session. Any program may have started us.
pub fn of_shell() -> Option<String> {
    let tree = WorkTree::around(Path::new("."))?;
    processes().find_map(|process| std::fs::read_to_string(path(&tree, &process)).ok())
}

/// Removes what was left for harnesses that have exited.
pub fn forget_the_dead(tree: &WorkTree) {
    for entry in std::fs::read_dir(path(tree, "")).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let pid = name.to_string_lossy().split('-').next().and_then(|pid| pid.parse::<u32>().ok());
        if pid.is_some_and(|pid| Stat::of(pid).is_none()) {
            let _ = std::fs::remove_file(entry.path());
        }
    }
}
