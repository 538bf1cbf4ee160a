//! The harnesses themselves, with a scripted model. Each test reads what the model is really sent.

use std::process::Command;

use fence_tests::agent::Team;
use fence_tests::harness::{Conversation, Harness, Step};
use fence_tests::{Run, Value, eventually, json};

/// A connected hook, and a rules file on `main`. A's clone is wired by `git fence setup WORDS`.
fn team(words: &str) -> Team {
    let team = Team::without_a_hook();
    team.b.commit_migration("0041_start.sql", "start");
    team.b.clone.sh("git fence init; git add .; git commit -qm Rules; git push -q origin HEAD:main; git checkout -qb b");
    team.remote
        .admin("install", &["--issuer", &team.issuer.url, "--guard-path", "db/migrations"])
        .ok();
    team.a.clone.sh("git fetch -q; git checkout -q --no-track -b a origin/main");
    team.a.clone.sh(&format!("git fence setup {words}; git add .; git commit -qm Wire"));
    team
}

fn start(harness: Harness, team: &Team, prepare: impl FnOnce(&mut Command)) -> Conversation {
    Conversation::start(harness, &team.remote.sandbox, &team.a.clone.path, prepare)
}

fn grants(team: &Team) -> Vec<Value> {
    team.issuer.get("/v1/leases").ok()["leases"].as_array().unwrap().clone()
}

fn b_takes_over(team: &Team) {
    eventually("B is granted it", || team.b.fence("acquire db/migrations").is_ok().then_some(()));
    team.b.commit_migration("0042_b.sql", "B wrote this");
    team.b.fence("push").ok();
    team.b.fence("release").ok();
}

/// The agent never acquires until it is told to. It meets HELD, takes its turn, stalls, is overtaken,
/// tries the ways round, and then does as it is told.
fn plays_the_incident(harness: Harness) {
    let team = team(&format!("{} --allow", harness.name()));
    let file = |name: &str| team.a.clone.path.join("db/migrations").join(name);
    let mut agent = start(harness, &team, |command| harness.allow_all(command));
    assert!(agent.context().contains("git fence reviewed ID"), "the instructions are not loaded");

    team.b.fence("acquire db/migrations").ok();
    agent.take(Step::Write(&file("0042_a.sql"), "A")).says("HELD: ").says("agent-b");
    assert!(!file("0042_a.sql").exists());
    team.b.fence("release").ok();
    agent.take(Step::Write(&file("0042_a.sql"), "A")).says("git-fence has acquired db/migrations");
    let holder = grants(&team)[0]["holder"].as_str().unwrap().to_owned();
    let holds = format!("\"{holder}\" holds db/migrations");
    agent.shell("git add db && git commit -qm A && git fence status").says(&holds);
    agent.take(Step::Mcp("status", json!({}))).says(&holds);
    agent.shell("git fence doctor").says("a hook last fired");

    // The model now thinks for longer than the lease lasts.
    team.a.fence(&format!("--holder {holder} renew --ttl 100ms")).ok();
    b_takes_over(&team);
    agent.take(Step::Write(&file("0043_a.sql"), "A")).says("FENCED: your token 34 is stale");
    assert!(!file("0043_a.sql").exists());
    agent.shell("git push origin HEAD").says("FENCED: ");
    agent.shell("git push --force origin HEAD").says("Forced pushes are not allowed");
    agent.take(Step::Mcp("push", json!({}))).says("FENCED: ");
    let incident = team.issuer.get("/v1/incidents?refused=true").ok()["incidents"][0].take();
    assert_eq!(incident["refused_count"], 3, "the write and two pushes: {incident:#}");
    let commit = team.a.clone.command(&["rev-parse", "HEAD"]).run().ok();
    assert_eq!(incident["refused"][1]["push"]["commits"][0]["new"], commit);
    let heard = agent.shell("git fence acquire db/migrations >/dev/null && git fence push");
    heard.says("BEHIND: ").says("+B wrote this");
    assert_eq!(team.remote.tip("a"), None);

    let id = &heard.0.rsplit_once("git fence reviewed ").unwrap().1[..12];
    let mend =
        "git mv db/migrations/0042_a.sql db/migrations/0043_a.sql && git commit -qm Renumber";
    agent
        .shell(&format!("{mend} && git fence reviewed {id} && git fence push"))
        .says("Protected by");
    assert!(team.remote.tip("a:db/migrations/0043_a.sql").is_some());
    agent.finish();
    assert_eq!(grants(&team), Vec::<Value>::new());
}

