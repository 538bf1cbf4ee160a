//! A plain `git push` under `git fence run` carries the grant, and only to the grant's remote.

use fence_tests::agent::{Agent, Team};
use fence_tests::gitea::Gitea;
use fence_tests::{Issuer, Ran, Remote, Run};

const BRANCH: &str = "feat/billing-schema";

fn run(team: &Team, script: &str) -> Ran {
    team.a.command("run db/migrations -- sh -ec").arg(script).run()
}

#[test]
fn however_git_is_started_the_push_carries_the_grant() {
    let team = Team::connected();
    team.remote.hook("post-receive", "env | grep -o 'ci\\..*'; true");
    team.a.clone.sh("git config alias.p push");
    for (script, said) in [
        ("git push -u origin HEAD", "[new branch]"),
        ("/usr/bin/git p -o 'ci.note=\"é\"'", "ci.note=\"é\""),
        ("git fence acquire more >/dev/null; cd db; git push", "passes for"),
        ("git fence run other -- git push", "passes for"),
        ("git fence push", "Protected by the remote's hook"),
        ("git commit -q --amend -m Reworded; git push --force-with-lease", "passes for"),
    ] {
        team.a.clone.commit("db/migrations/1.sql");
        run(&team, script).says(said).ok();
        assert_eq!(
            team.remote.tip(BRANCH),
            Some(team.a.clone.git(&["rev-parse", "HEAD"])),
            "{script}"
        );
    }
    // Those commits are its own, so it may rewrite them.
    team.a.clone.sh("echo more >>db/migrations/1.sql; git commit -qa --amend --no-edit");
    run(&team, "git fence push").ok();

    let tip = team.remote.tip(BRANCH);
    run(&team, "git commit -q --amend -m Again; git push").fails("non-fast-forward");
    run(&team, "git push --force --dry-run; git fetch; git ls-remote origin").ok();
    assert_eq!(team.remote.tip(BRANCH), tip);
    run(&team, "git push origin --delete feat/billing-schema").ok();
    assert_eq!(team.remote.tip(BRANCH), None);
}

#[test]
fn no_other_remote_sees_the_grant_or_fails_for_it() {
    let team = Team::connected();
    let sandbox = &team.remote.sandbox;
    for name in ["takes-none", "takes-options", "shop.git-mirror"] {
        sandbox.shell(&format!("git init -q --bare {name}")).run().ok();
        sandbox.script(format!("{name}/hooks/pre-receive"), "echo options: $GIT_PUSH_OPTION_0.");
        if name != "takes-none" {
            sandbox
                .shell(&format!("git -C {name} config receive.advertisePushOptions true"))
                .run()
                .ok();
        }
        team.a.clone.git(&["remote", "add", name, &sandbox.at(name)]);
        run(&team, &format!("git push {name} HEAD")).says("options: .").ok();
    }
}

#[test]
fn with_no_hook_the_push_lands_unless_the_grant_is_lost() {
    let team = Team::without_a_hook();
    let commit = team.a.clone.commit("file");
    team.a.clone.sh("git config remote.origin.pushurl ../shop.git");
    run(&team, "git push origin HEAD").ok();
    team.a.clone.commit("file");
    let revoke = format!("fence-issuer revoke $FENCE_TOKEN --issuer {}", team.issuer.url);
    run(&team, &format!("{revoke}; git push origin HEAD")).refused("FENCED");
    assert_eq!(team.remote.tip(BRANCH), Some(commit));
}

#[test]
fn a_repository_with_sha256_ids_is_pushed_to() {
    let remote = Remote::plain(&["--object-format=sha256"]);
    let issuer = Issuer::at_33(&remote.sandbox);
    remote.admin("install", &["--issuer", &issuer.url, "--guard-ref", "main"]).ok();
    let agent = Agent::new(&remote, &issuer, "a");
    let commit = agent.clone.commit("file");
    agent.fence("run main -- git push origin HEAD:main").ok();
    assert_eq!(remote.tip("main"), Some(commit));
}

#[test]
fn git_prints_no_password_and_lfs_uploads() {
    fence_tests::need("git-lfs");
    let gitea = Gitea::start(&["owner"]);
    gitea.create_repository("owner", "shop");
    let issuer = Issuer::at_33(&gitea.sandbox);
    let clone = gitea.clone_as("owner", "owner/shop", "a");
    clone.sh(&format!(
        "git config fence.issuer {}; git lfs install; git lfs track '*.bin'",
        issuer.url
    ));
    gitea.sandbox.shell("git init -q --bare disk.git").run().ok();
    for transport in ["http", "ssh", "disk"] {
        match transport {
            "ssh" => gitea.switch_to_ssh(&clone, "owner", "owner/shop"),
            "disk" => {
                drop(clone.git(&["remote", "set-url", "origin", &gitea.sandbox.at("disk.git")]))
            }
            _ => {}
        }
        clone.sh(&format!("echo {transport} >large.bin; git add .; git commit -qm Large"));
        let mut push = clone.command(&["fence", "run", "--", "git", "push", "origin", "main"]);
        push.run().says("To fence::").omits("only-for-this-test").ok();
        let fetched = "rm -r .git/lfs/objects; git lfs fetch origin main >/dev/null; cat .git/lfs/objects/*/*/*";
        assert_eq!(clone.sh(fetched), transport);
    }
}
