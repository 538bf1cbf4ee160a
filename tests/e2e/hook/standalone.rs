use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fence_tests::{Remote, Run};

fn fenced_holds(remote: &Remote) {
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    a.write(33, "x").ok();
    let mut round = 0;
    let mut stale_is_refused_and_equal_lands = || {
        let before = remote.tip("x");
        a.write(33, "x").refused("FENCED");
        // A fast-forward, so that only the fence stands in its way.
        b.commit("b.txt");
        b.push(33, &["HEAD:refs/heads/x"]).refused("FENCED");
        a.push(33, &[":refs/heads/x"]).refused("FENCED");
        a.write((), "x").refused("NO-LEASE");
        assert_eq!(remote.tip("x"), before, "round {round}");
        b.write(34, "x").ok();
        round += 1;
    };
    b.write(34, "x").ok();
    stale_is_refused_and_equal_lands();
    b.push(34, &[":x"]).ok();
    stale_is_refused_and_equal_lands();
    remote.git(&["gc", "--quiet", "--prune=now"]).ok();
    stale_is_refused_and_equal_lands();
    remote.git(&["pack-refs", "--all"]).ok();
    b.push(35, &[":x"]).ok();
    assert_eq!((remote.tip("x"), remote.marks()), (None, vec!["refs/heads/x=35".to_owned()]));
}

#[test]
fn fenced_holds_through_force_delete_and_gc() {
    fenced_holds(&Remote::fenced(&[]));
}

#[test]
fn fenced_holds_in_sha256_repositories() {
    let remote = Remote::plain(&["--object-format=sha256"]);
    remote.admin("install", &["--guard-path", "db"]).ok();
    fenced_holds(&remote);
    let c = remote.clone_as("c");
    c.commit("db/1.sql");
    c.push((), &["HEAD:refs/heads/y"]).refused("NO-LEASE");
}

#[test]
fn fenced_holds_in_reftable_repositories() {
    if fence_tests::git::version() < (2, 45) {
        return println!("this git has no reftable; tests/run repeats this test with one that has");
    }
    let remote = Remote::plain(&["--ref-format=reftable"]);
    remote.admin("install", &["--guard-path", "db", "--trunk", "release/*"]).ok();
    fenced_holds(&remote);
    let c = remote.clone_as("c");
    remote.git(&["symbolic-ref", "refs/heads/alias", "refs/heads/main"]).ok();
    c.commit("db/1.sql");
    c.push((), &["HEAD:alias"]).refused("NO-LEASE");
    c.push(40, &["HEAD:alias"]).ok();
    c.push((), &["HEAD:refs/heads/at-the-trunk"]).ok();
    assert_eq!(remote.marks(), ["db=40", "refs/heads/main=40", "refs/heads/x=35"]);
}

#[test]
fn what_a_pusher_reads() {
    let remote = Remote::fenced(&["--guard-ref", "agents/*"]);
    let a = remote.clone_as("a");
    let pushes = [
        a.write(34, "x"),
        a.write(33, "x"),
        a.write((), "x"),
        a.write((), "agents/a/b"),
        a.write((), "free"),
    ];
    snapshot!(
        pushes
            .map(|push| format!("{}\n[lands: {}]", push.remote_lines(), push.is_ok()))
            .join("\n\n")
    );
}

#[test]
fn a_push_is_judged_whole_and_every_fault_is_listed() {
    let remote = Remote::fenced(&["--guard-ref", "refs/tags/v*"]);
    let a = remote.clone_as("a");
    a.git(&["tag", "--annotate", "--message", "one", "v1"]);
    a.push((), &["v1"]).refused("NO-LEASE");
    a.push(34, &["--atomic", "v1", "HEAD:refs/heads/x", "HEAD:refs/heads/y"]).ok();
    a.commit("new");
    a.git(&["tag", "--force", "v1"]);
    for mode in ["--atomic", "--no-atomic"] {
        let push = a.push(33, &[mode, "--force", "HEAD:refs/heads/free", "v1", "HEAD:x", ":y"]);
        push.refused("FENCED")
            .says("refs/tags/v1 passed")
            .says("refs/heads/x passed")
            .says("refs/heads/y passed");
    }
    assert_eq!(remote.tip("free"), None);
    assert_eq!(
        remote.marks(),
        ["refs/heads/x=34", "refs/heads/y=34", "refs/tags/v1=34"],
        "Harmless"
    );
}

#[test]
fn many_refs_in_one_transaction_share_their_syncs() {
    fence_tests::need("strace");
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.sh("seq 200 | sed 's|.*|create refs/heads/many/& HEAD|' | git update-ref --stdin");
    a.sh("strace -f -qq -o ../trace -e trace=fsync,fdatasync,syncfs -y \
          git push -q --atomic -o fence=34 origin 'refs/heads/many/*:refs/heads/many/*'");
    assert_eq!(remote.marks().len(), 200);
    assert_eq!(remote.sandbox.read("trace").matches("/fence/marks").count(), 2);
}

