//! Unique: `--guard-numbers`, row by row.

use fence_tests::{Remote, Run, Value};

use super::scene::Expect::{Behind, Passes, Warned};
use super::scene::{A_FORGE, EVERY_SERVER, Scene, Server, cases};

fn scene(server: Server) -> Scene {
    Scene::new(server, "--guard-numbers db --trunk release/*", "add db/0041_start.sql")
}

/// The branch `b` is on the server with a 0042, and `a` has another that is not pushed yet.
const RIVALS: &str = "on -b b; add db/0042_b.sql; push b; on -b a main; add db/0042_a.sql";
/// The same, but a person has pushed both, and `b` has been merged.
const SECOND_MERGE: &str = "on -b b; add db/0042_b.sql; on -b a main; add db/0042_a.sql; person a b
                            on main; merge b; person main";

/// `a` was stacked on `b` and edited its migration, which has landed since.
const EDITED_EARLY: &str =
    "on -b b; add db/0042_b.sql; push b; on -b a; add db/0042_b.sql changed; push a
                                on main; merge b; person main";

cases! {
    scene, EVERY_SERVER;

    a_trunk_takes_no_number_twice_from_an_agent: SECOND_MERGE, "merge a; push main"
        => Behind("db/0042_a.sql has the number 0042, which main already has as 0042_b.sql");
    a_trunk_takes_no_number_twice_from_a_person: SECOND_MERGE, "squash a; person main"
        => Behind("the next free number is 0043");
    a_named_trunk_takes_none_twice: "on -b release/1; add db/0042_b.sql; person release/1",
        "add db/42-a.py; person release/1" => Behind("which release/1 already has");
    a_trunk_takes_no_two_at_once: "", "add db/0042_a.sql; add db/0042_b.sql; person main"
        => Behind("has the number 0042");
    a_new_trunk_starts_with_none_twice: "on -b release/1", "add db/0041_a.sql; person release/1"
        => Behind("has the number 0041");
    naming_the_tip_gives_no_number_twice: "", "add db/0041_a.sql; push -ofence-discard=$(git rev-parse origin/main) main"
        => Behind("has the number 0041");

    a_branch_takes_no_number_of_a_trunk: "git branch a; add db/0042_b.sql; person main; on a",
        "add db/0042_a.sql; push a" => Behind("which main already has as 0042_b.sql");
    a_branch_takes_no_number_of_an_open_branch: RIVALS, "push a" => Behind("which b already has as 0042_b.sql");
    a_push_to_a_trunk_takes_none_either: RIVALS, "push a:main" => Behind("which b already has");
    it_needs_no_token: RIVALS, "git push origin a" => Behind("the next free number is 0043");
    a_person_is_only_warned_of_that: RIVALS, "person a" => Warned("which b already has");
    two_branches_of_one_push_are_rivals: "on -b b; add db/0042_b.sql; on -b a main; add db/0042_a.sql",
        "push a b" => Behind("has the number 0042");
    a_rival_that_the_push_deletes_still_counts: RIVALS, "push a :b" => Behind("which b already has");
    an_idle_branch_holds_no_number: "on -b b; long_ago add db/0042_b.sql; push b; on -b a main",
        "add db/0042_a.sql; push a" => Passes;
    a_deleted_branch_holds_none: RIVALS, "push :b; push a" => Passes;
    a_squashed_branch_holds_none: "on -b b; add db/0042_b.sql; push b; on main; squash b; person main
        git mv db/0042_b.sql db/0050_b.sql; save move; person main; on -b a", "add db/0042_a.sql; push a" => Passes;

    leading_zeros_do_not_count: "on -b a", "add db/41-a.py; push a" => Behind("0041_start.sql");
    a_folder_has_a_number: "add db/20260105120000_b/migration.sql; person main; on -b a",
        "add db/20260105120000_a/migration.sql; push a" => Behind("20260105120000_b");
    flyways_two_spellings_agree: "add db/V1.2__b.sql; person main; on -b a", "add db/V1_2__a.sql; push a"
        => Behind("V1.2__b.sql");
    flyways_versions_differ_after_the_dot: "add db/V1.2__b.sql; person main; on -b a", "add db/V1.3__a.sql; push a"
        => Passes;
    a_date_and_time_count_whole: "add db/2026-01-05-120000_b/up.sql; person main; on -b a",
        "add db/2026-01-05-120001_a/up.sql; push a" => Passes;
    a_date_and_time_agree_in_any_spelling: "add db/2026-01-05-120000_b/up.sql; person main; on -b a",
        "add db/2026_01_05_120000_a.php; push a" => Behind("2026-01-05-120000_b");
    the_files_of_one_migration_are_one: "",
        "add db/0042_a.up.sql; add db/0042_a.json; add db/0042_undo.down.sql; push main" => Passes;
    other_entries_are_ignored: "add db/README; add db/meta/0001_a.json; person main",
        "add db/README again; add db/meta/0001_b.json; push main" => Passes;

    a_landed_migration_is_not_edited: "on -b a", "add db/0041_start.sql changed; push a"
        => Behind("db/0041_start.sql has landed on main");
    a_landed_migration_is_not_renamed: "on -b a", "git mv db/0041_start.sql db/0042_start.sql; save move; push a"
        => Behind("has landed on main");
    a_landed_migration_is_not_removed: "on -b a", "git rm -qr db; save remove; push a" => Behind("has landed on main");
    a_landed_migration_is_not_edited_on_the_trunk: "", "add db/0041_start.sql changed; push main"
        => Behind("has landed on main");
    a_landed_migration_is_not_rewound: "add db/0042_b.sql; person main", "push +main~:main"
        => Behind("has landed on main");
    a_rebase_that_keeps_its_own_text_is_an_edit: "on -b a; add db/0042_x.sql a; push a; on main; add db/0042_x.sql b
        person main; on a; git rebase -qX theirs main", "push +a" => Behind("db/0042_x.sql has landed on main");
    an_edit_from_before_it_landed_does_not_reach_the_trunk: EDITED_EARLY, "merge a; push main"
        => Behind("db/0042_b.sql has landed on main");
    nor_does_another_trunks_edit: "on -b release/1; add db/0041_start.sql changed; person release/1; on main",
        "git cherry-pick release/1; push main" => Behind("has landed on main");
    naming_the_trunks_tip_allows_an_edit: "on -b a; add db/0041_start.sql changed",
        "push -ofence-discard=$(git rev-parse main) a" => Passes;
    naming_another_tip_does_not: "add code; person main; on -b a; add db/0041_start.sql changed",
        "push -ofence-discard=$(git rev-parse main~) a" => Behind("has landed on main");
    a_person_may_edit_one: "", "add db/0041_start.sql changed; person main" => Passes;

    merging_a_trunk_in_passes: "on -b a; add db/0043_a.sql; push a; on main; add db/0042_b.sql; person main; on a",
        "merge main; push a" => Passes;
    rebasing_onto_a_trunk_passes: "on -b a; add db/0043_a.sql; push a; on main; add db/0042_b.sql; person main; on a",
        "git rebase -q main; push +a" => Passes;
    stacking_on_another_branch_passes: "on -b b; add db/0042_b.sql; push b; on -b a", "add db/0043_a.sql; push a" => Passes;
    picking_another_branchs_migration_passes: "on -b b; add db/0042_b.sql; push b; on -b a main; add code",
        "git cherry-pick b; push a" => Passes;
    renumbering_ones_own_passes: "on -b a; add db/0042_a.sql; push a",
        "git mv db/0042_a.sql db/0043_a.sql; save move; push a" => Passes;
    renaming_ones_own_passes: "on -b a; add db/0042_a.sql; push a",
        "git mv db/0042_a.sql db/0042_better.sql; save move; push a" => Passes;
    two_branches_can_trade_numbers: "on -b b; add db/0042_b.sql; on -b a main; add db/0043_a.sql; push a b",
        "git mv db/0043_a.sql db/0042_a.sql; save trade; on b; git mv db/0042_b.sql db/0043_b.sql; save trade; push a b" => Passes;
    other_work_on_a_branch_that_has_lost_its_number_passes: SECOND_MERGE, "on a; add code; push a" => Passes;
}

