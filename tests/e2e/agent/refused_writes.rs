//! A holder that has been told FENCED is refused from memory. Each such write still reaches the
//! incident, once.

use fence_tests::agent::Team;
use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Run, Value, json};

use super::harness::Harness;

const BRANCH: &str = "refs/heads/feat/billing-schema";

fn incident(team: &Team) -> Value {
    team.issuer.get("/v1/incidents?token=33").ok()["incidents"][0].take()
}

fn fenced_checks(team: &Team) -> u64 {
    let metrics = team.issuer.get("/metrics").text;
    let count = metrics.lines().find_map(|line| line.split_once(r#"outcome="fenced"} "#));
    count.map_or(0, |(_, count)| count.parse().unwrap())
}

/// The write that `attempt` has added to the incident and to the metric.
#[track_caller]
fn one_more(team: &Team, what: &str, attempt: impl FnOnce()) -> Value {
    let counts = || [incident(team)["refused_count"].as_u64().unwrap(), fenced_checks(team)];
    let before = counts();
    attempt();
    assert_eq!(counts(), before.map(|count| count + 1), "{what}");
    incident(team)["refused"][before[0] as usize].take()
}

#[test]
fn each_command_that_would_write_counts_once_however_the_holder_learnt_of_its_loss() {
    for learns_by in [None, Some("status"), Some("renew"), Some("release")] {
        let team = Team::connected();
        team.a.fence("acquire db/migrations").ok();
        let commit = team.a.clone.commit("db/migrations/0042_a.sql");
        team.a_stalls();
        team.b.fence("acquire db/migrations").ok();
        learns_by.map(|words| team.a.fence(words));
        assert_eq!(incident(&team)["refused_count"], 0, "asking is no write");

        let refused = |words: &str| {
            let what = format!("{words} after {learns_by:?}");
            one_more(&team, &what, || {
                team.a.command(words).feed("").refused("FENCED");
            })
        };
        refused("run -- git push origin HEAD");
        for _ in 0..2 {
            assert_eq!(refused("push")["push"]["commits"][0]["new"], commit);
        }
        let file = refused("write db/migrations/new.sql --expect absent");
        assert_eq!(file["resources"], json!(["db/migrations/new.sql"]));
        assert_eq!(refused("db migrate")["resources"], json!(["db/migrations"]));
    }
}

#[test]
fn each_tool_that_a_hook_denies_counts_once() {
    let harness = Harness::start("claude-code");
    let team = &harness.team;
    let commit = team.a.clone.commit("db/migrations/0042_a.sql");
    team.issuer.post("revoke", &json!({"token": 33, "reason": "stuck"})).ok();
    let is_denied = |said: String| assert!(said.starts_with("deny: FENCED"), "{said}");
    let shell =
        |command: &str| one_more(team, command, || is_denied(harness.shell("PreToolUse", command)));

    for command in ["git push", "git push", "git push -u origin HEAD"] {
        let write = shell(command);
        assert_eq!(write["push"]["commits"], json!([{"ref": BRANCH, "new": commit}]), "{command}");
    }
    // What it would send has not been committed yet.
    let write = shell("git commit -am More && git push origin HEAD:other");
    assert_eq!(write["resources"], json!(["refs/heads/other"]));
    assert_eq!(write["push"]["commits"], json!([]));
    assert_eq!(incident(team)["story"].to_string().matches("a push by").count(), 4);

    let file = "db/migrations/0043_a.sql";
    let write = one_more(team, file, || is_denied(harness.file("PreToolUse", "Write", file)));
    assert_eq!(write["resources"], json!([file]));
    harness.file("PreToolUse", "Read", file);
    assert_eq!(incident(team)["refused_count"], 5, "a read is no write");
}

#[test]
fn a_write_is_not_shown_as_let_through_while_the_issuer_counts_the_grant_as_current() {
    let team = Team::without_a_hook();
    team.a.fence("acquire db/migrations").ok();
    team.a.commit_migration("0042_a.sql", "A");
    team.a.command("write db/migrations/0042_a.sql --expect absent").feed("").refused("FENCED");
    team.a.fence("push").refused("FENCED");
    assert_eq!(incident(&team)["refused_count"], 2);
    team.a.fence("timeline").omits(" writes db").omits(" writes refs").ok();
}

#[test]
fn on_a_laptop_a_plain_push_a_merge_and_a_first_write_each_count_once() {
    for has_a_remote in [true, false] {
        let laptop = Laptop::up(has_a_remote, SQL);
        let [a, b] = laptop.sessions();
        a.shell("put db/0042_a.sql").ok();
        laptop.stall("a");
        b.shell("put db/0043_b.sql").ok();
        let count = || {
            let timeline = laptop.person("git fence timeline --json").json();
            timeline["incidents"][0]["refused_count"].clone()
        };
        a.shell("git fence release").ok();
        let attempt = if has_a_remote { "git push origin HEAD".to_owned() } else { a.landing() };
        for attempts in 1..=2 {
            a.shell(&attempt).refused("FENCED");
            assert_eq!(count(), attempts, "{attempt}");
        }
        a.write("db/0044_a.sql").refused("FENCED");
        assert_eq!(count(), 3);
    }
}
