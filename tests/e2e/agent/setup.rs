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
            && claude.matches("git-fence harness claude-code").count() == 8,
        "{claude}"
    );
    assert_eq!(hooks.matches("git-fence harness codex").count(), 7);
    snapshot!(run("cat .mcp.json .codex/config.toml AGENTS.md").ok());
    assert_eq!(both("").matches("Nothing to change").count(), 2);
    both("--undo");
    assert_eq!(run("git status --short").ok(), "");

    sandbox.write("w/.mcp.json", "{ oops");
    run("git fence setup claude-code").refused("INVALID").says(".mcp.json");
    assert_eq!(sandbox.read("w/.claude/settings.json"), settings);
}
