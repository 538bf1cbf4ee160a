use std::fs;
use std::os::unix::fs::MetadataExt;

use fence_tests::{Clone, Remote, Run, Sandbox, project_root};

fn listing(sandbox: &Sandbox, folder: &str) -> String {
    sandbox.shell(&format!("find {folder} -type f -exec cksum {{}} + -o -print | sort")).run().ok()
}

#[test]
fn one_command_fences_a_repository_and_leaves_nothing_else_behind() {
    let remote = Remote::plain(&[]);
    let install =
        |more: &[&str]| remote.sandbox.installer(&["--bare", "shop.git"]).args(more).run();
    let (before, objects) =
        (listing(&remote.sandbox, "."), listing(&remote.sandbox, "shop.git/objects shop.git/refs"));
    let dry = install(&["--guard-ref", "agents/*", "--dry-run"]);
    assert_eq!(listing(&remote.sandbox, "."), before);
    let first = install(&["--guard-ref", "agents/*"]);
    assert_eq!(
        (listing(&remote.sandbox, "shop.git/objects shop.git/refs"), remote.marks()),
        (objects, vec![])
    );
    let installed = listing(&remote.sandbox, ".");
    install(&[]).ok();
    assert_eq!(listing(&remote.sandbox, "."), installed);

    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.write((), "agents/a").refused("NO-LEASE");
    let uninstall = install(&["--uninstall"]);
    a.write(33, "x").ok();
    install(&[]).ok();
    a.write(33, "x").refused("FENCED");
    let shown = [dry, first, uninstall].map(|ran| {
        ran.to_string().lines().filter(|l| !l.contains("prefix/bin")).collect::<Vec<_>>().join("\n")
    });
    snapshot!(shown.join("\n\n"));
}

#[test]
fn earlier_hooks_keep_running_under_their_own_name_and_come_back() {
    let remote = Remote::plain(&[]);
    remote.hook(
        "dispatch",
        r#"for hook in "$(dirname "$0")/$(basename "$0").d"/*; do "$hook" "$@"; done"#,
    );
    std::os::unix::fs::symlink("dispatch", remote.path.join("hooks/pre-receive")).unwrap();
    remote.hook("reference-transaction", r#"cat >>"$HOME/transactions""#);
    let before = listing(&remote.sandbox, "shop.git/hooks*");
    remote.admin("install", &[]).says("keep").ok();
    remote.admin("install", &[]).omits("keep").ok();
    remote.hook(
        "pre-receive.d/added-later",
        r#"read -r _ _ ref; echo "saw $ref with $GIT_PUSH_OPTION_0""#,
    );
    remote.clone_as("a").write(34, "x").says("saw refs/heads/x with fence=34").ok();
    assert!(remote.sandbox.read("transactions").contains("refs/heads/x"));
    fs::remove_dir_all(remote.path.join("hooks/pre-receive.d")).unwrap();
    remote.admin("install", &["--uninstall"]).ok();
    assert_eq!(listing(&remote.sandbox, "shop.git/hooks*"), before);
}

#[test]
fn a_shared_hooks_path_fences_only_the_repositories_that_asked() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    sandbox.shell("git config --global core.hooksPath '~/all hooks'; git clone -q --bare shop.git blog.git").run().ok();
    remote.admin("install", &["--guard-ref", "x"]).ok();
    assert!(!remote.path.join("hooks/pre-receive").exists());
    let (shop, blog) = (remote.clone_as("a"), Clone::of(sandbox, &sandbox.at("blog.git"), "b"));
    shop.write((), "x").refused("NO-LEASE");
    blog.write((), "x").ok();
    sandbox.shell("fence-hook install --bare blog.git --guard-ref x").run().ok();
    remote.admin("install", &["--uninstall"]).ok();
    shop.write((), "x").ok();
    blog.write((), "x").refused("NO-LEASE");
    sandbox.shell("fence-hook install --bare blog.git --uninstall").run().ok();
    assert_eq!(listing(sandbox, "'all hooks'"), "all hooks");
}

#[test]
fn a_relative_hooks_path_a_work_tree_and_a_prefix_with_spaces_all_work() {
    let sandbox = Sandbox::default();
    sandbox.shell("git init -q site; git -C site config core.hooksPath my-hooks; git -C site commit -q --allow-empty -m x").run().ok();
    sandbox
        .installer(&["--prefix", "it's my $prefix", "--bare", "site"])
        .run()
        .says("scope         site")
        .ok();
    sandbox.shell("git -C site commit -q --allow-empty -m local; mv site moved").run().ok();
    let a = Clone::of(&sandbox, &sandbox.at("moved"), "a");
    a.write(34, "x").ok();
    a.write(33, "x").refused("FENCED");
}

