use std::time::{Duration, Instant};

use fence_tests::http::Connection;
use fence_tests::issuer::wanting;
use fence_tests::redis::Redis;
use fence_tests::{Grant, Issuer, Sandbox, Value, eventually, json};

fn wait_for(issuer: &Issuer, holder: &str, resources: &[&str]) -> Connection {
    let body = wanting(holder, resources, json!({"wait_ms": 600_000, "ttl_ms": 60_000}));
    issuer.begin("/v1/acquire", Some(&body.to_string())).unwrap()
}

/// Each joins only once the one before it is in line.
fn line_up(issuer: &Issuer, wishes: &[&[&str]]) -> Vec<Connection> {
    let join = |(place, resources): (usize, &&[&str])| {
        let connection = wait_for(issuer, &format!("waiter-{place}"), resources);
        issuer.wait_for_waiters(place + 1);
        connection
    };
    wishes.iter().enumerate().map(join).collect()
}

fn granted(waiter: &mut Connection) -> Grant {
    let body = waiter.receive().unwrap().ok();
    assert_eq!(body["ttl_ms"], 60_000, "the lease starts at the grant");
    Grant::from(&body)
}

#[test]
fn first_come_is_first_served() {
    let issuer = Issuer::fresh();
    let first = issuer.grant("a", &["x"]);
    let mut waiters = line_up(&issuer, &[&["x"][..]; 6]);
    assert_eq!(issuer.get("/v1/leases").ok()["waiting"][0]["holder"], "waiter-0");
    issuer.post("renew", &first.with(json!({"ttl_ms": 100}))).ok();
    for waiter in &mut waiters {
        issuer.release(&granted(waiter));
    }
}

#[test]
fn narrow_grants_do_not_starve_a_wide_one() {
    let issuer = Issuer::fresh();
    let narrow = issuer.grant("a", &["db/a"]);
    let mut waiters = line_up(&issuer, &[&["db"], &["db/b"]]);
    let held = issuer.post("acquire", &wanting("late", &["db/c"], json!({}))).refused(409, "HELD");
    assert_eq!(held["holder"], "waiter-0");
    issuer.grant("unrelated", &["docs"]);
    let widen = wanting("a", &["db/a", "db/d"], json!({"replaces": narrow.with(json!({}))}));
    issuer.release(&Grant::from(&issuer.post("acquire", &widen).ok()));
    issuer.release(&granted(&mut waiters[0]));
    granted(&mut waiters[1]);
}

/// Whether exactly `holders` were seen in line, in that order, before `deadline`.
fn is_seen_in_line(issuer: &Issuer, holders: &[&str], deadline: Instant) -> bool {
    eventually("they are in line, or it is too late", || {
        let page = issuer.get("/v1/leases").ok();
        let line: Vec<Value> = page["waiting"]
            .as_array()
            .unwrap()
            .iter()
            .map(|waiter| waiter["holder"].clone())
            .collect();
        let is_seen = line == holders;
        (is_seen || Instant::now() >= deadline).then_some(is_seen)
    })
}

#[test]
fn a_wait_that_runs_out_is_held_and_lets_those_behind_it_through() {
    // On a busy machine B's wait may run out before C is seen behind it. That shows nothing, so it
    // is played again with a longer wait.
    for wait_ms in [300, 3000, 30_000] {
        let issuer = Issuer::fresh();
        issuer.grant("a", &["db/a"]);
        let deadline = Instant::now() + Duration::from_millis(wait_ms);
        let body = wanting("b", &["db"], json!({"wait_ms": wait_ms})).to_string();
        let mut wide = issuer.begin("/v1/acquire", Some(&body)).unwrap();
        if !is_seen_in_line(&issuer, &["b"], deadline) {
            continue;
        }
        let mut narrow = wait_for(&issuer, "c", &["db/b"]);
        if !is_seen_in_line(&issuer, &["b", "c"], deadline) {
            continue;
        }
        granted(&mut narrow);
        assert!(Instant::now() >= deadline, "C was let through while B was still waiting");
        assert_eq!(wide.receive().unwrap().refused(409, "HELD")["holder"], "a");
        return;
    }
    panic!("C was never seen in line behind B");
}

