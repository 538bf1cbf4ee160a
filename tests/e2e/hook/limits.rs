//! No limit is a trap: the push that would pass one is refused, and one that comes back under it passes.

use super::scene::Expect::{Passes, Refused, Warned};
use super::scene::{Scene, Server};

/// `behind` does what it is given on the server, where no hook sees it. `many` commits so many files that
/// only the index has, named by a format for `seq`.
const WORDS: &str = r#"
    behind() { git -C ../shop.git fetch -q ../a "$@"; }
    trunks() { seq -f "create refs/heads/release/%g $(git rev-parse main)" "$@" | git -C ../shop.git update-ref --stdin; }
    many() { seq -f "100644 $(echo | git hash-object -w --stdin)	$1" "$2" "$3" | git update-index --index-info; git commit -qm Many; }
    deep() { add "$1/$(printf 'd/%.0s' $(seq 300))file"; }
"#;

fn scene(rules: &str) -> Scene {
    Scene::with_words(Server::Bare, rules, WORDS, "add db/1_start.sql")
}

#[test]
fn the_trunk_too_many_is_refused_and_too_many_refuse_nothing_else() {
    let scene = scene("--trunk release/* --guard-numbers db --guard-history --repo-rules");
    let too_many = Refused("INVALID", "the limit is 256");
    scene.play("trunks 254").ok();
    let _ = scene.judge("push main:refs/heads/release/a main:refs/heads/release/b", too_many);
    let _ = scene.judge("push main:refs/heads/release/a", Passes);
    let _ = scene.judge("person main:refs/heads/release/b", too_many);
    let _ = scene.judge("on -b a; add db/2_a.sql; push a", Passes);
    let _ = scene.judge(r#"on main; printf 'version = 1\ntrunk = ["a"]\n' >.git-fence.toml; save rules; person main"#, too_many);

    scene.play("git reset -q --hard HEAD~; trunks 255 260").ok();
    scene.play("fence-hook doctor --bare ../shop.git").says("262 branches match `trunk`");
    let _ = scene.judge("add db/3_b.sql; push main", Passes);
    let _ = scene.judge("push :release/1", Passes);
    let _ = scene.judge("push main:refs/heads/release/1", too_many);
}

#[test]
fn what_is_too_deep_does_not_land_and_can_be_taken_away() {
    let scene = scene("--guard-path db --guard-numbers db");
    let too_deep = Refused("UNAVAILABLE", "beyond the limit of 256");
    // A new file at the top tells at once that the path changes, and must not end the reading.
    let _ = scene.judge("on -b a; deep db; add db/z; push a", too_deep);
    scene.play("behind a:a a:main; on main; git merge -q a").ok();
    let _ = scene.judge(
        "on a; git rm -qr db/d; save mend; git push origin a",
        Refused("NO-LEASE", "is guarded"),
    );
    let _ = scene.judge("push a", Warned("was not compared"));
    let _ = scene.judge("push a:main", Warned("was not compared"));
    scene.play("behind main:b; push :b").ok();

    let scene = self::scene("--guard-path db");
    let _ = scene.judge("deep db; add db/z; push main", too_deep);
    let scene = under_sound();
    let _ = scene.judge("deep db; push main", too_deep);
}

#[test]
fn a_branch_that_has_gathered_too_many_guarded_paths_can_be_deleted() {
    let scene = scene("--guard-path **/*.lock");
    let _ = scene
        .judge("on -b a; many x/%g.lock 1 10001; push a", Refused("UNAVAILABLE", "limit of 10000"));
    scene.play("behind a:a").ok();
    scene.play("push :a").says("was not compared").ok();
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_sequence_that_is_too_long_can_be_cut_down() {
    let scene = under_sound();
    let _ = scene.judge(
        "many db/x%g 1 200000; person main",
        Refused("UNAVAILABLE", "limit of 200000 files"),
    );
    let _ = scene.judge(
        "behind main:main; git read-tree HEAD~; git commit -qm Back; person main",
        Warned("was not compared"),
    );
}

#[test]
fn a_commit_that_later_walks_could_not_read_does_not_land_beneath_another() {
    let scene = scene("--guard-path db");
    scene.play("on -b a; head -c 34000000 /dev/zero | tr '\\0' x | git commit -q --allow-empty -F -; add code").ok();
    let _ = scene.judge("push a", Refused("UNAVAILABLE", "over the limit of 33554432 bytes"));
    scene.play("behind a:a; push :a").ok();
}

fn under_sound() -> Scene {
    let scene = scene("--repo-rules");
    scene.play(r#"printf 'version = 2\n[[migrations]]\ntool = "goose"\npath = "db"\n' >.git-fence.toml; save rules; person main"#).ok();
    scene
}