cases! {
    scene, A_FORGE;

    the_merge_button_gives_no_number_twice: SECOND_MERGE, "merge a; forge main" => Behind("its branch before you merge again");
    nor_does_a_squash: SECOND_MERGE, "squash a; forge main" => Behind("has the number 0042");
    nor_does_a_rebase: SECOND_MERGE, "git cherry-pick a; forge main" => Behind("has the number 0042");
    the_forge_is_only_warned_on_a_branch: RIVALS, "forge a" => Warned("which b already has");
    the_forge_may_edit_a_landed_migration: "", "add db/0041_start.sql changed; forge main" => Passes;
    but_not_for_an_agents_account: "on -b a", "add db/0041_start.sql changed; bot a" => Behind("has landed on main");
}

#[test]
fn numbers_that_a_trunk_had_twice_before_may_stay() {
    let scene = Scene::new(Server::Bare, "", "add db/1_a.sql; add db/1_b.sql");
    scene.play("fence-hook install --bare ../shop.git --guard-numbers db").ok();
    let _ = scene.judge("add db/2_c.sql; push main", Passes);
    let _ = scene.judge("add db/1_c.sql; person main", Behind("has the number 1"));
    let renumber = "git reset -q --hard origin/main; git mv db/2_c.sql db/3_c.sql";
    let _ = scene.judge(&format!("{renumber}; save move; push main"), Behind("has landed on main"));
    let _ = scene.judge(
        &format!("{renumber}; git mv db/1_b.sql db/2_b.sql; save mend; push main main:mend"),
        Passes,
    );
}

