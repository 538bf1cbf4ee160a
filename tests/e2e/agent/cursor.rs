//! Cursor, by its documented payloads. It cannot be run without a login.

use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Run, Value, json};

/// Sends an event to each hook that Cursor would run, its own and Claude Code's, and gives what they say.
fn send(laptop: &Laptop, name: &str, mut payload: Value) -> Vec<Value> {
    let common = json!({"hook_event_name": name, "conversation_id": "c1", "cursor_version": "2.4", "cwd": "", "workspace_roots": [laptop.sandbox.path("a")]});
    payload.as_object_mut().unwrap().extend(common.as_object().unwrap().clone());
    let read = |file: &str| serde_json::from_str::<Value>(&laptop.sandbox.read(file)).unwrap();
    let hooks = [
        read(".claude/settings.json")["hooks"]["PreToolUse"][0]["hooks"][0].clone(),
        read(".cursor/hooks.json")["hooks"][name][0].clone(),
        read("a/.cursor/hooks.json")["hooks"][name][0].clone(),
    ];
    let run = |hook: &Value| {
        laptop
            .shell("a", hook["command"].as_str().unwrap())
            .feed(format!("\u{feff}{payload}"))
            .json()
    };
    hooks.iter().map(run).filter(|answer| *answer != json!({})).collect()
}

#[test]
fn each_event_counts_once_and_is_answered_in_cursors_own_terms() {
    let laptop = Laptop::up(true, SQL);
    laptop
        .shell("a", "git fence up cursor; git fence setup cursor")
        .run()
        .says("a script is not judged")
        .ok();
    let tool = |event: &str, name: &str, input: Value| {
        send(&laptop, event, json!({"tool_name": name, "tool_input": input}))
    };
    let only = |answers: Vec<Value>, field: &str| {
        assert_eq!(answers.len(), 1, "{answers:?}");
        answers[0][field].as_str().unwrap().to_owned()
    };
    let file = json!({"path": "db/0042_a.sql"});
    assert!(send(&laptop, "sessionStart", json!({})).is_empty());

    laptop.person("git fence acquire db").ok();
    for name in ["Write", "Delete"] {
        assert_eq!(only(tool("preToolUse", name, file.clone()), "permission"), "deny");
    }
    let in_the_folder = json!({"command": "touch 1.sql", "working_directory": "db"});
    assert!(
        only(tool("preToolUse", "Shell", in_the_folder), "agent_message").starts_with("HELD: ")
    );
    laptop.person("git fence release").ok();
    assert!(tool("preToolUse", "Write", file.clone()).is_empty());
    assert!(
        only(tool("postToolUse", "Write", file.clone()), "additional_context")
            .contains("has acquired db")
    );
    laptop.shell("a", "CURSOR_CONVERSATION_ID=c1 git fence status").run().says("holds db").ok();

    assert!(send(&laptop, "preCompact", json!({})).is_empty());
    assert!(
        only(tool("postToolUse", "Read", file), "additional_context").contains("git-fence status.")
    );
    let push = only(
        tool("preToolUse", "Shell", json!({"command": "git push -u origin a"})),
        "agent_message",
    );
    assert!(push.ends_with("git fence push --acquire origin a"), "{push}");
    for end in ["stop", "sessionEnd"] {
        assert!(send(&laptop, end, json!({})).is_empty());
        laptop.person("git fence board").omits("holds").ok();
    }
}
