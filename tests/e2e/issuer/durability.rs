use std::sync::Mutex;

use fence_tests::http::{Connection, request};
use fence_tests::issuer::wanting;
use fence_tests::{Issuer, Run, Sandbox, eventually, json};

#[test]
fn rising_holds_through_kill_9_under_load() {
    let mut issuer = Issuer::fresh();
    let mut all: Vec<u64> = Vec::new();
    for life in 0..5 {
        let (port, tokens) = (issuer.port, Mutex::new(Vec::new()));
        std::thread::scope(|scope| {
            for client in 0..16 {
                let tokens = &tokens;
                scope.spawn(move || {
                    let mut connection = Connection::open(port).ok()?;
                    for number in 0..100_000 {
                        let body = wanting("a", &[&format!("{life}/{client}/{number}")], json!({}))
                            .to_string();
                        let reply = connection
                            .send(request("/v1/acquire", "", Some(&body)))
                            .ok()?
                            .receive()
                            .ok()?;
                        tokens.lock().unwrap().push(reply.ok()["token"].as_u64().unwrap());
                    }
                    Some(())
                });
            }
            eventually("it is under load", || (tokens.lock().unwrap().len() > 200).then_some(()));
            issuer.process.kill();
        });
        let mut tokens = tokens.into_inner().unwrap();
        tokens.sort_unstable();
        all.extend(tokens);
        assert!(
            all.is_sorted_by(|a, b| a < b),
            "Rising: a token came twice, or fell, in life {life}"
        );
        issuer.restart();
    }
    issuer.post("acquire", &wanting("b", &["0"], json!({}))).refused(409, "HELD");
}

#[test]
fn a_second_issuer_on_the_same_folder_is_refused() {
    let issuer = Issuer::fresh();
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["recover", "--floor", "1"]] {
        Issuer::admin(&issuer.sandbox, &[command, &["--data", "issuer"]].concat())
            .fails("another issuer is using");
    }
    issuer.grant("a", &["x"]);
}

#[test]
fn a_damaged_store_is_refused_and_left_as_it_is() {
    for damage in ["truncate -s 0", "truncate -s 5000", "shred -n 1"] {
        let mut issuer = Issuer::fresh();
        issuer.grant("a", &["x"]);
        issuer.process.kill();
        let sandbox = &issuer.sandbox;
        let before =
            sandbox.shell(&format!("{damage} issuer/grants.redb; cksum issuer/*")).run().ok();
        let serve =
            Issuer::admin(sandbox, &["serve", "--listen", "127.0.0.1:0", "--data", "issuer"]);
        serve.fails("recover --floor").omits("panicked");
        assert_eq!(sandbox.shell("cksum issuer/*").run().ok(), before, "{damage}");
    }
}

#[test]
fn a_full_disk_stops_the_issuing() {
    let sandbox = Sandbox::default();
    let mut command = sandbox.private_shell(
        r#"mkdir d; mount -t tmpfs -o size=1m none d; exec fence-issuer serve --data d "$@""#,
    );
    command.arg("sh");
    let issuer = Issuer::start_by(&sandbox, command);
    let first = issuer.grant("a", &["first"]);
    let mut replies = (0..10_000)
        .map(|n| issuer.post("acquire", &wanting("a", &[&format!("{n:4000}")], json!({}))));
    let error = replies.find(|reply| reply.status != 200).unwrap().refused(503, "UNAVAILABLE");
    assert!(error["cause"].as_str().unwrap().contains("No space left"), "{error}");
    issuer.check(&first).refused(503, "UNAVAILABLE");
    issuer.get("/healthz").refused(503, "UNAVAILABLE");
}

#[test]
fn a_store_that_is_removed_under_it_acknowledges_nothing() {
    let issuer = Issuer::fresh();
    std::fs::remove_dir_all(issuer.sandbox.path("issuer")).unwrap();
    issuer.post("acquire", &wanting("a", &["x"], json!({}))).refused(503, "UNAVAILABLE");
}

#[test]
fn recover_after_a_restore_ends_old_grants_and_raises_the_counter() {
    let mut issuer = Issuer::fresh();
    let grant = issuer.grant("a", &["x"]);
    issuer.process.kill();
    Issuer::admin(&issuer.sandbox, &["recover", "--floor", "1000", "--data", "issuer"]).ok();
    issuer.restart();
    issuer.check(&grant).refused(410, "FENCED");
    assert_eq!(issuer.grant("b", &["x"]).token, 1001);
}
