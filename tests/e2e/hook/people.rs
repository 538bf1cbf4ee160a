//! Exemptions, roll-out with `--warn`, and the decision log.

use fence_tests::{Remote, Run};

#[test]
fn exempt_users_pass_without_the_issuer_unless_they_are_agents() {
    let remote =
        Remote::fenced(&["--guard-ref", "x", "--exempt-user", "*", "--agent-user", "Bot-*"]);
    let a = remote.clone_as("a");
    a.push_command((), &["HEAD:refs/heads/x"])
        .env("REMOTE_USER", "bot-7")
        .run()
        .refused("NO-LEASE");
    let port = fence_tests::sandbox::free_port();
    remote
        .admin("install", &["--issuer", &format!("http://127.0.0.1:{port}")])
        .says("warning: issuer")
        .ok();
    a.write((), "x").ok();
    a.write(99, "x").ok();
    assert_eq!(remote.marks(), [""; 0]);
    assert_eq!(remote.admin("log", &["--outcome", "exempt"]).ok().lines().count(), 2);
}

#[test]
fn warn_refuses_nothing_and_sums_up_what_it_would_have() {
    let remote = Remote::fenced(&["--warn"]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.write(33, "x").says("warning only").omits("FENCED").ok();
    a.write((), "x").ok();
    a.write((), "x").ok();
    a.write((), "free").ok();
    assert_eq!(remote.marks(), ["refs/heads/x=34"]);
    remote.admin("install", &[]).says("NOTHING IS REFUSED").ok();
    remote.admin("install", &["--enforce"]).ok();
    a.write(33, "x").refused("FENCED");
    a.write(35, "y").ok();
    let logs: [&[&str]; 5] = [
        &[],
        &["--summary"],
        &["--ref", "y"],
        &["--outcome", "warned", "-n", "1"],
        &["--repository", "other"],
    ];
    snapshot!(
        logs.map(|filter| format!("$ log {}\n{}", filter.join(" "), remote.admin("log", filter)))
            .join("\n\n")
    );
    assert_eq!(remote.admin("log", &["--summary", "--json"]).json()["groups"][0]["count"], 2);
}
