//! Serial: `--guard-serial`, row by row.

use super::scene::Expect::{Behind, Passes, Refused, Warned};
use super::scene::{A_FORGE, EVERY_SERVER, Scene, Server, cases};

fn scene(server: Server) -> Scene {
    Scene::new(server, "--guard-serial lock", "add lock/first")
}

/// `main` has changed the path since `a` left it.
const LEFT_BEHIND: &str = "git branch a; add lock/b; person main; on a; add lock/a";
/// The branch `b` is on the server with a change, and `a` has another that is not pushed yet.
const RIVALS: &str = "on -b b; add lock/b; push b; on -b a main; add lock/a";
/// A person has pushed both.
const BOTH_OPEN: &str = "on -b b; add lock/b; on -b a main; add lock/a; person a b; on main";

cases! {
    scene, EVERY_SERVER;

    it_implies_guard_path: "on -b a; add lock/a", "git push origin a" => Refused("NO-LEASE", "lock is guarded");

    a_branch_must_have_its_trunks_content: LEFT_BEHIND, "push a"
        => Behind("main has changed lock since this branch left it: lock/b");
    so_must_its_second_change: "on -b a; add lock/a; push a; on main; add lock/b; person main; on a",
        "add lock/again; push a" => Behind("main has changed lock");
    a_person_is_only_warned_of_the_trunk: LEFT_BEHIND, "person a" => Warned("main has changed lock");
    a_trunks_change_elsewhere_does_not_count: "git branch a; add code; person main; on a", "add lock/a; push a" => Passes;
    a_branch_that_is_behind_may_change_other_files: "on -b a; add lock/a; push a; on main; add lock/b; person main; on a",
        "add code; push a" => Passes;

    a_first_change_waits_for_an_open_branch: RIVALS, "push a"
        => Behind("the open branch b has changes to lock that this lacks: lock/b");
    a_push_to_a_trunk_waits_too: RIVALS, "push a:main" => Behind("the open branch b");
    a_person_is_only_warned_of_the_open_branch: RIVALS, "person a" => Warned("the open branch b");
    two_branches_of_one_push_are_rivals: "on -b b; add lock/b; on -b a main; add lock/a", "push a b"
        => Behind("the open branch");
    building_on_the_open_branch_passes: RIVALS, "merge b; push a" => Passes;
    landing_the_open_branch_passes: "on -b b; add lock/b; push b", "push b:main" => Passes;
    a_branch_that_came_first_goes_on: BOTH_OPEN, "on b; add lock/more; push b" => Passes;
    a_deleted_branch_is_not_waited_for: RIVALS, "person :b; push a" => Passes;
    an_idle_branch_is_not_waited_for: "on -b b; long_ago add lock/b; push b; on -b a main", "add lock/a; push a" => Passes;
    a_squashed_branch_is_not_waited_for: "on -b b; add lock/b; push b; on main; squash b; add lock/b again; person main; on -b a",
        "add lock/a; push a" => Passes;

    dropping_ones_own_changes_passes: "on -b a; add lock/a; push a; on main; add lock/b; person main; on a",
        "git revert --no-edit HEAD; push a" => Passes;
    deleting_ones_own_branch_passes: BOTH_OPEN, "push :a" => Passes;
    merging_the_trunk_in_passes: "on -b a; add lock/a; push a; on main; add lock/b; person main; on a",
        "merge main; push a" => Passes;
}

cases! {
    scene, A_FORGE;

    the_forge_merges_a_branch_as_it_is: BOTH_OPEN, "add code; person main; merge b; forge main" => Passes;
    and_squashes_one: BOTH_OPEN, "squash b; forge main" => Passes;
    it_combines_no_two_lines_by_a_merge: BOTH_OPEN, "merge b; merge a; forge main" => Behind("a lock that no branch has");
    nor_by_a_squash: BOTH_OPEN, "squash b; squash a; forge main" => Behind("a lock that no branch has");
    nor_by_a_rebase: BOTH_OPEN, "git cherry-pick b a; forge main" => Behind("a lock that no branch has");
    a_pull_request_from_a_fork_counts_as_a_branch: "on -b a; add lock/a; person a:refs/merge-requests/1/head; on main",
        "squash a; forge main" => Passes;
}

#[test]
fn each_match_of_a_glob_is_a_line_of_its_own() {
    let scene = Scene::new(Server::Bare, "--guard-serial **/*.lock", "add a.lock; add web/b.lock");
    scene.play("on -b b; add web/b.lock b; push b; on -b a main").ok();
    let _ = scene.judge("add a.lock a; push a", Passes);
    let _ = scene.judge("add web/b.lock a; push a", Behind("has changes to web/b.lock"));
    let marks = scene.play("fence-hook status --bare ../shop.git");
    marks.says("  a.lock  token 1").says("  web/b.lock  token 1").says("4 marks");
}

#[test]
fn the_advice_works_to_the_letter() {
    for (script, name) in [(LEFT_BEHIND, "trunk"), (RIVALS, "open_branch")] {
        let scene = scene(Server::Bare);
        scene.play(script).ok();
        let advice = scene.judge("push a", Behind("")).remote_lines();
        insta::with_settings!({snapshot_suffix => name}, { snapshot!(advice) });
        assert!(scene.follow(&advice).contains("+lock/b"));
        let _ = scene.judge("push a", Passes);
    }
}

#[test]
fn after_the_advice_the_forge_merges_it() {
    let scene = scene(Server::Gitlab);
    scene.play(&format!("{BOTH_OPEN}; merge b; forge main")).ok();
    let refused = scene.judge("merge a; forge main", Behind(""));
    scene.play("git reset -q --hard origin/main; on a").ok();
    scene.follow(&refused.remote_lines());
    let _ = scene.judge("push a; on main; squash a; forge main", Passes);
}

#[test]
fn warn_covers_it() {
    let scene = Scene::new(Server::Bare, "--guard-serial lock --warn", "add lock/first");
    scene.play(RIVALS).ok();
    let _ = scene.judge("push a", Warned("the open branch b"));
}
