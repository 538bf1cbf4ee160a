//! `up`, `down` and `doctor`.

use fence_tests::laptop::{Laptop, SQL};
use fence_tests::sandbox::programs;
use fence_tests::{Run, json};

const ALL: &str = "git fence up claude-code codex gemini opencode copilot cursor";

/// Every name and every byte, but for what git itself keeps.
fn everything(laptop: &Laptop) -> String {
    let list = r#"find . \( -name objects -o -name logs -o -name refs -o -name index -o -name shop.git \) -prune -o -print | sort |
        while read -r name; do echo "$name"; [ ! -f "$name" ] || cksum <"$name"; done; git -C shop for-each-ref"#;
    laptop.shell("", list).run().ok()
}

fn with_settings_of_its_own() -> Laptop {
    let laptop = Laptop::new(true, &format!("{SQL}; git worktree add -q ../a"));
    for (file, text) in [
        (
            ".claude/settings.json",
            "\u{feff}{\r\n\t\"env\": {\"A\": \"b\"},\r\n\t\"hooks\": {\"Stop\": []}\r\n}",
        ),
        (
            ".codex/config.toml",
            "# Mine\r\nmodel = 'x'\r\n[shell_environment_policy]\r\nset = { GIT_CONFIG_PARAMETERS = \"'a.b'='c'\" }\r\n",
        ),
        ("dotfiles/gemini.json", "// Mine\n{\n    \"theme\": \"dark\" /* always */\n}\n"),
        (".cursor/hooks.json", "{\"version\":1}"),
    ] {
        laptop.sandbox.write(file, text);
    }
    laptop.person("mkdir ~/.gemini; ln -s ../dotfiles/gemini.json ~/.gemini/settings.json").ok();
    laptop
}

#[test]
fn it_finds_the_harness_says_what_it_has_done_and_can_be_repeated() {
    let laptop = Laptop::new(true, SQL);
    laptop.use_the_newest_git();
    // A temporary folder has a name just like that program's.
    snapshot!(laptop.person("git fence up").ok().replace("/fence-issuer", "/[fence-issuer]"));
    let before = everything(&laptop);
    laptop.person("git fence up").says("Nothing to change").says("Protected:").ok();
    assert_eq!(everything(&laptop), before);
    assert_eq!(
        laptop.person("git status --short; git config fence.issuer").ok(),
        "?? .git-fence.toml\nlocal"
    );
}

#[test]
fn down_gives_back_every_byte() {
    let laptop = with_settings_of_its_own();
    let before = everything(&laptop);
    laptop.shell("a", &format!("{ALL}; {ALL}")).run().ok();
    assert!(laptop.sandbox.read("dotfiles/gemini.json").contains("/* always */"));
    assert!(laptop.sandbox.read(".codex/config.toml").contains("'a.b'='c' 'include.path'="));
    laptop.person("git fence down").ok();
    assert_eq!((everything(&laptop), laptop.issuer()), (before, None));
    laptop.person("git fence down").says("Nothing to take out").ok();
}

#[test]
fn down_keeps_what_the_user_has_changed_since() {
    let laptop = with_settings_of_its_own();
    let edit = r#"sed -i --follow-symlinks 's/dark/light/; s/Mine/Ours/' ~/.gemini/settings.json ~/.codex/config.toml"#;
    laptop
        .person(&format!("{ALL}; {edit}; git add .; git commit -qm Rules; git fence down"))
        .says(".git-fence.toml stays")
        .ok();
    assert_eq!(
        laptop.sandbox.read(".gemini/settings.json"),
        "// Ours\n{\n    \"theme\": \"light\" /* always */\n}\n"
    );
    let codex = laptop.sandbox.read(".codex/config.toml");
    assert!(
        codex.starts_with("# Ours\r\n") && codex.contains("'a.b'='c'") && !codex.contains("fence"),
        "{codex}"
    );
}

