//! What the embedded store does when its files are damaged or gone.

use std::fs;

use fence_tests::http::{Connection, request};
use fence_tests::issuer::wanting;
use fence_tests::process::Signal;
use fence_tests::sandbox::free_port;
use fence_tests::{Grant, Issuer, Run, Sandbox, Value, eventually, json, program};

const SERVE: &[&str] = &["serve", "--listen", "127.0.0.1:0", "--data", "issuer"];

/// Forty grants, of which the first is released.
fn stopped_by(signal: Signal) -> (Sandbox, Vec<Grant>) {
    let mut issuer = Issuer::fresh();
    let first = issuer.grant("a", &["r1"]);
    issuer.release(&first);
    let others = (2..=40).map(|number| issuer.grant("a", &[&format!("r{number}")]));
    let grants = [first].into_iter().chain(others).collect();
    issuer.process.signal(signal);
    eventually("it stops", || issuer.process.has_exited().then_some(()));
    (issuer.sandbox, grants)
}

/// Runs the `recover` command that a refusal names, to the letter.
fn follow_the_advice(sandbox: &Sandbox, said: &str) {
    if said.contains("move it away") {
        fs::rename(sandbox.path("issuer/grants.redb"), sandbox.path("damaged")).unwrap();
    }
    let command =
        said.split('`').find(|part| part.starts_with("fence-issuer recover")).expect(said);
    sandbox.shell(command).run().ok();
}

/// Starts an issuer on the store as it is. It must be right, or else say how to recover, which is
/// returned.
fn refusal_at_start(sandbox: &Sandbox, grants: &[Grant], what: &str) -> Option<String> {
    let (port, log) = (free_port(), sandbox.write("log", ""));
    let mut serve = sandbox.command(program("fence-issuer"));
    serve.args(["serve", "--data", "issuer", "--listen", &format!("127.0.0.1:{port}")]);
    let mut process = serve.start_logging_to(&log);
    let is_serving = eventually("it listens or exits", || match process.has_exited() {
        true => Some(false),
        false => sandbox.read("log").contains("is listening").then_some(true),
    });
    if !is_serving {
        let said = sandbox.read("log");
        assert!(said.contains("damaged") && said.contains("recover --floor 40 "), "{what}: {said}");
        assert!(!said.contains("panicked"), "{what}: {said}");
        return Some(said);
    }
    let mut connection = Connection::open(port).unwrap();
    let mut post = |route: &str, body: Value| {
        let request = request(&format!("/v1/{route}"), "", Some(&body.to_string()));
        connection.send(request).unwrap().receive().unwrap()
    };
    for grant in grants {
        let status = post("check", grant.with(json!({}))).status;
        assert_eq!(
            status,
            if grant.token == 1 { 410 } else { 200 },
            "{what}: token {}",
            grant.token
        );
    }
    assert_eq!(post("acquire", wanting("b", &["r40"], json!({}))).status, 409, "{what}: Exclusive");
    assert!(
        post("acquire", wanting("b", &["new"], json!({}))).ok()["token"].as_u64() > Some(40),
        "{what}: Rising"
    );
    None
}

