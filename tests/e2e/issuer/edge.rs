//! Each way in which tiny_http fails when it faces clients, tried against the edge.

use std::io::Read;

use fence_tests::http::{Connection, request};
use fence_tests::issuer::wanting;
use fence_tests::process::Signal;
use fence_tests::{Issuer, Sandbox, eventually, json};

const POST: &str = "POST /v1/acquire HTTP/1.1\r\nHost: localhost\r\n";

fn stall_in_a_body(issuer: &Issuer) -> Connection {
    let mut connection = issuer.connect();
    connection.send(format!("{POST}Content-Length: 5000\r\n\r\n{{")).unwrap();
    connection
}

#[test]
fn bad_framing_is_refused_and_others_are_still_served() {
    let issuer = Issuer::fresh();
    let cases = [
        (format!("{POST}Content-Length: 1000000000000000\r\n\r\n"), 413),
        (format!("{POST}Content-Length: 99999999999999999999999\r\n\r\n"), 413),
        (format!("{POST}Content-Length: -1\r\n\r\n"), 400),
        (format!("{POST}Content-Length: 1\r\nContent-Length: 2\r\n\r\n"), 400),
        (format!("{POST}Transfer-Encoding: gzip\r\n\r\n"), 400),
        (format!("{POST}Transfer-Encoding: chunked\r\nContent-Length: 2\r\n\r\n"), 400),
        (format!("{POST}Transfer-Encoding: chunked\r\n\r\nffffffffffffff\r\n"), 413),
        (format!("{POST}Transfer-Encoding: chunked\r\n\r\n1\r\nabc"), 400),
        (format!("{POST}{}\r\n", "A: b\r\n".repeat(100)), 431),
        (format!("{POST}Authorization: é\r\n\r\n"), 400),
        ("GET /é HTTP/1.1\r\n\r\n".into(), 400),
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), 400),
        ("\x16\x03\x01\x02\0".into(), 400),
        ("BREW /healthz HTTP/1.1\r\n\r\n".into(), 405),
    ];
    for (bytes, status) in cases {
        issuer.connect().send(bytes).unwrap().receive().unwrap().refused(status, "INVALID");
        issuer.get("/healthz").ok();
    }
}

/// All clients share one connection to tiny_http, so a slip in its order would hand out a proof.
#[test]
fn in_a_crowd_of_every_kind_of_request_each_gets_its_own_answer() {
    let issuer = Issuer::fresh();
    let body = |holder: &str, kind: usize| match kind % 4 {
        0 => wanting(holder, &[holder], json!({})),
        1 => wanting(holder, &[&format!("{holder}/{}", "long".repeat(500))], json!({})),
        2 => wanting(holder, &[holder], json!({"wait_ms": 60_000})),
        _ => json!({holder: 1}),
    };
    // More than the edge passes on at once.
    let mut clients: Vec<Connection> = (0..400).map(|_| issuer.connect()).collect();
    for round in 0..4 {
        let holder = |number: usize| format!("h{round}-{number}");
        for (number, client) in clients.iter_mut().enumerate() {
            let body = body(&holder(number), round + number).to_string();
            client.send(request("/v1/acquire", "", Some(&body))).unwrap();
        }
        for (number, client) in clients.iter_mut().enumerate() {
            let answer = client.receive().unwrap().body;
            let named = answer["holder"].as_str().or(answer["error"]["field"].as_str());
            assert_eq!(named, Some(holder(number).as_str()), "{answer}");
        }
    }
}

#[test]
fn an_endless_header_is_cut_off_at_the_limit() {
    let issuer = Issuer::fresh();
    let mut connection = issuer.connect();
    connection.send(format!("{POST}A: {}", "a".repeat(16 * 1024))).unwrap();
    connection.receive().unwrap().refused(431, "INVALID");
    let megabyte = vec![b'a'; 1 << 20];
    let _ = (0..100).try_for_each(|_| connection.send(&megabyte).map(drop));
    issuer.grant("a", &["x"]);
}

