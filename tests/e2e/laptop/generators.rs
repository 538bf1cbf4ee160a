//! A change that a program makes under a guarded path is a first write, and is judged at once.

use fence_tests::json;
use fence_tests::laptop::{DJANGO, Laptop, SQL};

#[test]
fn any_change_is_seen_after_its_tool() {
    let laptop = Laptop::up(true, SQL);
    let changes = [
        "generate db/0042_a.sql",
        "put db/0042_a.sql",
        "generate db/0041_start.sql",
        "find db -name '0041*' -delete",
    ];
    for (number, change) in changes.into_iter().enumerate() {
        let a = laptop.session("a", &format!("a{number}"));
        a.shell(change).says("git-fence has acquired db").ok();
        a.shell("git reset -q --hard main; git clean -qfd").ok();
        a.exit();
    }
}

#[test]
fn what_git_brings_or_a_person_has_written_takes_no_turn() {
    let laptop = Laptop::up(true, &format!("{SQL}; put .gitignore '*.pyc'"));
    let a = laptop.session("a", "a");
    a.shell("generate db/0043_a.sql").ok();
    a.shell("git add db; git commit -qm A").ok();
    a.end_turn();
    laptop.person("put db/0042_main.sql; git push -q").ok();
    for command in [
        "git pull -q --rebase origin main",
        "git switch -q --detach main~",
        "git switch -q a",
        "generate db/x.pyc",
    ] {
        assert_eq!(a.shell(command).ok(), "", "{command}");
    }
    laptop.sandbox.write("a/db/0044_by_hand.sql", "");
    assert_eq!(a.event("UserPromptSubmit", json!({})), Ok(String::new()));
    assert_eq!(a.shell("make --version >/dev/null || true").ok(), "");
    laptop.person("git fence board").omits("holds").ok();
}

#[test]
fn a_fault_is_told_at_once_and_not_again() {
    let laptop = Laptop::up(false, SQL);
    let a = laptop.session("a", "a");
    a.shell("generate db/0041_a.sql").says("BEHIND: db/0041_a.sql has the number 0041").ok();
    assert_eq!(a.shell("generate db/0041_a.sql").ok(), "");
    a.shell("git fence check --fix").says("is now 0042_a.sql").omits("BEHIND").ok();
}

#[test]
fn django_apps_are_watched_and_so_are_new_ones() {
    for has_a_remote in [true, false] {
        let laptop = Laptop::up(has_a_remote, DJANGO);
        let [a, b] = laptop.sessions();
        a.shell("model a").says("has acquired shop/migrations").ok();
        b.shell("model b").says("out of turn").says("HELD: ").ok();
        a.shell("mkdir -p apps/billing; python manage.py startapp billing apps/billing")
            .says("has acquired apps/billing/migrations")
            .ok();
        for agent in [a, b] {
            agent.shell("git add --all; git commit -qm Model").ok();
            assert!(!agent.land().contains("FENCED"));
            agent.end_turn();
        }
        assert_eq!(
            laptop.on_main("shop/migrations"),
            "0001_start.py 0002_a.py 0003_b.py __init__.py"
        );
    }
}

#[test]
fn with_no_change_the_look_starts_no_git() {
    let laptop = Laptop::up(true, DJANGO);
    let a = laptop.session("a", "a");
    laptop.person("git config --global trace2.normalTarget ~/started").ok();
    assert_eq!(
        a.shell("generate notes.txt; generate docs/new/page.md").ok()
            + &a.write("settings.py").ok(),
        ""
    );
    assert!(!laptop.sandbox.path("started").exists());
}

#[test]
fn after_fenced_a_generator_takes_no_turn() {
    let laptop = Laptop::up(false, SQL);
    let [a, b] = laptop.sessions();
    a.shell("generate db/0042_a.sql").ok();
    laptop.stall("a");
    b.shell("generate db/0042_b.sql").ok();
    b.end_turn();
    a.shell("generate db/0043_a.sql").says("FENCED: ").omits("has acquired").ok();
    a.shell("git fence status").refused("FENCED");
}
