//! `--agent-merges`: what the forge may do for an agent's account. Real Gitea is in `gitea_team`.

use super::scene::Expect::{Behind, Passes, Refused};
use super::scene::{A_FORGE, Expect, Scene, Server, cases};

const RULES: &str = "--guard-ref * --guard-path db --guard-numbers db --guard-history";
/// The branch `a` is on the server with a migration, and `main` has moved on.
const START: &str =
    "add db/1_start.sql; person main; on -b a; add db/2_a.sql; push a; on main; add code";
const NOT_A_MERGE: Expect = Refused("NO-LEASE", "This account may only merge");

fn scene(server: Server) -> Scene {
    Scene::new(server, &format!("{RULES} --agent-merges"), START)
}

cases! {
    scene, A_FORGE;

    it_merges: "", "merge a; bot main" => Passes;
    it_squashes: "", "squash a; bot main" => Passes;
    it_rebases: "", "git cherry-pick a; bot main" => Passes;
    it_updates_a_branch: "", "on a; merge main; bot a" => Passes;
    it_deletes_a_merged_branch: "merge a; bot main", "bot :a" => Passes;
    it_deletes_a_squashed_branch: "squash a; bot main", "bot :a" => Passes;

    it_deletes_no_unmerged_branch: "", "bot :a" => NOT_A_MERGE;
    it_rewinds_no_trunk: "", "bot +main~:main" => NOT_A_MERGE;
    it_edits_no_trunk: "", "add code again; bot main" => NOT_A_MERGE;
    it_edits_no_branch: "on a", "add db/3_a.sql; bot a" => NOT_A_MERGE;
    it_slips_nothing_into_a_merge: "merge a; echo more >db/3_a.sql; git add db; git commit -q --amend --no-edit",
        "bot main" => NOT_A_MERGE;
    it_brings_nothing_guarded_from_a_fork: "on -b f; add db/3_f.sql; person f:refs/merge-requests/1/head; on main",
        "merge f; bot main" => NOT_A_MERGE;
    it_brings_other_files_from_a_fork: "on -b f; add docs; person f:refs/merge-requests/1/head; on main",
        "merge f; bot main" => Passes;
    unique_still_applies: "add db/2_b.sql; person main", "merge a; bot main" => Behind("has the number 2");
    it_merges_no_edit_of_a_migration_that_has_landed_since:
        "on -b edit a; add db/2_a.sql changed; push edit; on main; merge a; bot main", "merge edit; bot main"
        => Behind("has landed on main");
    its_own_pushes_still_need_a_token: "merge a", "AS=bot-1 git push origin main" => Refused("NO-LEASE", "carries no token");
}

#[test]
fn without_it_the_refusal_says_what_can_be_done() {
    let scene = Scene::new(Server::Gitlab, RULES, START);
    let refused = scene.judge("merge a; bot main", Refused("NO-LEASE", "ask a person"));
    snapshot!(refused.omits("push_options").remote_lines());
}
