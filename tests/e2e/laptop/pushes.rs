//! An agent's plain `git push` takes the one way to push.

use fence_tests::gitea::Gitea;
use fence_tests::laptop::{Laptop, SQL};
use fence_tests::{Issuer, Run};

fn refs(laptop: &Laptop) -> String {
    laptop.remote.as_ref().unwrap().git(&["for-each-ref"]).ok()
}

/// `main` on the remote has a 0042, and so has the branch `a`, on top of it.
fn with_a_clash() -> Laptop {
    let laptop = Laptop::up(true, SQL);
    laptop
        .person("put db/0042_main.sql; git push -q; cd ../a; git merge -q main; put db/0042_a.sql")
        .ok();
    laptop
}

#[test]
fn every_form_is_judged_and_a_persons_is_not() {
    let laptop = with_a_clash();
    laptop.sandbox.script("bin/ship", "git push origin HEAD:main");
    laptop.person("git config alias.ship 'push origin HEAD:main'; git remote add fork ../shop.git; git config receive.advertisePushOptions true").ok();
    let (a, before) = (laptop.session("a", "a"), refs(&laptop));
    for command in [
        "git push origin HEAD:main",
        "git push --no-verify --force -u origin a",
        "git push --all origin",
        "git push ../shop.git HEAD:main",
        "git push file://$HOME/shop.git HEAD:main",
        "git push fork HEAD:main",
        "git push -o fence=99 origin HEAD:main",
        "git -c core.hooksPath=/dev/null ship",
        "GIT_CONFIG_COUNT=0 ship",
        "python -c 'import os; exit(os.system(\"ship\") > 0)'",
    ] {
        a.shell(command).refused("BEHIND").says("has the number 0042");
        assert_eq!(refs(&laptop), before, "{command}");
    }
    laptop.shell("a", "git push origin a").run().omits("fence::").ok();
    a.land();
    assert!(laptop.on_main("db").ends_with("0042_main.sql 0043_a.sql"));
}

#[test]
fn what_git_would_not_bring_is_sent_to_git_fence_push() {
    let laptop = Laptop::up(true, SQL);
    let a = laptop.session("a", "a");
    a.shell("put one; git push -q origin a a:old").ok();
    for command in [
        "env -i PATH=$PATH git push origin a",
        "unset GIT_CONFIG_PARAMETERS; git push origin a",
        "git send-pack ../shop.git a",
        "git -c url.../shop.git.pushInsteadOf=../shop.git push",
        "env -i git push -d origin old",
    ] {
        a.shell("put one").ok();
        let told = a.shell(command);
        a.shell(told.fails("cannot judge this push").stderr.split_once("instead: ").unwrap().1)
            .ok();
    }
    assert_eq!(laptop.remote.as_ref().unwrap().tip("old"), None);
    a.shell("env -i git push -f origin a").fails("Forced pushes are not allowed");
}

#[test]
fn a_remote_with_a_push_url_of_its_own_is_judged() {
    for setting in
        ["remote.origin.pushurl $HOME/shop.git", "url.file://$HOME/.pushInsteadOf $HOME/"]
    {
        let laptop = with_a_clash();
        laptop.use_the_newest_git();
        laptop.person(&format!("git config {setting}")).ok();
        let a = laptop.session("a", "a");
        a.shell("git push origin HEAD:main").refused("BEHIND");
        a.land();
    }
}

#[test]
fn own_commits_may_be_forced_and_anothers_may_not_be_dropped() {
    let laptop = Laptop::up(true, SQL);
    let [a, b] = laptop.sessions();
    a.shell("put one; git push -q -u origin a; git commit -q --amend -m Better; git push --force-with-lease").ok();
    a.shell("git commit -q --amend -m Best; git push -f; git tag v1; git push --tags").ok();
    assert_eq!(a.shell("git status --short --branch").ok(), "## a...origin/a");
    let before = refs(&laptop);
    for command in [
        "git push origin --delete a",
        "git push origin :a",
        "put one B; git push --force-with-lease origin b:a",
    ] {
        b.shell(command).refused("FENCED").says("would drop commits");
        assert_eq!(refs(&laptop), before, "{command}");
    }
    a.shell("git push origin --delete a").ok();
}

#[test]
fn the_users_own_hook_runs_once_wherever_a_tool_has_put_it() {
    let laptop = Laptop::up(true, SQL);
    let a = laptop.session("a", "a");
    for (hook, setting) in [
        ("shop/.git/hooks/pre-push", "true"),
        ("a/.husky/_/pre-push", "git config core.hooksPath .husky/_"),
    ] {
        laptop.sandbox.script(hook, "echo the hook has run; test ! -e ~/fail");
        laptop.person(setting).ok();
        assert_eq!(a.shell("put one; git push -q origin a").ok(), "the hook has run");
        let before = refs(&laptop);
        a.shell("touch ~/fail; put one; git push -q origin a").fails("the hook has run");
        assert_eq!(refs(&laptop), before);
        laptop.person("rm ~/fail").ok();
    }
}

