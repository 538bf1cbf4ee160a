use fence_tests::{Remote, Run};

#[test]
fn status_shows_and_reset_lowers_or_forgets() {
    let remote = Remote::fenced(&["--guard-path", "db"]);
    let a = remote.clone_as("a");
    a.commit("db/1.sql");
    a.write(9_000_000, "x").ok();
    let mut said =
        vec![remote.admin("status", &[]), remote.admin("reset", &["x", "--to", "9000001"])];
    said.extend([
        remote.admin("reset", &["typo"]),
        remote.admin("reset", &["refs/heads/x", "--to", "34"]),
    ]);
    a.write(33, "x").refused("FENCED");
    a.write(34, "x").ok();
    said.extend([
        remote.admin("reset", &["./db/"]),
        remote.admin("reset", &["x"]),
        remote.admin("log", &["--outcome", "admin"]),
    ]);
    a.write((), "x").ok();
    snapshot!(said.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"));
    remote.sandbox.shell("cd shop.git && fence-hook status").run().says("0 marks").ok();
    assert_eq!(remote.admin("reset", &["x", "--json"]).json()["error"]["code"], "INVALID");
}

#[test]
fn reset_replaces_a_damaged_mark() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    a.write(34, "x").ok();
    remote.sandbox.shell("truncate -s 30 shop.git/fence/marks/refs-*").run().ok();
    remote.admin("status", &[]).fails("is damaged");
    remote.admin("export", &[]).fails("left out");
    remote.admin("reset", &["x", "--to", "34"]).says("it was damaged").ok();
    a.write(33, "x").refused("FENCED");
}

#[test]
fn import_restores_an_export_and_never_lowers() {
    let (old, new) = (Remote::fenced(&["--guard-history"]), Remote::fenced(&[]));
    let (a, b) = (old.clone_as("a"), new.clone_as("b"));
    a.push(34, &["HEAD:refs/heads/x", "HEAD:refs/heads/y", "HEAD:refs/heads/z"]).ok();
    b.write(20, "x").ok();
    b.write(50, "y").ok();
    let export = old.admin("export", &[]).ok();
    let import = |content: String| {
        new.admin("import", &["--json", new.sandbox.write("in", content).to_str().unwrap()])
    };
    import(format!("{export}\n{{\"version\": 1}}")).fails("line 4").says("Nothing was imported");
    import(export.replace("\"version\":1", "\"version\":2")).fails("newer git-fence");
    assert_eq!(new.marks(), ["refs/heads/x=20", "refs/heads/y=50"]);
    assert_eq!(
        import(format!("\u{feff}{}\r\n\r\n", export.replace('\n', "\r\n"))).json()["raised"],
        2
    );
    assert_eq!(new.marks(), ["refs/heads/x=34", "refs/heads/y=50", "refs/heads/z=34"]);
    assert_eq!(new.admin("export", &[]).ok().lines().last(), export.lines().last());
}

#[test]
fn prune_forgets_only_old_marks_of_refs_that_are_gone() {
    let remote = Remote::fenced(&["--guard-path", "db"]);
    let a = remote.clone_as("a");
    a.commit("db/1.sql");
    a.push(34, &["HEAD:refs/heads/kept", "HEAD:refs/heads/gone"]).ok();
    a.push(34, &[":gone"]).ok();
    remote.admin("prune", &[]).says("Forgot 0 marks");
    remote.admin("prune", &["--older-than", "0s", "--dry-run"]).says("Would forget 1 mark");
    assert_eq!(
        remote.admin("prune", &["--older-than", "0s", "--json"]).json()["pruned"][0]["resource"],
        "refs/heads/gone"
    );
    assert_eq!(remote.marks(), ["db=34", "refs/heads/kept=34"]);
}

#[test]
fn an_edit_is_checked_before_it_goes_live_and_survives_an_install() {
    let remote = Remote::fenced(&[]);
    let a = remote.clone_as("a");
    remote.sandbox.write("edit.toml", "version = 1\nguard_ref = [\"x\"]\n");
    remote
        .admin("check-settings", &["edit.toml", "--apply"])
        .refused("INVALID")
        .says("line 2: unknown field `guard_ref`");
    a.write((), "x").ok();
    remote.sandbox.write("edit.toml", "\u{feff}version = 1\r\nguard-ref = [\"x\"] # mine\r\n[[repository]]\r\nmatch = \"b*\"\r\nwarn = true\r\n");
    remote.admin("check-settings", &["edit.toml", "--repository", "blog"]).says("warn = true").ok();
    a.write((), "x").ok();
    remote.admin("check-settings", &["edit.toml", "--apply"]).ok();
    remote
        .admin("install", &["--guard-ref", "y", "--guard-history"])
        .says("refs/heads/x, refs/heads/y")
        .says("guard-history on");
    a.write((), "x").refused("NO-LEASE");
    assert!(remote.sandbox.read("shop.git/fence/settings.toml").contains("# mine"));
}