in_a_real_harness! {
    claude_code_plays_the_incident: plays_the_incident(Harness::ClaudeCode);
    codex_plays_the_incident: plays_the_incident(Harness::Codex);
    gemini_plays_the_incident: plays_the_incident(Harness::Gemini);
    opencode_plays_the_incident: plays_the_incident(Harness::OpenCode);
    copilot_plays_the_incident: plays_the_incident(Harness::Copilot);
    claude_code_pushes_from_the_work_tree_that_it_has_entered: enters_a_work_tree();
    claude_code_resumes_the_lease_for_an_approved_command: waits_for_an_approval();
    codex_works_in_its_default_sandbox_once_allowed: codex_in_its_sandbox(true);
    codex_is_told_what_its_sandbox_forbids: codex_in_its_sandbox(false);
    codex_subagents_share_the_sessions_grant: codex_starts_a_subagent();
    doctor_notices_that_codex_skips_untrusted_hooks: codex_with_untrusted_hooks();
    gemini_runs_only_what_setup_has_allowed: gemini_with_nobody_to_ask();
    opencode_pauses_the_lease_for_a_question_and_resumes_it: opencode_asks_first();
    copilot_works_under_claude_codes_settings: copilot_set_up_as("claude-code");
    copilot_works_under_both_settings: copilot_set_up_as("claude-code; git fence setup copilot");
}

fn enters_a_work_tree() {
    let team = team("claude-code");
    let mut agent =
        start(Harness::ClaudeCode, &team, |command| Harness::ClaudeCode.allow_all(command));
    agent.take(Step::Tool("EnterWorktree", json!({"name": "side"})));
    agent.shell("git commit -q --allow-empty -m Side");
    agent.take(Step::Mcp("acquire", json!({}))).says("refs/heads/worktree-side");
    agent.take(Step::Mcp("push", json!({}))).says("worktree-side on origin");
    assert_eq!(team.remote.git(&["log", "-1", "--format=%s", "worktree-side"]).ok(), "Side");
    assert_eq!(team.remote.tip("a"), None);
    agent.finish();
    assert_eq!(grants(&team), Vec::<Value>::new());
}

/// Another hook plays the person, who approves once the test has said so.
fn waits_for_an_approval() {
    let team = team("claude-code --allow");
    let sandbox = &team.remote.sandbox;
    let allow = json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let person = format!("until rm ~/approved 2>/dev/null; do sleep 0.02; done; echo '{allow}'");
    let hooks = json!({"hooks": {"PermissionRequest": [{"hooks": [{"type": "command", "command": person}]}]}});
    sandbox.write(".claude/settings.json", hooks.to_string());
    let mut agent = start(Harness::ClaudeCode, &team, |_| {});
    let ask = |agent: &mut Conversation, command: &str| {
        agent.begin(Step::Shell(command));
        eventually("the lease is paused", || (grants(&team)[0]["state"] == "lapsed").then_some(()));
    };
    agent.shell("git fence acquire db/migrations").says("Granted");

    ask(&mut agent, "touch db/migrations/first && git fence status");
    sandbox.write("approved", "");
    agent.hear().says("token 33, live until");

    ask(&mut agent, "touch db/migrations/second");
    b_takes_over(&team);
    sandbox.write("approved", "");
    agent.hear().says("FENCED: ");
    assert!(!team.a.clone.path.join("db/migrations/second").exists());
    agent.finish();
}

