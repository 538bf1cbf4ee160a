//! What the installer and `doctor` claim, held against what Gitaly then does.

use fence_tests::Run;
use fence_tests::gitaly::Gitlab;

use super::shop;

/// Takes `custom_hooks_dir` out of the configuration, restarts Gitaly, and gives the old text.
fn without_custom_hooks_dir(gitlab: &mut Gitlab) -> String {
    let file = gitlab.node().config.clone();
    let config = gitlab.sandbox.read(&file);
    gitlab.sandbox.write(&file, config.split("[hooks]").next().unwrap());
    gitlab.nodes[0].restart();
    config
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn only_a_push_through_gitaly_proves_the_fence() {
    let mut gitlab = Gitlab::start();
    let config = without_custom_hooks_dir(&mut gitlab);
    let (project, a) = shop(&gitlab);
    let url = gitlab.url("maria", &project);
    // The admin sets custom_hooks_dir, and forgets to restart Gitaly.
    gitlab.sandbox.write(&gitlab.node().config, config);
    let ran = gitlab.node().install(&[]);
    ran.says("1 repository in").says("Not shown: that Gitaly runs it").omits("Proved").ok();
    gitlab.node().install(&["--url", &url]).fails("went through").says("restart").omits("Proved");
    gitlab.node().admin("doctor", &["--url", &url]).fails("went through").omits("Proved");
    assert_eq!(gitlab.node().admin("doctor", &["--json"]).json()["proved"], false);

    gitlab.nodes[0].restart();
    gitlab.node().install(&["--url", &url]).says("Proved").ok();
    let advice = ran.stdout.lines().last().unwrap().replace("URL", &url);
    gitlab.sandbox.shell(&advice).run().says("Proved").ok();
    assert_eq!(a.git(&["ls-remote", "--refs", "origin"]).lines().count(), 1);
    assert_eq!(gitlab.node().marks(), [""; 0]);
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn the_admins_hooks_in_gitalys_default_folder_keep_running() {
    let mut gitlab = Gitlab::start();
    let config = without_custom_hooks_dir(&mut gitlab);
    let (project, a) = shop(&gitlab);
    let url = gitlab.url("maria", &project);
    gitlab.sandbox.script("gitlab-shell/hooks/pre-receive.d/scan", "echo scanned");
    gitlab.node().install(&["--url", &url]).says("first copy all of").says("Proved").ok();
    a.write(34, "x").says("scanned").ok();
    a.write(33, "x").refused("FENCED");

    gitlab.sandbox.write(&gitlab.node().config, config);
    gitlab.nodes[0].restart();
    let doctor = || gitlab.node().admin("doctor", &["--url", &url]);
    doctor().fails("is missing").says("Gitaly does not run").says("pre-receive.d/scan");
    gitlab.sandbox.shell("cp -a gitlab-shell/hooks default/custom_hooks").run().ok();
    doctor().omits("note:").says("Proved").ok();
    a.write(33, "x").refused("FENCED").says("scanned");
}
