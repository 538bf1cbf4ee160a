use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Run, Sandbox, json};

const ID: &str = "3f6c1a0e-55b7-4c0f-9d58-7b1de2a4c9aa";

#[test]
fn with_no_flags_it_keeps_its_store_in_the_users_state_folder_and_curl_is_enough() {
    let sandbox = Sandbox::default();
    let issuer = Issuer::start(&sandbox, &[]);
    let body = r#"{"scope": "Acme/Shop.git", "resources": ["./db/migrations/", "db/migrations/x"], "holder": "agent-a"}"#;
    let grant = sandbox
        .command("curl")
        .args(["-s", &format!("{}/v1/acquire", issuer.url), "-d", body])
        .run()
        .json();
    let proof = grant["proof"].as_str().unwrap();
    assert_eq!(
        (&grant["token"], &grant["scope"], &grant["ttl_ms"]),
        (&json!(1), &json!("acme/shop"), &json!(120_000))
    );
    assert_eq!(grant["resources"], json!(["db/migrations"]));
    assert_eq!(grant["push_options"], json!(["fence=1", format!("fence-proof={proof}")]));
    assert!(sandbox.path(".local/state/git-fence/issuer/grants.redb").exists());
    for path in ["/v1/leases", "/v1/events", "/metrics", "/healthz"] {
        let reply = issuer.get(path);
        assert!(reply.status == 200 && !reply.text.contains(proof), "{reply:?}");
    }
}

#[test]
fn what_a_refused_holder_reads() {
    let issuer = Issuer::at_33(&Sandbox::default());
    let a = issuer.grant("agent-a", &["db/migrations"]);
    let held = issuer.post("acquire", &wanting("agent-b", &["db"], json!({}))).refused(409, "HELD");
    assert!(held["holder"] == "agent-a" && held["ttl_ms"].as_u64() > Some(0));
    issuer.lapse(&a);
    let b = issuer.grant("agent-b", &["db"]);
    let superseded = issuer.post("renew", &a.with(json!({}))).refused(410, "FENCED");
    assert_eq!((&superseded["token"], &superseded["winning_token"]), (&json!(33), &json!(34)));
    let admin = |arguments: &[&str]| {
        Issuer::admin(&issuer.sandbox, &[arguments, &["--issuer", &issuer.url]].concat())
            .to_string()
    };
    let commands = [
        admin(&["leases"]),
        admin(&["revoke", "34", "--reason", "stuck"]),
        admin(&["revoke", "99"]),
    ];
    let errors = [held, superseded, issuer.check(&b).refused(410, "FENCED")];
    snapshot!(
        [errors.map(|error| error["message"].as_str().unwrap().to_owned()), commands]
            .concat()
            .join("\n\n")
    );
}

#[test]
fn a_repeated_request_gets_the_same_grant_even_after_a_crash() {
    let mut issuer = Issuer::fresh();
    let old = issuer.grant("a", &["x"]);
    let request =
        wanting("a", &["x", "y"], json!({"request_id": ID, "replaces": old.with(json!({}))}));
    let first = Grant::from(&issuer.post("acquire", &request).ok());
    issuer.restart();
    let again = Grant::from(&issuer.post("acquire", &request).ok());
    assert_eq!((again.token, &again.proof), (first.token, &first.proof));
    issuer.check(&old).refused(410, "FENCED");
    let other = issuer.post("acquire", &wanting("a", &["z"], json!({"request_id": ID})));
    assert_eq!(other.refused(400, "INVALID")["field"], "request_id");
    assert!(!issuer.sandbox.command("cat").arg("issuer/grants.redb").run().ok().contains(ID));
}

