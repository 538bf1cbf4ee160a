//! The commands as MCP tools.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::bail;
use fence_common::Refusal;
use fence_common::limits::MCP_WAIT;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::commands::{acquire, file, push, release, show, status};
use crate::files::{self, Version};
use crate::git::{WorkTree, resolved};
use crate::harness::{caller, setup};
use crate::report::{self, Report};
use crate::session::{Session, default_holder};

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

fn tools() -> Vec<Tool> {
    let text = |description: &str| json!({"type": "string", "description": description});
    let names = |description: &str| json!({"type": "array", "items": {"type": "string"}, "description": description});
    let path = text("From the top of the work tree");
    let tool = |name: &'static str,
                description: &'static str,
                required: &[&str],
                properties: Value| {
        let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
        let is_read_only = name == "status" || name.starts_with("read_");
        Tool::new(name, description, schema.as_object().cloned().unwrap_or_default())
            .with_annotations(ToolAnnotations::new().read_only(is_read_only))
    };
    let acquire = json!({
        "resources": names("Paths, branches or labels"),
        "no_branch": {"type": "boolean", "description": "Leave the current branch out"},
        "ttl_seconds": {"type": "integer", "minimum": 1},
        "wait_seconds": {"type": "integer", "minimum": 0, "maximum": MCP_WAIT.as_secs()},
    });
    let push = json!({
        "branch": text("The default is the current branch"),
        "discard": text("Only if a person has told you to drop other people's commits: the remote tip to replace"),
    });
    let write = json!({"path": path, "content": text("The whole new content"), "expect": text("The sha256 from read_file, or `absent`")});
    vec![
        tool(
            "acquire",
            "Take your turn on shared resources and the current branch. Read what it returns before you plan.",
            &[],
            acquire,
        ),
        tool(
            "release",
            "Give up resources when you are done with them.",
            &[],
            json!({"resources": names("The default is all")}),
        ),
        tool(
            "status",
            "Ask the issuer what you hold now. This overrides anything that you remember.",
            &[],
            json!({}),
        ),
        tool(
            "read_state",
            "See what is in a resource now and who put it there. Use it after FENCED.",
            &["resource"],
            json!({"resource": text("A path or a branch")}),
        ),
        tool("push", "Push a branch under your grant. It never needs force.", &[], push),
        tool(
            "read_file",
            "Read a shared file, with the sha256 that write_file needs.",
            &["path"],
            json!({"path": path}),
        ),
        tool(
            "write_file",
            "Replace a shared file, unless it has changed since you read it.",
            &["path", "content", "expect"],
            write,
        ),
    ]
}

/// Not the git folder, which holds the proof and the hooks.
fn inside(tree: &WorkTree, path: &Path) -> Result<PathBuf, Refusal> {
    let real = resolved(&tree.top.join(path));
    let relative =
        real.strip_prefix(&tree.top).ok().filter(|_| !real.starts_with(resolved(&tree.git_dir)));
    match relative {
        Some(relative) if !relative.iter().any(|part| part.eq_ignore_ascii_case(".git")) => {
            Ok(real)
        }
        _ => Err(Refusal::invalid("path", "it must be inside the work tree, and not in .git")),
    }
}

fn carry_out(holder: Option<String>, request: Value) -> anyhow::Result<String> {
    let call: Call =
        serde_json::from_value(request).map_err(|error| Refusal::invalid("arguments", error))?;
    let holder = holder
        .or_else(|| caller::recall(&WorkTree::around(Path::new("."))?))
        .unwrap_or_else(default_holder);
    let session = Session::open(Path::new("."), &holder)?;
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
        Call::Push { branch, discard } => {
            push::run(&session, &push::Args { branch, discard, ..push::Args::default() })
        }
        Call::ReadFile { path } => {
            let content = files::read(&inside(&session.tree, &path)?)?;
            let Version(sha256) = Version::of(content.as_deref());
            return Ok(format!(
                "sha256: {sha256}\n{}",
                file::as_text(content)?.unwrap_or_default()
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

struct Server {
    holder: Option<String>,
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new(setup::MCP_NAME, env!("CARGO_PKG_VERSION")))
            .with_instructions(setup::RULE)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (holder, request) = (
            self.holder.clone(),
            json!({"name": request.name, "arguments": request.arguments.unwrap_or_default()}),
        );
        let outcome = tokio::task::spawn_blocking(|| carry_out(holder, request)).await;
        // All of a refusal goes in the text: clients drop structured content on errors.
        let result = match outcome
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
        {
            Ok(text) => CallToolResult::success(vec![ContentBlock::text(text)]),
            Err(error) => CallToolResult::error(vec![ContentBlock::text(report::describe(&error))]),
        };
        Ok(result.into())
    }
}

pub fn serve(holder: Option<String>) -> anyhow::Result<Report> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        Server { holder }.serve(rmcp::transport::stdio()).await?.waiting().await?;
        Ok(Report::default())
    })
}
