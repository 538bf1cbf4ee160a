//! What sessions know of each other, and what they leave behind.

use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Run, json};

#[test]
fn a_second_session_in_a_checkout_cannot_wipe_out_the_holders_files() {
    let laptop = Laptop::up(
        false,
        &format!("{SQL}; put .git-fence.toml \"$(printf 'version = 2\nguard-path = [\"db\"]')\""),
    );
    let [holder, second] = ["holder", "second"].map(|id| laptop.session("a", id));
    holder.shell("generate db/0041_start.sql; generate db/0042_a.sql").ok();
    let state = || laptop.shell("a", "git status --short db").run().ok();
    let before = state();
    let wipes = [
        "git checkout -- db/0041_start.sql",
        "git checkout .",
        "git checkout HEAD -- '*.sql'",
        "git checkout -f",
        "git restore .",
        "cd db && git restore :/",
        "git reset --hard",
        "git clean -fd",
        "git stash",
        "git stash push -u -m db",
        "git switch --discard-changes -c x",
    ];
    let harmless = [
        "git checkout -- README",
        "git restore README",
        "git restore --staged .",
        "git reset",
        "git clean -nd",
        "git clean -f README",
        "git stash list",
        "git stash push -- README",
        "git checkout -q -B a",
    ];
    for ends_its_turn in [false, true] {
        if ends_its_turn {
            holder.end_turn();
        }
        wipes.iter().for_each(|command| _ = second.shell(command).refused("HELD").says("db/004"));
        harmless.iter().for_each(|command| _ = second.shell(command).ok());
        assert_eq!(state(), before);
    }
    holder.shell("git checkout -- db").ok();
    second.shell("git reset --hard; git stash").ok();
    holder.exit();
    second.shell("git clean -fd").ok();
}

#[test]
fn the_end_of_a_turn_releases_and_nobody_is_fenced_for_it() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    for (number, end) in [(42, "Stop"), (44, "StopFailure")] {
        a.shell(&format!("git fence acquire db; generate db/00{number}_a.sql")).ok();
        assert_eq!(a.event(end, json!({})), Ok(String::new()));
        b.shell(&format!("git fence acquire db --wait 0s; generate db/00{}_b.sql", number + 1))
            .ok();
        b.end_turn();
        a.shell("git fence status").says("holds no grant").ok();
    }
    // No work tree shows what a label stands for.
    a.shell("git fence acquire staging").ok();
    a.end_turn();
    b.shell("git fence acquire staging --wait 0s").ok();
    a.shell("git fence status").refused("FENCED");
}

#[test]
fn an_ended_session_leaves_nothing_and_a_killed_one_is_cleared_away_in_time() {
    let laptop = Laptop::up(true, SQL);
    let left = || {
        laptop.person("find .git -name 'claude-*' -type d | sed 's/.*claude-//; s/[.].*//' | sort -u | xargs").ok()
    };
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql; git push -q origin a; timeout 5 cat README").ok();
    a.exit();
    b.shell("git fence acquire db").ok();
    laptop.session("shop", "c").exit();
    assert_eq!(left(), "b");
    laptop.person("find .git -path '*claude-b*' -exec touch -d '8 days ago' {} +").ok();
    laptop.session("shop", "c").exit();
    assert_eq!(left(), "");
}

#[test]
fn the_board_has_every_work_tree() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put db/0042_a.sql").ok();
    laptop.stall("a");
    b.shell("generate db/0042_b.sql; generate \"$(printf 'odd\\033[2Jname')\"").ok();
    laptop.person("git worktree add -q --detach ../c").ok();
    snapshot!(laptop.shell("c", "git fence board").run().ok());
    let row = laptop.person("git fence board --json").json()["work_trees"][2].clone();
    assert_eq!(
        json!([
            row["branch"],
            row["agents"][0]["holder"],
            row["grants"][0]["resources"],
            row["uncommitted"][0]
        ]),
        json!(["b", "claude-b", ["db", "refs/heads/b"], "db/0042_b.sql"])
    );
}

#[test]
fn nor_can_it_remove_the_holders_work_tree_and_it_may_remove_its_own_files() {
    let laptop = Laptop::up(false, SQL);
    laptop.person("git worktree add -q .claude/worktrees/c").ok();
    let (holder, outside) =
        (laptop.session("shop/.claude/worktrees/c", "c"), laptop.session("shop", "s"));
    holder.shell("generate db/0042_c.sql").ok();
    for command in
        ["git clean -ffd", "git worktree remove --force .claude/worktrees/c", "rm -rf .claude"]
    {
        outside.shell(command).refused("HELD").says("db/0042_c.sql");
    }
    outside.shell("git clean -fd; git worktree remove --force ../a; rm -rf build").ok();
    let second = laptop.session("shop/.claude/worktrees/c", "second");
    for removal in ["rm", "git clean -f"] {
        second.shell("generate db/0043_s.sql").ok();
        second.shell(&format!("{removal} db/0043_s.sql")).ok();
    }
    second.shell("rm db/0042_c.sql").refused("HELD");
}
