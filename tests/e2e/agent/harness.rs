//! What a harness's events do to the grant, by documented payloads that are fed to the adapter.
//! `real_harnesses.rs` starts the harnesses themselves.

use fence_tests::agent::Team;
use fence_tests::{Ran, Run, Value, json};

pub struct Harness {
    pub team: Team,
    name: &'static str,
}

impl Harness {
    /// A holds `db/migrations`, under the holder that the harness's shell commands get.
    pub fn start(name: &'static str) -> Self {
        let harness = Self::around(Team::connected(), name);
        harness.team.a.fence("acquire db/migrations").ok();
        harness
    }

    /// A is the agent in the harness, and holds nothing yet.
    pub fn around(mut team: Team, name: &'static str) -> Self {
        team.a.environment = vec![(
            if name == "codex" { "CODEX_SESSION_ID" } else { "CLAUDE_CODE_SESSION_ID" },
            "s1".into(),
        )];
        Self { team, name }
    }

    fn raw(&self, input: &str) -> Ran {
        self.team.remote.sandbox.command("git-fence").args(["harness", self.name]).feed(input)
    }

    /// What the model is shown, after `deny: ` or `tell: `. Empty if the hook is silent.
    pub fn send(&self, event: &str, mut payload: Value) -> String {
        (payload["hook_event_name"], payload["session_id"]) = (event.into(), "s1".into());
        (payload["cwd"], payload["a_future_field"]) =
            (self.team.a.clone.path.to_str().into(), 1.into());
        let ran = self.raw(&payload.to_string());
        if ran.ok().is_empty() {
            return String::new();
        }
        let output = &ran.json()["hookSpecificOutput"];
        assert_eq!(output["hookEventName"], event);
        match output["permissionDecision"].as_str() {
            Some(decision) => {
                format!("{decision}: {}", output["permissionDecisionReason"].as_str().unwrap())
            }
            None => format!("tell: {}", output["additionalContext"].as_str().unwrap()),
        }
    }

    pub fn file(&self, event: &str, tool: &str, name: &str) -> String {
        self.send(event, json!({"tool_name": tool, "tool_input": {"file_path": self.team.a.clone.path.join(name)}}))
    }

    pub fn shell(&self, event: &str, command: &str) -> String {
        self.send(event, json!({"tool_name": "Bash", "tool_input": {"command": command}}))
    }

    pub fn state(&self) -> Option<String> {
        self.team.state_of(if self.name == "codex" { "codex-s1" } else { "claude-s1" })
    }

    fn lose_the_grant(&self) {
        assert_eq!(self.send("Stop", json!({})), "");
        self.team.b.fence("acquire db/migrations --wait 0s").ok();
    }
}

#[test]
fn waits_pause_the_grant_tools_resume_it_and_the_exit_releases_it() {
    let harness = Harness::start("claude-code");
    let waits = [
        ("Stop", json!({})),
        ("StopFailure", json!({})),
        ("Interrupt", json!({})),
        ("PermissionRequest", json!({"tool_name": "Bash"})),
        ("PreToolUse", json!({"tool_name": "AskUserQuestion"})),
    ];
    for ((wait, payload), resume) in waits
        .into_iter()
        .zip(["PreToolUse", "PostToolUse", "PostToolUseFailure"].into_iter().cycle())
    {
        assert_eq!(
            (harness.send(wait, payload), harness.state()),
            (String::new(), Some("lapsed".into()))
        );
        assert_eq!(
            (harness.shell(resume, "ls"), harness.state()),
            (String::new(), Some("live".into()))
        );
    }
    assert_eq!(
        (harness.send("SubagentStop", json!({})), harness.state()),
        (String::new(), Some("live".into()))
    );
    assert_eq!(
        (harness.send("SessionEnd", json!({"reason": "other"})), harness.state()),
        (String::new(), None)
    );
}

