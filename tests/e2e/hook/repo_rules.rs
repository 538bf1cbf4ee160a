//! `--repo-rules`: the rules file on the default branch.

use super::scene::Expect::{Behind, Passes, Refused};
use super::scene::{A_FORGE, EVERY_SERVER, Scene, Server, cases};

/// It is saved as a Windows editor would.
const START: &str = r#"add db/1_start.sql
    printf '\357\273\277# Ours.\r\nversion = 1\r\n\r\nguard-path = ["db"] # turns\r\n' >.git-fence.toml
    printf 'guard-numbers = ["db"]\r\n' >>.git-fence.toml; save rules"#;

fn scene(server: Server) -> Scene {
    Scene::new(server, "--repo-rules --guard-path web --guard-serial lock", START)
}

cases! {
    scene, EVERY_SERVER;

    its_paths_need_a_token: "on -b a", "add db/2_a.sql; git push origin a" => Refused("NO-LEASE", "db is guarded");
    its_numbers_hold_for_a_person: "", "add db/1_a.sql; person main" => Behind("has the number 1");
    other_work_stays_free: "on -b a", "add code; git push origin a" => Passes;
    the_servers_rules_stay: "on -b a", "add web/x; git push origin a" => Refused("NO-LEASE", "web is guarded");

    a_push_is_judged_by_the_file_before_it: "echo 'version = 1' >.git-fence.toml", "add db/1_a.sql; person main"
        => Behind("has the number 1");
    a_branchs_copy_counts_for_nothing: "on -b a; git rm -q .git-fence.toml; save rm; git push -q origin a",
        "add db/2_a.sql; git push origin a" => Refused("NO-LEASE", "db is guarded");
    a_person_may_take_it_away: "git rm -q .git-fence.toml; save rm; person main", "add db/1_a.sql; push main" => Passes;

    a_trunk_of_its_own_loosens_no_rule_of_the_server:
        r#"echo 'trunk = ["b"]' >>.git-fence.toml; save trunk; person main; on -b b; add web/x; push b; on -b a; add web/x again; push a"#,
        "git push origin +b:refs/heads/a" => Refused("NO-LEASE", "is guarded");
    nor_does_a_short_idle_after:
        r#"echo 'idle-after = "1s"' >>.git-fence.toml; save idle; person main
           on -b b; GIT_COMMITTER_DATE="$(($(date +%s) - 3600)) +0000" && export GIT_COMMITTER_DATE; add lock/b; push b"#,
        "on -b a main; add lock/a; push a" => Behind("the open branch b");

    a_mistake_is_named_with_its_line: "echo 'guard-paths = []' >>.git-fence.toml; save typo", "person main"
        => Refused("INVALID", ".git-fence.toml, line 6: unknown field `guard-paths`");
    a_newer_format_is_refused: "echo 'version = 3' >.git-fence.toml; save newer", "person main"
        => Refused("INVALID", "format 3");
    a_link_is_refused: "rm .git-fence.toml; ln -s db .git-fence.toml; save link", "person main"
        => Refused("INVALID", "must be a plain file");
    a_mistake_on_a_branch_is_its_own_affair: "on -b a; echo oops >>.git-fence.toml; save typo", "push a" => Passes;
    an_agents_account_cannot_change_it: "echo '# Mine.' >>.git-fence.toml; save edit",
        "USER=bot-1 AS=bot-1; export USER AS; push main" => Refused("DENIED", "ask a person to merge");
}

cases! {
    scene, A_FORGE;

    the_merge_button_cannot_break_it: "on -b a; echo oops >>.git-fence.toml; save typo; push a; on main",
        "merge a; forge main" => Refused("INVALID", "line 6");
    an_agent_cannot_remove_it_through_the_forge: "git rm -q .git-fence.toml; save rm", "bot main"
        => Refused("DENIED", ".git-fence.toml");
}

#[test]
fn without_the_setting_the_file_means_nothing() {
    let scene = Scene::new(Server::Bare, "", START);
    let _ = scene.judge("add db/1_a.sql; git push origin main", Passes);
}

#[test]
fn a_file_that_was_broken_before_closes_the_repository_until_a_person_mends_it() {
    let scene = Scene::new(Server::Bare, "", "echo oops >.git-fence.toml; save rules");
    scene.play("fence-hook install --bare ../shop.git --repo-rules").ok();
    let _ = scene.judge("on -b a; add code; push a", Refused("UNAVAILABLE", "line 1"));
    let _ =
        scene.judge("on main; echo 'version = 1' >.git-fence.toml; save mend; person main", Passes);
    let _ = scene.judge("push a", Passes);
}