#[test]
fn down_clears_every_work_tree_and_leaves_other_clones_wired() {
    let laptop = Laptop::up(true, SQL);
    laptop.shell("", "git clone -q shop.git other; cd other; git fence up").run().ok();
    let a = laptop.session("a", "a");
    a.write("db/0042_a.sql").says("has acquired").ok();
    laptop.person("git fence down").says("stay wired for other clones").ok();
    assert_eq!(laptop.person("find .git -name '*fence*' ! -path '.git/refs/*' ! -path '.git/logs/*'; git for-each-ref refs/fence").ok(), "");
    assert_eq!(a.write("db/0043_a.sql").ok(), "");
    a.shell("git push origin HEAD").omits("fence::").ok();
    laptop.session("other", "o").write("db/0042_o.sql").says("has acquired").ok();
    laptop
        .shell("other", "git fence down; test ! -e ~/.claude")
        .run()
        .says("so that tokens go on rising")
        .ok();
}

#[test]
fn in_a_clone_that_is_not_enrolled_the_hooks_do_nothing_and_start_nothing() {
    let laptop = Laptop::up(true, SQL);
    laptop
        .person("git add .; git commit -qm Rules; git push -q; git clone -q ../shop.git ../other")
        .ok();
    laptop.kill_the_issuer();
    laptop.person("git config --global trace2.normalTarget ~/started").ok();
    let session = laptop.session("other", "o");
    let force = json!({"tool_name": "Bash", "tool_input": {"command": "git push -f"}});
    assert_eq!(
        (session.write("db/0042.sql").ok(), session.event("PreToolUse", force)),
        (String::new(), Ok(String::new()))
    );
    assert!(
        !laptop.sandbox.path("started").exists()
            && !laptop.sandbox.path("other/.git/fence-agent").exists()
    );
    session.shell("git push -f origin HEAD:x").omits("fence::").ok();
    assert_eq!(laptop.issuer(), None);
}

#[test]
fn with_setup_too_no_event_counts_twice() {
    let laptop = Laptop::up(true, SQL);
    laptop.shell("a", "git fence setup claude-code").run().ok();
    let [a, b] = laptop.sessions();
    let count = |text: &str, wanted: &str| text.matches(wanted).count();
    assert_eq!(count(&a.write("db/0042_a.sql").ok(), "has acquired"), 1);
    for _ in 0..2 {
        assert_eq!(
            count(
                &a.event("SessionStart", json!({"source": "compact"})).unwrap(),
                "git-fence status."
            ),
            1
        );
    }
    a.end_turn();
    b.write("db/0043_b.sql").refused("BEHIND");
}

#[test]
fn what_goes_wrong_is_named_and_leaves_nothing_half_wired() {
    let laptop = with_settings_of_its_own();
    let fails = |script: &str, cause: &str| {
        let before = everything(&laptop);
        laptop.person(script).refused("INVALID").says(cause).says("Nothing was changed");
        assert_eq!(everything(&laptop), before);
    };
    for (file, text) in [
        (".cursor/hooks.json", "{ oops"),
        (".codex/config.toml", "= oops"),
        (".claude/settings.json", "// Not here\n{}"),
    ] {
        let good = laptop.sandbox.read(file);
        laptop.sandbox.write(file, text);
        fails(ALL, file);
        laptop.sandbox.write(file, good);
    }
    laptop.person(&format!("mkdir ~/alone; cp {}/git-fence ~/alone", programs().display())).ok();
    fails("PATH=~/bin:/usr/bin:/bin ~/alone/git-fence up", "fence-issuer is missing");

    let on_a_disk = |mount: &str, cause: &str| {
        let before = everything(&laptop);
        let mut shell = laptop.sandbox.private_shell(&format!("{mount}; cd shop; {ALL}"));
        shell
            .env("PATH", laptop.path_variable())
            .run()
            .refused("INVALID")
            .says(cause)
            .says("Nothing was changed");
        assert_eq!(everything(&laptop), before);
    };
    laptop.sandbox.write(".local/share/mine", "");
    on_a_disk("mount -t tmpfs -o ro none .local/share", "Read-only file system");
    on_a_disk("mount -t tmpfs -o size=64k none .local/share", "No space left on device");
    // This is the last to be written, so all the others must be taken back.
    on_a_disk("mount --bind -o ro .cursor .cursor", ".cursor/hooks.json");
}

