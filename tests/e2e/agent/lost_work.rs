//! Ways in which the client could lose work or pass a rule, and does not.

use fence_tests::Run;
use fence_tests::sandbox::tool;

use super::scene::{RULES, Scene, everywhere};

#[test]
fn a_rewind_does_not_drop_what_was_merged_from_a_branch_that_is_gone() {
    let merges = [
        "git merge -q origin/b",
        "git merge -q --no-ff origin/b",
        "git merge -q --squash origin/b; git commit -qm In",
    ];
    for merge in merges {
        for scene in everywhere(1) {
            scene.b("put theirs B; send").ok();
            scene.a(&format!("on main; take main b; {merge}; git fence push; git fence push origin --delete b")).ok();
            scene.a_is_refused("git reset -q --hard HEAD~; git fence push", "FENCED").says("+B");
        }
    }
}

#[test]
fn in_a_shared_checkout_a_rewind_does_not_drop_the_other_agents_commit() {
    let others = [
        "(export FENCE_HOLDER=agent-b; take theirs; put theirs B; git fence release)",
        "(export FENCE_HOLDER=agent-b; put theirs B; send)",
        "(export GIT_AUTHOR_NAME=agent-b; put theirs B)",
    ];
    for other in others {
        for scene in everywhere(1) {
            scene.a(&format!("on main; {other}; take; put mine A; git fence push")).ok();
            scene.a_is_refused("git reset -q --hard HEAD~2; git fence push", "FENCED").says("+B");
        }
    }
}

#[test]
fn an_amend_on_the_trunk_lifts_no_rule_but_that_on_history() {
    let amend = "echo Edited >>db/0041_start.sql; git commit -qa --amend --no-edit; send main db";
    for scene in everywhere(1) {
        scene.a("on main; put list A; send").ok();
        scene.a_is_refused(amend, "BEHIND").says("has landed on main");
        scene.a_lands("git fence push --discard $(git rev-parse origin/main)", "main");
    }
    // Nor where only the server has the rule.
    let scene = Scene::new("version = 1", true);
    scene.team.remote.admin("install", &["--guard-numbers", "db", "--guard-history"]).ok();
    scene.a("on main; put list A; send").ok();
    scene.a_is_refused(amend, "BEHIND").says("has landed on main");
    let grant = scene.team.issuer.grant("raw", &["other"]);
    let tip = scene.team.remote.tip("main").unwrap();
    let options = [
        format!("-ofence-discard={tip}"),
        format!("-ogit-fence-replaces={tip}"),
        "HEAD:refs/heads/x".into(),
    ];
    scene.team.a.clone.push(&grant, &options.each_ref().map(String::as_str)).refused("BEHIND");
}

#[test]
fn a_persons_update_of_the_branch_is_never_forced_away() {
    let updates = ["git merge -q --no-edit origin/main", "git rebase -q origin/main"];
    for (update, own) in updates
        .into_iter()
        .flat_map(|update| [(update, "true"), (update, "git pull -q --rebase origin main")])
    {
        for scene in everywhere(1) {
            scene.a("change list 2 two; send").ok();
            scene.person(&format!("change list 15 fifteen; git push -q; on a a; {update} >/dev/null; git push -qf origin a"));
            let script = format!("put other A; {own}; send");
            if own != "true" && update.contains("rebase") {
                // Both have made the same rebase.
                scene.a_lands(&script, "a");
            } else {
                scene.a_is_refused(&script, "BEHIND").says("git pull");
            }
        }
    }
}

#[test]
fn with_no_hook_a_push_is_judged_as_check_judges_it() {
    for scene in everywhere(1) {
        scene.person("put db/0042_p.sql Person; put chain/head Person; git push -q");
        scene.a("on main; put db/0042_a.sql A").ok();
        scene.a("git fence check").refused("BEHIND").says("has the number 0042");
        scene.a_is_refused("send main db", "BEHIND").says("has the number 0042");
        scene
            .a_is_refused(
                "git checkout -q a; take chain; put chain/more A; git fence push",
                "BEHIND",
            )
            .says("main has changed chain");
    }
}

#[test]
fn no_command_moves_or_prunes_the_users_tracking_refs() {
    let scene = Scene::new(&format!("version = 2\n{RULES}"), false);
    scene.a("put list A; git push -q origin a a:refs/heads/gone; git tag mine; git config fetch.pruneTags true").ok();
    scene.person("on a a; put theirs Person; git push -q origin a a:main a:refs/heads/new :gone");
    let list = "git for-each-ref refs/remotes refs/tags refs/heads; cat .git/FETCH_HEAD";
    scene.a("git commit -q --amend -m Reworded").ok();
    let before = scene.a(list).ok();
    scene.a("git fence show db; take db; git fence check; git fence run a.lock -- true; git fence doctor").ok();
    scene.a_gets("git fence push", "BEHIND");
    assert_eq!(scene.a(list).ok(), before);
    scene.a("git push --force-with-lease origin a").fails("stale info");
}