#[test]
fn clients_that_stall_block_nobody_and_are_dropped() {
    let issuer = Issuer::fresh();
    let mut stalled: Vec<_> = (0..200).map(|_| stall_in_a_body(&issuer)).collect();
    issuer.grant("a", &["x"]);
    assert_eq!(stalled[0].stream.read(&mut [0]).unwrap(), 0, "the deadline closes it");
    issuer.grant("a", &["y"]);
}

#[test]
fn more_connections_than_descriptors_do_not_close_the_port() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.shell(r#"ulimit -n 64; exec fence-issuer serve --data issuer "$@""#);
    command.arg("sh");
    let issuer = Issuer::start_by(&sandbox, command);
    let stalled: Vec<_> = (0..200).map(|_| stall_in_a_body(&issuer)).collect();
    issuer.grant("a", &["x"]);
    drop(stalled);
    issuer.grant("a", &["y"]);
}

#[test]
fn every_one_of_a_burst_of_kept_alive_connections_is_served() {
    let issuer = Issuer::fresh();
    let mut connections: Vec<_> = (0..300).map(|_| issuer.connect()).collect();
    for path in ["/healthz", "/openapi.json"] {
        for connection in &mut connections {
            connection.send(request(path, "", None)).unwrap();
        }
        connections.iter_mut().for_each(|connection| drop(connection.receive().unwrap().ok()));
    }
}

#[test]
fn answers_do_not_wait_for_delayed_acknowledgements() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.command("strace");
    command.args([
        "-D",
        "-f",
        "-qq",
        "-o",
        "trace",
        "-e",
        "trace=setsockopt",
        "fence-issuer",
        "serve",
        "--data",
        "issuer",
    ]);
    Issuer::start_by(&sandbox, command).get("/openapi.json").ok();
    eventually("TCP_NODELAY is seen", || {
        sandbox.read("trace").contains("TCP_NODELAY, [1]").then_some(())
    });
}

#[test]
fn chunks_expectations_pipelines_and_old_clients_work() {
    let issuer = Issuer::fresh();
    let body = |name: &str| wanting("a", &[name], json!({})).to_string();
    let mut connection = issuer.connect();
    let (whole, long) = (body("chunked"), body(&"x".repeat(3000)));
    let (start, end) = whole.split_at(10);
    let chunked = format!(
        "{POST}Transfer-Encoding: chunked\r\n\r\na\r\n{start}\r\n{:x}\r\n{end}\r\n0\r\n\r\n",
        end.len()
    );
    connection
        .send(format!(
            "{chunked}{POST}Expect: 100-continue\r\nContent-Length: {}\r\n\r\n",
            long.len()
        ))
        .unwrap();
    assert_eq!(connection.receive().unwrap().ok()["token"], 1);
    assert_eq!(connection.receive().unwrap().status, 100);
    assert_eq!(connection.send(long).unwrap().receive().unwrap().ok()["token"], 2);
    let mut answer = String::new();
    connection
        .send("HEAD /healthz HTTP/1.0\r\n\r\n")
        .unwrap()
        .stream
        .read_to_string(&mut answer)
        .unwrap();
    assert!(
        answer.starts_with("HTTP/1.1 200") && answer.ends_with("Connection: close\r\n\r\n"),
        "{answer}"
    );
}

#[test]
fn sigterm_finishes_requests_in_flight_and_tells_waiters() {
    let issuer = Issuer::fresh();
    issuer.grant("a", &["x"]);
    let mut waiter = issuer
        .begin("/v1/acquire", Some(&wanting("b", &["x"], json!({"wait_ms": 600_000})).to_string()))
        .unwrap();
    issuer.wait_for_waiters(1);
    let (_idle, mut slow, body) =
        (issuer.connect(), issuer.connect(), wanting("c", &["y"], json!({})).to_string());
    slow.send(format!("{POST}Expect: 100-continue\r\nContent-Length: {}\r\n\r\n", body.len()))
        .unwrap()
        .receive()
        .unwrap();
    issuer.process.signal(Signal::HUP);
    issuer.process.signal(Signal::TERM);
    waiter.receive().unwrap().refused(503, "UNAVAILABLE");
    assert!(Connection::open(issuer.port).is_err());
    slow.send(body).unwrap().receive().unwrap().ok();
    issuer.process.finish().ok();
}
