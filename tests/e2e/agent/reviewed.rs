//! Reviewed, on a remote with no hook, and what `acquire` and `show` say is pending.

use fence_tests::agent::{Team, review_id};
use fence_tests::{Ran, Run, json};

/// `main` has migration 0041 and a rules file of version 1. A is on the branch `a`, and B on `b`.
pub fn team() -> Team {
    let team = Team::without_a_hook();
    team.b.commit_migration("0041_start.sql", "start");
    team.b.clone.sh("printf 'version = 1\\nguard-history = true\\nguard-path = [\"db/migrations\"]\\n' >.git-fence.toml; git add .; git commit -qm Rules; git push -q origin HEAD:main; git checkout -qb b");
    team.a.clone.sh("git fetch -q; git checkout -q --no-track -b a origin/main");
    team
}

fn b_pushes(team: &Team, name: &str) {
    team.b.fence("acquire db/migrations").ok();
    team.b.commit_migration(name, &format!("B wrote {name}"));
    team.b.fence("push").ok();
    team.b.fence("release").ok();
}

/// The reference incident, up to A's second acquire.
fn a_missed_bs_change() -> (Team, Ran) {
    let team = team();
    team.a.fence("acquire db/migrations").ok();
    team.a.commit_migration("0042_a.sql", "A");
    team.a_stalls();
    b_pushes(&team, "0042_b.sql");
    team.a.fence("push").refused("FENCED");
    let shown = team.a.fence("acquire db/migrations");
    (team, shown)
}

#[track_caller]
fn is_behind(ran: &Ran) {
    assert_eq!(ran.refused("BEHIND").says("+B wrote").code, Some(8));
}

#[test]
fn the_diff_comes_first_the_id_last_and_naming_it_lets_the_push_through() {
    let (team, shown) = a_missed_bs_change();
    snapshot!(shown.to_string());
    assert!(shown.ok().ends_with(&review_id(&shown).unwrap()));
    is_behind(&team.a.fence("push"));
    assert_eq!(team.remote.tip("a"), None);
    team.a.fence("status").says("token 35").omits(&review_id(&shown).unwrap()).ok();
    is_behind(&team.a.fence("reviewed 0123456789ab"));
    team.a.confirm(&shown).says("You have reviewed").ok();
    team.a.fence("push").ok();
}

#[test]
fn nothing_else_clears_it() {
    let (mut team, _) = a_missed_bs_change();
    let ways = [
        "true",
        "git fetch -q; git rebase -q origin/b",
        "git mv db/migrations/0042_a.sql db/migrations/0043_a.sql; git commit -qm Renumber",
        "git checkout -qb another",
        "git reset -q --soft origin/b; git commit -qm Again",
    ];
    for way in ways {
        team.a.clone.sh(way);
        team.a.fence("release").ok();
        team.a.fence("acquire db/migrations").ok();
        is_behind(&team.a.fence("push"));
    }
    team.a.fence("release").ok();
    team.a.environment = vec![("FENCE_HOLDER", "renamed".into())];
    team.a.fence("acquire db/migrations").ok();
    is_behind(&team.a.fence("push"));
}

#[test]
fn it_holds_back_run_and_the_database_but_no_push_of_other_work() {
    let (team, _) = a_missed_bs_change();
    is_behind(&team.a.fence("run -- touch ran"));
    assert!(!team.a.clone.path.join("ran").exists());
    for command in ["db migrate", "db run -- true"] {
        is_behind(
            &team.a.command(command).env("DATABASE_URL", "postgres:///x?host=/nowhere").run(),
        );
    }
    team.a.clone.sh("git checkout -q --no-track -b docs origin/main");
    team.a.clone.commit("README");
    team.a.fence("acquire").ok();
    team.a.fence("push").ok();
}

#[test]
fn a_further_change_makes_a_new_id() {
    let (team, first) = a_missed_bs_change();
    team.b.commit_migration("0043_b.sql", "B wrote more");
    team.b.clone.push((), &["b"]).ok();
    let second = team.a.fence("push");
    second.refused("BEHIND").says("+B wrote more");
    is_behind(&team.a.confirm(&first));
    team.a.confirm(&second).ok();
    team.a.fence("push").ok();
}

