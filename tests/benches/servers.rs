//! The issuer beside etcd and a bare Redis script, all syncing every write to the same disk.

use fence_tests::http::{Connection, frame, request};
use fence_tests::issuer::wanting;
use fence_tests::redis::Redis;
use fence_tests::sandbox::free_port;
use fence_tests::{Issuer, Run, Running, Sandbox, eventually, json};

use crate::load::{Load, Until};
use crate::report::{Samples, megabytes};

const DURABLE: &str = "appendonly yes\nappendfsync always";

fn http_answered(answer: &[u8]) -> bool {
    let Some((status, start, end)) = frame(answer) else { return false };
    assert_eq!(status, 200, "{}", String::from_utf8_lossy(answer));
    // With no length it is chunked, and ends in a blank line.
    if start == end {
        answer.len() > start && answer.ends_with(b"\r\n\r\n")
    } else {
        answer.len() >= end
    }
}

fn acquires(issuer: &Issuer, ttl_ms: u64, names: u64) -> Load {
    Load::new(issuer.port, http_answered, move |n| {
        // Scattered, so that no index gets them in order.
        let name = (n % names).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let body = format!(
            r#"{{"scope":"acme/shop","resources":["refs/heads/{name:x}"],"holder":"agent","ttl_ms":{ttl_ms}}}"#
        );
        request("/v1/acquire", "", Some(&body))
    })
}

pub fn start_etcd(sandbox: &Sandbox) -> (Running, u16) {
    let (port, peers) = (free_port(), format!("http://127.0.0.1:{}", free_port()));
    let clients = format!("http://127.0.0.1:{port}");
    let mut etcd = sandbox.command("etcd");
    etcd.args([
        "--data-dir",
        "etcd",
        "--listen-client-urls",
        &clients,
        "--advertise-client-urls",
        &clients,
    ]);
    etcd.args([
        "--listen-peer-urls",
        &peers,
        "--initial-advertise-peer-urls",
        &peers,
        "--initial-cluster",
        &format!("default={peers}"),
    ]);
    let process = etcd.start_logging_to(&sandbox.path("etcd.log"));
    eventually("etcd is healthy", || {
        let reply =
            Connection::open(port).ok()?.send(request("/health", "", None)).ok()?.receive().ok()?;
        (reply.status == 200).then_some(())
    });
    (process, port)
}

