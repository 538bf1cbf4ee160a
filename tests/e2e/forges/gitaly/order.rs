//! Unique and Serial, where Gitaly makes the merge.

use fence_tests::gitaly::{Gitlab, decoded};
use fence_tests::{Clone, Run};

use super::shop;

/// A branch off `main` with one new file, pushed before any rule is on.
fn branch_with(clone: &Clone, branch: &str, file: &str) -> String {
    clone.git(&["checkout", "--quiet", "-b", branch, "main"]);
    let commit = clone.commit(file);
    clone.push((), &[branch]).ok();
    commit
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn no_kind_of_merge_gives_the_trunk_one_number_twice() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    let first = branch_with(&a, "first", "db/0042_first.sql");
    let second = branch_with(&a, "second", "db/0042_second.sql");
    gitlab.node().install(&["--guard-numbers", "db"]).ok();
    let maria = gitlab.web("maria", &project);
    maria.merge(&first, "main").run().ok();
    let trunk = gitlab.tip(&project, "main");

    decoded(maria.merge(&second, "main").run()).says("GL-HOOK-ERR: BEHIND").says("0042_first");
    decoded(maria.commit("main", "db/42_by_hand.sql").run()).says("GL-HOOK-ERR: BEHIND");
    maria.rebase("second", "main").run().ok();
    let rebased = gitlab.tip(&project, "second").unwrap();
    decoded(maria.fast_forward(&rebased, "main").run()).says("GL-HOOK-ERR: BEHIND");
    let squashed = maria.squash("second", "main");
    decoded(maria.fast_forward(&squashed, "main").run()).says("GL-HOOK-ERR: BEHIND");
    assert_eq!(gitlab.tip(&project, "main"), trunk);

    a.sh("git mv db/0042_second.sql db/0043_second.sql; git commit -qm renumber");
    a.push((), &["--force", "second"]).ok();
    maria.merge(&a.git(&["rev-parse", "HEAD"]), "main").run().ok();
    assert_ne!(gitlab.tip(&project, "main"), trunk);
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_change_that_was_not_built_on_the_trunk_is_merged_only_once_it_is() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    let first = branch_with(&a, "first", "versions/first.py");
    let second = branch_with(&a, "second", "versions/second.py");
    let options = ["--guard-serial", "versions", "--agent-user", "bot-*", "--agent-merges"];
    gitlab.node().install(&options).ok();
    let (maria, bot) = (gitlab.web("maria", &project), gitlab.web("bot-1", &project));
    maria.merge(&first, "main").run().ok();
    let trunk = gitlab.tip(&project, "main");
    decoded(maria.merge(&second, "main").run()).says("GL-HOOK-ERR: BEHIND");
    assert_eq!(gitlab.tip(&project, "main"), trunk);

    a.sh("git fetch -q; git rebase -q origin/main");
    a.push(34, &["--force", "second"]).ok();
    bot.merge(&a.git(&["rev-parse", "HEAD"]), "main").run().ok();
    assert_ne!(gitlab.tip(&project, "main"), trunk);
    bot.delete("second").run().ok();
    assert_eq!(gitlab.tip(&project, "second"), None);
}