#[test]
fn an_upgrade_swaps_the_program_and_never_writes_over_it() {
    let remote = Remote::plain(&[]);
    let path = remote.sandbox.script("prefix/bin/fence-hook", "echo old");
    let old = fs::File::open(&path).unwrap();
    remote
        .sandbox
        .installer(&["--bare", "shop.git", "--guard-ref", "[x"])
        .run()
        .fails("is not a glob");
    assert_eq!(path.metadata().unwrap().ino(), old.metadata().unwrap().ino());
    remote.sandbox.installer(&["--bare", "shop.git"]).run().ok();
    assert!(std::io::read_to_string(old).unwrap().contains("echo old"));
    remote.sandbox.installer(&["--uninstall"]).run().ok();
    assert_eq!(listing(&remote.sandbox, "prefix/bin"), "prefix/bin");
}

#[test]
fn root_installs_for_the_account_that_owns_the_repository() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    sandbox.give_away("shop.git");
    sandbox.installer(&["--bare", "shop.git"]).run().ok();
    let push = |token: u64, refspec: &str| {
        let mut git = sandbox.unprivileged("git");
        git.args([
            "--git-dir=shop.git",
            "push",
            &format!("-ofence={token}"),
            &sandbox.at("shop.git"),
            refspec,
        ])
        .run()
    };
    push(34, "main:refs/heads/x").ok();
    remote.admin("reset", &["x", "--to", "20"]).ok();
    push(19, ":x").refused("FENCED");
    push(21, ":x").ok();
    assert_eq!(sandbox.shell("find shop.git -printf '%U\n' | sort -u | wc -l").run().ok(), "1");
}

#[test]
fn an_install_that_git_would_not_run_fails_and_is_undone() {
    let remote = Remote::plain(&[]);
    let script = "mount -t tmpfs -o noexec none shop.git/hooks; ! fence-hook install --bare shop.git; ls -A shop.git/hooks | wc -l";
    let ran = remote.sandbox.private_shell(script).run();
    assert!(ran.says("mounted noexec").says("NOT working").omits("Proved").ok().ends_with("\n0"));
}

#[test]
fn mistakes_are_named_before_anything_changes() {
    let remote = Remote::plain(&[]);
    let before = listing(&remote.sandbox, ".");
    let cases: [&[&str]; 8] = [
        &["--bare", "nowhere"],
        &["--bare", "."],
        &["--bare", "shop.git", "--marks", "none"],
        &["--bare", "shop.git", "--issuer", "localhost:7878"],
        &["--bare", "shop.git", "--issuer", "http://127.0.0.1:1", "--issuer-key-file", "none.key"],
        &["--guard-ref", "main"],
        &["--demo", "--bare", "shop.git"],
        &["--prefix"],
    ];
    snapshot!(
        cases.map(|arguments| remote.sandbox.installer(arguments).run().to_string()).join("\n\n")
    );
    assert_eq!(listing(&remote.sandbox, "."), before);
}

#[test]
fn the_demo_shows_the_loss_then_the_fence_and_notices_a_wrong_outcome() {
    fence_tests::need("postgres");
    let sandbox = Sandbox::default();
    let of_a_container =
        ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "FENCE_HOLDER", "FENCE_SCOPE", "PGDATABASE"];
    let mut demo = sandbox.installer(&["--demo"]);
    snapshot!(demo.envs(of_a_container.map(|name| (name, "robot"))).run().ok());
    sandbox.script("no-fence/fence-hook", "exit 0");
    let script =
        format!("PATH=$PWD/no-fence:$PATH sh {}", project_root().join("demo/run.sh").display());
    sandbox.shell(&script).run().fails("A's stale push landed");
}