#[test]
fn a_lost_grant_is_told_once_and_denies_writes_to_it_but_no_reads() {
    let harness = Harness::start("claude-code");
    harness.lose_the_grant();
    assert!(
        harness
            .file("PreToolUse", "Read", "db/migrations/1.sql")
            .starts_with("tell: FENCED: your token 33")
    );
    assert!(
        harness.file("PreToolUse", "Write", "db/migrations/0043.sql").starts_with("deny: FENCED")
    );
    for write in [
        "git push origin HEAD",
        "echo x >db/migrations/2.sql",
        "cd db && rm -r migrations",
        "sed -i s/a/b/ db/migrations/1.sql",
        "perl -Mstrict -0777 -pi.bak -e s/a/b/ db/migrations/1.sql",
        "perl -e s/a/b/ -pi db/migrations/1.sql",
        "git mv db x",
        "(cd /tmp && ls); sh -c 'cd /'; touch db/migrations/3.sql",
    ] {
        assert!(harness.shell("PreToolUse", write).starts_with("deny: FENCED"), "{write}");
    }
    for other in [
        "cat db/migrations/1.sql",
        "cp db/migrations/1.sql /tmp",
        "git fence show db/migrations",
        "git fetch",
        "perl -Mstrict x.pl db/migrations/1.sql",
        "perl -Ilib x.pl -i db/migrations/1.sql",
        "sed -es/i/j/ -e p db/migrations/1.sql",
        "echo x >README",
    ] {
        assert_eq!(harness.shell("PreToolUse", other), "", "{other}");
    }
    assert_eq!(harness.file("PreToolUse", "Edit", "src/main.rs"), "");
    let tool = |name: &str, input: Value| {
        harness.send("PreToolUse", json!({"tool_name": name, "tool_input": input}))
    };
    assert!(
        tool("Monitor", json!({"command": "rm db/migrations/1.sql"})).starts_with("deny: FENCED")
    );
    let editor = |command: &str| {
        tool("str_replace_editor", json!({"command": command, "path": "db/migrations/1.sql"}))
    };
    assert!(editor("view").is_empty() && editor("str_replace").starts_with("deny: FENCED"));
    let input = json!({"file_path": harness.team.a.clone.path.join("db/migrations/4.sql")});
    let from_outside = json!({"hook_event_name": "PreToolUse", "session_id": "s1", "cwd": "/", "tool_name": "Write", "tool_input": input});
    harness.raw(&from_outside.to_string()).says("deny");
    harness.team.b.fence("release").ok();
    harness.team.a.fence("acquire db/migrations").ok();
    assert_eq!(harness.file("PreToolUse", "Write", "db/migrations/0043.sql"), "");
}

#[test]
fn after_compaction_the_live_status_overrides_the_summary() {
    let mut harness = Harness::start("claude-code");
    let resume = |harness: &Harness| harness.send("SessionStart", json!({"source": "compact"}));
    let mut said = vec![resume(&harness)];
    harness.team.issuer.process.kill();
    said.push(resume(&harness));
    harness.team.issuer.restart();
    harness.lose_the_grant();
    said.push(resume(&harness));
    let once = harness
        .team
        .a
        .command("harness summary")
        .feed("Goal: add a column.\n- I hold the lease on db/migrations (token 33).\n")
        .ok();
    said.push(harness.team.a.command("harness summary").feed(once).ok());
    snapshot!(said.join("\n\n"));
}

#[test]
fn a_refusal_that_a_raw_push_or_a_database_gave_sticks() {
    for error in [
        "remote: FENCED: your token 33 is stale: x",
        "ERROR:  FENCED: your token 33 is stale: db/migrations passed to token 34.",
    ] {
        let mut harness = Harness::start("claude-code");
        harness.team.issuer.process.kill();
        let failure = |error: &str| {
            harness.send(
                "PostToolUseFailure",
                json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "error": error}),
            )
        };
        assert_eq!(failure("FENCED: your token 1 is stale: x passed to token 33 at noon"), "");
        assert!(failure(error).starts_with("tell: FENCED"));
        harness.team.issuer.restart();
        harness.team.a.fence("push").refused("FENCED");
    }
}

#[test]
fn a_broken_adapter_or_an_absent_issuer_blocks_nothing_unrelated() {
    let mut harness = Harness::start("claude-code");
    for input in ["", "not json", "[]", r#"{"hook_event_name": "PreToolUse"}"#] {
        assert_eq!(harness.raw(input).code, Some(1), "exit code 2 would block");
    }
    assert_eq!(harness.team.a.fence("harness no-such --flag").code, Some(1));
    assert_eq!(harness.send("SomeFutureEvent", json!({})), "");
    harness.team.issuer.process.kill();
    assert_eq!(harness.send("UserPromptSubmit", json!({"prompt": "go on"})), "");
    assert_eq!(harness.file("PreToolUse", "Write", "README"), "");
    assert!(
        harness.file("PreToolUse", "Write", "db/migrations/1.sql").starts_with("deny: UNAVAILABLE")
    );
}

#[test]
fn codex_patches_are_judged_and_it_gets_context_only_where_it_takes_some() {
    let harness = Harness::start("codex");
    let patch = |name: &str| {
        let command =
            format!("*** Begin Patch\n*** Update File: {name}\n@@\n-a\n+b\n*** End Patch");
        harness.send(
            "PreToolUse",
            json!({"tool_name": "apply_patch", "tool_input": {"command": command}}),
        )
    };
    harness.team.a.file("plan.md", "one");
    harness.shell("PostToolUse", "sed -n 1,200p plan.md");
    harness.team.a.file("plan.md", "two");
    assert!(patch("plan.md").starts_with("deny: FENCED"));
    harness.shell("PostToolUse", "cat plan.md");
    harness.lose_the_grant();
    assert_eq!(patch("plan.md"), "");
    assert!(harness.shell("PostToolUse", "ls").starts_with("tell: FENCED"));
    assert!(patch("db/migrations/1.sql").starts_with("deny: FENCED"));
}

