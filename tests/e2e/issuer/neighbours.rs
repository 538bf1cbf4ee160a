//! What one noisy key, or a crowd of readers, can do to everyone else.

use fence_tests::http::Connection;
use fence_tests::issuer::wanting;
use fence_tests::redis::Redis;
use fence_tests::{Grant, Issuer, Sandbox, Value, eventually, json};

/// A noisy key for the scope `noise`, and a quiet one for `shop`.
fn two_keys(sandbox: &Sandbox) -> [Option<String>; 2] {
    ["noise", "shop"].map(|scope| Some(Issuer::keygen(sandbox, "agent", scope)))
}

/// Nearly as much as a request may hold.
fn long_names(number: usize) -> Value {
    (0..15).map(|part| format!("{number}/{part:04000}")).collect()
}

fn noise(resources: Value, mut more: Value) -> Value {
    (more["scope"], more["holder"], more["resources"]) = ("noise".into(), "n".into(), resources);
    more
}

/// `ulimit` is a limit for the shell's command of that name.
fn limited(sandbox: &Sandbox, ulimit: &str, options: &str) -> Issuer {
    let serve = format!(
        r#"ulimit {ulimit}; exec fence-issuer serve --data issuer --keys keys.toml {options} "$@""#
    );
    let mut command = sandbox.shell(&serve);
    command.arg("sh");
    Issuer::start_by(sandbox, command)
}

#[test]
fn under_a_memory_cap_one_keys_large_grants_are_refused_and_harm_nobody() {
    let sandbox = Sandbox::default();
    let [noisy, quiet] = two_keys(&sandbox);
    // The allocator takes its first 128 MB at once. Without the bounds, these grants alone need more.
    let mut issuer = limited(&sandbox, "-d 170000", "--memory 16");
    issuer.key = quiet.clone();
    let paused = issuer.grant("q", &["x"]);
    issuer.post("release", &paused.with(json!({"resumable": true}))).ok();
    issuer.key = noisy;
    let mut replies = issuer
        .flood("acquire", 1000, |number| noise(long_names(number), json!({"ttl_ms": 3_600_000})));
    assert_eq!(replies.iter().filter(|reply| reply.status == 200).count(), 17);
    let error = replies.pop().unwrap().refused(503, "UNAVAILABLE");
    assert_eq!(error["cause"], "this key is at its limit of 2 MiB for live grants");
    issuer.key = quiet;
    issuer.post("renew", &paused.with(json!({}))).ok();
    issuer.grant("q", &["y"]);
}

#[test]
fn checks_and_short_grants_of_one_key_fill_neither_the_events_nor_the_log() {
    let sandbox = Sandbox::default();
    let [noisy, _] = two_keys(&sandbox);
    let (issuers, _redis) = Issuer::on_each_store(&sandbox, &["--keys", "keys.toml"]);
    for mut issuer in issuers {
        issuer.key = noisy.clone();
        let writes = json!({"writes": ["a".repeat(4000)]});
        let guess = Grant { token: 7, proof: "wrong".into() }.with(writes.clone());
        assert!(
            issuer.flood("check", 500, |_| guess.clone()).iter().all(|reply| reply.status == 410)
        );
        assert!(issuer.log().len() < 1 << 20, "{} bytes of log", issuer.log().len());

        let own =
            Grant::from(&issuer.post("acquire", &noise(json!(["x"]), json!({}))).ok()).with(writes);
        let warning = "its events are cut short";
        eventually("the key has used up its allowance", || {
            assert!(
                issuer.flood("check", 200, |_| own.clone()).iter().all(|reply| reply.status == 200)
            );
            issuer.log().contains(warning).then_some(())
        });
        issuer.post("check", &own).ok();
        assert!(!issuer.get("/metrics").text.contains("fence_events_withheld_total 0"));
    }
}

#[test]
fn one_keys_waiters_leave_room_in_line_for_others() {
    let sandbox = Sandbox::default();
    let [noisy, quiet] = two_keys(&sandbox);
    // That leaves 80 connections, and so 40 places in line.
    let mut issuer = limited(&sandbox, "-n 108", "");
    issuer.key = noisy;
    issuer.post("acquire", &noise(json!(["x"]), json!({}))).ok();
    let wait = noise(json!(["x"]), json!({"wait_ms": 600_000}));
    let _waiters: Vec<_> =
        (0..20).map(|_| issuer.begin("/v1/acquire", Some(&wait.to_string()))).collect();
    issuer.wait_for_waiters(20);
    let error = issuer.post("acquire", &wait).refused(409, "HELD");
    assert!(error["cause"].as_str().unwrap().contains("the limit is 40 waiters"), "{error}");

    issuer.key = quiet;
    let held = issuer.grant("a", &["x"]);
    let body = wanting("b", &["x"], json!({"wait_ms": 600_000})).to_string();
    let mut waiter = issuer.begin("/v1/acquire", Some(&body)).unwrap();
    issuer.wait_for_waiters(21);
    issuer.release(&held);
    waiter.receive().unwrap().ok();
}

#[test]
fn a_check_goes_ahead_of_a_crowd_of_readers() {
    let (issuers, _redis) = Issuer::on_each_store(&Sandbox::default(), &[]);
    for issuer in issuers {
        let grant = issuer.grant("a", &["x"]);
        issuer.flood("check", 2000, |_| grant.with(json!({})));
        let read = |_| issuer.begin("/v1/events?limit=1000&scope=none", None).unwrap();
        let mut readers: Vec<Connection> = (0..250).map(read).collect();
        issuer.check(&grant).ok();
        let last = &readers[249].stream;
        last.set_nonblocking(true).unwrap();
        assert!(last.peek(&mut [0]).is_err(), "the check waited for every read");
        readers[0].receive().unwrap().ok();
    }
}

#[test]
fn at_maxmemory_health_and_acquires_say_so_and_holders_go_on() {
    let sandbox = Sandbox::default();
    let redis = Redis::start(&sandbox, "");
    let issuer = Issuer::start(&sandbox, &["--redis", &redis.url]);
    let grant = issuer.grant("a", &["x"]);
    redis.cli(&["CONFIG", "SET", "maxmemory", "1"]);
    for reply in [issuer.get("/healthz"), issuer.post("acquire", &wanting("b", &["y"], json!({})))]
    {
        assert!(reply.refused(503, "UNAVAILABLE")["cause"].as_str().unwrap().contains("maxmemory"));
    }
    assert!(issuer.get("/metrics").text.contains("fence_store_up 0"));
    issuer.check(&grant).ok();
    issuer.release(&grant);
    redis.cli(&["CONFIG", "SET", "maxmemory", "0"]);
    issuer.grant("b", &["y"]);
    issuer.get("/healthz").ok();
    redis.cli(&["CONFIG", "SET", "min-replicas-to-write", "1"]);
    issuer.get("/healthz").refused(503, "UNAVAILABLE");
}