#[test]
fn local_tokens_go_to_no_remote_and_a_hook_calls_for_the_teams_issuer() {
    let laptop =
        Laptop::new(true, &format!("{SQL}; git fence init; git add .; git commit -qm Rules"));
    let remote = laptop.remote.as_ref().unwrap();
    remote.git(&["config", "receive.advertisePushOptions", "true"]).ok();
    remote.hook("post-receive", "env | grep ^GIT_PUSH_OPTION_ >>~/options");
    laptop.person("git fence up; git worktree add -q ../a").ok();
    let a = laptop.session("a", "a");
    a.shell("put db/0042_a.sql; git push origin a; git commit -q --amend -m A; git fence push")
        .ok();
    assert!(!laptop.sandbox.read("options").contains("fence"));

    let issuer = Issuer::at_33(&laptop.sandbox);
    remote.admin("install", &["--issuer", &issuer.url, "--repo-rules"]).ok();
    laptop.person("git fence up").says("team's issuer").ok();
    laptop.person("git fence doctor").fails("team's issuer");
    a.shell("put db/0043_a.sql; git push origin a")
        .refused("NO-LEASE")
        .says("git config fence.issuer URL");
    laptop
        .person(&format!("git config fence.issuer {}; git fence up", issuer.url))
        .says("origin runs the hook.")
        .ok();
    a.shell("git fence release; git push origin a").says("git-fence (connected)").ok();

    a.shell("git init -q --bare ~/fork.git; git -C ~/fork.git config receive.advertisePushOptions true; rm ~/options").ok();
    a.shell("cp ~/shop.git/hooks/post-receive ~/fork.git/hooks; git remote add fork ~/fork.git; git push fork a").ok();
    assert!(!laptop.sandbox.read("options").contains("fence"));
    laptop.person("git fence down; git config fence.issuer").says(&issuer.url).ok();
}

#[test]
fn a_submodule_pushes_as_it_always_did() {
    let laptop = Laptop::up(true, SQL);
    laptop.person("git -c protocol.file.allow=always submodule add -q ../shop.git inner").ok();
    laptop
        .session("shop", "s")
        .shell("cd inner; put one; git push origin HEAD:x")
        .omits("fence::")
        .ok();
}

#[test]
fn git_prints_no_password_and_lfs_uploads() {
    fence_tests::need("git-lfs");
    let (gitea, laptop) = (Gitea::start(&["owner"]), Laptop::new(true, SQL));
    gitea.create_repository("owner", "shop");
    let url = gitea.clone_as("owner", "owner/shop", "a").git(&["remote", "get-url", "origin"]);
    laptop
        .person(
            "git lfs install; git config lfs.locksverify false; git lfs track '*.bin'; git add .; git commit -qm LFS; git config credential.helper 'store --file ~/credentials'; git fence up",
        )
        .ok();
    let (start, rest) = url.split_once("//").unwrap();
    let (credentials, rest) = rest.split_once('@').unwrap();
    laptop.sandbox.write("credentials", format!("{start}//{credentials}@{rest}"));
    for (name, url) in [
        ("stored", format!("{start}//{rest}")),
        ("spelt", url.clone()),
        ("disk", laptop.sandbox.at("shop.git")),
    ] {
        laptop.person(&format!("git remote set-url origin {url}")).ok();
        let agent = laptop.session("shop", name);
        let pushed =
            agent.shell(&format!("put large.bin {name}; git push origin HEAD:refs/heads/{name}"));
        pushed.says("To fence::").omits("only-for-this-test").ok();
        laptop.person("mv .git/lfs/objects ~/kept; git lfs fetch origin HEAD >/dev/null; cat .git/lfs/objects/*/*/*; rm -r .git/lfs/objects; mv ~/kept .git/lfs/objects").says(name)
            .ok();
        laptop.person("git config credential.helper ''").ok();
    }
}

#[test]
fn work_is_judged_against_the_upstream_and_pushed_to_the_fork() {
    let laptop = Laptop::new(true, SQL);
    let fork = "git clone -q --bare ../shop.git ../fork.git; git remote rename origin upstream; git remote add origin ../fork.git";
    laptop.person(&format!("{fork}; git fence up; put db/0042_main.sql; git push -q upstream; git worktree add -q ../a")).ok();
    let a = laptop.session("a", "a");
    a.write("db/0043_a.sql").says("is 0043").ok();
    a.shell(
        "git add db; git commit -qm A; git push -u origin a; put db/0043_a.sql; git fence push",
    )
    .says("a on origin is at")
    .ok();
    assert_eq!(laptop.remote.as_ref().unwrap().tip("a"), None);
    a.shell("git push upstream a:main").ok();
}

#[test]
fn remotes_may_change_in_the_middle_of_a_turn() {
    let laptop = Laptop::up(false, SQL);
    laptop.use_the_newest_git();
    let a = laptop.session("a", "a");
    a.shell("put db/0042_a.sql; git init -q --bare ~/new.git; git remote add origin ~/new.git")
        .ok();
    a.shell("git push origin HEAD:main").ok();
    a.shell("git remote set-url --push origin file://$HOME/new.git; put db/0042_again.sql").ok();
    a.shell("git push origin HEAD:main").refused("BEHIND");
}
