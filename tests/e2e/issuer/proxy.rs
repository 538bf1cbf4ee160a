//! The issuer behind a real nginx.

use fence_tests::agent::Team;
use fence_tests::http::{Connection, request};
use fence_tests::issuer::wanting;
use fence_tests::sandbox::free_port;
use fence_tests::{Issuer, Run, Running, eventually, json};

/// One nginx process in front of `issuer`, and its port. `settings` go beside `proxy_pass`.
fn nginx(issuer: &Issuer, settings: &str) -> (Running, u16) {
    let (sandbox, port) = (&issuer.sandbox, free_port());
    let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path {kind};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log access.log; {}
           server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {}; {settings} }} }} }}",
        folders.concat(),
        issuer.url
    );
    let mut command = sandbox.command("/usr/sbin/nginx");
    command
        .args(["-e", "stderr", "-p"])
        .arg(sandbox.root())
        .arg("-c")
        .arg(sandbox.write("nginx.conf", config));
    let mut process = command.start_logging_to(&sandbox.path("nginx.log"));
    eventually("nginx listens", || {
        assert!(!process.has_exited(), "{}", sandbox.read("nginx.log"));
        Connection::open(port).ok()
    });
    (process, port)
}

#[test]
fn an_issuer_without_keys_does_nothing_for_those_who_come_through_a_proxy() {
    let issuer = Issuer::fresh();
    let grant = issuer.grant("a", &["x"]);
    for settings in ["", "proxy_http_version 1.1; proxy_set_header X-Forwarded-For $remote_addr;"] {
        let (_nginx, port) = nginx(&issuer, settings);
        let send = |path: &str, body: Option<String>| {
            let request = request(path, "Host: fence.example.com\r\n", body.as_deref());
            Connection::open(port).unwrap().send(request).unwrap().receive().unwrap()
        };
        for (path, body) in [
            ("/v1/acquire", Some(wanting("b", &["y"], json!({})))),
            ("/v1/revoke", Some(json!({"token": grant.token, "reason": "anyone"}))),
            ("/v1/events", None),
        ] {
            let error = send(path, body.map(|body| body.to_string())).refused(403, "DENIED");
            assert!(error["remedy"].as_str().unwrap().contains("--keys"));
        }
        send("/healthz", None).ok();
    }
    issuer.check(&grant).ok();
    issuer.connect().send("GET /v1/leases HTTP/1.0\r\n\r\n").unwrap().receive().unwrap().ok();
}

#[test]
fn a_wait_outlasts_the_proxys_timeout_and_keeps_its_place_in_line() {
    let Team { remote, mut b, .. } = Team::without_a_hook();
    let sandbox = &remote.sandbox;
    let key = Issuer::keygen(sandbox, "agent", "*");
    let mut issuer = Issuer::start(sandbox, &["--data", "keyed", "--keys", "keys.toml"]);
    issuer.key = Some(key);
    let (_nginx, port) = nginx(&issuer, "proxy_read_timeout 1s;");
    b.environment.push(("FENCE_ISSUER", format!("http://127.0.0.1:{port}")));
    b.environment.push(("FENCE_KEY_FILE", sandbox.at("agent.key")));

    let held = issuer.grant("agent-a", &["db"]);
    let acquire = b.command("acquire db --wait 80s").start();
    issuer.wait_for_waiters(1);
    let later = wanting("later", &["db"], json!({"wait_ms": 600_000})).to_string();
    let _later = issuer.begin("/v1/acquire", Some(&later));
    let timeouts = || sandbox.read("access.log").matches(" 504 ").count();
    eventually("nginx has cut the wait off twice, and it is first in line again", || {
        let is_cut_off = timeouts() >= 2;
        let line = issuer.get("/v1/leases").ok()["waiting"].take();
        (is_cut_off && line[0]["holder"] == "agent-b" && line[0]["waited_ms"].as_u64() < Some(500))
            .then_some(())
    });
    issuer.release(&held);
    acquire.finish().says("Granted db").ok();
}
