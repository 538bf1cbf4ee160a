use fence_tests::gitaly::Gitlab;
use fence_tests::{Grant, Issuer, json};

use super::shop;

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn with_an_issuer_a_stale_push_is_still_refused_after_a_failover() {
    let mut gitlab = Gitlab::start_cluster(3);
    let (project, a) = shop(&gitlab);
    let issuer = Issuer::at_33(&gitlab.sandbox);
    for node in &gitlab.nodes {
        node.install(&[]).refused("INVALID").says("--marks none").omits("done:");
        node.install(&["--marks", "none", "--issuer", &issuer.url, "--guard-ref", "x"]).ok();
    }
    let url = gitlab.url("maria", &project);
    for node in &gitlab.nodes {
        let doctor = node.admin("doctor", &["--url", &url]);
        if node.name == gitlab.primary(&project).name {
            doctor.says("Proved").ok();
        } else {
            doctor.fails("by another installation");
        }
    }
    let acquire = |holder: &str| {
        let wanted = json!({"scope": "acme/shop", "resources": ["refs/heads/x"], "holder": holder});
        Grant::from(&issuer.post("acquire", &wanted).ok())
    };
    let stale = acquire("agent-a");
    a.write(&stale, "x").ok();
    issuer.lapse(&stale);
    let (b, current) = (gitlab.clone_as("agent-b", &project, "b"), acquire("agent-b"));
    b.write(&current, "x").ok();
    a.write(&stale, "x").refused("FENCED");

    gitlab.fail_over(&project);
    a.write(&stale, "x").refused("FENCED");
    a.write((), "x").refused("NO-LEASE");
    b.write(&current, "x").ok();
    assert_eq!(gitlab.tip(&project, "x"), Some(b.git(&["rev-parse", "HEAD"])));
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_node_that_was_fenced_while_empty_takes_no_token_on_trust() {
    let gitlab = Gitlab::start_cluster(1);
    let node = &gitlab.nodes[0];
    node.install(&[]).omits("Proved").ok();
    let (_, a) = shop(&gitlab);
    a.write(34, "x").refused("UNAVAILABLE").says("Gitaly Cluster");
    node.admin("doctor", &[]).fails("lost in a failover");
}
