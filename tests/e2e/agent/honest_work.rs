//! Honest work that is not refused, and advice that works when it is followed to the letter.

use fence_tests::{Run, Value, json};

use super::harness::Harness;
use super::scene::{RULES, Scene, advised, everywhere};

fn hookless(version: u8) -> Scene {
    Scene::new(&format!("version = {version}\n{RULES}"), false)
}

#[test]
fn a_turn_whose_work_is_pushed_ends_in_a_release_and_any_other_in_a_pause() {
    let cases = [
        ("git fence push", None),
        ("git push -q origin a", None),
        ("git fence acquire more; git fence push", None),
        ("true", Some("lapsed")),
        ("git fence push; echo More >>db/0042_a.sql", Some("lapsed")),
    ];
    for (last, state) in cases {
        let harness = Harness::around(hookless(2).team, "claude-code");
        harness.file("PreToolUse", "Write", "db/0042_a.sql");
        let script = "echo A >db/0042_a.sql; git add .; git commit -qm A";
        harness.team.a.clone.sh(&format!("export FENCE_HOLDER=claude-s1; {script}; {last}"));
        harness.send("Stop", json!({}));
        assert_eq!(harness.state().as_deref(), state, "{last}");
        if state.is_none() {
            harness.team.b.fence("acquire db --wait 0s").ok();
            assert_eq!(harness.send("UserPromptSubmit", json!({})), "");
            assert_eq!(harness.file("PreToolUse", "Write", "README"), "");
            harness.team.a.clone.commit("README");
            harness.team.a.fence("push").ok();
        }
    }
}

#[test]
fn after_a_takeover_of_merged_work_a_change_elsewhere_is_not_fenced() {
    for scene in everywhere(1) {
        scene.a("take db; put db/0042_a.sql A; git fence push; git fence release --resumable").ok();
        scene.person("squash a");
        scene.b("take db").ok();
        let refused = scene.a_is_refused("put README A; git fence push", "NO-LEASE");
        scene.a_lands(&format!("{}; git fence push", advised(&refused)[0]), "a");
    }
}

#[test]
fn a_subagent_is_not_held_for_good_by_one_that_has_finished() {
    for has_an_event_for_that in [true, false] {
        let scene = hookless(2);
        scene.a("git worktree add -q ../one; git worktree add -q ../two").ok();
        let send = |event: &str, tree: &str| {
            let folder = scene.team.remote.sandbox.path(tree);
            let payload = json!({"hook_event_name": event, "session_id": "s1", "agent_id": tree, "cwd": folder,
                                 "tool_name": "Write", "tool_input": {"file_path": folder.join("db/0042.sql")}});
            let mut hook = scene.team.remote.sandbox.command("git-fence");
            hook.args(["harness", "claude-code"])
                .env("CLAUDE_PROJECT_DIR", &scene.team.a.clone.path);
            hook.feed(payload.to_string()).ok()
        };
        assert!(send("PreToolUse", "one").contains("has acquired db"));
        assert!(send("PreToolUse", "two").contains("HELD"));
        if has_an_event_for_that {
            send("SubagentStop", "one");
        } else {
            scene.play("one", "claude-s1", "git fence renew --ttl 3s").ok();
        }
        fence_tests::eventually("the sibling gets its turn", || {
            send("PreToolUse", "two").contains("has acquired db").then_some(())
        });
    }
}

#[test]
fn undoing_ones_own_change_needs_no_turn() {
    let harness = Harness::around(hookless(2).team, "claude-code");
    harness.team.b.fence("acquire a.lock").ok();
    for command in ["git restore a.lock", "git restore --staged --worktree --source=HEAD a.lock"] {
        assert_eq!(harness.shell("PreToolUse", command), "");
    }
    assert!(
        harness.shell("PreToolUse", "git restore -s origin/main a.lock").starts_with("deny: HELD")
    );
    // In a shared checkout, the change may be the holder's.
    harness.team.b.fence("release").ok();
    harness.team.a.fence("--holder other acquire a.lock --no-branch").ok();
    assert_eq!(harness.shell("PreToolUse", "git restore a.lock"), "");
    harness.team.a.file("a.lock", "changed");
    assert!(harness.shell("PreToolUse", "git restore a.lock").starts_with("deny: HELD"));
}

