//! An agent whose only way out is a proxy.

use std::io::{BufRead, BufReader, Write, copy};
use std::net::{Shutdown, TcpListener, TcpStream};

use fence_tests::Run;
use fence_tests::agent::Team;

/// Opens a tunnel to `issuer` for a client with the right password.
fn start_proxy(issuer: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head: String = lines.take_while(|line| !line.is_empty()).collect();
            if !head.starts_with(&format!("CONNECT {issuer} ")) || !head.contains("bWU6aHVzaA==") {
                let _ = client.write_all(b"HTTP/1.1 407 Who are you\r\n\r\n");
                continue;
            }
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            let server = TcpStream::connect(&issuer).unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write))
                });
            }
        }
    });
    address
}

#[test]
fn the_issuer_is_reached_through_the_proxy_that_is_set() {
    let team = Team::without_a_hook();
    let proxy = start_proxy(team.issuer.url.replace("http://", ""));
    team.a.clone.git(&["config", "fence.proxy", &proxy]);
    team.a.fence("acquire x").refused("UNAVAILABLE").says("407");
    team.a.clone.git(&["config", "fence.proxy", &format!("http://me:hush@{proxy}")]);
    team.a.fence("acquire x").says("Granted").ok();
    team.a.fence("renew").ok();
    let with = |proxy: &str| team.a.command("renew").env("FENCE_PROXY", proxy).run();
    with(&format!("http://me:a-secret@{proxy}"))
        .refused("UNAVAILABLE")
        .says("through the proxy")
        .omits("a-secret");
    with(&format!("socks5://me:a-secret@{proxy}")).refused("INVALID").omits("a-secret");
    // The usual variables are not followed, since a proof goes only where it was meant to.
    team.b
        .command("acquire y --no-branch")
        .env("HTTP_PROXY", &proxy)
        .env("ALL_PROXY", &proxy)
        .run()
        .ok();
}