/// `FENCE_FLIPS` asks for more flips at random places, and `FENCE_SEED` for other places.
#[test]
fn after_any_flipped_bit_the_issuer_is_right_or_says_how_to_recover() {
    let setting =
        |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(setting("FENCE_SEED", 1));
    for signal in [Signal::KILL, Signal::TERM] {
        let (sandbox, grants) = stopped_by(signal);
        let paths = ["issuer/grants.redb", "issuer/grants.witness"].map(|name| sandbox.path(name));
        let whole = paths.each_ref().map(|path| fs::read(path).unwrap_or_default());
        let used: Vec<usize> = (0..whole[0].len()).filter(|place| whole[0][*place] != 0).collect();
        // The last grant, the byte that says which commit is the last, and then redb's header and
        // its pages in turn.
        let last = (0..whole[0].len()).filter(|place| whole[0][*place..].starts_with(b"\"r40\""));
        let mut flips: Vec<(usize, u8)> =
            last.map(|place| (place + 2, 0)).chain([(9, 0), (9, 1)]).collect();
        for turn in 0..setting("FENCE_FLIPS", 24) {
            let place =
                if turn % 2 == 0 { random.usize(..320) } else { used[random.usize(..used.len())] };
            flips.push((place, random.u8(..8)));
        }
        let mut refusals = 0;
        for (place, bit) in flips {
            let mut damaged = whole[0].clone();
            damaged[place] ^= 1 << bit;
            fs::write(&paths[0], damaged).unwrap();
            fs::write(&paths[1], &whole[1]).unwrap();
            let what = format!("after {signal:?}, bit {bit} of byte {place}");
            if let Some(said) = refusal_at_start(&sandbox, &grants, &what) {
                refusals += 1;
                if refusals <= 2 {
                    assert!(
                        refusal_at_start(&sandbox, &grants, &what).is_some(),
                        "{what}: it forgot"
                    );
                    follow_the_advice(&sandbox, &said);
                    assert!(
                        Issuer::start(&sandbox, &["--data", "issuer"]).grant("b", &["r40"]).token
                            > 40
                    );
                }
            }
        }
        assert!(refusals > 0, "no flip did any damage");
    }
}

#[test]
fn a_store_that_has_vanished_is_not_replaced_by_a_new_one() {
    let (sandbox, _) = stopped_by(Signal::KILL);
    fs::remove_file(sandbox.path("issuer/grants.redb")).unwrap();
    let mut serve = sandbox.command("timeout");
    let refused = serve.arg("30").arg(program("fence-issuer")).args(SERVE).run();
    follow_the_advice(&sandbox, &refused.fails("has vanished").stderr);
    assert_eq!(Issuer::start(&sandbox, &["--data", "issuer"]).grant("b", &["x"]).token, 41);
}

#[test]
fn a_witness_that_is_damaged_or_from_before_a_reboot_costs_only_unused_tokens() {
    let (sandbox, grants) = stopped_by(Signal::KILL);
    let witness = sandbox.read("issuer/grants.witness");
    sandbox.shell("cp issuer/grants.redb copy").run().ok();
    let mut json: Value = witness.lines().next().unwrap().parse().unwrap();
    json["boot"] = "another".into();
    let with_checksum =
        |json: &Value| format!("{json}\n{:08x}\n", crc32fast::hash(json.to_string().as_bytes()));
    for (content, warns) in [(witness.replace("40", "41"), true), (with_checksum(&json), false)] {
        sandbox.shell("cp copy issuer/grants.redb").run().ok();
        sandbox.write("issuer/grants.witness", content);
        let issuer = Issuer::start(&sandbox, &["--data", "issuer"]);
        issuer.check(&grants[39]).ok();
        assert!(issuer.grant("b", &["x"]).token > 10_000);
        eventually("start-up is logged", || issuer.log().contains("using the store").then_some(()));
        assert_eq!(issuer.log().contains("missing or damaged"), warns);
    }
    json["version"] = 2.into();
    sandbox.write("issuer/grants.witness", with_checksum(&json));
    Issuer::admin(&sandbox, SERVE).fails("format 2; upgrade");
}

#[test]
fn recover_leaves_an_event_in_every_scope_and_a_reason_for_each_refusal() {
    let (sandbox, grants) = stopped_by(Signal::TERM);
    Issuer::admin(&sandbox, &["recover", "--floor", "0", "--data", "issuer"]).ok();
    let issuer = Issuer::start(&sandbox, &["--data", "issuer"]);
    let newest = issuer.get("/v1/events?scope=shop&limit=1&before=9007199254740991").ok();
    assert_eq!(newest["events"][0]["kind"], "recover");
    assert!(issuer.check(&grants[5]).text.contains("because an admin recovered the store"));
    Issuer::admin(&sandbox, &["recover", "--floor", "9007199254740991"]).fails("fence-hook reset");
}
