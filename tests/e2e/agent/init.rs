//! `git fence init`.

use fence_tests::{Clone, Ran, Remote, Run};

fn init(clone: &Clone) -> Ran {
    clone.command(&["fence", "init"]).current_dir(clone.path.join("db")).run()
}

fn project() -> (Remote, Clone) {
    let remote = Remote::fenced(&["--repo-rules"]);
    let clone = remote.clone_as("a");
    clone.sh("mkdir -p db/migrations web; touch db/migrations/0041_a.sql web/package-lock.json");
    (remote, clone)
}

#[test]
fn it_writes_rules_that_the_hook_then_holds_to_and_can_be_repeated() {
    let (remote, clone) = project();
    let first = init(&clone);
    let written = remote.sandbox.read("a/.git-fence.toml");
    snapshot!(format!("{first}\n\n{written}"));
    init(&clone).says("already covers").ok();
    assert_eq!(remote.sandbox.read("a/.git-fence.toml"), written);

    clone.commit("README");
    clone.push((), &["main"]).ok();
    clone.commit("web/package-lock.json");
    clone.push((), &["main"]).ok();
    clone.commit("db/migrations/41_b.sql");
    clone.push((), &["main"]).refused("NO-LEASE").says("db/migrations");
    clone.push(1, &["main"]).refused("BEHIND");
}

#[test]
fn it_adds_to_a_teams_own_file_however_that_was_saved() {
    let (remote, clone) = project();
    let own =
        "\u{feff}# Ask the data team.\r\nversion = 1\r\nguard-path = [\"db\"] # all of it\r\n";
    remote.sandbox.write("a/.git-fence.toml", own);
    init(&clone).says("Added to").ok();
    let text = remote.sandbox.read("a/.git-fence.toml");
    for kept in ["# Ask the data team.", "# all of it", r#"guard-path = ["db"]"#, "guard-numbers"] {
        assert!(text.contains(kept), "{text}");
    }
    init(&clone).says("already covers").ok();
}

#[test]
fn it_names_a_mistake_and_leaves_the_file_alone() {
    let (remote, clone) = project();
    let broken = "version = 1\n\nguard-path = db\n";
    remote.sandbox.write("a/.git-fence.toml", broken);
    init(&clone).refused("INVALID").says(".git-fence.toml, line 3");
    assert_eq!(remote.sandbox.read("a/.git-fence.toml"), broken);
}
