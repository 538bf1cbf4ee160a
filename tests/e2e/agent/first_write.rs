//! In a harness, the first write to a path in the rules file acquires it.

use fence_tests::agent::Team;
use fence_tests::{Run, json};

use super::harness::Harness;
use super::reviewed::team;

const NEW: &str = "db/migrations/0042_a.sql";

fn start() -> Harness {
    Harness::around(team(), "claude-code")
}

fn b_pushes(team: &Team) {
    team.b.fence("acquire db/migrations --wait 0s").ok();
    team.b.commit_migration("0042_b.sql", "B");
    team.b.fence("push").ok();
    team.b.fence("release").ok();
}

#[test]
fn an_agent_that_never_acquires_takes_its_turn_and_meets_no_refusal() {
    let harness = start();
    assert_eq!(
        (harness.file("PreToolUse", "Write", "README"), harness.state()),
        (String::new(), None)
    );
    assert_eq!((harness.file("PreToolUse", "Read", NEW), harness.state()), (String::new(), None));
    let said = harness.file("PreToolUse", "Write", NEW);
    assert!(said.starts_with("tell: git-fence has acquired db/migrations"), "{said}");
    assert!(said.contains("next free number in db/migrations is 0042"), "{said}");
    harness.team.b.fence("acquire db/migrations --wait 0s").refused("HELD");
    assert_eq!(harness.file("PreToolUse", "Edit", NEW), "");
    harness.team.a.commit_migration("0042_a.sql", "A");
    harness.team.a.fence("push").ok();
}

#[test]
fn any_kind_of_write_is_held_while_another_has_the_path() {
    let harness = start();
    harness.team.b.fence("acquire db/migrations").ok();
    assert!(harness.file("PreToolUse", "Write", NEW).starts_with("deny: HELD"));
    for command in [
        "cd db/migrations && echo x >1.sql",
        "cp /tmp/x.sql db/migrations/",
        "cp -t db/migrations x.sql",
        "rm -r db",
    ] {
        let said = harness.shell("PreToolUse", command);
        assert!(said.starts_with("deny: HELD") && said.contains("agent-b"), "{command}: {said}");
    }
    assert_eq!(harness.shell("PreToolUse", "cp x.sql db; cat db/migrations/*"), "");
    assert_eq!(harness.shell("PreToolUse", "rsync -an new/ db/migrations"), "");
    harness.team.b.fence("release").ok();
    assert!(harness.file("PreToolUse", "Write", NEW).starts_with("tell: "));
}

#[test]
fn one_write_is_denied_with_the_changes_that_the_work_tree_lacks() {
    let harness = start();
    b_pushes(&harness.team);
    let said = harness.file("PreToolUse", "Write", NEW);
    assert!(said.starts_with("deny: BEHIND") && said.contains("0042_b.sql"), "{said}");
    assert!(said.contains("is 0043"), "{said}");
    assert_eq!(harness.file("PreToolUse", "Write", "db/migrations/0043_a.sql"), "");
    harness.team.a.commit_migration("0043_a.sql", "A");
    harness.team.a.fence("push").ok();
}

#[test]
fn earlier_work_that_missed_a_change_must_still_be_reviewed() {
    let harness = start();
    harness.team.a.commit_migration("0042_a.sql", "made by a generator");
    b_pushes(&harness.team);
    assert!(harness.file("PreToolUse", "Edit", NEW).contains("git fence reviewed "));
    harness.team.a.fence("push").refused("BEHIND");
}

#[test]
fn after_fenced_nothing_acquires_by_itself() {
    let harness = start();
    harness.file("PreToolUse", "Write", NEW);
    harness.send("Stop", json!({}));
    b_pushes(&harness.team);
    for _ in 0..2 {
        assert!(harness.file("PreToolUse", "Write", NEW).starts_with("deny: FENCED"));
    }
    assert_eq!(harness.state(), None);
}

#[test]
fn the_rules_are_those_of_the_default_branch_as_last_fetched() {
    let harness = start();
    let lock_file = "web/package-lock.json";
    harness.team.a.file(".git-fence.toml", "version = 1\n");
    assert_eq!(harness.file("PreToolUse", "Write", lock_file), "");
    harness.team.b.file(".git-fence.toml", "version = 1\nguard-path = ['**/package-lock.json']\n");
    harness.team.b.clone.sh("git commit -qam Rules; git push -q origin HEAD:main");
    harness.team.a.clone.sh("git fetch -q");
    assert!(
        harness.file("PreToolUse", "Write", lock_file).contains("acquired web/package-lock.json")
    );
    harness.team.a.file("app/package-lock.json", "{}");
    harness.team.a.clone.sh("git add app");
    let said = harness.shell("PreToolUse", "rm -rf app");
    assert!(said.contains("acquired app/package-lock.json"), "{said}");
}

#[test]
fn an_event_starts_no_git_once_it_has_the_rules() {
    let harness = start();
    harness.file("PreToolUse", "Write", "README");
    let sandbox = &harness.team.remote.sandbox;
    let trace = format!("git config --global trace2.normalTarget {}", sandbox.at("started"));
    harness.team.a.clone.sh(&trace);
    harness.file("PreToolUse", "Write", "src/main.rs");
    harness.shell("PreToolUse", "cargo test >log && git status");
    assert!(!sandbox.path("started").exists());
    harness.file("PreToolUse", "Write", NEW);
    assert!(sandbox.path("started").exists());
}

#[test]
fn a_clone_with_no_issuer_stays_usable_and_an_absent_issuer_denies() {
    let mut harness = start();
    harness.team.issuer.process.kill();
    assert!(harness.file("PreToolUse", "Write", NEW).starts_with("deny: UNAVAILABLE"));
    harness.team.a.clone.sh("git config --unset fence.issuer");
    assert!(
        harness.file("PreToolUse", "Write", NEW).starts_with("tell: git-fence could not acquire")
    );
}

#[test]
fn a_path_that_a_run_took_stays_held_once_the_agent_writes_there() {
    let harness = start();
    let flag = harness.team.a.clone.path.join("running");
    let script = "touch running; while [ -e running ]; do sleep 0.02; done";
    let run = harness.team.a.command("run db/migrations -- sh -c").arg(script).start();
    fence_tests::eventually("the command starts", || flag.exists().then_some(()));
    assert_eq!(harness.file("PreToolUse", "Write", NEW), "");
    std::fs::remove_file(flag).unwrap();
    run.finish().ok();
    harness.team.a.commit_migration("0042_a.sql", "A");
    harness.team.a.fence("push").ok();
}

#[test]
fn a_push_with_no_grant_is_told_all_that_it_needs_at_once() {
    let team = team();
    team.a.commit_migration("0042_a.sql", "A");
    team.a.fence("push").refused("NO-LEASE").says("`git fence acquire refs/heads/a db/migrations`");
}
