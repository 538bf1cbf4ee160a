use fence_tests::sandbox::is_root;
use fence_tests::{Remote, Run};

#[test]
fn each_usual_failure_is_found_and_given_a_remedy() {
    let failures = [
        ("true", "No problem found"),
        ("chmod -x shop.git/hooks/pre-receive", "has lost its run bit"),
        ("rm shop.git/hooks/reference-transaction", "is missing"),
        ("printf '#!/bin/sh\n' >shop.git/hooks/pre-receive", "is not our hook"),
        ("git -C shop.git config core.hooksPath elsewhere", "elsewhere/pre-receive is missing"),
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
