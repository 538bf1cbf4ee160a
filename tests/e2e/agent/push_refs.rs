//! What `git fence push` can send besides the current branch, and which rewrites it lets pass.

use fence_tests::agent::{Agent, Team};

const BRANCH: &str = "feat/billing-schema";

#[test]
fn several_refs_tags_and_a_detached_head() {
    for team in [Team::without_a_hook(), Team::connected()] {
        let a = &team.a;
        let commit = a.clone.commit("file");
        a.clone
            .sh("git branch one; git branch two; git tag -am Release v1; git tag v2; git tag v3");
        a.fence("acquire one --no-branch").ok();
        a.fence("push origin one two")
            .refused("NO-LEASE")
            .says("`git fence acquire refs/heads/two`");
        a.fence("acquire two refs/heads/three").ok();
        a.fence("push -u origin one:one two v1").ok();
        for name in ["one", "two", "v1^{}"] {
            assert_eq!(team.remote.tip(name).as_ref(), Some(&commit));
        }
        assert_eq!(team.remote.git(&["cat-file", "-t", "refs/tags/v1"]).ok(), "tag");
        assert_eq!(
            a.clone.sh("git rev-parse --abbrev-ref one@{u} two@{u}"),
            "origin/one\norigin/two"
        );
        a.fence("push origin tag v2").ok();
        a.fence("push --tags").says("refs/tags/v3").omits("v2").ok();

        a.clone.sh("git checkout -q --detach");
        let detached = a.clone.commit("file");
        a.fence("push").refused("INVALID").says("HEAD:BRANCH");
        a.fence("push origin HEAD:three").ok();
        assert_eq!(team.remote.tip("three"), Some(detached));

        // One ref that someone else has moved keeps the others back too.
        let theirs = team.b.clone.commit("file");
        team.remote.git(&["fetch", "--quiet", "b", &format!("+{theirs}:refs/heads/two")]).ok();
        a.fence("push origin HEAD:one HEAD:two").refused("FENCED").says("refs/heads/two");
        assert_eq!(team.remote.tip("one"), Some(commit));
    }
}

#[test]
fn anothers_tag_is_not_moved() {
    let team = Team::without_a_hook();
    team.b.clone.sh("git tag v1; git push -q origin v1");
    team.a.clone.commit("file");
    team.a.clone.sh("git tag v1");
    team.a.fence("acquire v1").says("refs/tags/v1").ok();
    team.a.fence("push origin v1").refused("INVALID");
    assert_eq!(team.remote.tip("v1"), team.remote.tip("main"));
}

