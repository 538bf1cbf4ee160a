use std::process::Command;

use fence_tests::Run;
use fence_tests::gitaly::{Gitlab, decoded};

use super::shop;

/// Each write is refused to an agent's account, and then lands for a person.
#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn web_writes_to_guarded_branches_pass_except_an_agents() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--agent-user", "bot-*"]).ok();
    a.write(34, "main").ok();
    for branch in ["merged", "squashed", "rebased"] {
        a.git(&["checkout", "--quiet", "-b", branch, "main"]);
        a.commit(branch);
        a.push(34, &[branch]).ok();
    }
    let tip = |branch: &str| gitlab.tip(&project, branch);
    let (bot, person) = (gitlab.web("bot-1", &project), gitlab.web("maria", &project));
    let check = |branch: &str, mut by_bot: Command, mut by_person: Command| {
        let before = tip(branch);
        decoded(by_bot.run()).says("GL-HOOK-ERR: NO-LEASE");
        assert_eq!(tip(branch), before);
        by_person.run().ok();
        assert_ne!(tip(branch), before);
    };

    check("main", bot.commit("main", "edit"), person.commit("main", "edit"));
    let merged = tip("merged").unwrap();
    check("main", bot.merge(&merged, "main"), person.merge(&merged, "main"));
    let squashed = person.squash("squashed", "main");
    check("main", bot.fast_forward(&squashed, "main"), person.fast_forward(&squashed, "main"));
    check("rebased", bot.rebase("rebased", "main"), person.rebase("rebased", "main"));
    check("merged", bot.delete("merged"), person.delete("merged"));

    gitlab.node().admin("log", &["--outcome", "forge"]).says("refs/heads/rebased  user maria");
    a.write(33, "merged").refused("FENCED");
}
