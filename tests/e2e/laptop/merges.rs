//! An agent's merge into the local trunk is judged before it touches the work tree.

use fence_tests::Run;
use fence_tests::laptop::{Laptop, SQL};

const UNTOUCHED: &str =
    "git status --short --untracked-files=no; git rev-parse main; test ! -e .git/MERGE_HEAD";

/// `main` and the branch `a` each have a 0042.
fn with_a_clash(has_a_remote: bool, has_the_newest_git: bool) -> Laptop {
    let laptop = Laptop::up(has_a_remote, SQL);
    if has_the_newest_git {
        laptop.use_the_newest_git();
    }
    laptop.person("put db/0042_main.sql; cd ../a; put db/0042_a.sql").ok();
    laptop
}

#[test]
fn every_form_is_refused_and_the_advice_leads_through() {
    for (has_a_remote, has_the_newest_git) in
        [(false, false), (false, true), (true, false), (true, true)]
    {
        let laptop = with_a_clash(has_a_remote, has_the_newest_git);
        let (a, before) = (laptop.session("a", "a"), laptop.person(UNTOUCHED).ok());
        for merge in [
            "merge a",
            "merge --no-ff --no-verify -m main a",
            "merge --squash a",
            "pull --no-rebase . a",
            "rebase a",
        ] {
            for command in [format!("git -C ../shop {merge}"), format!("cd ../shop && git {merge}")]
            {
                a.shell(&command).refused("BEHIND").says("which main already has as 0042_main.sql");
                assert_eq!(laptop.person(UNTOUCHED).ok(), before, "{command}");
            }
        }
        fence_tests::laptop::advice::until_it_passes("git -C ../shop merge a", &mut |command| {
            a.shell(command).to_string()
        });
        laptop.person("test -e db/0043_a.sql").ok();
    }
}

#[test]
fn so_is_a_fast_forward_by_any_means() {
    for has_the_newest_git in [false, true] {
        let laptop = with_a_clash(false, has_the_newest_git);
        laptop.person("git switch -q --detach; git -C ../a rebase -q main").ok();
        let (a, before) = (laptop.session("a", "a"), laptop.person(UNTOUCHED).ok());
        for command in [
            "git push . a:main",
            "git fetch . a:main",
            "git switch -q main && git merge --ff-only a",
        ] {
            a.shell(command).refused("BEHIND");
            assert_eq!(laptop.person(UNTOUCHED).ok(), before, "{command}");
        }
    }
}

#[test]
fn what_the_same_command_commits_first_counts() {
    let laptop = Laptop::up(false, SQL);
    laptop.person("put db/0042_main.sql; generate ../a/db/0042_a.sql").ok();
    laptop
        .session("a", "a")
        .shell("git add db && git commit -qm A && git -C ../shop merge a")
        .refused("BEHIND");
}

#[test]
fn the_newest_git_brings_one_in_a_script_too() {
    let laptop = with_a_clash(false, true);
    laptop.sandbox.script("bin/finish", "cd ~/shop && git merge a");
    let before = laptop.person(UNTOUCHED).ok();
    laptop.session("a", "a").shell("finish").refused("BEHIND");
    assert_eq!(laptop.person(UNTOUCHED).ok(), before);
}

#[test]
fn a_person_and_all_other_work_on_the_trunk_are_left_alone() {
    for has_the_newest_git in [false, true] {
        let laptop = with_a_clash(true, has_the_newest_git);
        laptop.shell("b", "put db/0042_b.sql; git push -q origin b:main").run().ok();
        let agent = laptop.session("shop", "s");
        agent.shell("git -C ../a merge -q main; put notes; git pack-refs --all; git reset -q --hard HEAD~").ok();
        agent.shell("git pull -q --no-rebase origin main").ok();
        laptop.person("git merge -q a").ok();
    }
}

#[test]
fn a_holder_that_was_overtaken_cannot_merge() {
    for has_the_newest_git in [false, true] {
        let laptop = Laptop::up(false, SQL);
        if has_the_newest_git {
            laptop.use_the_newest_git();
        }
        let [a, b] = laptop.sessions();
        a.shell("put db/0042_a.sql").ok();
        laptop.stall("a");
        b.shell("put db/0043_b.sql").ok();
        b.end_turn();
        a.shell(&a.landing()).refused("FENCED");
        a.shell("git fence acquire db >/dev/null").ok();
        a.shell(&a.landing()).refused("BEHIND").says("+db/0043_b.sql");
        a.land();
    }
}

#[test]
fn the_merges_of_one_command_are_judged_together() {
    for has_the_newest_git in [false, true] {
        let laptop = Laptop::up(false, SQL);
        if has_the_newest_git {
            laptop.use_the_newest_git();
        }
        laptop
            .person("git branch start; cd ../a; put db/0042_a.sql; cd ../b; put db/0042_b.sql")
            .ok();
        let agent = laptop.session("shop", "s");
        for command in [
            "git merge a b",
            "git merge a && git merge b",
            "git merge a && git rebase b main",
            "git merge a && git checkout . && git merge b",
            "git merge a && git switch -c both && git merge b && git switch main && git merge both",
        ] {
            agent.shell(command).refused("BEHIND");
            laptop
                .person("git switch -q main; test ! -e db/0042_b.sql; git reset -q --hard start")
                .ok();
        }
    }
}

#[test]
fn one_that_nothing_saw_coming_is_told_afterwards() {
    let laptop = with_a_clash(false, false);
    let (agent, before) = (laptop.session("b", "s"), laptop.person(UNTOUCHED).ok());
    let told = agent.shell("git -C ../shop cherry-pick a");
    told.says("Warning: the local main has moved on").says("has the number 0042").ok();
    agent
        .shell(&format!("cd ../shop && {}", told.stdout.split('`').nth(1).unwrap()))
        .omits("Warning")
        .ok();
    assert_eq!(laptop.person(UNTOUCHED).ok(), before);
}
