//! Fenced and Harmless, for pushes that stall or fail after our pre-receive hook has passed them.

use std::time::Instant;

use fence_common::limits::LANDING_WINDOW;
use fence_tests::gitaly::Gitlab;
use fence_tests::{Run, eventually};

use super::shop;

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_push_that_waited_for_rails_is_fenced_from_a_path_that_another_branch_took() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--guard-path", "db"]).ok();
    let b = gitlab.clone_as("agent-b", &project, "b");
    a.commit("db/a.sql");
    let stalled = gitlab.rails.stall(&mut a.push_command(13, &["HEAD:refs/heads/x"]));
    b.commit("db/b.sql");
    b.push(14, &["HEAD:refs/heads/y"]).ok();
    stalled.resume().refused("FENCED").says("db passed to token 14");
    assert_eq!(gitlab.tip(&project, "x"), None);
    assert_eq!(gitlab.node().marks(), ["db=14", "refs/heads/y=14"]);
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_push_that_waited_for_rails_is_refused_after_its_ref_moved_away_and_back() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&[]).ok();
    let b = gitlab.clone_as("agent-b", &project, "b");
    let start = a.git(&["rev-parse", "HEAD"]);
    a.push((), &["HEAD:refs/heads/x", "HEAD:refs/heads/y"]).ok();
    a.commit("late");
    let with_a_token = gitlab.rails.stall(&mut a.push_command(33, &["HEAD:x"]));
    let without = gitlab.rails.stall(&mut a.push_command((), &["HEAD:y"]));
    for branch in ["x", "y"] {
        b.write(34, branch).ok();
        b.push(34, &["--force", &format!("{start}:refs/heads/{branch}")]).ok();
    }
    with_a_token.resume().refused("FENCED");
    without.resume().refused("NO-LEASE");
    for branch in ["x", "y"] {
        assert_eq!(gitlab.tip(&project, branch).unwrap(), start);
    }
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn two_pushes_of_one_change_by_one_account_each_keep_their_own_token() {
    let gitlab = Gitlab::start();
    let (_, a) = shop(&gitlab);
    gitlab.node().install(&[]).ok();
    let higher = gitlab.rails.stall(&mut a.push_command(34, &["HEAD:refs/heads/x"]));
    let lower = gitlab.rails.stall(&mut a.push_command(33, &["HEAD:refs/heads/x"]));
    higher.resume().ok();
    lower.resume().refused("FENCED");
    assert_eq!(gitlab.node().marks(), ["refs/heads/x=34"]);
}

/// The admin's hook runs after ours only so that the test can hold a push there.
#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_higher_token_waits_for_a_lower_one_that_has_passed_the_update_hook() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--guard-path", "db"]).ok();
    let b = gitlab.clone_as("agent-b", &project, "b");
    let held = gitlab.sandbox.at("held");
    gitlab.node().hook(
        "update.d/zzz-hold",
        &format!(
            r#"[ "$1" = refs/heads/x ] || exit 0
               touch {held}; while [ -e {held} ]; do sleep 0.02; done"#
        ),
    );
    // The higher push waits in Rails, so that it is as close behind the lower as can be.
    b.commit("db/b.sql");
    let higher = gitlab.rails.stall(&mut b.push_command(14, &["HEAD:refs/heads/y"]));
    let lower_commit = a.commit("db/a.sql");
    let started = Instant::now();
    let lower = a.push_command(13, &["HEAD:refs/heads/x"]).start();
    eventually("the lower push is held", || gitlab.sandbox.path("held").exists().then_some(()));
    higher.resume().ok();
    // A slow machine can only make this longer.
    assert!(started.elapsed() >= LANDING_WINDOW, "the higher token did not wait");
    std::fs::remove_file(&held).unwrap();
    // This is what docs/gitlab.md lists as open: after so long a stall, the lower push lands.
    lower.finish().ok();
    assert_eq!(gitlab.tip(&project, "x"), Some(lower_commit));
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_push_that_fails_after_pre_receive_raises_no_mark() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    let node = gitlab.node();
    node.hook("pre-receive.d/zzz-scan", r#"! grep -q secret || { echo 'a secret'; exit 1; }"#);
    node.hook("update.d/policy", r#"[ "$1" != refs/heads/closed ] || { echo policy; exit 1; }"#);
    node.install(&[]).ok();
    let mut push = a.push_command(99, &["HEAD:refs/heads/x"]);
    gitlab.rails.fail(&mut push).fails("rejected");
    a.write(99, "secret").fails("a secret");
    a.write(99, "closed").fails("policy");
    assert_eq!(gitlab.tip(&project, "x"), None);
    assert_eq!(node.marks(), [""; 0]);

    // The failed push's token must not count for the same change when it comes with none.
    a.push((), &["main~2:refs/heads/x"]).ok();
    assert_eq!(node.marks(), [""; 0]);
    a.write(34, "x").ok();
    assert_eq!(node.marks(), ["refs/heads/x=34"]);
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_holder_can_amend_its_own_commit_after_a_push_that_failed() {
    let gitlab = Gitlab::start();
    let (_, a) = shop(&gitlab);
    let node = gitlab.node();
    node.hook("update.d/policy", r#"[ "$1" != refs/heads/y ] || { echo policy; exit 1; }"#);
    node.install(&["--guard-history"]).ok();
    let amend = |message: &str| {
        a.git(&["reset", "--quiet", "--hard", "origin/x"]);
        a.git(&["commit", "--quiet", "--amend", "--message", message]);
        a.push(34, &["--force", "HEAD:x"]).ok();
    };
    a.write(34, "x").ok();
    a.commit("more");
    gitlab.rails.fail(&mut a.push_command(34, &["HEAD:x"])).fails("rejected");
    amend("after Rails failed");

    // Here our update hook has passed x before the admin's refuses y, and with it the whole push.
    a.commit("more");
    a.push(34, &["--atomic", "HEAD:x", "HEAD:refs/heads/y"]).fails("policy");
    amend("after an atomic push failed");
}
