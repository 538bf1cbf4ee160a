use fence_tests::redis::Redis;
use fence_tests::sandbox::{is_root, tool};
use fence_tests::{Issuer, Remote, Run};

/// The command that ends the remedy of the first problem.
fn first_command(remote: &Remote) -> String {
    let report = remote.admin("doctor", &["--json"]).json();
    let remedy = report["problems"][0]["remedy"].as_str().unwrap_or_else(|| panic!("{report}"));
    remedy.split_once("un: ").unwrap().1.to_owned()
}

#[test]
fn each_usual_failure_is_found_and_given_a_remedy() {
    let failures = [
        ("true", "No problem found"),
        ("chmod -x shop.git/hooks/pre-receive", "has lost its run bit"),
        ("rm shop.git/hooks/reference-transaction", "is missing"),
        ("printf '#!/bin/sh\n' >shop.git/hooks/pre-receive", "is not our hook"),
        ("git -C shop.git config core.hooksPath elsewhere", "elsewhere/pre-receive is missing"),
        ("git -C shop.git config core.hooksPath /dev/null", "config core.hooksPath hooks"),
        ("git -C shop.git config receive.advertisePushOptions false", "they are off"),
        ("mount --bind -o noexec shop.git/hooks shop.git/hooks", "mounted noexec"),
        ("rm prefix/bin/fence-hook", "which cannot be run"),
        ("rm -r shop.git/fence/marks", "has vanished"),
        ("echo 'wran = true' >>shop.git/fence/settings.toml", "unknown field `wran`"),
        ("mount --bind -o ro shop.git/fence/marks shop.git/fence/marks", "Read-only file system"),
    ];
    for (damage, finding) in failures {
        let remote = Remote::plain(&[]);
        remote.sandbox.installer(&["--bare", "shop.git"]).run().ok();
        let doctor = remote
            .sandbox
            .private_shell(&format!("{damage}; fence-hook doctor --bare shop.git"))
            .run();
        assert_eq!(doctor.says(finding).is_ok(), damage == "true", "{doctor}");
    }
}

#[test]
fn a_hook_that_an_editor_has_saved_is_found_and_the_installer_mends_it() {
    let remote = Remote::fenced(&[]);
    for edit in [r"s/$/\r/", r"1s/^/\xef\xbb\xbf/"] {
        remote.sandbox.shell(&format!("sed -i '{edit}' shop.git/hooks/pre-receive")).run().ok();
        remote.admin("doctor", &[]).fails("other line endings or a BOM");
        remote.admin("install", &[]).says("Proved").ok();
    }
}

#[test]
fn a_state_folder_that_the_server_cannot_write_to_is_found() {
    let remote = Remote::plain(&[]);
    remote.sandbox.give_away("shop.git");
    remote.sandbox.installer(&["--bare", "shop.git"]).run().ok();
    let damage = if is_root() {
        "chown -R 0:0 shop.git/fence/marks"
    } else {
        "chmod u-w shop.git/fence/marks"
    };
    remote.sandbox.shell(damage).run().ok();
    let report = remote.admin("doctor", &["--json"]).json();
    remote.sandbox.shell("chmod u+w shop.git/fence/marks").run().ok();
    assert_eq!(report["ok"], false);
    assert!(
        report["problems"][0]["remedy"].as_str().unwrap().starts_with("Run: chown -R"),
        "{report}"
    );
    assert!(
        report["problems"][1]["problem"].as_str().unwrap().contains("Permission denied"),
        "{report}"
    );
}

#[test]
fn a_shared_repository_whose_own_folder_is_closed_to_the_group_gets_marks_that_are_not() {
    let remote = Remote::plain(&["--shared=group"]);
    let sandbox = &remote.sandbox;
    // Root owns it, and the group of the unprivileged account shares it.
    let group = sandbox.unprivileged("id").arg("-g").run().ok();
    sandbox.shell(&format!("chgrp -R {group} shop.git; chmod 2755 shop.git")).run().ok();
    sandbox.shell("git config --global safe.directory '*'").run().ok();
    sandbox.installer(&["--bare", "shop.git"]).run().ok();
    let push = |token: &str| {
        let mut git = sandbox.unprivileged("git");
        git.args(["--git-dir=shop.git", "push", "-o", token, "shop.git"]);
        git.arg(format!("main:refs/heads/{token}")).run()
    };
    push("fence=34").ok();

    sandbox.shell("chmod -R g-w shop.git/fence").run().ok();
    if is_root() {
        push("fence=35").refused("UNAVAILABLE");
    }
    remote.admin("doctor", &[]).fails("the group that shares the repository");
    remote.admin("install", &[]).fails("cannot write to").omits("Proved");
    sandbox.shell(&first_command(&remote)).run().ok();
    push("fence=36").ok();

    sandbox.shell("echo fence_secret >hook.key; chmod 600 hook.key").run().ok();
    let options = ["--issuer", "http://127.0.0.1:1", "--issuer-key-file", "hook.key"];
    remote.admin("install", &options).refused("INVALID").says("cannot read");
    sandbox.shell("git config --global core.hooksPath hooks").run().ok();
    remote.admin("doctor", &[]).fails("one user's own git settings");
}

#[test]
fn a_mark_that_no_issuer_will_reach_is_found_and_its_remedy_works() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(1 << 52, "it's").ok();
    remote.admin("doctor", &[]).fails("4503599627370496");
    remote.sandbox.shell(&first_command(&remote).replace("--to N", "--to 33")).run().ok();
    remote.admin("doctor", &[]).ok();
    a.write(34, "it's").ok();
}

#[test]
fn a_run_is_no_stale_write_to_the_issuer() {
    let remote = Remote::plain(&[]);
    let redis = Redis::start(&remote.sandbox, "");
    let on_redis = ["--redis", &format!("redis://127.0.0.1:{}", redis.port)];
    for issuer in [Issuer::fresh(), Issuer::start(&remote.sandbox, &on_redis)] {
        remote
            .admin("install", &["--issuer", &issuer.url, "--marks", "none"])
            .omits("warning")
            .ok();
        remote.admin("doctor", &[]).says("nothing is guarded").ok();
        let events = issuer.get("/v1/events").ok().to_string();
        assert!(!events.contains("check"), "{events}");
        let metrics = issuer.get("/metrics").text;
        let mut stale = metrics.lines().filter(|line| line.contains(r#"outcome="fenced""#));
        assert!(stale.all(|line| line.ends_with(" 0")), "{metrics}");
    }
}

#[test]
fn a_configured_hook_whose_refusal_would_not_stop_ours_is_found() {
    let remote = Remote::fenced(&[]);
    remote.git(&["config", "hook.policy.event", "reference-transaction"]).ok();
    remote.git(&["config", "hook.policy.command", "true"]).ok();
    let path = format!("{}:{}", tool("git/bin").display(), std::env::var("PATH").unwrap());
    let mut doctor = remote.sandbox.command(fence_tests::program("fence-hook"));
    doctor.env("PATH", path).args(["doctor", "--bare", "shop.git"]);
    doctor.run().fails("hook.policy.event: git runs our");
}

#[test]
fn a_url_proves_only_the_installation_that_answers() {
    let (ours, other) = (Remote::fenced(&["--warn"]), Remote::fenced(&[]));
    let doctor = |remote: &Remote| ours.admin("doctor", &["--url", remote.path.to_str().unwrap()]);
    doctor(&ours).says("Proved: the hook runs, but it is set to refuse nothing").ok();
    doctor(&other).fails("by another installation").omits("Proved");
    doctor(&Remote::plain(&[])).fails("does not support push options");
}