pub fn grants(scale: usize) {
    let sandbox = Sandbox::default();
    let (etcd, etcd_port) = start_etcd(&sandbox);
    let (bare, shared) = (Redis::start(&sandbox, DURABLE), Redis::start(&sandbox, DURABLE));
    let (embedded, on_redis) = (
        Issuer::start(&sandbox, &["--data", "issuer"]),
        Issuer::start(&sandbox, &["--redis", &shared.url]),
    );
    let create_if_absent = Load::new(etcd_port, http_answered, |n| {
        // Sixteen hexadecimal digits are valid base64 as they are.
        let compare = format!(r#"{{"key":"{n:016x}","target":"CREATE","create_revision":0}}"#);
        let body = format!(
            r#"{{"compare":[{compare}],"success":[{{"request_put":{{"key":"{n:016x}","value":"YQ=="}}}}]}}"#
        );
        request("/v3/kv/txn", "", Some(&body))
    });
    let script = "if redis.call('SET', KEYS[1], 'agent', 'NX', 'PX', 120000) then return redis.call('INCR', 'counter') end";
    let sha = bare.cli(&["SCRIPT", "LOAD", script]);
    let set_and_count = Load::new(
        bare.port,
        |answer| answer[0] == b':' && answer.ends_with(b"\r\n"),
        move |n| format!("EVALSHA {sha} 1 k{n}\r\n"),
    );
    let servers = [
        ("etcd, create if absent", create_if_absent, &etcd),
        ("a bare Redis script", set_and_count, &bare.process),
        ("issuer, embedded", acquires(&embedded, 120_000, u64::MAX), &embedded.process),
        ("issuer, on Redis", acquires(&on_redis, 120_000, u64::MAX), &on_redis.process),
    ];
    for clients in [1, 64 * scale] {
        let mut results: Vec<(Samples, Samples)> =
            servers.iter().map(|_| Default::default()).collect();
        for _ in 0..7 {
            for ((_, load, _), (rates, latencies)) in servers.iter().zip(&mut results) {
                let measured = load.run(clients, Until::Seconds(1));
                rates.0.push(measured.per_second);
                latencies.0.extend(measured.latencies.0);
            }
        }
        println!("clients: {clients} (seven turns of 1 s each)");
        for ((name, load, process), (rates, latencies)) in servers.iter().zip(&results) {
            println!(
                "  {name:<24}{:>7.0}/s {:>5.2}x   median {:>6.2} ms   p99 {:>6.2} ms   peak {} after {} grants",
                rates.median(),
                rates.median() / results[0].0.median(),
                latencies.median(),
                latencies.percentile(0.99),
                megabytes(process.memory_kb("VmHWM")),
                load.sent.get(),
            );
        }
    }
}

pub fn crowded_scope(scale: usize) {
    // The store holds at most 500,000 live grants.
    let (crowd, sample) = ((100_000 * scale as u64).min(400_000), Until::Requests(10_000));
    let crowded = Issuer::fresh();
    let load = acquires(&crowded, 3_600_000, u64::MAX);
    load.run(64, Until::Requests(crowd));
    let (mut empty, mut full) = (Samples::default(), Samples::default());
    for _ in 0..7 {
        let fresh = Issuer::fresh();
        empty.0.push(acquires(&fresh, 3_600_000, u64::MAX).run(64, sample).per_second);
        full.0.push(load.run(64, sample).per_second);
    }
    println!("starting empty: {:.0}/s", empty.median());
    println!(
        "with {crowd} or more current grants in the scope: {:.0}/s, {:.2}x",
        full.median(),
        full.median() / empty.median()
    );
}

pub fn waiters(scale: usize) {
    // An issuer takes at most 2,048 waiters.
    let count = (1000 * scale).min(2000);
    let issuers = [Issuer::fresh(), Issuer::fresh()];
    let grants = issuers.each_ref().map(|issuer| issuer.grant("a", &["db"]));
    let wait = |n: usize| {
        wanting("w", &[&format!("db/{}", n % 100)], json!({"wait_ms": 600_000})).to_string()
    };
    let _waiting: Vec<Connection> =
        (0..count).map(|n| issuers[1].begin("/v1/acquire", Some(&wait(n))).unwrap()).collect();
    issuers[1].wait_for_waiters(count);
    for route in ["renew", "check"] {
        let names = [0, count].map(|waiting| format!("{route}, with {waiting} waiting"));
        crate::report::compare(&names.each_ref().map(String::as_str), 9, |variant, _| {
            let text = request(
                &format!("/v1/{route}"),
                "",
                Some(&grants[variant].with(json!({})).to_string()),
            );
            Load::new(issuers[variant].port, http_answered, move |_| text.clone())
                .run(1, Until::Requests(500))
                .latencies
                .median()
        });
    }
}

/// Short leases on names that come round again, so that each grant lapses and is superseded.
pub fn memory(scale: usize) {
    let issuer = Issuer::fresh();
    let load = acquires(&issuer, 100, 20_000);
    for _ in 0..5 {
        load.run(64, Until::Requests(200_000 * scale as u64));
        let file = issuer.sandbox.path("issuer/grants.redb").metadata().unwrap().len();
        let (memory, file) = (megabytes(issuer.process.memory_kb("VmRSS")), megabytes(file / 1000));
        println!("after {:>8} grants: {memory} resident, {file} on disk", load.sent.get());
    }
}
