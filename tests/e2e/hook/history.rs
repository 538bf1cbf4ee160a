use fence_tests::{Clone, Remote, Run};

#[test]
fn a_fresh_token_cannot_drop_anothers_commits_unless_it_names_the_tip() {
    let remote = Remote::fenced(&["--guard-history"]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    b.write(34, "x").ok();
    let tip = remote.tip("x").unwrap();
    snapshot!(a.write(35, "x").refused("FENCED").omits("discard").remote_lines());
    a.push(35, &[":x"]).refused("FENCED");
    a.push(35, &[&format!("-ofence-discard={}", remote.tip("main").unwrap()), "+HEAD:x"])
        .refused("FENCED");
    assert_eq!(remote.marks(), ["refs/heads/x=34"], "Harmless");
    a.push(35, &[&format!("-ofence-discard={tip}"), "+HEAD:x"]).ok();
}

#[test]
fn a_token_may_rewrite_its_own_commits_and_no_others() {
    let remote = Remote::fenced(&["--guard-history"]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.write(34, "x").ok();
    a.write(35, "x").ok();
    a.git(&["commit", "--amend", "--message", "reworded"]);
    a.push(35, &["+HEAD:x"]).ok();
    a.push(35, &["+HEAD~2:x"]).refused("FENCED");
    // Discarding some of them leaves the rest protected.
    a.push(35, &[&format!("-ofence-discard={}", remote.tip("x").unwrap()), "+HEAD~2:x"]).ok();
    a.push(35, &["+origin/main:x"]).refused("FENCED");
}

#[test]
fn what_an_exempt_person_pushed_in_between_is_protected() {
    let remote = Remote::fenced(&["--guard-history", "--exempt-user", "maintainer"]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.sh("git commit -q --allow-empty -m fix && USER=maintainer git push -q origin HEAD:x && git reset -q --hard HEAD~");
    a.write(34, "x").refused("FENCED");
}

#[test]
fn commits_that_a_trunk_has_may_go_but_a_trunk_cannot_vouch_for_itself() {
    let remote = Remote::fenced(&["--guard-history"]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.push(34, &["HEAD:main"]).ok();
    a.push(35, &[":x"]).ok();
    a.push(35, &["+HEAD~:main"]).refused("FENCED");
}

#[test]
fn what_a_token_brings_into_a_trunk_from_another_ref_is_not_its_own_to_drop() {
    for (theirs, takes_it_in) in [
        ("refs/heads/x", "git merge -q --ff-only FETCH_HEAD"),
        ("refs/heads/x", "git merge -q --no-ff --no-edit FETCH_HEAD"),
        ("refs/tags/x", "git merge -q --ff-only FETCH_HEAD"),
    ] {
        let remote = Remote::fenced(&["--guard-history"]);
        let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
        b.commit("theirs");
        b.push(34, &[&format!("HEAD:{theirs}")]).ok();
        a.sh(&format!("git branch before; git fetch -q origin {theirs}; {takes_it_in}"));
        a.push(35, &["HEAD:main"]).ok();
        a.push(35, &[&format!(":{theirs}")]).ok();
        a.push(35, &["+before:main"]).refused("FENCED");

        a.write(35, "main").ok();
        a.git(&["commit", "--amend", "--message", "reworded"]);
        a.push(35, &["+HEAD:main"]).ok();
    }
}

#[test]
fn a_new_trunk_cannot_carry_anothers_commits_away() {
    let remote = Remote::fenced(&["--guard-history", "--trunk", "release/*"]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    a.push(35, &["HEAD:refs/heads/release/1"]).ok();
    a.push(35, &[":x"]).ok();
    a.push(35, &[":release/1"]).refused("FENCED");
}

#[test]
fn trunks_in_one_push_cannot_vouch_for_each_other() {
    let remote = Remote::fenced(&["--guard-history", "--trunk", "release/*"]);
    let a = remote.clone_as("a");
    a.commit("work");
    a.push(34, &["main", "main:refs/heads/release/1"]).ok();
    a.push(35, &["+main~:main", "+main~:release/1"]).refused("FENCED");
}

/// B's commit is only on `feat`, and an `update` hook refuses whatever moves `main`.
fn with_a_locked_trunk(options: &[&str]) -> (Remote, Clone, String) {
    let remote = Remote::fenced(options);
    let b = remote.clone_as("b");
    b.commit("db/1.sql");
    b.write(5, "feat").ok();
    remote.hook("update", r#"[ "$1" != refs/heads/main ]"#);
    let c = remote.clone_as("c");
    c.git(&["checkout", "--quiet", "feat"]);
    let tip = remote.tip("feat").unwrap();
    (remote, c, tip)
}

#[test]
fn a_trunk_move_that_may_not_land_vouches_for_nothing() {
    let (remote, c, tip) = with_a_locked_trunk(&["--guard-history", "--trunk", "release/*"]);
    let new_trunk = "feat:refs/heads/release/1";
    for push in [["feat:main", ":feat"], ["feat:main", "+main:feat"], [new_trunk, ":feat"]] {
        c.push(6, &push).refused("FENCED");
        assert_eq!(remote.tip("feat").unwrap(), tip);
    }
}

#[test]
fn a_trunk_move_that_may_not_land_frees_no_delete_from_its_path() {
    let (remote, c, tip) = with_a_locked_trunk(&["--guard-path", "db"]);
    remote.admin("reset", &["feat"]).ok();
    c.push(4, &["feat:main", ":feat"]).refused("FENCED").says("db passed to token 5");
    c.push((), &["feat:main", ":feat"]).refused("NO-LEASE");
    assert_eq!(remote.tip("feat").unwrap(), tip);
}

#[test]
fn the_part_of_a_push_that_did_not_land_raises_no_mark() {
    let (remote, c, _) = with_a_locked_trunk(&["--guard-history", "--guard-path", "db"]);
    c.push(6, &["feat:main", "main:refs/heads/other"]).fails("hook declined");
    assert!(remote.tip("other").is_some());
    assert_eq!(remote.marks(), ["db=5", "refs/heads/feat=5", "refs/heads/other=6"]);
}

#[test]
fn an_agents_account_needs_a_token_to_drop_commits_from_a_branch_with_no_mark() {
    let remote = Remote::fenced(&["--guard-history", "--agent-user", "bot-*"]);
    let a = remote.clone_as("a");
    a.commit("merged");
    a.push((), &["main", "main:refs/heads/merged", "main:refs/tags/v1"]).ok();
    a.sh("git checkout -qb squashed; echo x >squashed; git add .; git commit -qm x; git push -q origin squashed
          git checkout -q main; git merge -q --squash squashed; git commit -qm in; git push -q origin main");
    a.write((), "open").ok();
    let bot = |push: &str| a.push_command((), &[push]).env("USER", "bot-1").run();

    for drops in ["+main~2:main", "+origin/main:open", ":open"] {
        bot(drops).refused("NO-LEASE").says("dropping its commits");
    }
    assert_eq!(remote.admin("log", &["--outcome", "refused"]).ok().matches("bot-1").count(), 3);
    a.push_command(7, &["+origin/main:open"]).env("USER", "bot-1").run().refused("FENCED");

    a.commit("more");
    for free in ["HEAD:open", "HEAD:refs/heads/new", ":merged", ":squashed"] {
        bot(free).ok();
    }
    a.push((), &["+origin/main:open"]).ok();
}

#[test]
fn two_trunks_cannot_each_count_on_the_other() {
    let remote = Remote::fenced(&["--guard-history", "--trunk", "release/*"]);
    let a = remote.clone_as("a");
    let theirs = a.commit("theirs");
    a.push(34, &["main"]).ok();
    a.push(35, &["main:refs/heads/release/tmp"]).ok();
    let delete = remote.stall(&mut a.push_command(35, &[":release/tmp"]), "refs/heads/release/tmp");
    a.push(35, &["+HEAD~:main"]).refused("FENCED");
    delete.resume().ok();
    assert_eq!(remote.tip("main"), Some(theirs));

    // The same between two that are not the default branch.
    a.write(36, "release/1").ok();
    a.push(37, &["HEAD:refs/heads/release/2"]).ok();
    let delete = remote.stall(&mut a.push_command(37, &[":release/2"]), "refs/heads/release/2");
    a.push(37, &[":release/1"]).refused("FENCED");
    delete.resume().ok();
}