#[test]
fn work_written_with_no_grant_has_seen_only_what_it_contains() {
    let works = [
        "true",
        "git add .; git commit -qm A",
        "git stash -qu",
        "git add .; git commit -qm A; git pull -q --rebase origin b",
    ];
    for work in works {
        let team = team();
        team.a.file("db/migrations/0042_a.sql", "A");
        b_pushes(&team, "0042_b.sql");
        team.a.clone.sh(work);
        team.a.fence("acquire db/migrations").says("BEHIND: ").says("+B wrote").ok();
    }
    let team = team();
    b_pushes(&team, "0042_b.sql");
    team.a.clone.sh("git pull -q origin b");
    team.a.commit_migration("0043_a.sql", "A");
    team.a.fence("acquire db/migrations").omits("BEHIND").ok();
    team.a.fence("push").ok();
}

#[test]
fn a_persons_merge_during_the_lease_counts_even_after_a_pull() {
    let team = team();
    team.a.fence("acquire db/migrations").ok();
    team.a.commit_migration("0042_a.sql", "A");
    team.b.commit_migration("0042_b.sql", "B wrote this");
    team.b.clone.push((), &["b:main"]).ok();
    team.a.clone.sh("git pull -q --rebase origin main");
    is_behind(&team.a.fence("push"));
}

#[test]
fn a_holder_that_acquires_first_and_misses_nothing_never_meets_it() {
    let team = team();
    b_pushes(&team, "0042_b.sql");
    team.a.fence("acquire db/migrations").omits("BEHIND").ok();
    team.a.commit_migration("0043_a.sql", "A");
    // The change that it was shown is squashed meanwhile, and other files change too.
    team.b
        .clone
        .sh("git checkout -q --detach origin/main; git merge -q --squash b; git commit -qm In");
    team.b.clone.commit("README");
    team.b.clone.push((), &["HEAD:main"]).ok();
    team.a.fence("push").ok();
    team.a.commit_migration("0043_a.sql", "A, mended");
    team.a.clone.sh("git pull -q --rebase origin main");
    team.a.fence("push").ok();
    team.a.fence("release").ok();
    team.a.fence("acquire db/migrations").omits("BEHIND").ok();
    team.a.fence("run -- true").ok();
}

#[test]
fn without_a_rules_file_nothing_is_held_back() {
    let team = Team::without_a_hook();
    team.a.clone.git(&["checkout", "--quiet", "-b", "a"]);
    team.a.commit_migration("0042_a.sql", "A");
    b_pushes(&team, "0042_b.sql");
    team.a.fence("acquire db/migrations").omits("BEHIND").ok();
    team.a.fence("push").ok();
}

#[test]
fn a_long_diff_is_cut_and_the_command_for_the_rest_works() {
    let team = team();
    team.a.commit_migration("0042_a.sql", "A");
    team.b.commit_migration(
        "0042_b.sql",
        &format!("\u{1b}[2J{}the end", "a line of B's\n".repeat(5000)),
    );
    team.b.clone.push((), &["b"]).ok();
    let shown = team.a.fence("acquire db/migrations").omits("the end").omits("\u{1b}").ok();
    assert!(shown.len() < 8000, "{}", shown.len());
    let command = shown.lines().find_map(|line| line.split_once("To read it all: ")).unwrap().1;
    assert!(team.a.clone.sh(&format!("cd db; {command}")).ends_with("+the end"));
}

#[test]
fn after_fenced_only_a_change_to_the_holders_files_voids_its_plan() {
    let cases = [
        ("true", "nothing-changed"),
        (
            "echo ci >formatted; git add .; git commit -qm CI; git push -q origin a",
            "other-files-changed",
        ),
        ("echo b >code; git commit -qam B; git push -q origin a", "plan-is-void"),
        (
            "echo b >db/migrations/0042_b.sql; git add .; git commit -qm B; git push -q origin HEAD:main",
            "plan-is-void",
        ),
    ];
    for (meanwhile, outcome) in cases {
        let team = team();
        team.a.fence("acquire db/migrations").ok();
        team.a.clone.commit("code");
        team.a.fence("push").ok();
        team.a_stalls();
        team.b.fence("acquire db/migrations").ok();
        team.b.clone.sh(&format!("git fetch -q; git checkout -q a; {meanwhile}"));
        team.b.fence("release").ok();
        team.a.fence("renew").refused("FENCED");
        assert_eq!(
            team.a.fence("acquire db/migrations --json").json()["after_fenced"],
            outcome,
            "{meanwhile}"
        );
    }
}

