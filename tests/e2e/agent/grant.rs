//! An orchestrator acquires for its worker.

use fence_tests::agent::Team;
use fence_tests::issuer::wanting;
use fence_tests::{Run, json};

#[test]
fn a_worker_pushes_under_an_exported_grant() {
    let team = Team::connected();
    team.a.fence("grant export").refused("NO-LEASE");
    team.a.fence("acquire db/migrations").ok();
    let exported = team.a.fence("grant export");
    assert_eq!(exported.json()["push_options"][0], "fence=33");
    for _ in 0..2 {
        team.b
            .command("grant import")
            .feed(&exported.stdout)
            .says("token 33")
            .says("db/migrations on main")
            .ok();
    }
    team.b.commit_migration("1.sql", "one");
    team.b.fence("push").says("under token 33").ok();
    team.b.fence("acquire docs").says("token 34").ok();
    team.b.fence("release").ok();
    team.b.command("grant import").feed(&exported.stdout).refused("FENCED");
    team.b.fence("status").says("holds no grant").ok();
}

#[test]
fn the_issuers_own_answer_is_taken_and_a_wrong_one_is_named() {
    let team = Team::without_a_hook();
    let import = |input: &str| team.a.command("grant import").feed(input);
    let acquire = |name: &str, scope: &str| {
        team.issuer.post("acquire", &wanting("orchestrator", &[name], json!({"scope": scope}))).ok()
    };
    import(r#"{"token": "x", "proof": "a-secret"}"#).refused("INVALID").omits("a-secret");
    import(&acquire("x", "other").to_string()).refused("INVALID").says("it is for other");
    import(&format!("\u{feff}{:#}\r\n", acquire("x", "shop"))).ok();
    import(&acquire("y", "shop").to_string()).refused("INVALID").says("git fence release");
    team.a.fence("status").says("holds x with").ok();
}