#[test]
fn down_names_settings_that_it_cannot_read_and_can_be_run_again() {
    let laptop = Laptop::up(false, SQL);
    let wired = laptop.sandbox.read(".claude/settings.json");
    laptop.sandbox.write(".claude/settings.json", "{ oops");
    laptop.person("git fence down").fails(".claude/settings.json");
    assert_eq!(laptop.sandbox.read(".claude/settings.json"), "{ oops");
    laptop.sandbox.write(".claude/settings.json", wired);
    laptop.shell("", "git fence down; test ! -e .claude; test ! -e .local").run().ok();
}

#[test]
fn hooks_outlive_the_installed_program_and_a_person_never_needs_either() {
    let laptop = Laptop::new(true, SQL);
    let install =
        format!("mkdir ~/cache; cp {0}/git-fence {0}/fence-issuer ~/cache", programs().display());
    laptop.use_the_newest_git();
    laptop.person(&format!("{install}; ~/cache/git-fence up; rm -r ~/cache")).ok();
    laptop.kill_the_issuer();
    let agent = laptop.session("shop", "a");
    let bare = |script: &str| {
        agent
            .command(script)
            .env("PATH", format!("{}:/usr/bin:/bin", laptop.sandbox.at("bin")))
            .run()
    };
    bare("cd db; git fence acquire .").says("Granted db ").ok();
    bare("put one; git push").says("To fence::").ok();

    std::fs::remove_dir_all(laptop.home("bin")).unwrap();
    bare("put two; git push").fails("A person must run `git fence up` again");
    laptop.person("put three; git push -q; git fence doctor").fails("has gone, so no hook runs");
    laptop.person("git fence up; git fence doctor").ok();
}

#[test]
fn doctor_fails_where_an_agent_would_run_unprotected() {
    let laptop = Laptop::new(true, SQL);
    let doctor = |folder: &str| laptop.shell(folder, "git fence doctor").run();
    laptop.person("git fence init; git config fence.issuer local; git fence setup claude-code; git worktree add -q ../a").ok();
    doctor("shop").ok();
    doctor("a").fails("PROBLEM harness claude-code has no hooks in this work tree. Run `git fence up claude-code`");
    laptop.person("git fence up claude-code").ok();
    doctor("a").ok();
    for (damage, finding) in [
        ("echo {} >~/.claude/settings.json", "lacks our part of"),
        ("rm .git/fence-agent/*agents.gitconfig", "may not be judged"),
        ("mkdir ~/.codex", "codex has no hooks"),
    ] {
        laptop.person(damage).ok();
        doctor("a").fails(finding);
        laptop.person("git fence up; git fence doctor").ok();
    }
    laptop.sandbox.write("a/.claude/settings.local.json", r#"{"disableAllHooks": true}"#);
    doctor("a").fails("has disableAllHooks");
    laptop
        .shell("a", "git fence up claude-code; rm -r .claude")
        .run()
        .says("has disableAllHooks")
        .says("New sessions of codex,")
        .ok();
    laptop
        .shell("a", "CLAUDE_CODE_SESSION_ID=older git fence doctor")
        .run()
        .fails("no hook has fired");
    laptop.session("a", "a").shell("git fence doctor").ok();
}

#[test]
fn a_clone_may_move_and_its_path_may_be_odd() {
    let laptop = Laptop::new(true, SQL);
    let odd = "it's [a] \"shop\" *";
    laptop.person("git fence up").ok();
    std::fs::rename(laptop.sandbox.path("shop"), laptop.sandbox.path(odd)).unwrap();
    laptop.session(odd, "a").shell("put file; git push").says("To fence::").ok();
}

#[test]
fn work_trees_of_a_bare_clone_are_served() {
    let laptop = Laptop::new(true, SQL);
    let make = "git clone -q --bare shop.git bare; cd bare; git worktree add -q ../a; cd ../a; git fence up; git worktree add -q ../b";
    laptop.shell("", make).run().ok();
    let [a, b] = laptop.sessions();
    a.write("db/0042_a.sql").says("has acquired").ok();
    b.write("db/0042_b.sql").refused("HELD");
    a.shell("git add db; git commit -qm A; git push origin a").says("To fence::").ok();
}