#[test]
fn squashed_branches_are_not_pending_and_a_copy_that_is_behind_is_told() {
    let team = team();
    team.b.clone.sh(
        "for n in $(seq 42 63); do
             git checkout -q -b old$n origin/main; echo $n >db/migrations/00${n}_old.sql; git add .; git commit -qm old
             git checkout -q --detach origin/main; git merge -q --squash old$n; git commit -qm squashed
             git push -q origin old$n HEAD:main
         done
         echo again >db/migrations/0042_old.sql; git commit -qam edited; git push -q origin HEAD:main
         git checkout -qB b",
    );
    b_pushes(&team, "0064_real.sql");
    for command in ["show db/migrations", "acquire db/migrations"] {
        let said =
            team.a.fence(command).says("is behind origin/main").says("db/migrations is 0065").ok();
        let (_, pending) = said.split_once("on unmerged branches").unwrap();
        let (pending, _) = pending.split_once("Your copy").unwrap();
        assert!(pending.contains("0064_real.sql") && !pending.contains("old"), "{said}");
    }
    team.a.clone.sh("git pull -q origin main");
    team.a.fence("show db/migrations").omits("is behind").ok();
}

#[test]
fn a_harness_shows_the_diff_that_went_to_dev_null_and_denies_a_plain_push() {
    let (mut team, _) = a_missed_bs_change();
    team.a.environment.push(("CLAUDE_CODE_SESSION_ID", "s1".into()));
    let hook = |event: &str, command: &str| {
        let payload = json!({"hook_event_name": event, "session_id": "s1", "cwd": team.a.clone.path,
                             "tool_name": "Bash", "tool_input": {"command": command}});
        team.a.command("harness claude-code").feed(payload.to_string())
    };
    hook("PostToolUse", "git fence acquire db/migrations >/dev/null").says("+B wrote").ok();
    assert_eq!(hook("PostToolUse", "ls").ok(), "");
    let denied = hook("PreToolUse", "git push origin a");
    denied.says("\"deny\"").says("BEHIND: ").says("+B wrote").ok();
    team.a.confirm(&denied).ok();
    hook("PreToolUse", "git push origin a").omits("BEHIND").ok();
}

#[test]
fn mcp_shows_it_and_takes_the_id() {
    let (team, shown) = a_missed_bs_change();
    let steps = json!([["push", {}], ["reviewed", {"id": review_id(&shown)}], ["push", {}]]);
    let mut client = team.remote.sandbox.command("node");
    client.arg(fence_tests::project_root().join("tests/e2e/agent/mcp-client.cjs"));
    client.current_dir(&team.a.clone.path).env("FENCE_HOLDER", "agent-a");
    client.env("NODE_PATH", fence_tests::sandbox::tool("node/node_modules"));
    let said = client.feed(steps.to_string()).json();
    let [refused, confirmed, pushed] = [1, 2, 3].map(|step| said[step].as_str().unwrap());
    assert!(refused.starts_with("error BEHIND: ") && refused.contains("+B wrote"), "{refused}");
    assert!(
        confirmed.starts_with("You have reviewed") && pushed.starts_with("a on origin is at"),
        "{said}"
    );
}

#[test]
fn the_remotes_rules_file_outranks_the_work_trees() {
    let team = team();
    team.a.clone.sh("echo 'version = 1' >.git-fence.toml");
    team.a.commit_migration("0042_a.sql", "A");
    b_pushes(&team, "0042_b.sql");
    team.a.fence("acquire db/migrations").ok();
    is_behind(&team.a.fence("push"));
}

#[test]
fn work_on_another_local_branch_holds_nothing_back_until_it_is_pushed() {
    let team = team();
    team.a.commit_migration("0042_a.sql", "A");
    b_pushes(&team, "0042_b.sql");
    team.a.clone.sh("git checkout -q --no-track -b next origin/main");
    for _ in 0..2 {
        team.a.fence("acquire db/migrations refs/heads/a").omits("BEHIND").ok();
    }
    team.a.commit_migration("0043_next.sql", "A");
    team.a.fence("push").ok();
    let shown = team.a.fence("push origin a");
    is_behind(&shown);
    team.a.confirm(&shown).ok();
    team.a.fence("push origin a").ok();
}

