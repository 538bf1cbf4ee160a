//! The tools, as the model sees them.

use fence_common::limits::MCP_WAIT;
use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

pub fn tools() -> Vec<Tool> {
    let path = text("From the top of the work tree");
    let acquire = json!({
        "resources": names("Paths, branches or labels"),
        "no_branch": {"type": "boolean", "description": "Leave the current branch out"},
        "ttl_seconds": {"type": "integer", "minimum": 1},
        "wait_seconds": {"type": "integer", "minimum": 0, "maximum": MCP_WAIT.as_secs()},
    });
    let discard =
        "Only if a person has told you to drop other people's commits: the remote tip to replace";
    let push = json!({
        "branch": text("A branch or tag, or :BRANCH to delete. The default is the current branch"),
        "acquire": {"type": "boolean", "description": "Take what the push needs, and give that back after it"},
        "discard": text(discard),
    });
    let write = json!({
        "path": path,
        "content": text("The whole new content"),
        "expect": text("The sha256 from read_file, or `absent`"),
    });
    vec![
        tool(
            "acquire",
            "Take your turn on shared resources and the current branch. Read what it returns \
             before you plan.",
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
            "reviewed",
            "After BEHIND, confirm that you have read the changes that your work missed, and have \
             made it fit after them.",
            &[],
            json!({"id": text("The id after the changes. Leave it out to see them again")}),
        ),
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

fn tool(
    name: &'static str,
    description: &'static str,
    required: &[&str],
    mut properties: Value,
) -> Tool {
    properties["work_tree"] = text("The full path of a linked work tree, if you work in one");
    let schema = json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    });
    let is_read_only = name == "status" || name.starts_with("read_");
    // Some clients ask a person before any tool that does not rule out both of these.
    let annotations = ToolAnnotations::new()
        .read_only(is_read_only)
        .destructive(matches!(name, "push" | "write_file"))
        .open_world(name == "push");
    Tool::new(name, description, schema.as_object().cloned().unwrap_or_default())
        .with_annotations(annotations)
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn names(description: &str) -> Value {
    json!({"type": "array", "items": {"type": "string"}, "description": description})
}
