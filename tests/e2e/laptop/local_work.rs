//! Local branches and other work trees count as open branches, in the order in which they came.

use fence_tests::Run;
use fence_tests::laptop::advice::review_id;
use fence_tests::laptop::{Laptop, SQL};

#[test]
fn a_number_is_taken_wherever_in_the_clone_it_is() {
    for has_a_remote in [true, false] {
        let laptop = Laptop::up(has_a_remote, SQL);
        let show = || laptop.shell("b", "git fence show db").run();
        show().says("is 0042").ok();
        for (folder, script, place, next) in [
            (
                "a",
                "generate db/0042_a.sql",
                "db/0042_a.sql in work tree a: Work that is not committed",
                "0043",
            ),
            (
                "a",
                "git add db; git commit -qm Invoices",
                "db/0042_a.sql in work tree a: Invoices",
                "0043",
            ),
            ("a", "git switch -qc other main", "db/0042_a.sql in local branch a", "0043"),
            ("shop", "put db/0043_main.sql", "db/0043_main.sql", "0044"),
            ("b", "generate db/0044_b.sql", "db/0042_a.sql", "0045"),
            (
                "a",
                "git switch -q --detach; put db/0045_a.sql",
                "db/0045_a.sql in work tree a",
                "0046",
            ),
        ] {
            laptop.shell(folder, script).run().ok();
            show().says(place).says(&format!("The next free number in db is {next}.")).ok();
        }
    }
}

#[test]
fn the_second_agent_is_told_what_has_the_number_and_both_land() {
    for has_a_remote in [true, false] {
        let laptop = Laptop::up(has_a_remote, SQL);
        let [a, b] = laptop.sessions();
        a.write("db/0042_a.sql").says("is 0042").ok();
        a.end_turn();
        b.write("db/0042_b.sql")
            .refused("BEHIND")
            .says("db/0042_a.sql in work tree a")
            .says("is 0043");
        assert_eq!(b.write("db/0043_b.sql").ok(), "");
        b.end_turn();
        for agent in [a, b] {
            assert_eq!(
                agent
                    .shell(&format!("git add db; git commit -qm Work; {}", agent.landing()))
                    .to_string(),
                "[exit 0]"
            );
            agent.end_turn();
        }
        assert_eq!(laptop.on_main("db"), "0040_start.sql 0041_start.sql 0042_a.sql 0043_b.sql");
    }
}

#[test]
fn the_later_gives_way_and_the_first_is_not_held_up() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql").ok();
    a.end_turn();
    let told = b.shell("put db/0042_b.sql");
    told.says("which work tree a already has as 0042_a.sql").says("+db/0042_a.sql").ok();
    b.shell(&format!("git fence reviewed {}", review_id(&told.stdout).unwrap())).ok();
    b.shell("git push origin b").refused("BEHIND").says("the next free number is 0043");
    b.end_turn();
    a.shell("git push origin a").omits("BEHIND").ok();
}

#[test]
fn nor_is_it_held_up_by_later_work_that_is_pushed() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql").ok();
    a.end_turn();
    b.shell("git fence acquire db; put db/0043_b.sql; git push origin b").ok();
    b.end_turn();
    a.shell("git push origin a").omits("BEHIND").ok();
}

#[test]
fn a_holder_that_stalled_comes_after_the_one_that_overtook_it() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql").ok();
    laptop.stall("a");
    b.shell("put db/0042_b.sql").omits("BEHIND").omits("Warning").ok();
    b.end_turn();
    a.shell("git push origin a").refused("FENCED");
    let told = a.shell("git fence acquire db");
    told.says("Your earlier plan is void").says("+db/0042_b.sql").ok();
    a.shell(&format!("git fence reviewed {}; git push origin a", review_id(&told.stdout).unwrap()))
        .refused("BEHIND")
        .says("is 0043");
    a.end_turn();
    b.shell("git push origin b").ok();
}

#[test]
fn what_a_person_has_written_without_a_grant_comes_before_the_next_turn() {
    let laptop = Laptop::up(true, SQL);
    laptop.person("put db/0042_main.sql").ok();
    let a = laptop.session("a", "a");
    a.shell("put db/0042_a.sql").says("which work tree shop (branch main) already has").ok();
    a.end_turn();
    a.shell("git push origin a").refused("BEHIND");
}

#[test]
fn under_serial_the_advice_names_what_can_be_merged() {
    let laptop = Laptop::up(
        false,
        &format!(
            "{SQL}; put .git-fence.toml \"$(printf 'version = 1\nguard-serial = [\"README\"]')\""
        ),
    );
    let [a, b] = laptop.sessions();
    a.shell("put README a").ok();
    a.end_turn();
    let tip = laptop.person("git rev-parse --short=12 a").ok();
    b.shell("put README b")
        .says("BEHIND: work tree a has changes to README")
        .says(&format!("`git merge {tip}`"))
        .omits("origin")
        .ok();
}