#[test]
fn bad_requests_are_invalid_and_name_the_field() {
    let issuer = Issuer::fresh();
    let acquire =
        |more: &str| ("/v1/acquire", Some(format!(r#"{{"scope": "s", "holder": "h"{more}}}"#)));
    let post = |path, body: &str| (path, Some(body.to_owned()));
    let cases = [
        post("/v1/acquire", ""),
        post("/v1/acquire", "scope=s"),
        post("/v1/acquire", r#"{"scope": "s","#),
        post("/v1/renew", r#"[1, "p"]"#),
        post("/v1/renew", r#"{"token": 1, "proof": "p"} x"#),
        acquire(""),
        acquire(r#", "resources": "x""#),
        acquire(r#", "resources": []"#),
        acquire(r#", "resources": ["x", "../y"]"#),
        acquire(r#", "resources": ["x"], "ttl": 5"#),
        acquire(r#", "resources": ["x"], "ttl_ms": "5s""#),
        acquire(r#", "resources": ["x"], "ttl_ms": 99"#),
        acquire(r#", "resources": ["x"], "wait_ms": -1"#),
        acquire(r#", "resources": ["x"], "request_id": "1""#),
        acquire(r#", "resources": ["x"], "replaces": {"token": 1}"#),
        acquire(r#", "resources": ["x"], "holder": "again""#),
        post("/v1/acquire", r#"{"scope": "s", "resources": ["x"], "holder": "a\nb"}"#),
        post("/v1/renew", r#"{"token": "0123456789abcdef0123456789abcdef", "proof": "p"}"#),
        post("/v1/check", r#"{"token": 9007199254740992, "proof": "p"}"#),
        post("/v1/check", r#"{"token": 1, "proof": 7}"#),
        post(
            "/v1/check",
            &format!(r#"{{"token": 1, "proof": "p", "writes": {}"#, "[".repeat(5000)),
        ),
        post("/v1/release", r#"{"token": 1, "proof": "p", "resumable": true, "resources": ["x"]}"#),
        post("/v1/revoke", r#"{"token": 1, "reason": ""}"#),
        ("/v1/leases?limit=0", None),
        ("/v1/leases?before=5", None),
        ("/v1/events?scop=x", None),
    ];
    let said = cases.map(|(path, body)| {
        let error =
            issuer.begin(path, body.as_deref()).unwrap().receive().unwrap().refused(400, "INVALID");
        format!("[{}] {}", error["field"].as_str().unwrap(), error["cause"].as_str().unwrap())
    });
    snapshot!(said.join("\n"));
    issuer.get("/v2/acquire").refused(404, "INVALID");
    assert!(issuer.get("/v1/acquire").head.contains("Allow: POST"));
}

#[test]
fn a_floor_above_the_limit_is_ignored() {
    let issuer = Issuer::fresh();
    let grant = issuer.grant("a", &["x"]);
    issuer.post("check", &grant.with(json!({"floor": (1_u64 << 52) + 1}))).ok();
    assert_eq!(issuer.grant("a", &["y"]).token, 2);
}

#[test]
fn leases_come_in_pages_and_metrics_and_logs_count_them() {
    let issuer = Issuer::fresh();
    for number in 0..205 {
        issuer.grant("a", &[&number.to_string()]);
    }
    assert_eq!(issuer.get("/v1/leases").ok()["next"], 200);
    assert_eq!(issuer.get("/v1/leases?scope=other").ok()["leases"], json!([]));
    let listed = Issuer::admin(
        &issuer.sandbox,
        &["leases", "--json", "--scope", "SHOP", "--issuer", &issuer.url],
    )
    .json();
    assert_eq!(listed["leases"].as_array().unwrap().len(), 205);
    let metrics = issuer.get("/metrics").text;
    for line in [
        r#"fence_grants{state="live"} 205"#,
        r#"fence_requests_total{route="/v1/acquire",status="200"} 205"#,
    ] {
        assert!(metrics.lines().any(|present| present == line), "{metrics}");
    }
    fence_tests::eventually("every grant is logged", || {
        let lines = issuer
            .log()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect::<Vec<fence_tests::Value>>();
        (lines.iter().filter(|line| line["kind"] == "grant" && line["holder"] == "a").count()
            == 205)
            .then_some(())
    });
}

#[test]
fn a_checks_push_is_validated_and_comes_back_in_its_event() {
    let issuer = Issuer::fresh();
    let grant = issuer.grant("a", &["x"]);
    let (sha1, sha256) = ("a".repeat(40), "b".repeat(64));
    let change = json!({"ref": "refs/heads/x", "new": sha1});
    let check =
        |push: &fence_tests::Value| issuer.post("check", &grant.with(json!({"push": push})));
    for (push, field) in [
        (json!({"commits": vec![&change; 9]}), "push.commits"),
        (json!({"commits": [{"ref": "x", "old": "abc"}]}), "push.commits"),
        (json!({"commits": [{"ref": "x", "new": "g".repeat(40)}]}), "push.commits"),
        (json!({"commits": [{"new": sha1}]}), "push.commits[0].ref"),
        (json!({"discards": vec![&sha1; 9]}), "push.discards"),
        (json!({"discards": ["a".repeat(41)]}), "push.discards"),
        (json!({"refused": "NO"}), "push.refused"),
        (json!({"discard": []}), "push.discard"),
    ] {
        assert_eq!(check(&push).refused(400, "INVALID")["field"], field);
    }
    let push = json!({"commits": vec![&change; 8], "discards": [sha256], "refused": "BEHIND"});
    check(&push).ok();
    let page = issuer.get("/v1/events").ok();
    assert_eq!(page["events"].as_array().unwrap().len(), 2, "a grant and one check");
    assert_eq!((&page["events"][1]["outcome"], &page["events"][1]["push"]), (&json!("ok"), &push));
}
