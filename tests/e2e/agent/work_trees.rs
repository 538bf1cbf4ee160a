//! Hooks judge the work tree that a tool touches, wherever the session is.

use fence_tests::agent::Team;
use fence_tests::{Run, json};

use super::harness::Harness;

#[test]
fn a_grant_in_another_work_tree_is_renewed_enforced_and_released() {
    let linked = "git worktree add -q -b other";
    let cloned = "git clone -q -c fence.issuer=$(git config fence.issuer) ../shop.git";
    for (folder, make) in [("../wt", linked), (".claude/worktrees/wt", linked), ("../wt", cloned)] {
        let harness = Harness::around(Team::connected(), "claude-code");
        let Team { a, b, .. } = &harness.team;
        a.clone.sh(&format!("{make} {folder}"));
        let acquire = || {
            a.command("acquire db/migrations").current_dir(a.clone.path.join(folder)).run().ok();
            harness
                .shell("PostToolUse", &format!("cd {folder} && git fence acquire db/migrations"));
        };
        acquire();
        harness.send("Stop", json!({}));
        assert_eq!(harness.state().as_deref(), Some("lapsed"));
        harness.shell("PreToolUse", "ls");
        assert_eq!(harness.state().as_deref(), Some("live"));

        harness.send("Stop", json!({}));
        b.fence("acquire db/migrations --wait 0s").ok();
        let file = format!("{folder}/db/migrations/1.sql");
        assert!(harness.file("PreToolUse", "Write", &file).starts_with("deny: FENCED"), "{folder}");
        for command in
            [format!("cd {folder} && echo x >db/migrations/1.sql"), format!("git -C {folder} push")]
        {
            assert!(harness.shell("PreToolUse", &command).starts_with("deny: FENCED"), "{command}");
        }
        assert!(!harness.shell("PreToolUse", "git push").starts_with("deny"));

        b.fence("release").ok();
        acquire();
        harness.send("SessionEnd", json!({}));
        assert_eq!(harness.state(), None);
    }
}
