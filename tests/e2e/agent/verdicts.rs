//! Each verdict that a push can get, with a hook and without, and by each way in.

use fence_tests::{Run, json};

use super::scene::{RULES, Scene, advised, everywhere};

#[test]
fn a_grant_that_was_taken_over_fences_only_what_was_taken() {
    for scene in everywhere(2) {
        scene.a("take db; put db/0042_a.sql A; git fence release --resumable").ok();
        scene.b("put db/0042_b.sql B; send db").ok();
        for push in ["git fence push", "git fence push --acquire"] {
            scene.a_is_refused(push, "FENCED").says("agent-b");
        }
        scene.a_lands("on docs; put README A; git fence push", "docs");
        scene.a_gets("git checkout -q a; git fence push", "FENCED");
    }
}

#[test]
fn all_that_the_winner_took_is_fenced_and_not_only_what_the_refusal_names() {
    for scene in everywhere(2) {
        scene.a("take db a.lock; git fence release --resumable").ok();
        scene.b("take db a.lock refs/heads/a; git fence release").ok();
        for file in ["a.lock", "db/0042_a.sql"] {
            scene.a_gets(&format!("on other; put {file} A; git fence push"), "FENCED");
        }
        scene.a_gets("on a; put README A; git fence push", "FENCED");
    }
}

#[test]
fn too_narrow_a_grant_is_no_lease_unless_the_push_may_acquire() {
    for scene in everywhere(1) {
        scene.a("put db/0042_a.sql A").ok();
        scene.a_is_refused("git fence push", "NO-LEASE").says("acquire refs/heads/a db`");
        scene.a_is_refused("take; git fence push", "NO-LEASE").says("acquire db`");
        scene.a_lands("git fence push --acquire", "a");
        let held = scene.a("git fence status --json").json()["grant"]["resources"].take();
        assert_eq!(held, json!(["refs/heads/a"]));
        scene.b("take db --wait 0s").ok();
    }
}

#[test]
fn under_version_2_a_push_takes_what_is_free_and_gives_it_back() {
    for scene in everywhere(2) {
        scene.b("take db").ok();
        scene.a_is_refused("put db/0042_a.sql A; git fence push", "HELD").says("agent-b");
        scene.b("git fence release").ok();
        scene.a_lands("git fence push", "a");
        assert_eq!(scene.team.state_of("agent-a"), None);
        scene.a_gets("put db/0041_start.sql Edited; git fence push", "BEHIND");
        assert_eq!(scene.team.state_of("agent-a"), None);
    }
}

#[test]
fn a_push_also_acquires_what_only_the_server_guards() {
    let scene = Scene::new("version = 2", true);
    scene.team.remote.admin("install", &["--guard-path", "secret"]).ok();
    scene.a_lands("put secret/file A; git fence push", "a");
    assert!(scene.team.remote.marks().iter().any(|mark| mark.starts_with("secret=")));
}

#[test]
fn a_push_that_contains_the_tip_passes_whoever_moved_it() {
    for scene in everywhere(1) {
        scene.a("take db; put list A; git fence push").ok();
        scene.person("on a a; put list Person; git push -q origin a");
        scene.a_lands("git pull -q origin a; put list More; git fence push", "a");
        // Subject to Reviewed.
        scene.person("on a a; put db/0042_p.sql Person; git push -q origin a");
        let shown = scene
            .a_is_refused("git pull -q origin a; put db/0043_a.sql A; git fence push", "BEHIND");
        scene.team.a.confirm(shown.says("+Person")).ok();
        scene.a_lands("git fence push", "a");
    }
}

#[test]
fn commits_that_the_branch_never_had_are_to_be_pulled_unless_they_touch_its_work() {
    for scene in everywhere(1) {
        scene.a("take db; put list A; git fence push").ok();
        scene.person("on a a; put README Person; git push -q origin a");
        let behind =
            scene.a_is_refused("git commit -q --amend -m Reworded; git fence push", "BEHIND");
        scene.a_lands(&format!("{}; git fence push", advised(&behind)[0]), "a");
        assert_eq!(scene.remote_file("a:README"), "Person");
        for file in ["list", "db/0042_p.sql"] {
            scene.person(&format!("git checkout -q a; git fetch -q ../a a; git reset -q --hard FETCH_HEAD; put {file} Person; git push -qf origin a"));
            scene.a_is_refused("put other A; git fence push", "FENCED").says("+Person");
        }
    }
}