#[test]
fn a_home_made_harness_has_the_same_events() {
    let team = Team::connected();
    team.a.fence("acquire db").ok();
    let send = |event: Value| team.a.command("harness generic").feed(event.to_string()).json();
    assert_eq!(send(json!({"event": "wait"})), json!({"decision": "allow"}));
    team.b.fence("acquire db --wait 0s").ok();
    assert_eq!(send(json!({"event": "before_tool", "writes": ["db/1.sql"]}))["decision"], "deny");
    assert_eq!(
        send(json!({"event": "before_tool", "holder": "other", "writes": ["db/1.sql"]}))["decision"],
        "allow"
    );
}

#[test]
fn output_that_quotes_a_refusal_does_not_lose_the_grant() {
    let harness = Harness::start("codex");
    let line = "remote: FENCED: your token 33 is stale: x";
    let payload = |command: &str, field: &str, text: &str| json!({"tool_name": "Bash", "tool_input": {"command": command}, field: text});
    for (event, payload) in [
        ("PostToolUse", payload("cat old.log", "tool_response", line)),
        ("PostToolUse", payload("gh issue view 7", "tool_response", line)),
        ("PostToolUseFailure", payload("grep -h FENCED old.log gone.log", "error", line)),
        ("PostToolUseFailure", payload("cargo test", "error", line)),
        ("PostToolUseFailure", payload("cargo test", "error", &format!("  left: \"{line}\""))),
    ] {
        assert_eq!(harness.send(event, payload.clone()), "", "{payload}");
    }
    harness.team.a.fence("status").says("token 33, live").ok();
    let refused =
        harness.send("PostToolUse", payload("git push -o fence=33", "tool_response", line));
    assert!(refused.starts_with("tell: FENCED"), "{refused}");
}

#[test]
fn a_stated_timeout_keeps_the_lease_while_the_command_runs_and_no_longer() {
    let harness = Harness::start("claude-code");
    let minutes_left = || {
        harness.team.issuer.get("/v1/leases").ok()["leases"][0]["ttl_ms"]
            .as_u64()
            .unwrap()
            .div_ceil(60_000)
    };
    let by_the_tool = json!({"command": "make", "timeout": 570_000});
    for input in [by_the_tool, json!({"command": "timeout 570 make"})] {
        let tool = json!({"tool_name": "Bash", "tool_input": input});
        for end in ["PostToolUse", "PostToolUseFailure"] {
            harness.send("PreToolUse", tool.clone());
            harness.file("PostToolUse", "Read", "a-parallel-tool");
            harness.team.a.fence("renew").ok();
            assert_eq!(minutes_left(), 10);
            harness.send(end, tool.clone());
            assert_eq!(minutes_left(), 2);
        }
    }
    let in_the_background =
        json!({"command": "make", "timeout": 570_000, "run_in_background": true});
    harness.send("PreToolUse", json!({"tool_name": "Bash", "tool_input": in_the_background}));
    assert_eq!(minutes_left(), 2);
}

#[test]
fn the_end_of_a_turn_leaves_the_lease_to_a_running_command() {
    let harness = Harness::start("claude-code");
    let flag = harness.team.a.clone.path.join("running");
    let run = harness
        .team
        .a
        .command("run -- sh -c")
        .arg("touch running; while [ -e running ]; do sleep 0.02; done")
        .start();
    fence_tests::eventually("the command starts", || flag.exists().then_some(()));
    for event in ["Stop", "PermissionRequest", "SessionEnd"] {
        harness.send(event, json!({}));
        harness.team.b.fence("acquire db/migrations --wait 0s").refused("HELD");
    }
    std::fs::remove_file(flag).unwrap();
    run.finish().ok();
    harness.send("Stop", json!({}));
    assert_eq!(harness.state().as_deref(), Some("lapsed"));
}

#[test]
fn doctor_says_when_a_hook_last_fired() {
    let mut harness = Harness::start("claude-code");
    harness.team.a.fence("setup claude-code").ok();
    let by_a_person = harness.team.a.clone.command(&["fence", "doctor"]).run();
    by_a_person
        .says("WARNING harness claude-code is wired, but no hook has fired yet")
        .says("subfolder")
        .ok();
    harness.shell("PreToolUse", "git fence doctor");
    harness.team.a.fence("doctor").says("ok      harness claude-code: a hook last fired at 2").ok();
    harness.team.a.environment = vec![("CLAUDE_CODE_SESSION_ID", "started-in-a-subfolder".into())];
    harness.team.a.fence("doctor").fails("no hook has fired in this session");
}
