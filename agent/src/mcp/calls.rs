//! From a call of a tool to the operation that carries it out.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use fence_common::Refusal;
use fence_common::limits::MCP_WAIT;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::git::{WorkTree, resolved};
use crate::harness::{caller, default_holder};
use crate::ops::files::{self, Version};
use crate::ops::{acquire, push, release, review, show, status};
use crate::session::Session;

#[derive(Deserialize)]
#[serde(tag = "name", content = "arguments", rename_all = "snake_case", deny_unknown_fields)]
enum Call {
    Acquire {
        #[serde(default)]
        resources: Vec<String>,
        #[serde(default)]
        no_branch: bool,
        ttl_seconds: Option<u64>,
        #[serde(default)]
        wait_seconds: u64,
    },
    Release {
        #[serde(default)]
        resources: Vec<String>,
    },
    Status {},
    ReadState {
        resource: String,
    },
    Push {
        branch: Option<String>,
        discard: Option<String>,
        #[serde(default)]
        acquire: bool,
    },
    Reviewed {
        id: Option<String>,
    },
    ReadFile {
        path: PathBuf,
    },
    WriteFile {
        path: PathBuf,
        content: String,
        expect: String,
    },
}

/// Not the git folder, which holds the proof and the hooks.
fn inside(tree: &WorkTree, path: &Path) -> Result<PathBuf, Refusal> {
    let real = resolved(&tree.top.join(path));
    let is_allowed = real
        .strip_prefix(&tree.top)
        .is_ok_and(|relative| !relative.iter().any(|part| part.eq_ignore_ascii_case(".git")));
    if !is_allowed || real.starts_with(resolved(&tree.git_dir)) {
        return Err(Refusal::invalid("path", "it must be inside the work tree, and not in .git"));
    }
    Ok(real)
}

/// One call of a tool.
pub struct Request {
    pub name: String,
    pub arguments: Map<String, Value>,
    /// The texts that the client sent beside the call. One of them may be its id for the call.
    pub ids: Vec<String>,
}

/// The caller's holder, in the work tree that the call names, or else where the caller is now.
fn session_of(
    holder: Option<String>,
    work_tree: Option<Value>,
    ids: &[String],
) -> Result<Session, Refusal> {
    let home = WorkTree::around(Path::new("."));
    let (caller, folder) = home.as_ref().and_then(|tree| caller::recall(tree, ids)).unzip();
    let holder = holder.or(caller).unwrap_or_else(default_holder);
    let Some(named) = work_tree.filter(|named| !named.is_null()) else {
        let session = Session::open(&folder.flatten().unwrap_or_else(|| ".".into()), &holder)?;
        return Ok(Session::in_tree(session.tree, session.holder));
    };
    let mut siblings = home.iter().flat_map(WorkTree::siblings).chain(home.clone());
    let path = named.as_str().map(Path::new).filter(|path| path.is_absolute()).map(resolved);
    match siblings.find(|tree| Some(&tree.top) == path.as_ref()) {
        Some(tree) => Session::open(&tree.top, &holder),
        None => {
            Err(Refusal::invalid("work_tree", "give a full path that `git worktree list` shows"))
        }
    }
}

pub fn carry_out(holder: Option<String>, mut request: Request) -> anyhow::Result<String> {
    let work_tree = request.arguments.remove("work_tree");
    let call: Call =
        serde_json::from_value(json!({"name": request.name, "arguments": request.arguments}))
            .map_err(|error| Refusal::invalid("arguments", error))?;
    let session = session_of(holder, work_tree, &request.ids)?;
    let report = match call {
        Call::Acquire { resources, no_branch, ttl_seconds, wait_seconds } => {
            if wait_seconds > MCP_WAIT.as_secs() {
                bail!(Refusal::invalid(
                    "wait_seconds",
                    format!("the limit is {}", MCP_WAIT.as_secs())
                ));
            }
            let (ttl, wait) =
                (ttl_seconds.map(Duration::from_secs), Duration::from_secs(wait_seconds));
            acquire::run(&session, &acquire::Args { resources, no_branch, ttl, wait, remote: None })
        }
        Call::Release { resources } => {
            release::run(&session, &release::Args { resources, resumable: false })
        }
        Call::Status {} => status::run(&session),
        Call::ReadState { resource } => show::run(&session, &show::Args { resource }),
        Call::Push { branch, discard, acquire } => {
            let (refs, discard) = (Vec::from_iter(branch), Vec::from_iter(discard));
            push::run(&session, &push::Args { refs, discard, acquire, ..push::Args::default() })
        }
        Call::Reviewed { id } => review::confirm(&session, &review::Args { id }),
        Call::ReadFile { path } => {
            let content = files::read(&inside(&session.tree, &path)?)?;
            let Version(sha256) = Version::of(content.as_deref());
            return Ok(format!(
                "sha256: {sha256}\n{}",
                files::as_text(content)?.unwrap_or_default()
            ));
        }
        Call::WriteFile { path, content, expect } => {
            let expected: Version =
                expect.parse().map_err(|problem| Refusal::invalid("expect", problem))?;
            let Version(sha256) = files::write(
                Some(&session),
                &inside(&session.tree, &path)?,
                &expected,
                content.as_bytes(),
            )?;
            return Ok(format!("sha256: {sha256}\n"));
        }
    };
    Ok(report?.text())
}