#[test]
fn each_folder_that_a_glob_matches_has_numbers_of_its_own() {
    let scene =
        Scene::new(Server::Bare, "--guard-numbers **/migrations", "add a/migrations/1_a.py");
    let _ = scene.judge("add b/c/migrations/1_b.py; push main", Passes);
    let _ = scene.judge("add b/c/migrations/1_c.py; push main", Behind("b/c/migrations/1_c.py"));
}

#[test]
fn idle_after_says_how_long_a_branch_holds_its_number() {
    let scene =
        Scene::new(Server::Bare, "--guard-numbers db --idle-after 100years", "add db/1.sql");
    scene.play("on -b b; long_ago add db/2_b.sql; push b; on -b a main").ok();
    let _ = scene.judge("add db/2_a.sql; push a", Behind("which b already has"));
}

#[test]
fn the_advice_on_a_taken_number_works_to_the_letter() {
    let scene = scene(Server::Bare);
    scene.play(RIVALS).ok();
    let advice = scene.judge("push a", Behind("")).remote_lines();
    snapshot!(advice);
    assert!(scene.follow(&advice).contains("+db/0042_b.sql"));
    let _ = scene.judge("git mv db/0042_a.sql db/0043_a.sql; save move; push a", Passes);
}

#[test]
fn the_advice_on_a_landed_migration_works_to_the_letter() {
    let scene = scene(Server::Bare);
    scene.play("on -b a; add db/0041_start.sql changed").ok();
    let advice = scene.judge("push a", Behind("")).omits("discard").remote_lines();
    snapshot!(advice);
    scene.follow(&advice);
    let _ = scene.judge("add db/0042_change.sql; push a", Passes);
}

#[test]
fn two_pushes_that_pass_at_one_moment_cannot_both_reach_a_trunk() {
    let remote = Remote::fenced(&["--guard-numbers", "db"]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    a.commit("db/1_a.sql");
    b.commit("db/1_b.sql");
    let stalled = remote.stall(&mut a.push_command((), &["+main"]), "refs/heads/main");
    b.push((), &["main"]).ok();
    assert!(!stalled.resume().is_ok());
    assert_eq!(remote.git(&["ls-tree", "--name-only", "main:db"]).ok(), "1_b.sql");
}

#[test]
fn the_log_and_the_issuers_events_name_the_commits_a_discard_and_behind() {
    let scene = scene(Server::WithoutMarks);
    scene.play(RIVALS).ok();
    let _ = scene.judge("push a", Behind(""));
    let [a, main] = ["a", "main"].map(|name| scene.clone.git(&["rev-parse", name]));
    scene.play("on b; add db/0041_start.sql changed").ok();
    let _ = scene.judge(&format!("push -ofence-discard={main} b"), Passes);

    let log = scene.play("fence-hook log --bare ../shop.git");
    log.says("BEHIND").says(&a[..12]).says(&main[..12]);
    let lines = scene.sandbox().read("shop.git/fence/decisions.jsonl");
    let lines: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [.., refused, passed] = &lines[..] else { panic!("{lines:?}") };
    assert_eq!(
        (&refused["code"], &refused["commits"][0]["new"]),
        (&"BEHIND".into(), &a.as_str().into())
    );
    assert_eq!(passed["discards"][0], main);

    let events = scene.issuer().get("/v1/events").ok();
    let about = |id: &str| {
        let events = events["events"].as_array().unwrap().iter().map(Value::to_string);
        events.filter(|event| event.contains(id)).collect::<String>()
    };
    assert!(about(&a).contains("BEHIND"), "{events}");
    assert!(about(&main).contains("discards"), "{events}");
}

#[test]
fn warn_lets_a_duplicate_land_and_logs_it() {
    let scene = Scene::new(Server::Bare, "--guard-numbers db --warn", "add db/1_a.sql");
    let _ = scene.judge("add db/1_b.sql; push main", Warned("has the number 1"));
    let mut log = scene.sandbox().shell("fence-hook log --bare shop.git --outcome warned");
    log.run().says("BEHIND").ok();
}

#[test]
fn a_change_anywhere_in_a_large_folder_is_seen() {
    let many = "mkdir db; for n in $(seq 100 199); do echo $n >db/${n}_a.sql; done; save many";
    let scene = Scene::new(Server::Bare, "--guard-numbers db", many);
    for number in (100..200).step_by(9) {
        let edit = format!("on -B a main; add db/{number}_a.sql changed; push a");
        let _ = scene.judge(&edit, Behind("has landed on main"));
    }
}