/// Git's dates count whole seconds, and an agent can commit twice in one.
const IN_ONE_SECOND: &str = "git commit -q --date=2026-01-01T00:00:00Z";

#[test]
fn fresh_work_is_not_taken_for_stale_work_of_the_same_second() {
    for replay in ["true", "git pull -q --rebase origin b", "git commit -q --amend -m Reworded"] {
        let team = team();
        team.a.file("db/migrations/0042_a.sql", "A");
        team.a.clone.sh(&format!("git add .; {IN_ONE_SECOND} -m Stale"));
        b_pushes(&team, "0042_b.sql");
        team.a.clone.sh("git checkout -q --no-track -b next origin/main");
        team.a.fence("acquire db/migrations refs/heads/a").omits("BEHIND").ok();
        team.a.file("db/migrations/0043_next.sql", "A");
        team.a.clone.sh(&format!("git add .; {IN_ONE_SECOND} -m Fresh; {replay}"));
        team.a.fence("push").ok();
        is_behind(&team.a.fence("push origin a"));
    }
}

#[test]
fn stale_work_is_known_again_after_it_is_rewritten() {
    let renumber = "git mv 0042_a.sql 0043_a.sql; echo more >>0043_a.sql; git add .";
    let (amend, commit_again) = (
        "git commit -q --amend -m Reworded",
        "git reset -q --soft HEAD~; git commit -qC ORIG_HEAD",
    );
    let ways = [
        format!("{renumber}; {amend}"),
        format!("{renumber}; {commit_again}"),
        format!("{renumber}; {amend}; {commit_again}"),
        format!("git reset -q --soft HEAD~; {IN_ONE_SECOND} -m Reworded"),
    ];
    for way in ways {
        let team = team();
        team.a.file("db/migrations/0042_a.sql", "A");
        team.a.clone.sh(&format!("git add .; {IN_ONE_SECOND} -m Stale"));
        b_pushes(&team, "0042_b.sql");
        team.a.clone.sh(&format!("git fetch -q; git rebase -q origin/b; cd db/migrations; {way}"));
        team.a.fence("acquire db/migrations").ok();
        is_behind(&team.a.fence("push"));
    }
}

#[test]
fn a_stash_of_another_work_tree_holds_nothing_back() {
    let team = team();
    team.a.file("db/migrations/0042_a.sql", "A");
    team.a.clone.sh("git stash -qu; git worktree add -q -b linked ../linked");
    b_pushes(&team, "0042_b.sql");
    let mut acquire = team.a.command("acquire db/migrations");
    acquire.current_dir(team.remote.sandbox.path("linked")).run().omits("BEHIND").ok();
}

#[test]
fn a_pushed_branch_that_is_brought_up_to_date_over_anothers_text_is_shown_that_text() {
    let ways = [
        "git fence acquire db/migrations; git rebase -X theirs origin/main",
        "git fence acquire db/migrations; git merge -X ours --no-edit origin/main",
        "git pull --rebase -X theirs origin main; git fence acquire db/migrations",
        "git clone -b a ../shop.git ../new; cp .git/config ../new/.git; cd ../new
         git fence acquire db/migrations; git merge -X ours --no-edit origin/main",
    ];
    for way in ways {
        let team = team();
        team.a.fence("acquire db/migrations").ok();
        team.a.commit_migration("schema.sql", "A");
        team.a.fence("push").ok();
        team.a.fence("release").ok();
        team.b.commit_migration("schema.sql", "B wrote this");
        team.b.clone.push((), &["b:main"]).ok();
        is_behind(&play_as_a(
            &team,
            &format!("exec 3>&1 >/dev/null; git fetch -q; {way}; git fence push >&3"),
        ));
    }
}

fn play_as_a(team: &Team, script: &str) -> Ran {
    let mut shell = team.remote.sandbox.shell(script);
    shell.env("FENCE_HOLDER", "agent-a").current_dir(&team.a.clone.path).run()
}

