//! Under a harness, a write to a file that has changed since the agent read it.

use fence_tests::json;

use super::harness::Harness;

#[test]
fn a_file_that_changed_since_this_agent_read_it_cannot_be_written() {
    let harness = Harness::start("claude-code");
    harness.team.a.file("plan.md", "one");
    harness.file("PostToolUse", "Read", "plan.md");
    assert_eq!(harness.file("PreToolUse", "Edit", "plan.md"), "");
    harness.team.a.file("plan.md", "two");
    let path = harness.team.a.clone.path.join("plan.md");
    harness.send(
        "PostToolUse",
        json!({"agent_id": "helper", "tool_name": "Read", "tool_input": {"file_path": path}}),
    );
    assert!(harness.file("PreToolUse", "Edit", "plan.md").starts_with("deny: FENCED"));
    assert!(harness.shell("PreToolUse", "echo one >plan.md").starts_with("deny: FENCED"));
    harness.file("PostToolUse", "Read", "plan.md");
    assert_eq!(harness.file("PreToolUse", "Write", "plan.md"), "");
}

#[test]
fn a_change_by_the_agents_own_command_is_never_fenced() {
    let harness = Harness::start("claude-code");
    let run = |command: &str, name: &str, content: &str| {
        assert_eq!(harness.shell("PreToolUse", command), "");
        harness.team.a.file(name, content);
        harness.shell("PostToolUse", command);
    };
    harness.team.a.file("main.rs", "fn  main(){}");
    harness.file("PostToolUse", "Read", "main.rs");
    run("cargo fmt", "main.rs", "fn main() {}");
    let said = harness.file("PreToolUse", "Edit", "main.rs");
    assert!(said.contains("Read it again") && !said.contains("FENCED"), "{said}");
    harness.file("PostToolUse", "Read", "main.rs");
    assert_eq!(harness.file("PreToolUse", "Edit", "main.rs"), "");

    let is_only_asked_to_read = |how: &str| {
        let said = harness.file("PreToolUse", "Edit", "src/a.rs");
        assert!(said.contains("Read it again") && !said.contains("FENCED"), "{how}: {said}");
    };
    let read_later = || {
        fence_tests::eventually("no earlier command could explain a change", || {
            harness.team.a.file("src/a.rs", "as read");
            harness.file("PostToolUse", "Read", "src/a.rs");
            harness.team.a.file("src/a.rs", "changed by another");
            harness.file("PreToolUse", "Edit", "src/a.rs").contains("FENCED").then_some(())
        });
        harness.team.a.file("src/a.rs", "as read");
    };
    for command in [
        "cp -r template/. src",
        "cp new/{a,b}.rs src/",
        "git diff --output=src/a.rs",
        "sed -n 'w src/a.rs' template",
    ] {
        read_later();
        run(command, "src/a.rs", command);
        is_only_asked_to_read(command);
    }
    read_later();
    harness
        .send("PreToolUse", json!({"tool_name": "mcp__editor__rename_symbol", "tool_input": {}}));
    harness.team.a.file("src/a.rs", "renamed");
    is_only_asked_to_read("another server's tool");

    run("./server >server.log &", "server.log", "one line");
    harness.team.a.file("server.log", "two lines");
    assert_eq!(harness.shell("PreToolUse", "echo mark >>server.log"), "");
    assert!(!harness.shell("PreToolUse", "rm server.log").contains("FENCED"));
    harness.team.a.file("server.log", "three lines");
    assert_eq!(harness.shell("PreToolUse", "rm server.log"), "");
}
