use fence_tests::gitaly::Gitlab;
use fence_tests::{Grant, Issuer, json};

use super::shop;

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_stale_push_is_refused() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&[]).ok();
    a.push(1, &[":refs/fence-probe/test"]).refused("FENCED");

    a.write(34, "x").ok();
    let tip = a.git(&["rev-parse", "HEAD"]);
    a.write(33, "x").refused("FENCED").says("token 34");
    a.write((), "x").refused("NO-LEASE");
    a.push(33, &[":x"]).refused("FENCED");
    a.push(33, &["HEAD:refs/heads/y", "HEAD:x"]).refused("FENCED");
    assert_eq!(gitlab.tip(&project, "x"), Some(tip));
    assert_eq!(gitlab.tip(&project, "y"), None);
    assert_eq!(gitlab.node().marks(), ["refs/heads/x=34"]);
    gitlab.node().admin("doctor", &[]).ok();

    gitlab.node().install(&["--uninstall"]).ok();
    a.write(33, "x").ok();
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn guarded_paths_and_history_are_read_from_the_quarantine() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--guard-path", "db", "--guard-history"]).ok();
    let b = gitlab.clone_as("agent-b", &project, "b");
    a.write((), "free").ok();
    a.commit("db/1.sql");
    a.push((), &["HEAD:free"]).refused("NO-LEASE");
    a.push(14, &["HEAD:refs/heads/x"]).ok();

    b.write(15, "x").refused("FENCED");
    b.commit("db/2.sql");
    b.push(13, &["HEAD:refs/heads/y"]).refused("FENCED");
    b.push(15, &["HEAD:refs/heads/y"]).ok();
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_connected_hook_wants_the_proof_of_a_grant_in_the_projects_scope() {
    let gitlab = Gitlab::start();
    let (_, a) = shop(&gitlab);
    let issuer = Issuer::at_33(&gitlab.sandbox);
    gitlab.node().install(&["--issuer", &issuer.url]).ok();
    let wanted = json!({"scope": "acme/shop", "resources": ["refs/heads/x"], "holder": "a"});
    let grant = Grant::from(&issuer.post("acquire", &wanted).ok());
    a.write(grant.token, "x").fails("fence-proof");
    a.write(&grant, "x").ok();
}