#[test]
fn a_waiter_that_has_gone_is_not_left_holding_a_grant() {
    let issuer = Issuer::fresh();
    for round in 0..20 {
        let held = issuer.grant("a", &["x"]);
        let mut waiters = line_up(&issuer, &[&["x"], &["x"]]);
        drop(waiters.remove(0));
        if round % 2 == 0 {
            issuer.wait_for_waiters(1);
        }
        issuer.release(&held);
        let next = granted(&mut waiters[0]);
        let leases = issuer.get("/v1/leases").ok();
        assert_eq!(leases["leases"].as_array().unwrap().len(), 1);
        // A grant that the first had kept would have been superseded only after its whole lease.
        assert!(!issuer.get("/v1/events?limit=1000").text.contains("supersede"));
        issuer.release(&next);
    }
}

#[test]
fn with_1000_waiting_others_are_served_and_all_get_their_turn() {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )
    .unwrap();
    let issuer = Issuer::fresh();
    let held = issuer.grant("a", &["db"]);
    let mut waiters: Vec<_> =
        (0..1000).map(|n| wait_for(&issuer, "w", &[&format!("db/{n}")])).collect();
    issuer.wait_for_waiters(1000);
    issuer.post("renew", &held.with(json!({}))).ok();
    issuer.check(&held).ok();
    issuer.release(&held);
    waiters.iter_mut().for_each(|waiter| drop(granted(waiter)));
}

#[test]
fn a_release_at_one_issuer_wakes_a_waiter_at_another() {
    let sandbox = Sandbox::default();
    let redis = Redis::start(&sandbox, "");
    let [one, two] = [(); 2].map(|()| Issuer::start(&sandbox, &["--redis", &redis.url]));
    let held = one.grant("a", &["x", "y"]);
    let mut waiters = line_up(&two, &[&["x"], &["y"]]);
    one.post("release", &held.with(json!({"resources": ["x"]}))).ok();
    granted(&mut waiters[0]);
    redis.cli(&["FLUSHALL"]);
    granted(&mut waiters[1]);
}

#[test]
fn a_retry_of_a_waiting_request_gets_the_same_grant_from_further_down_the_line() {
    let issuer = Issuer::fresh();
    let held = issuer.grant("a", &["x"]);
    let repeated = wanting(
        "w",
        &["x"],
        json!({"wait_ms": 600_000, "ttl_ms": 600_000, "request_id": "r".repeat(22)}),
    );
    let mut waiters = Vec::new();
    for body in [&repeated, &wanting("other", &["x"], json!({"wait_ms": 600_000})), &repeated] {
        waiters.push(issuer.begin("/v1/acquire", Some(&body.to_string())).unwrap());
        issuer.wait_for_waiters(waiters.len());
    }
    issuer.release(&held);
    assert_eq!(
        waiters[0].receive().unwrap().ok()["proof"],
        waiters[2].receive().unwrap().ok()["proof"]
    );
}

#[test]
fn a_waiter_that_left_before_its_first_try_is_not_left_holding_a_grant() {
    let issuer = Issuer::fresh();
    issuer.process.signal(fence_tests::process::Signal::STOP);
    drop(wait_for(&issuer, "gone", &["x"]));
    issuer.process.signal(fence_tests::process::Signal::CONT);
    eventually("it is given back", || {
        issuer.get("/v1/events").text.contains("release").then_some(())
    });
}

#[test]
fn a_waiter_that_has_only_stopped_sending_gets_its_answer() {
    let issuer = Issuer::fresh();
    let held = issuer.grant("a", &["x"]);
    let mut waiter = wait_for(&issuer, "b", &["x"]);
    waiter.stream.shutdown(std::net::Shutdown::Write).unwrap();
    issuer.wait_for_waiters(1);
    assert!(
        waiter.stream.peek(&mut [0]).unwrap() > 0,
        "the issuer has seen the end of the request"
    );
    issuer.release(&held);
    let grant = granted(&mut waiter);
    assert!(waiter.receive().is_err(), "the issuer has finished with the connection");
    issuer.check(&grant).ok();

    let mut reader = issuer.begin("/v1/leases", None).unwrap();
    reader.stream.shutdown(std::net::Shutdown::Write).unwrap();
    reader.receive().unwrap().ok();
}