#[test]
fn a_push_that_has_landed_is_a_success_even_if_no_upstream_can_be_set() {
    let scene = hookless(2);
    scene
        .a("put list A; touch .git/config.lock; git fence push -u")
        .says("no upstream was set")
        .ok();
    assert!(scene.team.remote.tip("a").is_some());
}

#[test]
fn one_change_of_many_files_takes_one_confirmation() {
    for file in ["db/${n}_b.sql", "p$n/a.lock"] {
        let scene = hookless(2);
        let write = |text: &str| {
            format!(
                "for n in $(seq 100 349); do mkdir -p p$n; echo {text} >{file}; done; git add .; git commit -qm Many"
            )
        };
        scene.person(&format!("on p; {}; git push -q origin p", write("Person")));
        let own =
            if file.starts_with("db") { "put db/0400_a.sql A".to_owned() } else { write("A") };
        let shown = scene.a_is_refused(&format!("{own}; git fence push"), "BEHIND");
        scene.team.a.confirm(&shown).ok();
        scene.a_lands("git fence push", "a");
    }
}

#[test]
fn a_push_of_many_paths_with_no_folder_in_common_lands_or_is_told_how_to() {
    let write = |numbers: &str, inside: &str| {
        format!(
            "for n in $(seq {numbers}); do mkdir -p p$n/{inside}; echo A >p$n/{inside}/a.lock; done
             git add .; git commit -qm Many"
        )
    };
    for scene in everywhere(2) {
        scene.a_lands(&format!("{}; git fence push", write("600", "web")), "a");
        scene.a_lands(&format!("{}; git fence push", write("40", &["d"; 30].join("/"))), "a");
        scene.a(&format!("{}; {}", write("1 600", "app"), write("601 1200", "app"))).ok();
        scene.a_is_refused("git fence push", "INVALID").says("in several parts");
        scene.a_lands("git fence push origin HEAD~:a; git fence push", "a");
    }
}

#[test]
fn the_branches_of_dependency_bots_are_never_rivals() {
    for has_a_hook in [false, true] {
        let scene = Scene::new("version = 2", has_a_hook);
        scene.person("rm .git-fence.toml; touch yarn.lock; git fence init; sed -i '1i guard-serial = [\"a.lock\"]' .git-fence.toml; git add .; git commit -qm Rules; git push -q");
        let bumps = "for bot in dependabot/npm/x renovate/y; do on $bot; put a.lock Bot$$; git push -qf origin $bot; done";
        scene.person(bumps);
        scene.a_lands("on a; change a.lock 5 five; git fence push", "a");
        scene.person(bumps);
        scene.a_lands("change a.lock 6 six; git fence push; git fence check", "a");
        scene.person("squash renovate/y");
        scene.a_is_refused("change a.lock 7 seven; git fence push", "BEHIND").says("+Bot");
    }
}

#[test]
fn a_copy_is_told_to_take_in_only_what_it_should() {
    let scene = hookless(1);
    scene.a("put list A; send; git commit -q --amend -m Reworded").ok();
    scene.a("git fence acquire").omits("is behind").ok();
    scene.person("on release; put fix Person; git push -q origin release; on main; put db/0042_p.sql Person; git push -q origin main");
    for track in ["--track", "--no-track"] {
        let script = format!(
            "git fetch -q; git checkout -q {track} -b backport{track} origin/release; git fence show db"
        );
        scene.a(&script).omits("is behind").ok();
    }
    scene.person("on release release; put db/0041_start.sql Fix; git push -q origin release");
    for (branch, base) in [("backport--track", "release"), ("a", "main")] {
        let shown = scene.a(&format!("git checkout -q {branch}; git fence show db")).ok();
        let (_, command) =
            shown.lines().find_map(|line| line.split_once("To take that in: ")).unwrap();
        assert!(command.ends_with(base), "{shown}");
        scene.a(&format!("{command} >/dev/null; git fence show db")).omits("is behind").ok();
    }
}

#[test]
fn advice_to_fetch_works_in_a_clone_of_one_branch() {
    let scene = hookless(1);
    scene.b("put chain/head B; send chain").ok();
    scene.a("git remote set-branches origin main; take chain; put chain/more A").ok();
    let commands = advised(&scene.a_is_refused("git fence push", "BEHIND"));
    scene.a_lands(&format!("{}; git fence push", commands.join("; ")), "a");
}

