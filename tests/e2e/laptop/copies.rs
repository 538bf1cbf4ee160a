//! The copies of the programs that hooks run. `packages::installs` upgrades them by each installer.

use fence_tests::Run;
use fence_tests::laptop::{Laptop, SQL};
use fence_tests::sandbox::{is_root, programs};

/// The programs are in `~/installed`, and nowhere else on the PATH.
fn with_its_own_programs(script: &str) -> Laptop {
    let mut laptop = Laptop::new(true, SQL);
    laptop.programs = laptop.sandbox.path("installed");
    let install = format!(
        "mkdir ~/installed; cp {0}/git-fence {0}/fence-issuer ~/installed; {script}",
        programs().display()
    );
    laptop.person(&install).ok();
    laptop
}

#[test]
fn a_session_takes_no_program_that_is_damaged_or_a_strangers() {
    let laptop = with_its_own_programs("git fence up; mv ~/installed/git-fence ~/whole");
    let is_taken_after = |script: &str| {
        laptop.person(&format!("cd ~/installed; {script}; chmod +x git-fence")).ok();
        laptop.session("shop", "a");
        laptop.person("cmp ~/installed/git-fence ~/.local/share/git-fence/bin/git-fence").is_ok()
    };
    assert!(!is_taken_after("head -c 100000 ~/whole >git-fence"));
    assert!(!is_taken_after(": >git-fence"));
    let newer = "rm git-fence; echo newer | cat ~/whole - >git-fence";
    if is_root() {
        assert!(!is_taken_after(&format!("{newer}; chown nobody git-fence")));
    }
    assert!(is_taken_after(newer));
}

#[test]
fn an_upgrade_in_a_clone_of_a_team_reaches_the_local_issuer_of_another() {
    let laptop = with_its_own_programs("git fence up; touch -d tomorrow ~/installed/*");
    let team = fence_tests::Issuer::start(&laptop.sandbox, &[]);
    let up = format!(
        "git clone -q shop.git other; cd other; git config fence.issuer {}; git fence up",
        team.url
    );
    laptop.shell("", &up).run().says("bin/fence-issuer").ok();
    laptop.person("git fence acquire db").ok();
}

#[test]
fn the_hooks_of_setup_name_no_home_folder_and_serve_a_teammate_too() {
    let wire = "git config fence.issuer local; git fence init; git fence setup claude-code
                git add .; git commit -qm Wire; git push -q";
    let laptop = with_its_own_programs(&format!("git fence up; {wire}"));
    assert_eq!(laptop.person(r#"git grep -F "$HOME" || true"#).ok(), "");
    let works = |id: &str| {
        let agent = laptop.session("shop", id);
        agent.write("db/0042_a.sql").says("has acquired").ok();
        laptop.person("git clean -fq").ok();
        agent.exit();
    };
    laptop.person("git fence down").says("stays, for the hooks of `git fence setup`").ok();
    laptop.person("git config fence.issuer local; mv ~/installed ~/away").ok();
    works("by-the-copy");
    laptop.person("~/away/git-fence doctor").omits("another build").ok();
    laptop.person("touch -d tomorrow ~/away/*; ~/away/git-fence doctor").says("another build");
    laptop.person("rm -r ~/.local/share/git-fence/bin; mv ~/away ~/installed").ok();
    works("by-the-path");
}

#[test]
fn setup_follows_xdg_data_home_and_goes_on_without_a_copy() {
    let laptop = with_its_own_programs("touch ~/file");
    laptop
        .person("XDG_DATA_HOME=~/file git fence setup claude-code")
        .says("with git-fence on its PATH. No copy was made")
        .ok();
    laptop.person("XDG_DATA_HOME=~/data git fence setup claude-code; rm -r ~/installed").ok();
    let settings = laptop.person("cat .claude/settings.json").json();
    let hook = settings["hooks"]["Stop"][0]["hooks"][0]["command"].as_str().unwrap();
    let mut run = laptop.shell("shop", hook);
    run.env("XDG_DATA_HOME", laptop.sandbox.path("data")).feed("?").says("the event is not JSON");
}

#[test]
fn setup_replaces_the_hooks_of_an_earlier_release() {
    let laptop = with_its_own_programs("git fence setup codex");
    let wired = laptop.sandbox.read("shop/.codex/hooks.json");
    let make_old = r#"sed -i 's/"PATH=.* git-fence harness/"git-fence harness/' .codex/hooks.json"#;
    laptop
        .person(&format!("{make_old}; PATH=/usr/bin:/bin ~/installed/git-fence doctor"))
        .fails("not on the PATH");
    laptop.person("git fence setup codex").says("Changed .codex/hooks.json.").ok();
    assert_eq!(laptop.sandbox.read("shop/.codex/hooks.json"), wired);
    laptop.person(&format!("{make_old}; git fence setup codex --undo; test ! -e .codex")).ok();
}
