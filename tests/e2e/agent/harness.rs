//! Documented payloads, fed to the adapter. No harness is started.

use fence_tests::agent::Team;
use fence_tests::{Ran, Run, Value, json};

struct Harness {
    team: Team,
    name: &'static str,
}

impl Harness {
    /// A holds `db/migrations`, under the holder that the harness's shell commands get.
    fn start(name: &'static str) -> Self {
        let mut team = Team::connected();
        team.a.environment = vec![(
            if name == "codex" { "CODEX_THREAD_ID" } else { "CLAUDE_CODE_SESSION_ID" },
            "s1".into(),
        )];
        team.a.fence("acquire db/migrations").ok();
        Self { team, name }
    }

    fn raw(&self, input: &str) -> Ran {
        self.team.remote.sandbox.command("git-fence").args(["harness", self.name]).feed(input)
    }

    /// What the model is shown, after `deny: ` or `tell: `. Empty if the hook is silent.
    fn send(&self, event: &str, mut payload: Value) -> String {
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

    fn file(&self, event: &str, tool: &str, name: &str) -> String {
        self.send(event, json!({"tool_name": tool, "tool_input": {"file_path": self.team.a.clone.path.join(name)}}))
    }

    fn shell(&self, event: &str, command: &str) -> String {
        self.send(event, json!({"tool_name": "Bash", "tool_input": {"command": command}}))
    }

    fn state(&self) -> Option<String> {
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
        ("PermissionRequest", json!({"tool_name": "Bash"})),
        ("PreToolUse", json!({"tool_name": "AskUserQuestion"})),
    ];
    for ((wait, payload), resume) in
        waits.into_iter().zip(["PreToolUse", "PostToolUse", "PostToolUseFailure"])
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
        "echo x >README",
    ] {
        assert_eq!(harness.shell("PreToolUse", other), "", "{other}");
    }
    assert_eq!(harness.file("PreToolUse", "Edit", "src/main.rs"), "");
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
fn every_spelling_of_a_forced_push_is_denied_and_the_innocent_ones_are_not() {
    let harness = Harness::start("claude-code");
    harness.team.a.clone.sh("git config alias.pf 'push --force'; git config alias.up '!git fetch && git pf'; git config alias.p push");
    let forced = [
        "push -f",
        "push --force",
        "push -uf origin x",
        "push -4f",
        "push origin +x",
        "push --force-with-lease",
        "push --force-w",
        "push --mirr",
        "-c remote.origin.mirror=true push",
        "-c remote.origin.push=+HEAD:x push",
        "pf",
        "up",
        "p -f",
        "-c alias.x='push -f' x",
        "send-pack --force ../shop.git x",
        "push origin \"--for\"ce",
        "push >log 2>&1 --force",
    ];
    let innocent = [
        "push -ofence=34",
        "push -o fence=34 origin bug-fix",
        "push -o -f",
        "commit -m 'git push --force'",
        "push --follow-tags",
        "push --force-if-includes",
        "fetch --force",
        "fence push",
        "p",
        "log -- push -f",
    ];
    let wrappers = [
        "git {}",
        "git -C . {}",
        "/usr/bin/git {}",
        "env A=b git {}",
        "true && git {} | cat",
        "echo $(git {})",
    ];
    for (arguments, is_forced) in
        forced.map(|f| (f, true)).into_iter().chain(innocent.map(|i| (i, false)))
    {
        let nested = format!("bash -lc \"git {}\"", arguments.replace('"', "\\\""));
        for command in
            wrappers.iter().map(|wrapper| wrapper.replace("{}", arguments)).chain([nested])
        {
            let said = harness.shell("PreToolUse", &command);
            assert_eq!(
                said.starts_with("deny: ") && said.contains("git fence push"),
                is_forced,
                "{command}: {said}"
            );
        }
    }
    assert!(harness.shell("PreToolUse", "sh <<'END'\ngit push -f\nEND").starts_with("deny"));
    for text in [
        "echo git push --force",
        "cat <<'END'\ngit push -f\nEND",
        "# git push -f",
        "git push 'unclosed",
        &"$(".repeat(5000),
    ] {
        assert_eq!(harness.shell("PreToolUse", text), "", "{text}");
    }
}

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
fn a_refusal_that_a_raw_push_or_a_database_gave_sticks() {
    for error in [
        "remote: FENCED: your token 33 is stale: x",
        "ERROR:  FENCED: your token 33 is stale: db/migrations passed to token 34.",
    ] {
        let harness = Harness::start("claude-code");
        let failure = |error: &str| {
            harness.send(
                "PostToolUseFailure",
                json!({"tool_name": "Bash", "tool_input": {"command": "make"}, "error": error}),
            )
        };
        assert_eq!(failure("FENCED: your token 1 is stale: x passed to token 33 at noon"), "");
        assert!(failure(error).starts_with("tell: FENCED"));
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
    let cursor = json!({"hook_event_name": "PreToolUse", "session_id": "s", "cursor_version": "2", "tool_name": "Shell", "tool_input": {"command": "git push -f"}});
    assert!(harness.raw(&cursor.to_string()).json()["agent_message"].is_string());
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