#[test]
fn the_advice_of_no_lease_works_for_any_name_from_any_folder() {
    let many = |folder: &str| {
        format!("for n in $(seq 100); do mkdir -p {folder}$n; echo A >{folder}$n/a.lock; done")
    };
    let odd = |name: &str| format!("mkdir -- \"{name}\"; echo A >\"./{name}/a.lock\"");
    let works = [
        "echo A >>a.lock".to_owned(),
        many("packages/"),
        many("top"),
        odd("$(printf 'a\\tb')"),
        odd("$(printf 'caf\\351')"),
        odd("-rf"),
        odd("it's"),
    ];
    for scene in everywhere(1) {
        scene.person("put web/a.lock Person; git push -q");
        let has_a_hook = scene.team.remote.path.join("fence").exists();
        for (index, work) in works.iter().enumerate() {
            for push in ["git fence push", "git push origin HEAD"]
                .into_iter()
                .take(1 + usize::from(has_a_hook))
            {
                scene.a(&format!("on w{index}; {work}; git add .; git commit -qm Work")).ok();
                let advice =
                    advised(&scene.a_is_refused(&format!("cd web; {push}"), "NO-LEASE")).remove(0);
                scene.a_lands(
                    &format!("cd web; {advice} >/dev/null; git fence push"),
                    &format!("w{index}"),
                );
                scene
                    .a(&format!("git fence push origin --delete w{index}; git fence release"))
                    .ok();
            }
        }
    }
}

#[test]
fn a_name_with_a_tab_is_acquired_shown_and_restored() {
    let scene = hookless(1);
    let file = "\"db/0042_$(printf 'a\\t\\351').sql\"";
    scene.a("put db/0043_a.sql A").ok();
    scene.person(&format!("put {file} Person; git push -q"));
    let shown = scene.a("git fence acquire db");
    scene.team.a.confirm(shown.says("+Person")).ok();
    let granted = scene
        .a(&format!(
            "git fence release >/dev/null; on a; git fence acquire {file} --no-branch --json"
        ))
        .json();
    assert_eq!(granted["resources"], json!([r"db/0042_a\x09\xe9.sql"]) as Value);
    let commands = advised(
        &scene.a_is_refused(&format!("take db; put {file} Edited; git fence push"), "BEHIND"),
    );
    scene
        .a_lands(&format!("{}; git commit -qm Restored; git fence push", commands.join("; ")), "a");
}

#[test]
fn a_damaged_file_is_named_and_removing_it_helps() {
    let scene = hookless(2);
    scene.a("take db; put db/0042_a.sql A").ok();
    for file in ["known.json", "review.json"] {
        let damaged = scene.a(&format!("echo '{{' >.git/fence-agent/{file}; git fence push"));
        damaged.fails(&format!("{file} is damaged; remove it")).omits("--filter");
        scene.a_lands(
            &format!("rm .git/fence-agent/{file}; {}; git fence push", advised(&damaged)[0]),
            "a",
        );
    }
}

#[test]
fn a_commit_stays_ones_own_after_someone_else_has_copied_it() {
    let scene = hookless(2);
    scene.a("put mine A; git fence push").ok();
    scene.person(
        "on p; put other Person; git cherry-pick origin/a >/dev/null; git push -q origin p",
    );
    let amend = "echo Better >mine; git commit -qa --amend --no-edit; git fence push";
    scene.a_lands(&format!("on p p; git checkout -q a; {amend}"), "a");
}

#[test]
fn advice_to_pull_works_in_a_shallow_clone() {
    let scene = Scene::new("version = 2", false);
    scene.person("on f; put theirs Person; git push -q origin f; on main; put one 1; put two 2; git push -q origin main");
    scene.a("git clone -q --depth 1 -c fence.issuer=$(git config fence.issuer) file://$HOME/shop.git ../c").ok();
    let behind = scene.play("c", "agent-c", "git checkout -qb f; put mine C; git fence push");
    let pull = advised(behind.refused("BEHIND")).remove(0);
    scene.play("c", "agent-c", &format!("{pull}; git fence push")).ok();
}
