//! Incidents through the API and `git fence timeline`. `page.rs` has them on the status page.

use fence_tests::agent::Team;
use fence_tests::issuer::wanting;
use fence_tests::{Issuer, Remote, Run, Sandbox, Value, eventually, json};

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
fn the_timeline_gives_a_silence_the_length_that_its_incident_does() {
    let Team { issuer, a, .. } = &Team::without_a_hook();
    let lost = issuer.grant("ann", &["db"]);
    issuer.lapse(&lost);
    issuer.check(&lost).ok();
    issuer.grant("bob", &["db"]);
    issuer.post("renew", &lost.with(json!({}))).refused(410, "FENCED");
    a.fence("timeline").ok();
    issuer.check(&lost).refused(410, "FENCED");
    let timeline = a.fence("timeline --json").json();
    let silence = &timeline["incidents"][0]["silence"];
    assert_eq!(
        timeline["silences"],
        json!([{"token": 33, "from_ms": silence["from_ms"], "to_ms": silence["back_at_ms"]}])
    );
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
        assert_eq!(tokens(&issuer, "q=stuck"), [revoked]);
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

#[test]
fn a_plain_push_that_stalls_after_its_check_and_is_then_fenced_is_never_a_write() {
    let Team { remote, issuer, a, b } = &Team::connected();
    let stall = r#"[ "$1" = refs/heads/a ] || exit 0; touch ../stalled; until [ -e ../go ]; do sleep 0.05; done"#;
    remote.sandbox.script("shop.git/hooks/update", stall);
    let stale = issuer.grant("agent-a", &["db/migrations", "refs/heads/a"]);
    let commit = a.clone.commit("db/migrations/0042_a.sql");
    let push = a.clone.push_command(&stale, &["HEAD:refs/heads/a"]).start();
    eventually("the push stalls", || remote.sandbox.path("stalled").exists().then_some(()));
    issuer.lapse(&stale);
    b.clone.commit("db/migrations/0042_b.sql");
    b.clone
        .push(&issuer.grant("agent-b", &["db/migrations", "refs/heads/b"]), &["HEAD:refs/heads/b"])
        .ok();
    remote.sandbox.write("go", "");
    push.finish().fails("FENCED");

    let incident = issuer.get("/v1/incidents?token=33").ok()["incidents"][0].take();
    assert_eq!(incident["refused"][0]["push"]["commits"][0]["new"], commit);
    a.fence("timeline").says("33  !! FENCED writing").says("34  writes").omits("33  writes").ok();
}

#[test]
fn a_refusal_by_a_chained_hook_is_reported_and_only_a_hooks_key_may_report() {
    let remote = Remote::plain(&[]);
    remote.hook("pre-receive", "if grep -q refs/heads/x; then exit 1; fi");
    let [agent, _] = ["agent", "hook"].map(|role| Issuer::keygen(&remote.sandbox, role, "shop"));
    let (issuers, _redis) = Issuer::on_each_store(&remote.sandbox, &["--keys", "keys.toml"]);
    let clone = remote.clone_as("a");
    for mut issuer in issuers {
        issuer.key = Some(agent.clone());
        remote.admin("install", &["--issuer", &issuer.url, "--issuer-key-file", "hook.key"]).ok();
        let grant = issuer.grant("a", &["refs/heads/x"]);
        clone.write(&grant, "x").fails("declined");
        assert_eq!(
            issuer.get("/v1/incidents").ok()["incidents"][0]["refused"][0]["code"],
            "DENIED"
        );
        let report = json!({"token": grant.token, "push": {"refused": "FENCED"}});
        issuer.post("refused", &report).refused(403, "DENIED");
    }
}
