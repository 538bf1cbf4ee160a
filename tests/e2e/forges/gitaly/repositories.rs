use fence_tests::Run;
use fence_tests::gitaly::{Gitlab, Repository};

use super::shop;

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn each_kind_of_repository_has_marks_of_its_own() {
    let gitlab = Gitlab::start();
    gitlab.node().install(&[]).ok();
    let kinds = [
        Repository::project(7, "acme/shop"),
        Repository::wiki(7, "acme/shop"),
        Repository::designs(3, 7, "acme/shop"),
        Repository::group_wiki(7, "acme"),
        Repository::snippet(7),
    ];
    // The tokens fall, so a repository that shared an earlier one's marks would refuse its first push.
    for (repository, token) in kinds.into_iter().zip([50, 40, 30, 20, 10]) {
        let repository = gitlab.create(repository);
        let clone = gitlab.clone_as("agent-a", &repository, &repository.id);
        clone.write(token, "main").ok();
        clone.write(token - 1, "main").refused("FENCED");
        let mark = format!("{}  refs/heads/main  token {token}", repository.path);
        gitlab.node().admin("status", &[]).says(&mark);
        clone.write(token, "gone").ok();
        clone.push(token, &[":gone"]).ok();
    }
    let pruned = gitlab.node().admin("prune", &["--older-than", "0s", "--missing-repositories"]);
    pruned.says("Forgot 5 marks").omits("refs/heads/main").omits("skipped");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn a_fork_has_its_own_marks_and_its_pooled_objects_are_read() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--guard-path", "db"]).ok();
    a.commit("db/1.sql");
    a.push(34, &["main"]).ok();
    let fork = gitlab.fork(&project, Repository::project(8, "maria/shop"), &Repository::pool(1));
    let mut count = gitlab.sandbox.command("git");
    count.current_dir(gitlab.node().folder_of(&fork)).args(["count-objects", "-v"]);
    count.run().says("count: 0\n").says("in-pack: 0\n").says("@pools");

    let b = gitlab.clone_as("agent-b", &fork, "b");
    b.write((), "main").ok();
    b.commit("db/2.sql");
    b.push((), &["main"]).refused("NO-LEASE");
    b.push(5, &["main"]).ok();
    b.write(4, "main").refused("FENCED");
}

#[test]
#[ignore = "slow to set up: tests/run --all runs it"]
fn gitaly_hooks_set_fences_one_project() {
    let gitlab = Gitlab::start();
    let (project, a) = shop(&gitlab);
    gitlab.node().install(&["--project-tar", "hooks.tar"]).says("gitaly hooks set").ok();
    gitlab.node().admin("doctor", &[]).fails("none on this host has the hook");
    gitlab.node().set_hooks(&project, "hooks.tar").ok();
    let doctor = |of| gitlab.node().admin("doctor", &["--url", &gitlab.url("maria", of)]);
    doctor(&project).says("1 repository in").says("Proved").ok();
    a.write(34, "x").ok();
    a.write(33, "x").refused("FENCED");

    let blog = gitlab.create(Repository::project(8, "acme/blog"));
    let other = gitlab.clone_as("agent-a", &blog, "blog");
    other.write(34, "x").ok();
    other.write(33, "x").ok();
    doctor(&blog).fails("went through");

    gitlab.node().install(&["--uninstall"]).says("The fence is off").ok();
    a.write(33, "x").omits("git-fence").ok();
}