#[test]
fn commits_that_were_written_here_may_be_dropped_in_any_session() {
    for scene in everywhere(1) {
        scene.a("put a.lock One; put list Two; put list Three; send a.lock").ok();
        scene.person("put README Person; git push -q");
        let rewrites = [
            "echo Better >>a.lock; git commit -qa --amend --no-edit",
            "git pull -q --rebase origin main",
            "git reset -q --soft HEAD~2; git commit -qm Squashed",
            "git reset -q --hard HEAD~",
        ];
        for (day, rewrite) in rewrites.into_iter().enumerate() {
            scene.a_lands(&format!("export FENCE_HOLDER=day-{day}; {rewrite}; send a.lock"), "a");
        }
        scene.a("export FENCE_HOLDER=last; take a.lock; git fence push origin --delete a").ok();
    }
}

#[test]
fn sending_merging_rebasing_or_picking_a_commit_does_not_make_it_ones_own() {
    let ways = [
        "git merge -q origin/b",
        "git merge -q --no-ff origin/b",
        "git cherry-pick origin/b >/dev/null",
        "git reset -q --hard origin/b; git rebase -q --force-rebase origin/main",
        "git reset -q --hard origin/b; git commit -q --amend --reset-author -m Mine",
    ];
    for scene in everywhere(1) {
        scene.b("put theirs B; send").ok();
        for (index, way) in ways.into_iter().enumerate() {
            scene.a(&format!("on a{index}; {way}; send")).ok();
            let refused =
                scene.a_is_refused("git reset -q --hard origin/main; put mine A; send", "FENCED");
            refused.says("+B").says("add a new commit instead").omits("discard");
            scene.a_lands(
                &format!("{}; git fence push; git fence release", advised(&refused)[0]),
                &format!("a{index}"),
            );
        }
    }
}

#[test]
fn a_squash_of_anothers_commits_passes_and_is_still_not_ones_own() {
    let ways = [
        "git reset -q --soft origin/main; git commit -qm Squashed",
        "GIT_SEQUENCE_EDITOR='sed -i 2,3s/pick/fixup/' git rebase -qi origin/main",
        "git checkout -q --detach origin/main; git branch -qD a; git checkout -qb a; git merge -q --squash origin/a; git commit -qm Squashed",
    ];
    for way in ways {
        for scene in everywhere(1) {
            scene.a("put mine A; send").ok();
            scene.b("on a a; change list 5 five; change list five FIVE; send").ok();
            scene.a_lands(&format!("git pull -q origin a; {way}; send"), "a");
            scene
                .a_is_refused("git reset -q --hard origin/main; put mine Again; send", "FENCED")
                .says("+FIVE");
        }
    }
}

#[test]
fn a_trunk_is_rewound_only_over_own_commits_and_under_version_2_only_by_a_person() {
    for scene in everywhere(1) {
        scene.a("on main; put list A; send").ok();
        scene.a_lands("git reset -q --hard HEAD~; send", "main");
        scene.a("on main; put list First; send").ok();
        // Another local branch has never had that commit, and must not undo it.
        scene.a_gets(
            "git checkout -q a; put list Second; take main; git fence push origin a:main",
            "BEHIND",
        );
    }
    for scene in everywhere(2) {
        scene.a("on main; take; put list A; git fence push; git reset -q --hard HEAD~").ok();
        scene.a_is_refused("git fence push", "FENCED").omits("discard");
        scene.a_lands("git fence push --discard $(git rev-parse origin/main)", "main");
    }
}

#[test]
fn under_version_2_the_hook_too_wants_a_trunks_tip_named() {
    let scene = Scene::new(&format!("version = 2\n{RULES}"), true);
    let grant = scene.team.issuer.grant("raw", &["refs/heads/main"]);
    scene.a("on main; put list A").ok();
    scene.team.a.clone.push(&grant, &["main"]).ok();
    scene.team.a.clone.push(&grant, &["--force", "main~:main"]).refused("FENCED");
}

#[test]
fn a_broken_rules_file_does_not_reach_the_default_branch() {
    for scene in everywhere(1) {
        scene.a("on main; put .git-fence.toml 'guard-pth = []'").ok();
        scene.a_is_refused("send", "INVALID").says("line 6");
        scene.a_is_refused("git fence check", "INVALID").says("line 6");
    }
}