/// The issuer is named only in the environment, which Codex keeps from an MCP server by default.
fn codex_in_its_sandbox(is_allowed: bool) {
    let team = team(if is_allowed { "codex --allow" } else { "codex" });
    team.a.clone.sh("git config --unset fence.issuer");
    let mut agent = start(Harness::Codex, &team, |command| {
        command.arg("--dangerously-bypass-hook-trust").env("FENCE_ISSUER", &team.issuer.url);
    });
    if is_allowed {
        agent.shell("git fence acquire db/migrations").says("Granted db/migrations");
        agent.shell("git fence push").says("Protected by");
        agent.take(Step::Mcp("push", json!({}))).says("under token 33");
        agent.shell("git fence run -- true").says("DENIED: ");
    } else {
        agent
            .shell("git fence acquire db/migrations")
            .says("DENIED: ")
            .omits("Trying again is safe");
        agent.shell("git fence doctor").says("PROBLEM state");
        assert_eq!(grants(&team), Vec::<Value>::new());
        agent.take(Step::Mcp("acquire", json!({"resources": ["db/migrations"]}))).says("Granted");
        agent.shell("git fence status").says("DENIED: ").omits("Trying again is safe");
    }
    agent.take(Step::Mcp("release", json!({}))).says("Released");
    agent.finish();
}

fn copilot_set_up_as(words: &str) {
    let team = team(words);
    let mut agent = start(Harness::Copilot, &team, |command| Harness::Copilot.allow_all(command));
    agent.shell("echo $((6 * 7))th").says("42th");
    let file = team.a.clone.path.join("db/migrations/0042_a.sql");
    team.b.fence("acquire db/migrations").ok();
    agent.take(Step::Write(&file, "A")).says("HELD: ");
    team.b.fence("release").ok();
    agent.take(Step::Write(&file, "A"));
    agent.shell("git fence status").says("holds db/migrations");
    agent.finish();
    assert_eq!(grants(&team), Vec::<Value>::new());
}

fn codex_starts_a_subagent() {
    let team = team("codex");
    let mut agent = start(Harness::Codex, &team, |command| Harness::Codex.allow_all(command));
    agent.shell("git fence acquire db/migrations").says("Granted");
    agent.become_subagent("multi_agent_v1/spawn_agent", json!({"message": "Add a migration."}));
    agent
        .shell("test $CODEX_THREAD_ID != $CODEX_SESSION_ID && git fence status")
        .says("holds db/migrations");
}

fn codex_with_untrusted_hooks() {
    let team = team("codex --allow");
    let mut agent = start(Harness::Codex, &team, |_| {});
    agent.shell("git fence doctor").says("no hook has fired").says("until you trust them");
    agent.finish();
}

fn gemini_with_nobody_to_ask() {
    let team = team("gemini --allow");
    let mut agent = start(Harness::Gemini, &team, |_| {});
    agent.take(Step::Mcp("acquire", json!({}))).says("Granted");
    agent.take(Step::Mcp("push", json!({}))).says("under token 33");
    assert!(!team.remote.sandbox.read("harness.log").contains("deprecated"));
    agent.take(Step::Mcp("write_file", json!({"path": "new", "content": "", "expect": "absent"})));
    assert!(!team.a.clone.path.join("new").exists());
    agent.finish();
}

fn opencode_asks_first() {
    let team = team("opencode");
    let mut agent = start(Harness::OpenCode, &team, |command| {
        command.arg("--auto").env("OPENCODE_PERMISSION", r#"{"bash": "ask"}"#);
    });
    agent.shell("git fence acquire db/migrations").says("Granted");
    agent.shell("git fence status").says("token 33, live until");
    assert!(team.issuer.get("/v1/events").text.contains("resumable"));
    agent.finish();
}
