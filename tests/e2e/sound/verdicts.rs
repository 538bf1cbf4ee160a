//! Who is refused and who is warned: by the hook on each kind of server, by the client, and by `check`.

use super::scene::{RULES, START, Team, WORDS};
use crate::hook::scene::Expect::{Behind, Passes, Warned};
use crate::hook::scene::{A_FORGE, EVERY_SERVER, Scene, Server, cases};

fn scene(server: Server) -> Scene {
    let start = format!("cat >.git-fence.toml <<'END'\n{RULES}END\n{START}");
    Scene::with_words(server, "--repo-rules", WORDS, &start)
}

/// Both are on the server, and `b` has been merged. `a` has taken the next number, which does not help.
const FORK: &str =
    "on -b b; django shop 0002_b shop.0001_start; on -b a main; django shop 0003_a shop.0001_start
    push a b; on main; merge b; person main";
const HEADS: &str = "on -b b; alembic b1 798aa b; on -b a main; alembic a1 798aa a; push a b; on main; merge b; person main";
const LATE: &str = "on -b a; sql db/0042_a.sql; push a; on main; sql db/0043_b.sql; person main";
const RIVALS: &str = "on -b b; sql db/0042_b.sql; push b; on -b a main; sql db/0042_a.sql";
const OVERRULE: &str = "-ofence-discard=$(git rev-parse origin/main)";

cases! {
    scene, EVERY_SERVER;

    a_trunk_takes_no_second_leaf_from_an_agent: FORK, "merge a; push main"
        => Behind("0003_a.py does not follow what main has, 0002_b.py");
    nor_from_a_person: FORK, "squash a; person main" => Behind("To overrule this, add to git push: -o fence-discard=");
    a_person_can_overrule_that: FORK, &format!("merge a; person {OVERRULE} main") => Passes;
    an_agent_cannot: FORK, &format!("merge a; push {OVERRULE} main") => Behind("2 heads");
    a_trunk_takes_no_older_version: LATE, "merge a; person main" => Behind("0042_a.sql comes before what main already has");
    an_agents_branch_is_judged_by_its_merge: "git branch a; django shop 0002_b shop.0001_start; person main; on a",
        "django shop 0002_a shop.0001_start; push a" => Behind("run `git fence check --fix`, commit, and push again");
    an_agent_takes_no_number_of_an_open_branch: RIVALS, "push a" => Behind("which b already has as 0042_b.sql");
    a_landed_migration_is_frozen_for_an_agent: "on -b a", "sql db/0041_start.sql edited; push a"
        => Behind("db/0041_start.sql has landed on main");
}

cases! {
    scene, &[Server::Bare];

    a_person_is_warned_on_a_branch: FORK, "on a; django shop 0004_a shop.0003_a; person a" => Warned("git fence check --fix");
    merging_the_trunk_in_clears_nothing: HEADS, "on a; merge main; push a" => Behind("alembic would find 2 heads");
    other_work_on_such_a_branch_passes: FORK, "on a; add code; push a" => Passes;
    so_does_other_work_stacked_on_it: FORK, "on -b c a; add code; push c" => Passes;
    a_merge_migration_passes: FORK, "on a; merge main; django shop 0004_merge shop.0002_b shop.0003_a; push a a:main" => Passes;
    a_parent_that_only_the_trunk_has_is_there: FORK, "on a; django shop 0003_a shop.0002_b; push a" => Passes;
    a_rival_in_a_chain_blocks_nothing: "on -b b; alembic b1 798aa b; push b; on -b a main", "alembic a1 798aa a; push a" => Passes;
    two_of_one_name_are_two: "git branch a; django shop 0002_auto shop.0001_start; person main; on a",
        "django shop 0002_auto shop.0001_start auth.0001_initial; push a" => Behind("goes by 0002_auto");
    a_squashed_branch_may_go_on: "on -b a; sql db/0042_a.sql; push a; on main; squash a; sql db/0042_a.sql formatted; person main; on a",
        "sql db/0043_a.sql; push a" => Passes;
    but_may_not_edit_what_was_squashed: "on -b a; sql db/0042_a.sql; push a; on main; squash a; person main; on a",
        "sql db/0042_a.sql edited; push a" => Behind("has landed on main");
    scripts_and_classes_are_one_sequence: "", "add src/java/V1__Fill.java; person main" => Behind("V1__start.sql");

    a_backport_is_judged_by_its_own_trunk: "git branch release/1; sql db/0042_a.sql; sql db/0043_b.sql
        django shop 0002_a shop.0001_start; django shop 0003_b shop.0002_a; on release/1; add code; person main release/1; on -b fix",
        "sql db/0042_b.sql; django shop 0003_b shop.0001_start; push fix fix:release/1" => Passes;
    and_is_no_rival_of_work_for_another: "on -b release/1; add code; person release/1; on -b fix; sql db/0042_b.sql; push fix; on -b a main",
        "sql db/0042_a.sql; push a" => Passes;
    a_new_trunk_starts_sound: "on -b release/1", "sql db/0041_a.sql; person release/1" => Behind("has the number 0041");

    a_person_is_only_warned_of_a_rival: RIVALS, "person a" => Warned("the next free number is 0043");
    the_earlier_rival_keeps_its_number: &format!("{RIVALS}; person a; on b"), "git mv db/0042_b.sql db/0042_c.sql; save name; push b" => Passes;
    two_branches_can_trade_numbers: "on -b b; sql db/0042_b.sql; on -b a main; sql db/0043_a.sql; push a b",
        "git mv db/0043_a.sql db/0042_a.sql; save trade; on b; git mv db/0042_b.sql db/0043_b.sql; save trade; push a b" => Passes;
    two_branches_of_one_push_are_rivals: "on -b b; sql db/0042_b.sql; on -b a main; sql db/0042_a.sql", "push a b" => Behind("has the number 0042");
    an_idle_branch_is_no_rival: "on -b b; long_ago sql db/0042_b.sql; push b; on -b a main", "sql db/0042_a.sql; push a" => Passes;

    a_person_is_warned_of_an_edit: "", "sql db/0041_start.sql edited; person main" => Warned("has landed on main");
    an_agent_may_build_on_a_persons_edit: "on -b b; sql db/0041_start.sql edited; person b; on -b a",
        "sql db/0042_a.sql; push a a:b" => Passes;
    but_not_land_it: "on -b b; sql db/0041_start.sql edited; person b", "push b:main" => Behind("has landed on main");
    a_folder_may_be_moved_unchanged: "", "mkdir apps; git mv shop apps; git mv db schema; save move; push main"
        => Warned("schema has migrations (goose), and no rule covers it");
    and_keeps_its_old_faults: &format!("{FORK}; merge a; person {OVERRULE} main"), "mkdir apps; git mv shop apps; save move; push main" => Passes;
    but_not_with_an_edit: "", "git mv db schema; sql schema/0041_start.sql edited; push main" => Behind("has landed on main");
    an_agent_may_mend_an_older_version: &format!("{LATE}; merge a; person {OVERRULE} main; on -b mend"),
        "git mv db/0042_a.sql db/0044_a.sql; save mend; push mend mend:main" => Passes;
    records_are_frozen_for_nobody: "", "sql adr/0001-start.md superseded; push main" => Passes;
    an_agent_is_warned_of_what_cannot_be_read: "on -b a", "add shop/migrations/0002_a.py; push a" => Warned("has no class Migration");
}

