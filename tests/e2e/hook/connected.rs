use std::io::{Read, Write};
use std::net::TcpListener;

use fence_tests::issuer::wanting;
use fence_tests::process::Signal;
use fence_tests::{Grant, Issuer, Remote, Run, json};

const X: &[&str] = &["refs/heads/x"];

fn connected(options: &[&str]) -> (Remote, Issuer) {
    let remote = Remote::plain(&[]);
    let issuer = Issuer::at_33(&remote.sandbox);
    remote.admin("install", &[&["--issuer", &issuer.url], options].concat()).ok();
    (remote, issuer)
}

#[test]
fn genuine_a_write_needs_a_current_grant_and_its_proof() {
    let (remote, issuer) = connected(&[]);
    let clone = remote.clone_as("a");
    let a = issuer.grant("agent-a", X);
    issuer.lapse(&a);
    clone.write(&a, "x").ok();
    let b = issuer.grant("agent-b", X);
    let before = remote.tip("x");
    let pushes = [
        (clone.write(&a, "x"), "FENCED"),
        (clone.write(&Grant { token: b.token, proof: a.proof.clone() }, "x"), "FENCED"),
        (clone.write(&Grant { token: 35, proof: a.proof.clone() }, "x"), "FENCED"),
        (clone.write(b.token, "x"), "NO-LEASE"),
        (clone.write((), "x"), "NO-LEASE"),
    ];
    assert_eq!((remote.tip("x"), remote.marks()), (before, vec!["refs/heads/x=33".to_owned()]));
    snapshot!(
        pushes.map(|(push, code)| push.refused(code).omits(&a.proof).remote_lines()).join("\n\n")
    );
    clone.write(&b, "x").ok();
    issuer.release(&b);
    clone.write(&b, "x").refused("FENCED").says("was released");

    let kept = remote.sandbox.shell("find shop.git/fence issuer -type f -exec cat {} +").run().ok()
        + &issuer.log();
    assert!(
        kept.contains("agent-b") && !kept.contains(&a.proof) && !kept.contains(&b.proof),
        "a proof was stored"
    );
}

#[test]
fn only_what_the_grant_covers_is_marked_and_allowed() {
    let (remote, issuer) = connected(&["--guard-ref", "main"]);
    let clone = remote.clone_as("a");
    let grant = issuer.grant("agent-a", &["refs/heads/feat"]);
    clone.push(&grant, &["HEAD:refs/heads/feat/one", "HEAD:refs/heads/scratch"]).ok();
    clone.write(&grant, "main").refused("NO-LEASE").says("does not cover it");
    assert_eq!(remote.marks(), ["refs/heads/feat/one=33"]);

    let elsewhere =
        Grant::from(&issuer.post("acquire", &wanting("a", X, json!({"scope": "acme/blog"}))).ok());
    clone
        .write(&elsewhere, "x")
        .refused("NO-LEASE")
        .says("in the scope acme/blog, and this repository is shop");
    remote.admin("install", &["--scope", "Acme/Blog.git"]).ok();
    clone.write(&elsewhere, "x").ok();
}

#[test]
fn a_wiped_issuer_costs_one_refusal_and_one_new_grant() {
    let (remote, mut issuer) = connected(&[]);
    let clone = remote.clone_as("a");
    clone.write(&issuer.grant("agent-a", X), "x").ok();
    issuer.process.kill();
    std::fs::remove_dir_all(remote.sandbox.path("issuer")).unwrap();
    issuer.restart();
    let low = issuer.grant("agent-a", X);
    assert_eq!(low.token, 1);
    clone.write(&low, "x").refused("FENCED");
    clone.write(&issuer.grant("agent-a", X), "x").ok();
    assert_eq!(remote.marks(), ["refs/heads/x=34"]);
}

#[test]
fn closed_and_contained_while_the_issuer_hangs_or_is_down() {
    let (remote, mut issuer) = connected(&[]);
    let (clone, grant) = (remote.clone_as("a"), issuer.grant("agent-a", X));
    clone.write(&grant, "x").ok();
    issuer.process.signal(Signal::STOP);
    let hung = clone.write(&grant, "x");
    issuer.process.kill();
    let down = clone.write(&grant, "x");
    snapshot!([hung, down].map(|push| push.refused("UNAVAILABLE").remote_lines()).join("\n\n"));

    let watcher = TcpListener::bind(("127.0.0.1", issuer.port)).unwrap();
    watcher.set_nonblocking(true).unwrap();
    clone.write((), "other").ok();
    assert!(watcher.accept().is_err(), "Contained: a push without a token asked the issuer");
    drop(watcher);
    issuer.restart();
    clone.write(&grant, "x").ok();
}

#[test]
fn closed_when_the_issuer_answers_nonsense() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let remote = Remote::fenced(&[]);
    remote
        .sandbox
        .write("shop.git/fence/settings.toml", format!("version = 1\nissuer = \"{url}\"\n"));
    let clone = remote.clone_as("a");
    let lease = |token: u64, state: &str| {
        json!({"token": token, "scope": "shop", "resources": X, "holder": "a", "state": state, "ttl_ms": 1,
               "granted_at_ms": 1, "renewed_at_ms": 1, "expires_at_ms": 1}).to_string()
    };
    let http = |status: &str, body: &str| {
        format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
    };
    let answered = |answer: String| {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut stream, _) = listener.accept().unwrap();
                let mut request = Vec::new();
                let count_of = |text: &[u8], byte| text.iter().filter(|b| **b == byte).count();
                while !request.ends_with(b"}")
                    || count_of(&request, b'{') > count_of(&request, b'}')
                {
                    let mut piece = [0; 4096];
                    let count = stream.read(&mut piece).unwrap();
                    assert!(count > 0, "the request was cut short");
                    request.extend(&piece[..count]);
                }
                let _ = stream.write_all(answer.as_bytes());
            });
            clone.write(&Grant { token: 7, proof: "p".into() }, "x")
        })
    };
    for answer in [
        String::new(),
        "SSH-2.0-OpenSSH\r\n\r\n".into(),
        http("200 OK", "<html>Welcome</html>"),
        http("200 OK", "{}"),
        http("200 OK", &lease(8, "live")),
        http("200 OK", &lease(7, "superseded")),
        http("200 OK", &" ".repeat(5 << 20)),
        http("410 Gone", "Gone"),
        http("302 Found\r\nLocation: /elsewhere", ""),
        http("500 Oops", r#"{"error": {"code": "FENCED", "cause": "x", "message": "x"}}"#),
    ] {
        answered(answer).refused("UNAVAILABLE").says(&url);
    }
    assert_eq!(remote.marks(), [""; 0]);
    answered(http("200 OK", &lease(7, "live"))).ok();
}

#[test]
fn with_no_marks_the_rules_say_what_is_guarded_and_the_issuer_decides() {
    let (remote, issuer) = connected(&["--marks", "none", "--guard-ref", "x"]);
    let clone = remote.clone_as("a");
    let a = issuer.grant("agent-a", &["refs/heads"]);
    clone.write(&a, "x").ok();
    clone.write(&a, "y").ok();
    issuer.lapse(&a);
    issuer.grant("agent-b", X);
    clone.write(&a, "x").refused("FENCED");
    clone.write((), "x").refused("NO-LEASE");
    clone.write((), "y").ok();
    assert_eq!(remote.marks(), [""; 0]);
}