#[test]
fn a_delete_passes_unless_it_loses_anothers_work() {
    for team in [Team::without_a_hook(), Team::connected()] {
        let (a, b) = (&team.a, &team.b);
        b.clone.commit("squashed");
        b.clone.sh("git push -q origin HEAD:refs/heads/squashed
            git push -q origin $(git commit-tree -p main -m Squash HEAD^{tree}):main");
        let theirs = b.clone.commit("open");
        b.clone.sh("git push -q origin HEAD:refs/heads/open");
        a.clone.commit("own");
        a.clone.sh("git fetch -q; git tag mine");
        a.fence("acquire squashed open mine").ok();
        a.fence("push origin HEAD mine").ok();
        a.fence(&format!("push origin --delete {BRANCH} mine")).says("is gone from origin").ok();
        a.fence("push origin :squashed").ok();
        assert_eq!(
            [BRANCH, "mine", "squashed"].map(|name| team.remote.tip(name)),
            [None, None, None]
        );

        a.fence("push origin :open").refused("FENCED");
        assert_eq!(team.remote.tip("open").as_ref(), Some(&theirs));
        a.fence("acquire open").ok();
        a.fence(&format!("push origin :open --discard {theirs}")).ok();
        assert_eq!(team.remote.tip("open"), None);
    }
}

/// A pull request of two commits and a merge, and a trunk that has since changed a line beside
/// theirs. The agent has a fresh clone, and has rebased the pull request there.
fn rebased_in_a_fresh_clone(team: &Team) -> Agent {
    team.b.clone.sh("git checkout -q main; seq 9 >list; git add .; git commit -qm List; git push -q
        git checkout -qb pr; sed -i s/5/five/ list; git commit -qam Five
        git checkout -q main; sed -i s/3/three/ list; git commit -qam Three; git push -q
        git checkout -q pr; git merge -q main; echo x >new; git add .; git commit -qm New; git push -q origin pr
        git checkout -q main; sed -i s/7/seven/ list; git commit -qam Seven; git push -q");
    let fresh = Agent::new(&team.remote, &team.issuer, "fresh");
    fresh.clone.sh("git checkout -q pr; git rebase -q origin/main");
    fresh.fence("acquire").ok();
    fresh
}

#[test]
fn a_rebase_that_loses_no_change_passes_in_a_fresh_clone() {
    let team = Team::connected();
    let fresh = rebased_in_a_fresh_clone(&team);
    fresh.fence("push").ok();
    assert_eq!(team.remote.tip("pr"), Some(fresh.clone.git(&["rev-parse", "HEAD"])));
    fresh.clone.sh("git reset -q --hard HEAD~");
    fresh.fence("push").refused("FENCED").says("would drop commits");
}

#[test]
fn a_rebase_passes_over_a_rename_but_the_same_edit_to_another_file_does_not() {
    let team = Team::without_a_hook();
    team.b.clone.sh("git checkout -q main; seq 20 >list; seq 9 >other; git add .; git commit -qm List; git push -q
        git checkout -qb pr; sed -i s/^5$/five/ list; git commit -qam Five; git push -q origin pr
        git checkout -q main; git mv list numbers; git commit -qm Rename; git push -q");
    let fresh = Agent::new(&team.remote, &team.issuer, "fresh");
    fresh.clone.sh("git checkout -q pr; git reset -q --hard origin/main; sed -i s/^5$/five/ other; git commit -qam Five");
    fresh.fence("acquire").ok();
    fresh.fence("push").refused("FENCED");
    fresh.clone.sh("git reset -q --hard origin/pr; git rebase -q origin/main");
    fresh.fence("acquire").ok();
    fresh.fence("push").ok();
}

#[test]
fn a_rebase_that_drops_or_alters_a_commit_does_not() {
    let team = Team::without_a_hook();
    let fresh = rebased_in_a_fresh_clone(&team);
    for change in ["echo ' x' >new; git commit -qa --amend --no-edit", "git reset -q --hard HEAD~"]
    {
        fresh.clone.sh(change);
        fresh.fence("acquire").ok();
        fresh.fence("push").refused("FENCED").says("would drop commits");
    }
}

#[test]
fn the_holders_own_plain_push_is_no_takeover() {
    let team = Team::without_a_hook();
    team.a.fence("acquire").ok();
    for _ in 0..2 {
        team.a.clone.commit("file");
        team.a.clone.push((), &["HEAD"]).ok();
        team.a.clone.sh("git commit -q --amend -m Reworded");
        team.a.fence("push").ok();
    }
}

#[test]
fn release_says_so_when_it_has_released_nothing() {
    let team = Team::without_a_hook();
    team.a.fence("acquire db").ok();
    team.b
        .fence("--holder agent-a release")
        .says("In another clone")
        .says("token 33")
        .omits("Released");
    team.a.fence("release docs").says("Nothing was released").ok();
    assert_eq!(team.state_of("agent-a").as_deref(), Some("live"));
}

#[test]
fn no_lease_can_be_followed_to_the_letter() {
    let team = Team::connected();
    team.a.clone.sh("git checkout -q main");
    let commit = team.a.clone.commit("db/migrations/1.sql");
    let refused = team.a.clone.push((), &[]).remote_lines();
    let advice = refused.lines().nth(1).unwrap();
    for command in advice.split('`').skip(1).step_by(2).take(2) {
        team.a.fence(command.strip_prefix("git fence ").unwrap()).ok();
    }
    assert_eq!(team.remote.tip("main"), Some(commit));
}
