//! One holder's commands are safe beside each other, and when one of them is killed.

use fence_tests::agent::Team;
use fence_tests::process::Signal;
use fence_tests::{Run, Running, eventually, json};

use super::harness::Harness;

fn grants(team: &Team) -> usize {
    team.issuer.get("/v1/leases").ok()["leases"].as_array().unwrap().len()
}

#[test]
fn acquires_at_once_make_one_grant_that_release_frees() {
    let team = Team::without_a_hook();
    for _ in 0..3 {
        let all = ["w", "x", "y", "z"]
            .map(|name| team.a.command(&format!("acquire {name} --no-branch")).start());
        for acquire in all {
            acquire.finish().ok();
        }
        assert_eq!(
            team.a.fence("status --json").json()["grant"]["resources"],
            json!(["w", "x", "y", "z"])
        );
        team.a.fence("release").ok();
        assert_eq!(grants(&team), 0);
    }
}

#[test]
fn hooks_and_pushes_during_widenings_and_a_release_never_read_fenced() {
    let harness = Harness::start("claude-code");
    let a = &harness.team.a;
    for round in 0..6 {
        a.clone.commit("file");
        let mut acquire = a.command(&format!("acquire more-{round}")).start();
        let push = a.command("push").start();
        while !acquire.has_exited() {
            assert_eq!(harness.file("PreToolUse", "Write", "db/migrations/1.sql"), "");
        }
        acquire.finish().ok();
        push.finish().ok();
    }
    let mut release = a.command("release").start();
    while !release.has_exited() {
        assert_eq!(harness.shell("PreToolUse", "ls"), "");
    }
    a.fence("status").says("holds no grant").ok();
}

/// Kills `git fence WORDS` after the issuer has carried out its request, and before it has read the
/// answer. `event` is the kind that the request adds to the issuer's timeline.
fn kill_before_the_answer(team: &Team, words: &str, event: &str) {
    let count =
        || team.issuer.get("/v1/events").text.matches(&format!(r#""kind":"{event}""#)).count();
    let before = count();
    let mut command = team.remote.sandbox.command("strace");
    command.args([
        "-qqo",
        "/dev/null",
        "-e",
        "trace=recvfrom",
        "-e",
        "inject=recvfrom:signal=STOP:error=EINTR",
    ]);
    command.args([
        "sh",
        "-c",
        &format!("echo $$ >../pid; exec git-fence --holder agent-a {words}"),
    ]);
    let running: Running = command.current_dir(&team.a.clone.path).start();
    eventually("the issuer carries it out", || (count() > before).then_some(()));
    fence_tests::process::signal(
        team.remote.sandbox.read("pid").trim().parse().unwrap(),
        Signal::KILL,
    );
    assert!(!running.finish().is_ok());
}

#[test]
fn a_killed_first_acquire_can_be_released_or_repeated() {
    let team = Team::without_a_hook();
    for next in ["release", "run x --wait 0s -- true"] {
        kill_before_the_answer(&team, "acquire x", "grant");
        assert_eq!(grants(&team), 1);
        team.a.fence(next).ok();
        assert_eq!(grants(&team), 0);
    }
}

#[test]
fn a_killed_widening_or_release_is_no_takeover() {
    let team = Team::without_a_hook();
    team.a.fence("acquire x").ok();
    kill_before_the_answer(&team, "acquire y", "grant");
    team.a.fence("status").says("holds refs/heads/feat/billing-schema, x with token 34").ok();
    team.a.clone.commit("file");
    team.a.fence("push").ok();

    kill_before_the_answer(&team, "release", "release");
    team.a.fence("status").omits("FENCED");
    team.a.fence("run x -- true").ok();
}

#[test]
fn of_two_runs_the_last_gives_back_what_both_took() {
    let team = Team::without_a_hook();
    let flag = |name: &str| team.a.clone.path.join(name);
    let runs = ["x", "y"].map(|name| {
        let script = format!("touch {name}.on; while [ -e {name}.on ]; do sleep 0.02; done");
        let run = team.a.command(&format!("run {name} -- sh -c")).arg(script).start();
        eventually("the command starts", || flag(&format!("{name}.on")).exists().then_some(()));
        (name, run)
    });
    for (name, run) in runs {
        team.b.fence("acquire y --no-branch --wait 0s").refused("HELD");
        std::fs::remove_file(flag(&format!("{name}.on"))).unwrap();
        run.finish().ok();
    }
    assert_eq!(grants(&team), 0);
}

#[test]
fn an_acquire_that_could_not_be_saved_is_not_asked_for() {
    let team = Team::without_a_hook();
    let script = "cd a; mount --bind -o ro .git .git; git fence acquire x || git fence doctor";
    let ran = team.remote.sandbox.private_shell(script).run();
    ran.says("DENIED: cannot keep a grant").says("PROBLEM state").omits("Trying again is safe");
    assert_eq!(grants(&team), 0);
}