#[test]
fn a_revert_is_shown_although_its_result_was_seen_before() {
    for scene in everywhere(1) {
        scene.a("take a.lock; change a.lock 5 v1; git fence push; change a.lock v1 v2; git fence push").ok();
        // The same revert a second time is news again.
        for round in ["v3", "v4"] {
            scene.a(&format!("sed -i '5s/.*/{round}/' a.lock; git commit -qam {round}; git fence release --resumable")).ok();
            scene.b("on a a; take a.lock; sed -i '5s/.*/v1/' a.lock; git commit -qam Revert; git fence push; git fence release").ok();
            scene.a("git fence renew").refused("FENCED");
            scene.a("take a.lock; git pull -q --rebase -X theirs origin a").ok();
            let shown = scene.a_is_refused("git fence push", "BEHIND");
            scene.team.a.confirm(shown.says("-v2").says("+v1")).ok();
            scene.a(&format!("change a.lock {round} v2; git fence push")).ok();
        }
    }
}

#[test]
fn a_revert_on_the_trunk_is_shown_to_the_branch_that_would_bring_the_change_back() {
    for scene in everywhere(1) {
        scene.a("change a.lock 5 v1; change a.lock v1 v2; send a.lock").ok();
        scene.person("squash a; change a.lock v2 v1; git push -q origin main");
        let replay = "take a.lock; git fetch -q; git rebase -q -X theirs origin/main 2>/dev/null; git fence push";
        scene.a_is_refused(replay, "BEHIND").says("-v2").says("+v1");
    }
}

#[test]
fn a_revert_is_shown_to_whoever_picks_the_reverted_commit_again() {
    let revert = "change a.lock v2 v1; git push -q origin HEAD";
    let cases =
        [(format!("on a a; {revert}"), "on a a"), (format!("on main a; {revert}"), "on again")];
    for (reverted, start_again) in cases {
        for scene in everywhere(2) {
            let v2 = scene.a("change a.lock 5 v1; change a.lock v1 v2; git fence push >/dev/null; git rev-parse HEAD").ok();
            scene.person(&reverted);
            let replay = format!("{start_again}; git cherry-pick {v2}; git fence push");
            let shown = scene.a_is_refused(&replay, "BEHIND");
            scene.team.a.confirm(shown.says("-v2").says("+v1")).ok();
            scene.a("git fence push").ok();
        }
    }
}

#[test]
fn a_draft_that_the_trunk_has_gone_past_is_nobodys_rival() {
    for (file, tidy) in
        [("chain/head", "git push -q origin :two"), ("chain/head", "true"), ("a.lock", "true")]
    {
        for scene in everywhere(1) {
            scene.person(&format!("on one; put {file} Draft; git checkout -qb two; change {file} Draft Final; git push -q origin one two; squash two; {tidy}"));
            scene.a("on a; git fence show chain; git fence show a.lock").omits("Draft").ok();
            scene.a_lands(&format!("put {file} A; send chain a.lock"), "a");
        }
    }
}

#[test]
fn no_attribute_hides_a_change_and_no_stash_hides_work() {
    let scene = Scene::new(&format!("version = 1\n{RULES}"), false);
    scene.a("git worktree add -q ../linked; put .gitattributes '*.lock -diff'; echo A >>a.lock; git stash -q; echo A >>list; git stash -q").ok();
    scene.b("put a.lock B-wrote-this; send a.lock").ok();
    scene.a("git fence acquire a.lock").says("+B-wrote-this").omits("Binary").ok();
}

#[test]
fn under_run_any_branch_name_and_the_remotes_own_settings_work() {
    for scene in everywhere(1) {
        let sandbox = &scene.team.remote.sandbox;
        sandbox.script("receiver", "touch \"$HOME/received\"; exec git receive-pack \"$@\"");
        scene.a("git config remote.origin.receivepack \"$HOME/receiver\"").ok();
        for name in ["café", "caf$(printf '\\351')"] {
            let script = format!(
                "on \"{name}\"; put list A; git fence run -- git push -q origin HEAD; git commit -q --amend -m Reworded
                 git fence run -- git push -q --force-with-lease origin HEAD; git commit -q --amend -m Again; send
                 test \"$(git rev-parse HEAD)\" = \"$(git -C ../shop.git rev-parse \"{name}\")\"; rm ../received"
            );
            scene.a(&script).ok();
        }
    }
}

