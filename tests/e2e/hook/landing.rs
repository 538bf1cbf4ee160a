//! What happens between pre-receive and the moment that a ref moves.

use fence_tests::process::{Signal, signal};
use fence_tests::{Remote, Run, eventually, program};

#[test]
fn a_stalled_push_does_not_land_after_the_ref_went_away_and_back() {
    let remote = Remote::fenced(&[]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let start = remote.tip("main").unwrap();
    a.commit("a.txt");
    let stalled = remote.stall(&mut a.push_command(33, &["main"]), "refs/heads/main");
    b.write(34, "main").ok();
    b.push(34, &[&format!("+{start}:main")]).ok();
    stalled.resume().refused("FENCED");
    assert_eq!(remote.tip("main"), Some(start));
    remote
        .admin("log", &["--outcome", "refused", "--json"])
        .says(r#""by":"reference-transaction""#);
}

#[test]
fn a_stalled_push_without_a_token_does_not_land_once_the_ref_is_guarded() {
    let remote = Remote::fenced(&[]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let stalled = remote.stall(&mut a.push_command((), &["HEAD:refs/heads/x"]), "refs/heads/x");
    b.write(34, "x").ok();
    b.push(34, &[":x"]).ok();
    stalled.resume().refused("NO-LEASE");
    assert_eq!(remote.tip("x"), None);
}

#[test]
fn a_stalled_delete_of_an_absent_branch_does_not_remove_a_new_one() {
    let remote = Remote::fenced(&[]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let stalled = remote.stall(&mut a.push_command(33, &[":refs/heads/x"]), "refs/heads/x");
    b.write(34, "x").ok();
    stalled.resume().refused("FENCED");
    assert!(remote.tip("x").is_some());
    a.push(35, &[":refs/heads/never-there"]).ok();
    assert_eq!(remote.marks(), ["refs/heads/never-there=35", "refs/heads/x=34"]);
}

#[test]
fn a_stalled_delete_does_not_remove_commits_that_the_history_rule_never_saw() {
    let remote = Remote::fenced(&["--guard-history"]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let stalled = remote.stall(&mut a.push_command(35, &[":refs/heads/x"]), "refs/heads/x");
    b.write(34, "x").ok();
    stalled.resume().refused("FENCED").says("changed while this push was waiting");
    assert!(remote.tip("x").is_some());
}

#[test]
fn a_late_refusal_names_the_refs_that_had_landed() {
    let remote = Remote::fenced(&[]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let mut push = a.push_command(33, &["HEAD:refs/heads/first", "HEAD:refs/heads/second"]);
    let stalled = remote.stall(&mut push, "refs/heads/second");
    b.write(34, "second").ok();
    b.push(34, &[":second"]).ok();
    let push = stalled.resume();
    push.refused("FENCED");
    // Newer versions of git land all the refs in one transaction, and then none has landed.
    assert_eq!(
        push.stderr.contains("had already landed: refs/heads/first."),
        remote.tip("first").is_some(),
        "{push}"
    );
    assert_eq!(
        remote.marks().contains(&"refs/heads/first=33".into()),
        remote.tip("first").is_some()
    );
}

#[test]
fn an_atomic_push_that_is_refused_late_raises_no_mark() {
    let remote = Remote::fenced(&[]);
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    a.push((), &["HEAD:refs/heads/packed"]).ok();
    remote.git(&["pack-refs", "--all"]).ok();
    let stalled = remote.stall(
        &mut a.push_command(33, &["--atomic", ":packed", "HEAD:refs/heads/x"]),
        "refs/heads/x",
    );
    b.write(34, "x").ok();
    b.push(34, &[":x"]).ok();
    stalled.resume().refused("FENCED");
    assert_eq!(remote.marks(), ["refs/heads/x=34"], "Harmless");
}

#[test]
fn a_push_that_another_hook_refuses_raises_no_mark() {
    for slot in ["pre-receive", "update", "reference-transaction"] {
        let remote = Remote::plain(&[]);
        remote.hook(
            slot,
            r#"[ -z "$REFUSE" ] || [ "$1" = preparing ] || { echo "not today" >&2; exit 1; }"#,
        );
        remote.admin("install", &[]).ok();
        let a = remote.clone_as("a");
        a.push_command(99, &["HEAD:refs/heads/x"]).env("REFUSE", "1").run().fails("not today");
        assert_eq!(remote.marks(), [""; 0], "Harmless, with a {slot} hook");
        a.write(33, "x").ok();
    }
}

#[test]
fn the_gc_that_a_push_starts_is_not_taken_for_the_push() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "guarded").ok();
    a.write((), "free").ok();
    remote.hook("post-receive", "git pack-refs --all && git gc --quiet && echo tidied");
    a.write(5, "other").says("tidied").ok();
    assert_eq!(remote.marks(), ["refs/heads/guarded=34", "refs/heads/other=5"]);
}

#[test]
fn a_higher_token_does_not_overtake_a_lower_one_that_is_landing_on_the_same_path() {
    let remote = Remote::plain(&[]);
    // Freezes receive-pack just as the fence lets it through, with the ref still unmoved.
    let freezer = remote.sandbox.script(
        "freezer",
        &format!(
            r#"if [ -n "$FREEZE" ] && [ "$3" = prepared ]; then
                   cat >"$HOME/input"; exec <"$HOME/input"; echo $PPID >"$HOME/frozen"; kill -STOP $PPID
               fi
               exec {} "$@""#,
            program("fence-hook").display()
        ),
    );
    remote.admin("install", &["--guard-path", "db", "--program", freezer.to_str().unwrap()]).ok();
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    a.commit("db/1.sql");
    b.commit("db/2.sql");
    let frozen = a.push_command(33, &["HEAD:refs/heads/a"]).env("FREEZE", "1").start();
    eventually("the fence has let 33 through", || {
        remote.marks().contains(&"db=33".into()).then_some(())
    });
    let early = b.push(34, &["HEAD:refs/heads/b"]);
    signal(remote.sandbox.read("frozen").trim().parse().unwrap(), Signal::CONT);
    early.refused("UNAVAILABLE").says("an earlier push to db has not finished landing");
    frozen.finish().ok();
    b.push(34, &["HEAD:refs/heads/b"]).ok();
}

#[test]
fn notes_do_not_pile_up() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    for token in 1..5 {
        a.write(token, "x").ok();
    }
    assert_eq!(std::fs::read_dir(remote.path.join("fence/notes")).unwrap().count(), 1);
}
