//! What a step of the clock does. libfaketime steps it for one process.

use std::process::Command;

use fence_tests::issuer::wanting;
use fence_tests::redis::Redis;
use fence_tests::{Grant, Issuer, Sandbox, json};

/// A command whose clock is off by what the file `offset` says.
fn with_a_false_clock(sandbox: &Sandbox, program: &str) -> Command {
    fence_tests::need("faketime");
    sandbox.write("offset", "+0");
    // With libc second, its allocator is used. Redis's own asks the time as it starts, and would hang.
    let libraries = "/usr/$LIB/faketime/libfaketimeMT.so.1:libc.so.6";
    let mut command = sandbox.command(program);
    command.env("LD_PRELOAD", libraries);
    command.env("FAKETIME_TIMESTAMP_FILE", sandbox.path("offset"));
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    command
}

fn step_back(sandbox: &Sandbox, offset: &str) {
    std::fs::rename(sandbox.write("offset.new", offset), sandbox.path("offset")).unwrap();
}

fn a_short_lease(issuer: &Issuer, name: &str) -> Grant {
    Grant::from(&issuer.post("acquire", &wanting("a", &[name], json!({"ttl_ms": 1000}))).ok())
}

/// Without the bound, the wait would run out an hour before the lease.
fn is_taken_over(issuer: &Issuer, name: &str, old: &Grant) {
    let new = issuer.post("acquire", &wanting("b", &[name], json!({"wait_ms": 60_000}))).ok();
    assert!(new["token"].as_u64() > Some(old.token), "Rising");
}

fn now_ms(issuer: &Issuer) -> u64 {
    issuer.get("/v1/leases").ok()["now_ms"].as_u64().unwrap()
}

#[test]
fn setting_redis_back_an_hour_adds_at_most_one_lease() {
    let sandbox = Sandbox::default();
    let redis = Redis::start_by(&sandbox, "", with_a_false_clock(&sandbox, "redis-server"));
    let issuer = Issuer::start(&sandbox, &["--redis", &redis.url]);
    let (long, before) = (issuer.grant("a", &["long"]), now_ms(&issuer));
    let short = a_short_lease(&issuer, "short");
    step_back(&sandbox, "-1h");
    assert!(now_ms(&issuer) < before, "the clock did not move");
    assert!(issuer.check(&long).ok()["ttl_ms"].as_u64() <= Some(600_000));
    is_taken_over(&issuer, "short", &short);
    issuer.post("acquire", &wanting("b", &["long"], json!({}))).refused(409, "HELD");
}

#[test]
fn the_embedded_store_ignores_a_step_and_bounds_one_that_it_slept_through() {
    let sandbox = Sandbox::default();
    let mut command = with_a_false_clock(&sandbox, "fence-issuer");
    command.args(["serve", "--data", "issuer"]);
    let mut issuer = Issuer::start_by(&sandbox, command);
    let (first, before) = (a_short_lease(&issuer, "x"), now_ms(&issuer));
    step_back(&sandbox, "-1h");
    is_taken_over(&issuer, "x", &first);
    let second = a_short_lease(&issuer, "y");
    issuer.restart();
    assert!(now_ms(&issuer) < before, "the clock did not move");
    is_taken_over(&issuer, "y", &second);
}
