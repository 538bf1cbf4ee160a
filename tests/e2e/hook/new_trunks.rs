//! A new trunk may have only the faults that some trunk has now, wherever it starts.

use super::scene::Expect::{Behind, Passes};
use super::scene::{Scene, Server};

/// One under Unique, and one under Sound. `start` lands before the rules do.
fn scenes(start: &str) -> [Scene; 2] {
    [r#"guard-numbers = ["db"]"#, r#"[[migrations]]\ntool = "goose"\npath = "db""#].map(|rule| {
        let rules = format!(
            r#"printf 'version = 2\ntrunk = ["release/*"]\n{rule}\n' >.git-fence.toml; save rules"#
        );
        Scene::new(Server::Bare, "--repo-rules", &format!("add db/1_start.sql; {start}; {rules}"))
    })
}

#[test]
fn not_at_a_commit_that_was_never_a_trunks_tip() {
    for scene in scenes("add db/2_a.sql") {
        scene.play("add db/2_b.sql; git branch twice; git mv db/2_b.sql db/3_b.sql; save mend; person main").ok();
        let _ = scene.judge("person twice:refs/heads/release/1", Behind("has the number 2"));
        let _ = scene.judge(
            "on twice; add code; push HEAD:refs/heads/release/1",
            Behind("has the number 2"),
        );
        let _ = scene.judge(
            "on --orphan new; save new; push HEAD:refs/heads/release/1",
            Behind("has the number 2"),
        );
        let _ = scene.judge(
            "person -o fence-discard=$(git rev-parse main) twice:refs/heads/release/1",
            Passes,
        );
    }
}

#[test]
fn but_at_any_sound_commit_and_with_the_faults_that_a_trunk_has() {
    for scene in scenes("add db/2_a.sql; add db/2_b.sql") {
        scene.play("add db/3_c.sql; add db/4_d.sql; person main").ok();
        for (number, start) in ["main", "main~", "main~4"].iter().enumerate() {
            let _ = scene.judge(&format!("push {start}:refs/heads/release/{number}"), Passes);
        }
    }
}
