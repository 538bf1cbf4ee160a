use fence_tests::Remote;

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
fn trunks_in_one_push_cannot_vouch_for_each_other() {
    let remote = Remote::fenced(&["--guard-history", "--trunk", "release/*"]);
    let a = remote.clone_as("a");
    a.commit("work");
    a.push(34, &["main", "main:refs/heads/release/1"]).ok();
    a.push(35, &["+main~:main", "+main~:release/1"]).refused("FENCED");
}
