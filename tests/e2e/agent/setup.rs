use fence_tests::{Run, Sandbox};

#[test]
fn setup_merges_can_be_repeated_and_can_be_undone() {
    let sandbox = Sandbox::default();
    let settings = "{\n  \"model\": \"x\",\n  \"hooks\": {\n    \"Stop\": [\n      {\n        \"hooks\": []\n      }\n    ]\n  }\n}\n";
    sandbox.write("w/.claude/settings.json", settings);
    sandbox.write(
        "w/.codex/config.toml",
        "# mine\nmodel = \"x\"\n\n[mcp_servers.other]\ncommand = \"y\"\n",
    );
    sandbox.write("w/CLAUDE.md", "# Rules\r\n");
    let run = |script: &str| sandbox.shell(script).current_dir(sandbox.path("w")).run();
    let both = |flag: &str| {
        run(&format!("git fence setup claude-code {flag}; git fence setup codex {flag}")).ok()
    };
    run("git init -q; git add --all; git commit -qm start").ok();
    both("");
    let (hooks, claude) =
        (sandbox.read("w/.codex/hooks.json"), sandbox.read("w/.claude/settings.json"));
    assert!(
        claude.starts_with("{\n  \"model\": \"x\"")
            && claude.matches("git-fence harness claude-code").count() == 10,
        "{claude}"
    );
    assert_eq!(hooks.matches("git-fence harness codex").count(), 8);
    snapshot!(run("cat .mcp.json .codex/config.toml AGENTS.md").ok());
    assert_eq!(both("").matches("Nothing to change").count(), 2);
    both("--undo");
    assert_eq!(run("git status --short").ok(), "");

    sandbox.write("w/.mcp.json", "{ oops");
    run("git fence setup claude-code").refused("INVALID").says(".mcp.json");
    assert_eq!(sandbox.read("w/.claude/settings.json"), settings);
}

#[test]
fn every_harness_can_be_undone_alone_and_permissions_need_the_flag() {
    let sandbox = Sandbox::default();
    let run = |script: &str| sandbox.shell(&format!("cd w; {script}")).run();
    sandbox.shell("git init -q w").run().ok();
    let names = ["claude-code", "codex", "gemini", "opencode", "copilot", "cursor"];
    let everything =
        || run("find . -name .git -prune -o -type f -print | sort | xargs -r tail -vn +1").ok();
    for name in names {
        run(&format!("git fence setup {name}")).ok();
        run(&format!("git fence setup {name}")).says("Nothing to change");
    }
    let without = everything();
    assert!(!without.contains("allow") && !without.contains("approval_mode"), "{without}");
    for name in ["claude-code", "codex", "gemini"] {
        let said = run(&format!("git fence setup {name} --allow --json")).json();
        let rules = said["allowed"].to_string();
        assert!(rules.contains("push"), "{rules}");
        for other in
            ["fence run", "\\\"run", "fence db", "\\\"db", "grant", "write", "fence *", "fence:"]
        {
            assert!(!rules.contains(other), "{other} in {rules}");
        }
    }
    run("git fence setup codex --allow").says(r#"prefix_rule(pattern = ["git", "fence", "push"]"#);
    run("git fence setup codex --undo; git fence setup claude-code --undo; test -s AGENTS.md; test -s .mcp.json").ok();
    for name in names {
        run(&format!("git fence setup {name} --undo")).ok();
    }
    assert_eq!(everything(), "");
}

#[test]
fn geminis_settings_keep_their_comments_and_lose_the_list_that_is_deprecated() {
    let sandbox = Sandbox::default();
    let own = "{\n  // Mine\n  \"tools\": {\n    \"allowed\": [\"glob\"]\n  }\n}\n";
    sandbox.write(
        "w/.gemini/settings.json",
        own.replace("\"glob\"", "\"glob\", \"mcp_git-fence_push\""),
    );
    sandbox.shell("cd w; git init -q; git fence setup gemini --allow").run().ok();
    assert!(
        sandbox
            .read("w/.gemini/settings.json")
            .contains("// Mine\n  \"tools\": {\n    \"allowed\": [\"glob\"]")
    );
    assert!(sandbox.read(".gemini/policies/git-fence.toml").contains("toolName = \"push\""));
    sandbox.shell("cd w; git fence setup gemini --undo; test ! -e ../.gemini").run().ok();
    assert_eq!(sandbox.read("w/.gemini/settings.json"), own);
}
