//! A rule that is on and guards nothing is told of: to the push that makes it so, and by both doctors.

use fence_tests::{Remote, Run};

use super::scene::Expect::{Behind, Passes, Refused, Warned};
use super::scene::{A_FORGE, Scene, Server, cases};

const BARE: &[Server] = &[Server::Bare];
const START: &str = "add db/migrations/1_start.sql; add adr/1-start.md; add web/1_start.sql; rules db/migrations goose";
const WORDS: &str = r#"rules() { printf 'version = 2\nguard-history = true\nguard-numbers = ["adr", "%s"]\n[[migrations]]\ntool = "%s"\npath = "web"\n' "$@" >.git-fence.toml; save rules; }"#;

fn scene(server: Server) -> Scene {
    Scene::with_words(server, "--repo-rules", WORDS, START)
}

cases! {
    scene, BARE;

    a_glob_of_files: "rules 'db/migrations/*.sql' goose", "person main" => Warned("matches only files");
    a_typo: "rules db/migratoins goose", "person main" => Warned("db/migrations has migrations (numbered), and no rule covers it");
    the_wrong_letter_case: "rules DB/Migrations goose", "person main" => Warned(r#"write "db/migrations""#);
    a_stray_space: "rules 'db/ migrations' goose", "person main" => Warned(r#"write "db/migrations""#);
    the_folder_above: "rules db goose", "person main" => Warned("cannot read a number from migrations/1_start.sql");
    the_wrong_tool: "rules db/migrations flyway", "person main" => Warned("flyway finds no migration");
    the_same_on_a_branch: "on -b a; rules db/migratoins goose", "push a" => Warned("matches nothing");
    a_folder_that_moves: "git mv db schema; save move", "person main" => Warned(r#""db/migrations" in guard-numbers matches nothing"#);
    a_folder_that_becomes_a_link: "git mv db/migrations sql; ln -s ../sql db/migrations; save link", "person main" => Warned("only a link");
    a_folder_that_becomes_a_file: "git rm -qr adr; add adr", "person main" => Warned("matches only files");
    a_gap_that_is_several_commits_back: "on -b a; add adr/ADR-9-x.md; add one; add two", "push a" => Warned("ADR-9-x.md");
    a_name_that_cannot_be_read: "on -b a; add adr/ADR-008-x.md", "push a" => Warned("cannot read a number from ADR-008-x.md");
    a_new_folder_of_migrations: "on -b a; add api/migrations/0001_x.sql", "git push -q origin a" => Warned("api/migrations has migrations");

    a_subfolder_that_the_tool_passes_over: "add web/migrations/1_a.sql", "person main" => Warned("web/migrations has migrations");
    one_that_only_needs_a_token: "sed -i '1a guard-path = [\"**/migrations\"]' .git-fence.toml; save more; person main; add api/migrations/1_a.sql",
        "person main" => Warned("api/migrations has migrations");

    only_the_push_that_causes_it: "add api/migrations/0001_x.sql; rules nowhere goose; person main",
        "add api/migrations/0002_x.sql; add adr/2-x.md; person main" => Passes;
    nor_an_edit_of_what_cannot_be_read: "add adr/ADR-9-x.md; person main; echo more >>adr/ADR-9-x.md; save edit", "person main" => Passes;
    nor_a_branch_that_takes_it_in: "on -b a; add code; push a; on main; git mv db schema; save move; person main; on a; merge main", "push a" => Passes;
    what_only_looks_numbered_is_no_gap: "add site/404.html; add posts/2026-01-01-hi.md; add tests/migrations/1_x.sql; add adr/README.md; add adr/utf8.md",
        "person main" => Passes;

    taking_a_rule_out: "sed -i /history/d .git-fence.toml; save less", "person main" => Warned("which ends these rules: guard-history.");
    a_branch_is_told_before_its_merge: "on -b a; git rm -q .git-fence.toml; save rm", "push a" => Warned("once it is merged, this removes");
    loosening_one: "echo 'frozen-for = \"nobody\"' >>.git-fence.toml; save less", "person main" => Warned("ends these rules: [[migrations]] goose in web.");
    a_wider_or_stricter_one_has_not_ended: "sed -i 's|\"web\"|\"**/web\"|' .git-fence.toml; echo 'frozen-for = \"everyone\"' >>.git-fence.toml; save more",
        "person main" => Passes;
    adding_one_ends_none: "sed -i '1a guard-path = [\"web\"]' .git-fence.toml; save more", "person main" => Passes;
}

cases! {
    scene, A_FORGE;

    the_merge_button_is_told_too: "git rm -q .git-fence.toml; save rm", "forge main" => Warned("ends these rules");
}

#[test]
fn the_end_of_the_rules_is_told_and_logged() {
    for push in [
        "git rm -q .git-fence.toml; save rm; git push origin main",
        "git revert --no-edit HEAD; push main",
        "person +HEAD~:main",
    ] {
        let scene = scene(Server::Bare);
        let ended = "removes .git-fence.toml, which ends these rules: version 2, [[migrations]] goose in web, guard-numbers adr";
        let _ = scene.judge(push, Warned(ended));
        scene.play("fence-hook log --bare ../shop.git").says(ended).ok();
    }
}

#[test]
fn the_doctor_names_each_gap_and_a_file_that_is_not_read() {
    let scene = scene(Server::Bare);
    let doctor = |flags: &str| {
        scene.play(&format!("fence-hook install --bare ../shop.git {flags} >/dev/null; fence-hook doctor --bare ../shop.git"))
    };
    doctor("").omits("warning").says("No problem found.").ok();
    scene.play("rules db/migratoins goose; person main; person main:refs/heads/release").ok();
    doctor("")
        .says(r#"warning: shop: "db/migratoins" in guard-numbers matches nothing"#)
        .says("no rule covers it")
        .ok();
    doctor("--guard-path wbe --trunk Release")
        .says(r#"settings: "wbe" in guard-path matches nothing"#)
        .says("in trunk matches no branch")
        .ok();

    let scene = Scene::with_words(Server::Bare, "", WORDS, START);
    scene.play("fence-hook doctor --bare ../shop.git").says("Install with --repo-rules").ok();
}

#[test]
fn main_stands_in_for_a_head_that_names_no_branch() {
    let scene = scene(Server::Bare);
    scene.play("git -C ../shop.git symbolic-ref HEAD refs/heads/master").ok();
    let _ = scene.judge("add db/migrations/1_a.sql; person main", Behind("has the number 1"));
    scene.play("git fence check").refused("BEHIND");
    // Creating the branch that HEAD names would put its file in force.
    let _ = scene.judge(
        "export USER=bot-1; push HEAD~2:refs/heads/master",
        Refused("DENIED", "cannot change"),
    );
    let _ = scene.judge(
        "push HEAD~:refs/heads/master",
        Refused("DENIED", "takes the place of refs/heads/main"),
    );
    let _ =
        scene.judge("person HEAD~:refs/heads/master", Warned("takes the place of refs/heads/main"));
    scene.play("git -C ../shop.git update-ref -d refs/heads/master").ok();
    scene.play("git fence doctor").fails("the HEAD of origin names no branch that exists");
    let doctor = scene.play("fence-hook doctor --bare ../shop.git");
    doctor.fails("its HEAD names master, which does not exist");
    scene.play(doctor.stdout.lines().next().unwrap().split("with: ").nth(1).unwrap()).ok();
    scene.play("fence-hook doctor --bare ../shop.git").ok();
}

#[test]
fn with_no_default_branch_at_all_each_push_is_told() {
    let remote = Remote::fenced(&["--repo-rules"]);
    let a = remote.clone_as("a");
    remote.git(&["update-ref", "-d", "refs/heads/main"]).ok();
    a.sh("echo 'version = 2' >.git-fence.toml; git add --all; git commit -qm Rules");
    a.push((), &["HEAD:refs/heads/develop"]).says("HEAD names main, which does not exist").ok();
    remote.admin("doctor", &[]).fails("symbolic-ref HEAD refs/heads/develop");
    a.command(&["fence", "doctor"]).run().fails("so no .git-fence.toml is read there");
}

#[test]
fn a_push_option_shows_what_the_hook_compared() {
    let scene = scene(Server::Bare);
    scene.play("on -b b; add web/2_b.sql; push b; on -b a main; add web/2_a.sql").ok();
    let ran = scene.judge("push -o git-fence-explain a", Behind("which b already has"));
    snapshot!(ran.remote_lines().split("BEHIND").next().unwrap());
}