cases! {
    scene, A_FORGE;

    the_merge_button_gives_no_second_head: HEADS, "merge a; forge main" => Behind("push its branch before you merge again");
    nor_after_update_branch: &format!("{HEADS}; on a; merge main; forge a; on main"), "squash a; forge main" => Behind("2 heads");
    nor_by_a_rebase: LATE, "git cherry-pick a; forge main" => Behind("would fail or skip it");
    the_forge_may_edit_for_a_person: "", "sql db/0041_start.sql edited; forge main" => Warned("has landed on main");
    but_not_for_an_agent: "on -b a", "sql db/0041_start.sql edited; bot a" => Behind("has landed on main");
}

#[test]
fn the_client_gives_the_same_verdicts_with_no_hook() {
    for team in [false, true].map(Team::new) {
        team.person("django shop 0002_b shop.0001_start; git push -q");
        team.a("django shop 0003_a shop.0001_start").ok();
        team.a_having_read("git fence push").refused("BEHIND").says("2 heads").omits("discard");
        assert_eq!(team.0.team.remote.tip("a"), None);

        let pushed = team
            .a("on c; echo 'class Migration(' >shop/migrations/0003_c.py; keep c; git fence push")
            .ok();
        assert_eq!(pushed.matches("is not valid Python").count(), 1, "{pushed}");
    }
}

#[test]
fn agents_take_no_turns_on_records() {
    let team = Team::new(false);
    team.b("sql adr/0002-b.md; git fence push").ok();
    team.a("sql adr/0002-a.md; git fence push")
        .refused("BEHIND")
        .says("the next free number is 0003");
    team.a("git fence check --fix; git commit -qm Fix; git fence push").says("0003-a.md").ok();
}

#[test]
fn check_takes_its_subject_for_a_persons_and_a_rival_for_a_warning() {
    let team = Team::new(false);
    team.b("sql db/0042_b.sql; git push -q origin b").ok();
    team.a("sql db/0042_a.sql; git fence check")
        .says("passes Sound")
        .says("Warning: db/0042_a.sql has the number")
        .ok();
    team.a("sql db/0041_start.sql edited; git fence check").says("has landed on main").ok();
    let refused = team.a("git fence check --agent");
    assert_eq!(refused.refused("BEHIND").omits("--discard").code, Some(8));
}

#[test]
fn check_tells_the_override_only_to_a_person() {
    let team = Team::new(false);
    team.person("sql db/0042_b.sql; git push -q");
    let refused = team.a("sql db/0042_a.sql; git fence check");
    let option = refused.refused("BEHIND").stderr.split_once("add: ").unwrap().1;
    team.a(&format!("git fence check {option}")).ok();
    team.a("CLAUDE_CODE_SESSION_ID=1 git fence check").refused("BEHIND").omits("--discard");
}

#[test]
fn check_is_right_in_the_clones_that_ci_makes() {
    let team = Team::new(false);
    team.b("django shop 0002_b shop.0001_start; git push -q origin b").ok();
    team.a("django shop 0002_a shop.0001_start; git push -q origin a").ok();
    team.0.team.remote.git(&["config", "uploadpack.allowFilter", "true"]).ok();
    let in_ci = |flags: &str| {
        team.a(&format!("cd; rm -rf ci; git clone -q {flags} -b a file://$HOME/shop.git ci; cd ci; git fence check"))
    };
    // The scene's one empty folder is all that there is to warn of.
    let passed = in_ci("--filter=blob:none");
    assert_eq!(passed.to_string().matches("Warning").count(), 1, "{passed}");
    passed.says(r#"Warning: "src/java""#).ok();
    team.person("squash b");
    for flags in ["--depth 1", "--filter=blob:none"] {
        in_ci(flags).refused("BEHIND").says("2 heads");
    }
}
