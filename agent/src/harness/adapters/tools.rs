//! What a use of a tool reads, writes or runs. The harnesses have the same few tools under
//! different names, and no name means one thing here and another there.

use std::path::PathBuf;

use serde_json::Value;

use crate::git::WorkTree;
use crate::harness::event::Event;
use crate::harness::wiring::edits::{MCP_NAME, without_the_prefix};

/// Tools that search, ask or plan. Those that start a subagent are here too, since each of its own
/// tools has an event.
const CHANGE_NO_FILE: &str = "grep glob ls list list_directory search_file_content grep_search \
    read_many_files webfetch web_fetch websearch web_search google_web_search todowrite todoread \
    write_todos update_plan report_intent askuserquestion ask_user question toolsearch task agent \
    spawn_agent";

/// Fills in what `tool` would do with `input`.
pub fn describe(event: &mut Event, tool: &str, input: &Value) {
    let text = |keys: &[&str]| keys.iter().find_map(|key| input[key].as_str());
    let file = text(&["file_path", "filePath", "notebook_path", "path"]).map(PathBuf::from);
    match tool.to_ascii_lowercase().as_str() {
        "str_replace_editor" if input["command"] == "view" => event.reads.extend(file),
        "str_replace_editor" | "delete" => event.writes.extend(file),
        "read" | "read_file" | "view" => event.reads.extend(file),
        "write" | "edit" | "multiedit" | "notebookedit" | "write_file" | "replace" | "create"
        | "apply_patch" => {
            let patch = text(&["command", "patchText", "input", "patch"]).or(input.as_str());
            event.writes.extend(file.into_iter().chain(patched_files(patch.unwrap_or_default())));
        }
        name @ ("bash" | "shell" | "run_shell_command" | "monitor") => {
            event.command =
                text(&["command"]).map(|command| without_the_prefix(command).to_owned());
            event.timeout_ms = ["timeout", "timeout_ms"].iter().find_map(|key| input[key].as_u64());
            event.background = name == "monitor"
                || input["mode"] == "async"
                || ["run_in_background", "is_background"].iter().any(|key| input[key] == true);
            move_to(
                event,
                text(&["workdir", "dir_path", "working_directory"])
                    .filter(|folder| !folder.is_empty()),
            );
        }
        other if CHANGE_NO_FILE.split_whitespace().any(|name| name == other) => {}
        other => {
            let name = other.replace('_', "-");
            let Some(rest) =
                name.trim_start_matches("mcp").trim_start_matches('-').strip_prefix(MCP_NAME)
            else {
                event.is_unknown_tool = true;
                return;
            };
            event.hides_caller = true;
            move_to(event, text(&["work_tree"]));
            // Our file tools take paths from the top of the work tree.
            let tree = event.cwd.as_deref().and_then(WorkTree::around);
            let file = file.map(|file| tree.map(|tree| tree.top).unwrap_or_default().join(file));
            if rest.ends_with("read-file") {
                event.reads.extend(file);
            } else if rest.ends_with("write-file") {
                event.writes.extend(file);
            }
        }
    }
}

/// The tool runs in `folder`, and the session stays where it is.
fn move_to(event: &mut Event, folder: Option<&str>) {
    let Some(folder) = folder else { return };
    let session_folder = event.cwd.take();
    event.cwd = Some(session_folder.clone().unwrap_or_default().join(folder));
    event.project = event.project.take().or(session_folder);
}

fn patched_files(patch: &str) -> Vec<PathBuf> {
    let headers = ["*** Add File: ", "*** Update File: ", "*** Delete File: ", "*** Move to: "];
    let named = |line: &str| {
        headers.iter().find_map(|header| Some(PathBuf::from(line.strip_prefix(header)?.trim())))
    };
    patch.lines().filter_map(named).collect()
}