#[test]
fn old_work_that_is_replayed_over_anothers_text_is_shown_that_text_once() {
    let ways = [
        "git reset --hard origin/b; git fence acquire db/migrations; git cherry-pick -X theirs $old",
        "git checkout --detach; git worktree add -B b ../linked origin/b; cd ../linked
         git fence acquire db/migrations; git cherry-pick -X theirs $old",
        "git reset --soft origin/b; git commit --date=2030-01-01 -m Again
         export FENCE_HOLDER=renamed; git fence acquire db/migrations",
    ];
    for way in ways {
        let team = team();
        team.a.clone.sh("git checkout -qb b");
        team.a.commit_migration("0042.sql", "A");
        b_pushes(&team, "0042.sql");
        let script = format!(
            "exec >/dev/null; old=$(git rev-parse HEAD); git fetch -q; {way}
             if git fence push 2>../shown; then exit 1; fi
             git fence $(grep -o 'reviewed [0-9a-f]*$' ../shown); git fence push"
        );
        play_as_a(&team, &script).ok();
        assert!(team.remote.sandbox.read("shown").contains("+B wrote"), "{way}");
    }
}

#[test]
fn an_agent_is_shown_what_another_wrote_in_the_same_work_tree() {
    let team = team();
    team.a.fence("acquire db/migrations").ok();
    team.a.commit_migration("0042_a.sql", "A");
    team.a_stalls();
    let as_b = "export FENCE_HOLDER=agent-b; git checkout -q --no-track -b b origin/main
        git fence acquire db/migrations; echo B wrote >db/migrations/0043_b.sql; git add .; git commit -qm B
        git fence push; git fence release; git checkout -q a";
    play_as_a(&team, as_b).ok();
    team.a.fence("push").refused("FENCED");
    team.a.fence("acquire db/migrations").says("+B wrote").ok();
}

#[test]
fn a_shallow_clone_of_a_branch_misses_nothing_that_it_has() {
    let team = team();
    b_pushes(&team, "0042_b.sql");
    team.b.clone.commit("code");
    team.b.clone.push((), &["b"]).ok();
    team.a.clone.commit("README");
    team.a.clone.push((), &["a:main"]).ok();
    let script = "git clone -q --depth 1 -b b file://$HOME/shop.git ../shallow; issuer=$(git config fence.issuer)
        cd ../shallow; echo A >db/migrations/0043_a.sql; FENCE_ISSUER=$issuer git fence acquire db/migrations";
    play_as_a(&team, script).omits("BEHIND").omits("is behind").ok();
}

#[test]
fn a_backport_is_not_told_to_merge_the_default_branch() {
    let team = team();
    team.b.clone.sh(r#"echo 'trunk = ["release"]' >>.git-fence.toml; git commit -qam Trunk; git push -q origin b:release"#);
    team.b.commit_migration("0042_b.sql", "B");
    team.b.clone.push((), &["b:main"]).ok();
    team.a.clone.sh("git pull -q origin release");
    team.a.fence("acquire db/migrations").omits("is behind").ok();
}

#[test]
fn a_glob_of_the_rules_file_is_acquired_as_the_paths_that_it_matches() {
    let team = team();
    team.a.clone.sh(r#"mkdir web; touch yarn.lock web/yarn.lock; printf 'version = 1\nguard-path = ["**/yarn.lock"]' >.git-fence.toml"#);
    let mut acquire = team.a.command("acquire **/yarn.lock --no-branch --json");
    let granted = acquire.current_dir(team.a.clone.path.join("db")).run().json();
    assert_eq!(granted["resources"], json!(["web/yarn.lock", "yarn.lock"]));
    team.a.clone.sh("rm yarn.lock web/yarn.lock");
    team.a.fence("acquire **/yarn.lock").refused("INVALID").says("name the path itself");
}

#[test]
fn the_servers_advice_names_the_clones_own_remote_and_a_landed_migration_can_be_mended() {
    let team = team();
    team.remote.admin("install", &["--repo-rules", "--guard-numbers", "db/migrations"]).ok();
    team.a.clone.git(&["remote", "rename", "origin", "forge"]);
    team.a.fence("acquire db/migrations").ok();
    team.a.commit_migration("0041_start.sql", "mended");
    team.a.fence("push").refused("BEHIND").says("--source=forge/main").omits("origin");
    team.a.fence(&format!("push -o fence-discard={}", team.remote.tip("main").unwrap())).ok();
}
