use fence_tests::agent::Team;
use fence_tests::sandbox::tool;
use fence_tests::{Run, json, project_root};

#[test]
fn the_official_client_can_take_a_turn_and_is_refused_in_text() {
    let team = Team::connected();
    team.a.clone.sh("ln -s .. outside");
    let hook = json!({"hook_event_name": "PreToolUse", "session_id": "after-clear", "tool_name": "mcp__git-fence__acquire"});
    let file = |path: &str| json!(["write_file", {"path": path, "content": "SELECT 1;", "expect": "absent"}]);
    let from = |folder: &str| {
        let mut hook = hook.clone();
        (hook["cwd"], hook["tool_use_id"]) = (team.remote.sandbox.at(folder).into(), folder.into());
        json!(format!("echo '{hook}' | git-fence harness claude-code"))
    };
    let steps = [
        (json!(format!("echo '{hook}' | git-fence harness claude-code")), ""),
        (
            json!(["acquire", {"resources": ["db/migrations"]}]),
            "Granted db/migrations, refs/heads/feat/billing-schema in shop to \"claude-after-clear\"",
        ),
        (file("db/migrations/1.sql"), "sha256: 17db4fd3"),
        (json!(["read_file", {"path": "db/migrations/1.sql"}]), "sha256: 17db4fd3"),
        (json!("git add db; git commit -qm one"), ""),
        (json!(["push", {}]), "feat/billing-schema on origin is at"),
        (
            json!(["read_state", {"resource": "db/migrations"}]),
            "db/migrations on main: nothing\ndb/migrations on unmerged branches:\n",
        ),
        (json!(["status"]), "At "),
        (file("../x"), "error INVALID: path"),
        (file("outside/x"), "error INVALID: path"),
        (file("db/../.git/hooks/x"), "error INVALID: path"),
        (
            json!(["read_file", {"path": team.remote.sandbox.at(".gitconfig")}]),
            "error INVALID: path",
        ),
        (json!(["no_such_tool", {}]), "protocol error -32602"),
        (json!("git worktree add -q ../linked"), ""),
        (json!(["push", {"work_tree": team.remote.sandbox.at("linked")}]), "error NO-LEASE"),
        (json!(["push", {"work_tree": team.remote.sandbox.at("b")}]), "error INVALID: work_tree"),
        // Two subagents call at once, each from its own work tree.
        (from("linked"), ""),
        (from("a"), ""),
        (json!(["push", {}, {"claudecode/toolUseId": "linked"}]), "error NO-LEASE"),
        (json!(["acquire", {"resource": "typo"}]), "error INVALID: arguments"),
        (json!(format!("fence-issuer revoke 33 --issuer {}", team.issuer.url)), ""),
        (json!(["push", {}]), "error FENCED: your token 33"),
        (file("other"), "error FENCED: your token 33"),
        (json!(["release", {}]), "Released"),
    ];
    let mut client = team.remote.sandbox.command("node");
    client
        .arg(project_root().join("tests/e2e/agent/mcp-client.cjs"))
        .current_dir(&team.a.clone.path);
    client.env("NODE_PATH", tool("node/node_modules")).env("CLAUDE_CODE_SESSION_ID", "stale");
    let said = client.feed(json!(steps.each_ref().map(|(step, _)| step)).to_string()).json();
    assert_eq!(said[0], "acquire release status read_state push reviewed read_file write_file");
    for (index, (_, start)) in steps.iter().filter(|(step, _)| step.is_array()).enumerate() {
        assert!(
            said[index + 1].as_str().unwrap().starts_with(start),
            "{}, not {start}",
            said[index + 1]
        );
    }
    let incident = team.issuer.get("/v1/incidents?token=33").ok()["incidents"][0].take();
    assert_eq!(incident["refused_count"], 2, "the push and the write: {incident:#}");
}