#[test]
fn a_git_that_is_too_old_is_refused_on_either_side() {
    let scene = Scene::new("version = 2", false);
    let with = |old: &str| format!("PATH={}:$PATH", tool(&format!("git-{old}/git/bin")).display());
    scene.a("put list A").ok();
    for command in ["push", "doctor"] {
        scene
            .a(&format!("{} git-fence {command}", with("2.30")))
            .fails("Install git 2.31 or later");
    }
    assert_eq!(scene.team.remote.tip("a"), None);
    let mut install = scene
        .team
        .remote
        .sandbox
        .shell(&format!("{} fence-hook install --bare shop.git", with("2.27")));
    install.run().refused("INVALID").says("Upgrade it to 2.28");
}

#[test]
fn a_failure_of_git_is_never_taken_for_a_no() {
    let scene = Scene::new(&format!("version = 1\n{RULES}"), false);
    let real = scene.a("command -v git").ok();
    let failing = format!(
        r#"[ "$1" != "$FAILS" ] || {{ echo "fatal: no memory" >&2; exit 128; }}; exec {real} "$@""#
    );
    scene.team.remote.sandbox.script("failing/git", &failing);
    scene.a("take db; put db/0042_a.sql A").ok();
    for command in ["config", "show-ref", "rev-parse", "log", "for-each-ref"] {
        scene
            .a(&format!("FAILS={command} PATH=$HOME/failing:$PATH git-fence push origin a"))
            .fails("no memory");
        assert_eq!(scene.team.remote.tip("a"), None, "{command}");
    }
}

#[test]
fn a_remote_that_hangs_does_not_keep_the_grant_locked() {
    let scene = Scene::new("version = 1", false);
    scene.team.remote.sandbox.script("silent", "cat >/dev/null");
    scene.a("put list A; take; git config fence.timeout 200ms").ok();
    for (program, command) in [("receivepack", "push"), ("uploadpack", "acquire more")] {
        let script =
            format!("git config remote.origin.{program} \"$HOME/silent\"; git fence {command}");
        scene
            .a_is_refused(&script, "UNAVAILABLE")
            .says("said nothing for 200ms")
            .says("fence.timeout");
    }
    scene.a("git fence release").says("Released").ok();
}

#[test]
fn work_that_was_copied_in_with_no_trace_in_the_reflog_is_not_ones_own() {
    for copy in [
        "git merge -q --squash origin/b >/dev/null",
        "git cherry-pick -n origin/b",
        "git checkout -q origin/b -- theirs",
    ] {
        for (scene, branch) in everywhere(1).into_iter().zip(["a", "main"]) {
            scene.b("put theirs B; send").ok();
            scene.a(&format!("on {branch}; {copy}; git commit -qm Mine; send")).ok();
            scene.person("git push -q origin :b");
            scene.a_is_refused("git reset -q --hard HEAD~; send", "FENCED").says("+B");
        }
    }
}

#[test]
fn a_squash_that_is_split_again_still_holds_anothers_work() {
    let scene = Scene::new("version = 2", false);
    scene.a("put mine A; git fence push").ok();
    scene.b("on a a; change list 20 B; git fence push").ok();
    scene.a_lands("git pull -q origin a; git reset -q --soft origin/main; git commit -qm Squashed; git fence push", "a");
    // What is A's alone, A may still change.
    scene.a_lands("echo Better >mine; git commit -qa --amend --no-edit; git fence push", "a");
    scene.a_lands("git reset -q origin/main; git add mine; git commit -qm Mine; change list 1 A; git fence push", "a");
    scene.a_is_refused("git reset -q --hard HEAD~; git fence push", "FENCED").says("+B");
}

#[test]
fn stale_work_is_known_by_its_edits_however_it_is_replayed() {
    let replays = [
        "on n; git merge -q --squash -X theirs a >/dev/null; git commit -qm Squashed",
        "on n; git checkout -q a -- a.lock; git commit -qm Copied",
        "git fetch -q; git rebase -q -X theirs --reset-author-date origin/main",
    ];
    for replay in replays {
        let scene = Scene::new(&format!("version = 2\n{RULES}"), false);
        scene.a("export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z; change a.lock 5 A").ok();
        scene.person("change a.lock 5 Person; git push -q");
        let shown = scene.a_is_refused(&format!("{replay}; git fence push"), "BEHIND");
        scene.team.a.confirm(shown.says("+Person")).ok();
        // It is still A's own.
        scene.a("git fence push; sed -i s/^A$/Better/ a.lock; git commit -qa --amend --no-edit; git fence push").ok();
    }
}