#[test]
fn a_hook_that_is_a_link_to_pre_receive_is_not_silently_replaced() {
    let remote = Remote::plain(&[]);
    remote.hook("pre-receive", r#"[ "$(basename "$0")" != update ] || { echo policy; exit 1; }"#);
    std::os::unix::fs::symlink("pre-receive", remote.path.join("hooks/update")).unwrap();
    remote.admin("install", &[]).fails("update is a link to");
    remote.clone_as("a").write((), "x").fails("policy");
}

#[test]
fn a_repository_that_borrows_anothers_hooks_neither_suffers_nor_unfences_it() {
    let remote = Remote::fenced(&["--guard-ref", "x"]);
    let sandbox = &remote.sandbox;
    sandbox.shell("git clone -q --bare shop.git blog.git; git -C blog.git config core.hooksPath $PWD/shop.git/hooks").run().ok();
    Clone::of(sandbox, &sandbox.at("blog.git"), "b").write((), "x").ok();
    sandbox
        .shell("fence-hook install --bare blog.git; fence-hook install --bare blog.git --uninstall")
        .run()
        .ok();
    remote.clone_as("a").write((), "x").refused("NO-LEASE");
}

#[test]
fn installing_again_does_not_paper_over_a_lost_state_folder() {
    let remote = Remote::fenced(&[]);
    fs::remove_dir_all(remote.path.join("fence")).unwrap();
    remote.admin("install", &[]).refused("UNAVAILABLE").says("have vanished");
    remote.admin("install", &["--uninstall"]).ok();
    remote.admin("install", &[]).ok();
}

#[test]
fn a_shared_repository_needs_a_program_that_all_can_reach() {
    let remote = Remote::plain(&["--shared=group"]);
    remote.sandbox.shell("mkdir -m 700 prefix").run().ok();
    remote
        .sandbox
        .installer(&["--bare", "shop.git"])
        .run()
        .fails("keeps them from running the hook");
    remote.clone_as("a").write((), "x").ok();
}

#[test]
fn a_key_that_the_servers_account_cannot_read_is_never_put_in_use() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    sandbox.give_away("shop.git");
    sandbox.installer(&["--bare", "shop.git"]).run().ok();
    let before = sandbox.read("shop.git/fence/settings.toml");
    sandbox.shell("echo fence_secret >hook.key; chmod 0 hook.key").run().ok();
    let options = ["--issuer", "http://127.0.0.1:1", "--issuer-key-file", "hook.key"];
    remote.admin("install", &options).refused("INVALID").says("cannot read").says("hook.key");
    let key = sandbox.at("hook.key");
    sandbox
        .write("edited", format!("{before}issuer = '{}'\nissuer-key-file = '{key}'\n", options[1]));
    remote.admin("check-settings", &["edited", "--apply"]).refused("INVALID").says("cannot read");
    assert_eq!(sandbox.read("shop.git/fence/settings.toml"), before);
}

/// Only `uname` is macOS's here. `tests/check-macos` sees that the programs compile for it.
#[test]
fn on_macos_it_installs_the_agents_side_and_the_issuer() {
    let sandbox = Sandbox::default();
    sandbox.script("mac/uname", "echo Darwin");
    let install = |arguments: &[&str]| {
        sandbox
            .installer(arguments)
            .env("PATH", format!("{}:/usr/bin:/bin", sandbox.at("mac")))
            .run()
    };
    install(&["--bare", "shop.git"]).fails("need Linux");
    install(&[]).ok();
    assert_eq!(sandbox.shell("ls prefix/bin").run().ok(), "fence-issuer\ngit-fence");
    install(&["--uninstall"]).ok();
    assert_eq!(sandbox.shell("ls prefix/bin").run().ok(), "");
}

#[test]
fn git_settings_that_only_this_shell_has_do_not_decide_where_the_hook_goes() {
    let remote = Remote::plain(&[]);
    let exported = remote.sandbox.write("exported", "[core]\nhooksPath = elsewhere\n");
    let mut install = remote.sandbox.installer(&["--bare", "shop.git"]);
    let ran = install.env("GIT_CONFIG_GLOBAL", exported).run();
    ran.fails("this shell exports (GIT_CONFIG_GLOBAL").omits("done:");
    remote.sandbox.shell(ran.stderr.rsplit(": ").next().unwrap()).run().ok();
    install.run().says("Proved").ok();
    remote.clone_as("a").write(34, "x").says("passes").ok();
}

#[test]
fn every_rule_is_an_option_of_the_installer_and_in_its_usage() {
    let remote = Remote::plain(&[]);
    let rules =
        "--guard-numbers db --guard-serial versions --idle-after 3d --repo-rules --agent-merges";
    let mut install = remote.sandbox.installer(&["--bare", "shop.git"]);
    let ran = install.args(rules.split(' ')).run();
    for row in ["numbers db", "serial  versions", "after    3d", "rules    on", "merges  on"] {
        ran.says(row).ok();
    }
    let a = remote.clone_as("a");
    a.commit("db/1_a.sql");
    a.commit("db/01_b.sql");
    a.push((), &["main"]).refused("BEHIND");

    let usage = remote.sandbox.installer(&["--help"]).run();
    let help = remote.admin("install", &["--help"]).ok();
    let options = help.split_whitespace().filter(|word| word.starts_with("--"));
    for option in options.filter(|option| !["--help", "--program"].contains(option)) {
        usage.says(option.trim_end_matches([':', '.', ',']));
    }
}
