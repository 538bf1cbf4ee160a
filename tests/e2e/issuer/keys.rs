use fence_tests::http::request;
use fence_tests::issuer::wanting;
use fence_tests::{Grant, Issuer, Remote, Run, Sandbox, eventually, json};

const KEYED: &[&str] = &["--data", "issuer", "--keys", "keys.toml"];

#[test]
fn roles_and_scopes_say_what_a_key_may_do() {
    let sandbox = Sandbox::default();
    let [agent, other, hook, admin] =
        [("agent", "acme/*"), ("agent", "blog"), ("hook", "*"), ("admin", "*")]
            .map(|(role, scope)| Issuer::keygen(&sandbox, role, scope));
    let mut issuer = Issuer::start(&sandbox, KEYED);
    let acquire = wanting("a", &["x"], json!({"scope": "acme/shop"}));
    issuer.key = Some(agent.clone());
    let grant = Grant::from(&issuer.post("acquire", &acquire).ok());
    let requests = [
        ("acquire", acquire),
        ("renew", grant.with(json!({}))),
        ("check", grant.with(json!({}))),
        ("check", grant.with(json!({"floor": 5}))),
        ("revoke", json!({"token": grant.token, "reason": "test"})),
    ];
    for (key, statuses, sees) in [
        (None, [401; 5], None),
        (Some("fence_wrong"), [401; 5], None),
        (Some(other.as_str()), [403; 5], Some(0)),
        (Some(&agent), [409, 200, 200, 403, 403], Some(1)),
        (Some(&hook), [403, 403, 200, 200, 403], Some(1)),
        (Some(&admin), [409, 200, 200, 200, 200], Some(1)),
    ] {
        issuer.key = key.map(str::to_owned);
        assert_eq!(issuer.get("/v1/leases").body["leases"].as_array().map(Vec::len), sees);
        assert_eq!(
            requests.each_ref().map(|(route, body)| issuer.post(route, body).status),
            statuses
        );
        issuer.get("/healthz").ok();
    }
    let kept = sandbox.read("keys.toml") + &issuer.log();
    assert!([agent, other, hook, admin].iter().all(|key| !kept.contains(key)));
}

#[test]
fn keys_reload_without_a_restart_and_a_broken_file_changes_nothing() {
    let sandbox = Sandbox::default();
    let first = Issuer::keygen(&sandbox, "agent", "*");
    let only_the_first = sandbox.read("keys.toml");
    let mut issuer = Issuer::start(&sandbox, KEYED);
    issuer.key = Some(Issuer::keygen(&sandbox, "agent", "*"));
    issuer.grant("a", &["x"]);
    sandbox.write("keys.toml", format!("version = 1\n[[key]]\nrole = \"{first}\"\n"));
    issuer.grant("a", &["y"]);
    eventually("the mistake is logged", || {
        issuer.log().contains("keys.toml, line 3").then_some(())
    });
    assert!(!issuer.log().contains(&first));
    sandbox.write("keys.toml", format!("\u{feff}{}", only_the_first.replace('\n', "\r\n")));
    issuer.get("/v1/leases").refused(401, "DENIED");
    issuer.key = Some(first);
    issuer.grant("a", &["z"]);
}

#[test]
fn listening_beyond_loopback_without_keys_is_refused() {
    let serve = Issuer::admin(&Sandbox::default(), &["serve", "--listen", "0.0.0.0:0"]);
    assert_eq!(serve.refused("INVALID").says("keygen").code, Some(2));
}

#[test]
fn without_keys_requests_from_web_pages_are_denied() {
    let issuer = Issuer::fresh();
    let body = wanting("a", &["x"], json!({})).to_string();
    for header in [
        "Origin: https://example.com\r\n",
        "Origin: null\r\n",
        "Host: rebound.example.com:7878\r\n",
    ] {
        for (path, body) in [("/v1/acquire", Some(body.as_str())), ("/v1/events", None)] {
            issuer
                .connect()
                .send(request(path, header, body))
                .unwrap()
                .receive()
                .unwrap()
                .refused(403, "DENIED");
        }
    }
    issuer
        .connect()
        .send(request("/v1/acquire", "Host: [::1]:7878\r\n", Some(&body)))
        .unwrap()
        .receive()
        .unwrap()
        .ok();
}

#[test]
fn the_hook_and_the_admin_commands_take_a_private_ca() {
    let remote = Remote::plain(&[]);
    let sandbox = &remote.sandbox;
    sandbox.make_certificates();
    let [agent, _] = ["agent", "hook"].map(|role| Issuer::keygen(sandbox, role, "shop"));
    let issuer = Issuer::start(
        sandbox,
        &[KEYED, &["--tls-cert", "tls.pem", "--tls-key", "tls.key"]].concat(),
    );
    let url = issuer.url.replace("http", "https");
    let _stalled_in_the_handshake = issuer.connect();
    let mut curl = sandbox.command("curl");
    curl.args([
        "-s",
        "--cacert",
        "ca.pem",
        "--oauth2-bearer",
        &agent,
        &format!("{url}/v1/acquire"),
        "-d",
    ]);
    let grant = Grant::from(&curl.arg(wanting("a", &["refs"], json!({})).to_string()).run().json());

    let leases = ["leases", "--issuer", &url, "--key-file", "agent.key"];
    Issuer::admin(sandbox, &leases).refused("UNAVAILABLE").says("certificate");
    Issuer::admin(sandbox, &[&leases[..], &["--ca-file", "ca.pem"]].concat())
        .says("1 current grant")
        .ok();

    let clone = remote.clone_as("a");
    remote
        .admin(
            "install",
            &["--issuer", &url, "--issuer-key-file", "agent.key", "--issuer-ca-file", "ca.pem"],
        )
        .ok();
    remote.admin("doctor", &[]).fails("a key with the role `hook`");
    clone.write(&grant, "x").ok();
    clone.write(&grant, "x").refused("UNAVAILABLE").says("would not answer the hook").omits(&agent);
    remote.admin("install", &["--issuer-key-file", "hook.key"]).omits("warning").ok();
    clone.write(&grant, "x").ok();
    let swapped =
        ["serve", "--tls-cert", "tls.pem", "--tls-key", "ca.key", "--listen", "127.0.0.1:0"];
    Issuer::admin(sandbox, &swapped).fails("does not go with");
}

#[test]
fn a_withdrawn_keys_waiter_gets_nothing_and_no_key_writes_events_in_other_scopes() {
    let sandbox = Sandbox::default();
    let admin = Issuer::keygen(&sandbox, "admin", "*");
    let only_the_admin = sandbox.read("keys.toml");
    let mut issuer = Issuer::start(&sandbox, KEYED);
    issuer.key = Some(admin.clone());
    let held = issuer.grant("a", &["x"]);
    issuer.key = Some(Issuer::keygen(&sandbox, "agent", "blog"));
    issuer.check(&Grant { token: held.token, proof: "wrong".into() }).refused(410, "FENCED");
    issuer.key = Some(Issuer::keygen(&sandbox, "agent", "shop"));
    assert!(!issuer.get("/v1/events?scope=shop").text.contains("fenced"));
    let mut waiter = issuer
        .begin("/v1/acquire", Some(&wanting("b", &["x"], json!({"wait_ms": 600_000})).to_string()))
        .unwrap();
    issuer.wait_for_waiters(1);
    sandbox.write("keys.toml", only_the_admin);
    issuer.key = Some(admin);
    issuer.release(&held);
    waiter.receive().unwrap().refused(403, "DENIED");
}
