//! Incidents through the API and `git fence timeline`. `page.rs` has them on the status page.

use fence_tests::agent::Team;
use fence_tests::issuer::wanting;
use fence_tests::{Issuer, Sandbox, Value, json};

fn tokens(issuer: &Issuer, query: &str) -> Vec<u64> {
    let page = issuer.get(&format!("/v1/incidents?{query}")).ok();
    page["incidents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|incident| incident["token"].as_u64().unwrap())
        .collect()
}

#[test]
fn the_api_and_the_timeline_tell_the_same_story_after_a_crash() {
    let mut team = Team::connected();
    team.a.fence("acquire db/migrations").ok();
    let commit = team.a.clone.commit("db/migrations/0042_a.sql");
    team.a_stalls();
    team.b.fence("acquire db/migrations").ok();
    team.a.fence("push").refused("FENCED");
    team.issuer.restart();

    let incident = team.issuer.get("/v1/incidents?token=33").ok()["incidents"][0].take();
    assert_eq!(
        (&incident["holder"], &incident["end"]["holder"]),
        (&json!("agent-a"), &json!("agent-b"))
    );
    assert_eq!(incident["refused"][0]["push"]["commits"][0]["new"], commit);
    assert!(incident["silence"]["length_ms"].as_u64() >= Some(100));
    let story: Vec<&str> =
        incident["story"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let steps = ["was granted", "ran out", "\"agent-b\" took over", "of silence", &commit[..12]];
    assert_eq!(story.len(), steps.len(), "{story:#?}");
    assert!(story.iter().zip(steps).all(|(sentence, step)| sentence.contains(step)), "{story:#?}");

    let timeline = team.b.fence("timeline db/migrations").ok();
    let told = format!(
        "Incident 33: {}.\n  {}\n",
        incident["title"].as_str().unwrap(),
        story.join("\n  ")
    );
    assert!(timeline.starts_with(&told), "{timeline}");
    assert_eq!(team.b.fence("timeline --json").json()["incidents"][0], incident);
    team.b.fence("timeline docs").omits("Incident").ok();
}

#[test]
fn incidents_are_found_by_holder_resource_token_and_scope() {
    let (issuers, _redis) = Issuer::on_each_store(&Sandbox::default(), &[]);
    for issuer in issuers {
        let lost = issuer.grant("Ann", &["db/migrations"]);
        issuer.lapse(&lost);
        let winner = issuer.grant("bob", &["db"]);
        issuer
            .post("check", &lost.with(json!({"writes": ["db/migrations"]})))
            .refused(410, "FENCED");
        let revoked =
            issuer.post("acquire", &wanting("cy", &["docs"], json!({"scope": "blog"}))).ok();
        let revoked = revoked["token"].as_u64().unwrap();
        issuer.post("revoke", &json!({"token": revoked, "reason": "stuck"})).ok();

        assert_eq!(tokens(&issuer, ""), [revoked, lost.token]);
        let by_winner = format!("q={}", winner.token);
        for query in ["q=ann", "q=BOB", "q=migr", &by_winner, "scope=shop", "refused=true"] {
            assert_eq!(tokens(&issuer, query), [lost.token], "{query}");
        }
        let first = issuer.get("/v1/incidents?limit=1&q=o").ok();
        assert!(first["incidents"][0]["title"].as_str().unwrap().contains("(\"stuck\")"));
        assert_eq!(tokens(&issuer, &format!("q=o&before={}", first["next"])), [lost.token]);
    }
}

#[test]
fn a_push_that_is_refused_after_its_check_passed_is_never_a_write() {
    for team in [Team::without_a_hook(), Team::connected()] {
        let (a, sandbox) = (&team.a, &team.remote.sandbox);
        a.fence("acquire db/migrations").ok();
        let commit = a.clone.commit("db/migrations/0042_a.sql");
        let veto = sandbox.script("shop.git/hooks/update", "exit 1");
        a.fence("push").fails("declined");
        a.fence("timeline").says("!! DENIED writing").says(&commit[..12]).omits(" writes ").ok();

        std::fs::remove_file(veto).unwrap();
        a.fence("push").ok();
        let timeline = a.fence("timeline").ok();
        assert_eq!(
            [" writes ", "!! DENIED"].map(|word| timeline.matches(word).count()),
            [1, 1],
            "{timeline}"
        );
    }
}