#[test]
fn check_goes_by_the_local_trunk_when_that_is_named() {
    let laptop = Laptop::up(true, SQL);
    laptop.person("put db/0042_main.sql").ok();
    let check = |words: &str| laptop.shell("a", &format!("git fence check {words}")).run();
    laptop.shell("a", "put db/0042_a.sql").run().ok();
    check("--base main").refused("BEHIND").says("git fence check --fix --base main");
    check("--base origin/main").says("Warning").ok();
}

#[test]
fn offline_work_goes_on_against_what_was_last_fetched() {
    let laptop = Laptop::up(true, SQL);
    laptop.person("git switch -qc far; put db/0042_far.sql; git push -q origin far; git switch -q main; git branch -qD far").ok();
    laptop.person("mv ../shop.git ../away.git").ok();
    laptop.kill_the_issuer();
    let a = laptop.session("a", "a");
    a.write("db/0042_a.sql")
        .says("is 0043")
        .says("cannot be reached, so this goes by what was last fetched")
        .refused("BEHIND");
    a.write("db/0043_a.sql").ok();
    a.shell("git add db; git commit -qm A; git fence check; git fence show db")
        .says("cannot be reached")
        .ok();
    a.shell("git push origin a").refused("UNAVAILABLE");
    laptop.person("mv ../away.git ../shop.git").ok();
    a.shell("git push origin a").ok();
}

#[test]
fn a_first_write_makes_one_connection_and_an_honest_turn_says_little() {
    let laptop = Laptop::up(true, SQL);
    let count =
        laptop.sandbox.script("bin/count", "echo >>~/connections; exec git upload-pack \"$@\"");
    laptop.person(&format!("git config remote.origin.uploadpack {}", count.display())).ok();
    let a = laptop.session("a", "a");
    let mut told = a.write("db/0042_a.sql").ok();
    assert_eq!(laptop.sandbox.read("connections"), "\n");
    for command in
        ["generate db/0042_a.sql", "git add db; git commit -qm A", "git push -q origin a"]
    {
        told += &a.shell(command).to_string().replace("[exit 0]", "");
    }
    a.end_turn();
    told += &a.write("db/0043_a.sql").ok();
    assert!(told.len() < 500 && told.matches("has acquired").count() == 1, "{told}");
}

#[test]
fn an_overlap_is_told_once_and_denies_nothing() {
    let laptop = Laptop::up(true, &format!("{SQL}; put one; put two; put three; put four"));
    let [a, b] = laptop.sessions();
    laptop.person("put three; git push -q").ok();
    a.shell("git pull -q origin main; put one; generate two; generate new").ok();
    for file in ["one", "two", "new"] {
        b.write(file)
            .says(&format!(
                "{file} has also been changed in the work tree {} (branch a)",
                laptop.sandbox.at("a")
            ))
            .ok();
        assert_eq!(b.write(file).ok(), "");
    }
    // The others have this one only by the trunk, and that one just as B has it.
    assert_eq!(b.write("three").ok() + &b.write("four").ok(), "");
}

#[test]
fn work_keeps_its_place_when_its_branch_is_renamed_or_built_on() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql").ok();
    a.end_turn();
    b.shell("git fence acquire db; git merge a; put db/0043_b.sql").ok();
    b.end_turn();
    a.shell("git branch -m feat/x; git push -u origin HEAD").omits("BEHIND").ok();
}

#[test]
fn a_first_write_is_not_denied_for_a_finished_branch_nor_twice_for_one_change() {
    let laptop = Laptop::up(true, SQL);
    laptop
        .person("cd ../a; put db/0042_a.sql; git push -q origin a; git -C ../shop.git branch -qD a")
        .ok();
    laptop
        .person("put db/0042_a.sql 'As it was merged'; git push -q; git -C ../b merge -q main")
        .ok();
    let b = laptop.session("b", "b");
    b.write("db/0043_b.sql").ok();
    b.end_turn();
    laptop.person("generate db/0044_main.sql").ok();
    b.write("db/0043_b.sql").refused("BEHIND");
    b.end_turn();
    b.write("db/0043_b.sql").ok();
}

#[test]
fn the_rules_hold_when_their_file_has_been_stashed() {
    let laptop = Laptop::up(true, SQL);
    laptop.person("git stash -u; test ! -e .git-fence.toml").ok();
    laptop.session("a", "a").write("db/0042_a.sql").says("has acquired").ok();
}