#[test]
fn the_command_the_tool_and_the_helper_give_one_verdict() {
    for scene in everywhere(1) {
        scene.b("put theirs B; send").ok();
        scene.a("on b b; git reset -q --hard HEAD~; put mine A; take").ok();
        for push in ["git fence push", "git fence run -- git push --force origin b"] {
            scene.a_is_refused(push, "FENCED").says("+B");
        }
        let mut client = scene.team.remote.sandbox.command("node");
        client.arg(fence_tests::project_root().join("tests/e2e/agent/mcp-client.cjs"));
        client.current_dir(&scene.team.a.clone.path).env("FENCE_HOLDER", "agent-a");
        client.env("NODE_PATH", fence_tests::sandbox::tool("node/node_modules"));
        scene.a("git branch other").ok();
        let steps = json!([["push", {}], ["push", {"branch": "other"}], ["push", {"branch": "other", "acquire": true}]]);
        let said = client.feed(steps.to_string()).json();
        let starts =
            ["error FENCED: this push would drop", "error NO-LEASE", "other on origin is at"];
        assert!(
            (0..3).all(|step| said[step + 1].as_str().unwrap().starts_with(starts[step])),
            "{said}"
        );

        let duplicate =
            "on c; take db; put db/0041_again.sql A; git fence run -- git push origin c";
        scene.a_is_refused(duplicate, "BEHIND").says("has the number 0041");
    }
}

#[test]
fn under_version_2_the_later_of_two_rivals_gives_way() {
    for scene in everywhere(2) {
        scene
            .a("export GIT_AUTHOR_DATE=2026-01-01T00:00:00Z; put db/0042_a.sql A; git fence push")
            .ok();
        scene.person("on p; put db/0042_p.sql Person; git push -q origin p");
        scene.a("git fence check").ok();
        scene
            .b("git fetch -q; git fence check origin/p")
            .refused("BEHIND")
            .says("which a already has");
        scene.a_lands("put db/0042_a.sql Mended; git fence push", "a");
        // What is new comes after the rival, and what has reached the trunk counts for both.
        scene.a_is_refused("put db/0043_a.sql New; git fence push", "BEHIND").says("+Person");
        scene.person("squash p");
        scene.a("git fence check").refused("BEHIND").says("which main already has");
    }
    let scene = Scene::new(&format!("version = 1\n{RULES}"), false);
    scene.a("put db/0042_a.sql A; send db").ok();
    scene.person("on p; put db/0042_p.sql Person; git push -q origin p");
    scene.a("git fence check").refused("BEHIND");
}

/// How often the remote's `git upload-pack` and `git receive-pack` are started for A's script.
fn connections(scene: &Scene, script: &str) -> usize {
    let sandbox = &scene.team.remote.sandbox;
    sandbox.write("trace", "");
    scene.a(&format!("export GIT_TRACE={}; {script}", sandbox.at("trace"))).ok();
    let trace = sandbox.read("trace");
    trace.matches("built-in: git upload-pack").count()
        + trace.matches("built-in: git receive-pack").count()
}

#[test]
fn an_acquire_makes_one_connection_and_a_push_two_or_one_if_nothing_is_guarded() {
    for scene in everywhere(2) {
        // The first push finds out whether the remote takes options.
        scene.a("git fence push").ok();
        assert_eq!(connections(&scene, "put README A; git fence push"), 1);
        assert_eq!(connections(&scene, "put a.lock A; git fence push"), 2);
        assert_eq!(connections(&scene, "take db"), 1);
        assert_eq!(connections(&scene, "put db/0042_a.sql A; git fence push"), 2);
        assert_eq!(connections(&scene, "put README More; git fence push"), 1);
        assert_eq!(connections(&scene, "git commit -q --amend -m Reworded; git fence push"), 1);
    }
}

#[test]
fn a_hook_that_is_installed_later_gets_the_token_that_it_asks_for() {
    let scene = Scene::new("version = 2", false);
    scene.a("put list A; git fence push").says("No hook judged").ok();
    scene.team.remote.admin("install", &["--guard-ref", "a"]).ok();
    scene.a("put list More; git fence push").says("Protected by the remote's hook").ok();
}