#[test]
fn an_existing_mark_takes_one_synchronous_write_for_a_higher_or_an_equal_token() {
    fence_tests::need("strace");
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(33, "x").ok();
    for token in [34, 34] {
        a.commit("file");
        a.sh(&format!(
            "strace -f -qq -o ../trace -e trace=openat,pwrite64,fsync,fdatasync,syncfs -y \
             git push -q -o fence={token} origin HEAD:x"
        ));
        let trace = remote.sandbox.read("trace");
        let count = |call: &str| {
            trace
                .lines()
                .filter(|line| line.contains("/fence/marks") && line.contains(call))
                .count()
        };
        assert_eq!([count("O_DSYNC"), count("pwrite64("), count("sync(")], [1, 1, 0]);
    }
    a.write(33, "x").refused("FENCED");
}

#[test]
fn any_legal_ref_name_is_fenced_by_itself() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(50, "feat/x").ok();
    a.push(50, &[":feat/x"]).ok();
    let long = vec!["n".repeat(199); 5].join("/");
    let names: [&[u8]; 6] =
        [b"feat", b"Feat", b"caf\xe9", b"caf\xe8", long.as_bytes(), "esc\u{9b}2J".as_bytes()];
    for (name, token) in names.into_iter().zip((2..40).rev()) {
        let refspec = [b"+HEAD:refs/heads/", name].concat();
        let push = |token: u64| {
            a.commit("file");
            a.push_command(token, &[]).arg(OsStr::from_bytes(&refspec)).run()
        };
        push(token).ok();
        assert!(!push(token - 1).refused("FENCED").remote_lines().contains('\u{9b}'));
    }
    assert_eq!(remote.marks().len(), 7);
    remote.admin("reset", &[r"caf\xe9"]).says("it was 37");
}

#[test]
fn a_symbolic_ref_is_fenced_as_its_target() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    remote.git(&["symbolic-ref", "refs/heads/alias", "refs/heads/x"]).ok();
    assert!(a.write(33, "alias").refused("FENCED").remote_lines().contains("refs/heads/x passed"));
    a.push((), &[":alias"]).refused("NO-LEASE");
    a.write(35, "alias").ok();
    a.write(36, "main").ok();
    assert_eq!(remote.marks(), ["refs/heads/main=36", "refs/heads/x=35"]);
}

#[test]
fn each_namespace_has_its_own_marks() {
    let remote = Remote::fenced(&["--guard-ref", "x"]);
    let a = remote.clone_as("a");
    let push = |token: &[&str], namespace: &str| {
        a.commit("file");
        let receive = format!("--receive-pack=GIT_NAMESPACE={namespace} git-receive-pack");
        a.command(&["push", &receive, "origin", "+HEAD:refs/heads/x"]).args(token).run()
    };
    push(&[], "one").refused("NO-LEASE");
    push(&["-ofence=34"], "one").ok();
    push(&["-ofence=33"], "one").refused("FENCED");
    a.push(33, &["--force", "HEAD:refs/namespaces/one/refs/heads/x"]).refused("FENCED");
    push(&["-ofence=2"], "two/deep").ok();
    assert_eq!(
        remote.marks(),
        [
            "refs/namespaces/one/refs/heads/x=34",
            "refs/namespaces/two/refs/namespaces/deep/refs/heads/x=2"
        ]
    );
}

#[test]
fn the_tokens_that_land_never_fall_among_32_racing_pushers() {
    let remote = Remote::fenced(&[]);
    remote.git(&["config", "core.logAllRefUpdates", "always"]).ok();
    let a = remote.clone_as("a");
    std::thread::scope(|scope| {
        for pusher in 0..32_u64 {
            let a = &a;
            scope.spawn(move || {
                for round in 0..4 {
                    let token = 1 + round * 6 + (pusher * 7) % 11;
                    let commit =
                        a.git(&["commit-tree", "-m", &format!("{token} {pusher}"), "HEAD^{tree}"]);
                    // Git itself turns a push away when the ref moves under it.
                    fence_tests::eventually("the push is judged", || {
                        let push = a.push(token, &[&format!("+{commit}:refs/heads/x")]);
                        (push.is_ok() || push.stderr.contains("FENCED")).then_some(())
                    });
                }
            });
        }
    });
    let log = remote.git(&["log", "--walk-reflogs", "--format=%s", "refs/heads/x"]).ok();
    let landed: Vec<u64> =
        log.lines().rev().map(|line| line.split(' ').next().unwrap().parse().unwrap()).collect();
    assert!(landed.is_sorted(), "Fenced: {landed:?}");
    assert!(landed.len() >= 4 && landed.last() == Some(&29), "{landed:?}");
}
