//! The optional hook under git's lock, with the newest git under Gitaly.

use fence_tests::gitaly::Gitlab;
use fence_tests::sandbox::tool;
use fence_tests::{Run, eventually};

use super::shop;

/// Gives Gitaly the newest git, and these git settings.
fn reconfigure(gitlab: &mut Gitlab, base: &str, settings: &[(&str, &str)]) {
    // This Gitaly is older than that git, and its own hook fails on the new `preparing` state. So
    // each of its hooks is reached through a script that leaves that state out.
    let forward = format!(
        r#"[ "$1" != preparing ] && [ -n "$GITALY_HOOKS_PAYLOAD" ] || exit 0
           hook=$(ls -t {}/gitaly-*/hooks-*.d/"${{0##*/}}" | head -1)
           exec "$hook" "$@""#,
        gitlab.sandbox.at("default/run")
    );
    for hook in ["pre-receive", "update", "reference-transaction", "post-receive"] {
        gitlab.sandbox.script(format!("forward/{hook}"), &forward);
    }
    let (old_git, new_git) = (tool("gitaly/git/bin/git"), tool("git/bin/git"));
    let mut config = base.replace(old_git.to_str().unwrap(), new_git.to_str().unwrap());
    for (key, value) in settings.iter().chain(&[("core.hooksPath", &*gitlab.sandbox.at("forward"))])
    {
        config += &format!("[[git.config]]\nkey = '{key}'\nvalue = '{value}'\n");
    }
    gitlab.sandbox.write(&gitlab.node().config, config);
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_push_that_stalls_after_the_update_hook_is_fenced_under_the_lock() {
    let mut gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    let base = gitlab.sandbox.read(&gitlab.node().config);
    let event = ("hook.git-fence.event", "reference-transaction");
    reconfigure(&mut gitlab, &base, &[event]);
    let report = gitlab.node().install(&["--guard-path", "db", "--json"]).json();
    let (_, command) = report["problems"][0]["remedy"].as_str().unwrap().split_once(": ").unwrap();
    reconfigure(&mut gitlab, &base, &[event, ("hook.git-fence.command", command)]);
    gitlab.nodes[0].restart();
    let node = gitlab.node();
    node.admin("doctor", &[]).says("has not been seen").ok();
    a.write((), "free").ok();
    node.admin("doctor", &[]).says("Git last ran the hook under a ref's lock").ok();

    let held = gitlab.sandbox.at("held");
    node.hook(
        "update.d/zzz-hold",
        &format!(
            r#"[ "$GL_USERNAME" = agent-a ] || exit 0
               touch {held}; while [ -e {held} ]; do sleep 0.02; done"#
        ),
    );
    let b = gitlab.clone_as("agent-b", &project, "b");
    let overtaken = |mut push: std::process::Command, meanwhile: &dyn Fn()| {
        let push = push.start();
        eventually("the push is held", || gitlab.sandbox.path("held").exists().then_some(()));
        meanwhile();
        std::fs::remove_file(&held).unwrap();
        push.finish()
    };
    let tip = a.git(&["rev-parse", "HEAD"]);
    a.commit("late");
    let away_and_back = || {
        b.write(12, "free").ok();
        b.push(12, &["--force", &format!("{tip}:refs/heads/free")]).ok();
    };
    overtaken(a.push_command((), &["HEAD:free"]), &away_and_back).refused("NO-LEASE");
    assert_eq!(gitlab.tip(&project, "free"), Some(tip));

    a.commit("db/a.sql");
    b.commit("db/b.sql");
    let other_branch = || drop(b.push(14, &["HEAD:refs/heads/y"]).ok());
    overtaken(a.push_command(13, &["HEAD:refs/heads/x"]), &other_branch).refused("FENCED");
    assert_eq!(gitlab.tip(&project, "x"), None);

    b.push(15, &["--atomic", "HEAD:refs/heads/z", ":y"]).ok();
    gitlab.web("maria", &project).commit("z", "edit").run().ok();
    node.install(&["--uninstall"]).ok();
    b.write((), "z").ok();
}
