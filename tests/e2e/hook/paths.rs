//! `--guard-path`. Each case is a script that sets up with `land`, then ends in the push to judge.

use fence_tests::{Issuer, Remote, Run};

const PRELUDE: &str = r#"
    save() { git add --all && git commit -qm "$1"; }
    add() { mkdir -p "$(dirname "$1")" && echo "$1 $2" >"$1" && save "$1"; }
    land() { git push -q -o fence=1 origin "$@"; fence-hook reset --bare ../shop.git "${1##*[:+]}" >/dev/null; }
    on() { git checkout -q "$@"; }
    add db/migrations/0041.sql; add README; land main
"#;

#[track_caller]
fn needs_a_grant(script: &str, push: &str) -> bool {
    let remote = Remote::fenced(&["--guard-path", "db/migrations", "--trunk", "release/*"]);
    let a = remote.clone_as("a");
    a.sh(&format!("{PRELUDE}\n{script}"));
    let arguments: Vec<&str> = push.split(' ').collect();
    let tokenless = a.push((), &arguments);
    if tokenless.is_ok() {
        tokenless.omits("up-to-date");
        return false;
    }
    tokenless.refused("NO-LEASE").says("db/migrations is guarded");
    a.push(2, &arguments).ok();
    assert!(remote.marks().contains(&"db/migrations=2".into()));
    true
}

macro_rules! cases {
    ($($name:ident: $needs:literal, $script:literal, $push:literal;)*) => {
        $(#[test] fn $name() { assert_eq!(needs_a_grant($script, $push), $needs); })*
    };
}

cases! {
    adding: true, "on -b x; add db/migrations/0042.sql", "x";
    editing: true, "on -b x; add db/migrations/0041.sql changed", "x";
    renaming: true, "on -b x; git mv db/migrations/0041.sql db/migrations/0040.sql; save move", "x";
    renaming_out_of_the_path: true, "on -b x; git mv db other; save move", "x";
    removing: true, "on -b x; git rm -qr db; save remove", "x";
    changing_a_mode: true, "on -b x; chmod +x db/migrations/0041.sql; save mode", "x";
    replacing_a_parent_with_a_link: true, "on -b x; git rm -qr db; ln -s elsewhere db; save link", "x";
    adding_on_a_trunk: true, "add db/migrations/0042.sql", "main";
    moving_a_trunk_to_a_known_commit: true, "on -b x; add db/migrations/0042.sql; land x", "x:main";
    moving_a_trunk_back: true, "add db/migrations/0042.sql; land main", "+main~:main";
    moving_a_named_trunk_up_to_the_default: true,
        "git branch release/1; land release/1; add db/migrations/0042.sql; land main", "main:release/1";
    dropping_own_changes_by_force: true, "on -b x; add db/migrations/0042.sql; land x", "+main:x";
    dropping_own_changes_by_delete: true, "on -b x; add db/migrations/0042.sql; land x", ":x";
    reverting_own_changes: true, "on -b x; add db/migrations/0042.sql; land x; git revert -n HEAD; save undo", "x";
    dropping_own_changes_by_merge_ours: true,
        "on -b x; add db/migrations/0042.sql; land x; on -b y main; git merge -qs ours --no-ff -m ours x", "y:x";
    undoing_the_trunks_changes_by_merge_ours: true,
        "on -b x; add code; land x; on main; add db/migrations/0042.sql; land main; on x; git merge -qs ours -m ours main", "x";
    removing_what_an_older_trunk_never_had: true,
        "git branch release/1; land release/1; add db/migrations/0042.sql; land main; on -b x; git rm -q db/migrations/0042.sql; save rm", "x";
    stacking_a_change_of_its_own: true,
        "on -b x; add db/migrations/0042.sql; land x; on -b y; add db/migrations/0043.sql", "y";
    stacking_on_a_branch_of_the_same_push: true, "on -b x; add db/migrations/0042.sql; on -b y; add code", "x y";
    keeping_ones_own_text_over_the_trunks: true,
        "on -b x; add db/migrations/0041.sql x; land x; on main; add db/migrations/0041.sql main; land main; on x; git merge -qX ours -m in main", "x";
    hiding_a_change_behind_a_replace_ref: true,
        "on -b x; add db/migrations/0042.sql; git replace x main; git push -q origin 'refs/replace/*:refs/replace/*'", "x";

    changing_other_files: false, "on -b x; add db/migrations2/1.sql; add db/schema.sql", "x";
    changing_other_files_on_a_trunk: false, "add code", "main";
    adding_to_a_branch_that_has_own_changes: false, "on -b x; add db/migrations/0042.sql; land x; add code", "x";
    merging_a_trunk: false,
        "on -b x; add db/migrations/0043.sql; land x; on main; add db/migrations/0042.sql; land main; on x; git merge -qm in main", "x";
    rebasing_onto_a_trunk: false,
        "on -b x; add db/migrations/0043.sql; land x; on main; add db/migrations/0042.sql; land main; on x; git rebase -q main", "+x";
    staying_behind_a_trunk: false, "git branch x; add db/migrations/0042.sql; land main; on x; add code", "x";
    creating_a_branch_at_a_trunks_commit: false, "add db/migrations/0042.sql; land main", "main~:refs/heads/x";
    creating_a_trunk_at_a_trunks_commit: false, "", "main:refs/heads/release/1";
    branching_from_a_named_trunk: false, "on -b release/1; add db/migrations/fix.sql; land release/1; on -b x; add code", "x";
    deleting_a_merged_branch: false,
        "on -b x; add db/migrations/0042.sql; land x; on main; git merge -q --no-ff -m in x; add db/migrations/0043.sql; land main", ":x";
    deleting_a_squashed_branch: false,
        "on -b x; add db/migrations/0042.sql; land x; on main; git merge -q --squash x; save in; add db/migrations/0043.sql; land main", ":x";
    stacking_a_branch_on_another: false, "on -b x; add db/migrations/0042.sql; land x; on -b y; add code", "y";
    pushing_a_tag: false, "on -b x; add db/migrations/0042.sql; git tag v1", "v1";
}

#[test]
fn a_renumbered_migration_on_a_new_branch_is_refused() {
    let remote = Remote::plain(&[]);
    let issuer = Issuer::at_33(&remote.sandbox);
    remote.admin("install", &["--guard-path", "./db/migrations/"]).ok();
    let (a, b) = (remote.clone_as("a"), remote.clone_as("b"));
    let stale = issuer.grant("agent-a", &["db/migrations"]);
    issuer.lapse(&stale);
    b.commit("db/migrations/0042.sql");
    b.push(&issuer.grant("agent-b", &["db"]), &["HEAD:refs/heads/feat/billing-schema"]).ok();
    a.commit("db/migrations/0043.sql");
    for options in [&[][..], &["--issuer", &issuer.url]] {
        remote.admin("install", options).ok();
        a.push(&stale, &["HEAD:refs/heads/feat/billing-2"])
            .refused("FENCED")
            .says("db/migrations passed to token 34");
        a.push((), &["HEAD:refs/heads/feat/billing-2"]).refused("NO-LEASE");
    }
}

#[test]
fn packed_pushes_borrowed_objects_and_odd_folder_names_are_read() {
    let remote = Remote::fenced(&["--guard-path", "db"]);
    let a = remote.clone_as("a");
    a.commit("db/1.sql");
    a.push(1, &["main"]).ok();
    remote.git(&["gc", "--quiet"]).ok();
    a.sh("git clone -q --bare --shared ../shop.git '../fork:1.git'; git -C '../fork:1.git' config receive.unpackLimit 1
          fence-hook install --bare '../fork:1.git' --guard-path db; git remote set-url origin \"$PWD/../fork:1.git\"");
    a.write((), "x").ok();
    a.commit("db/2.sql");
    a.push((), &["HEAD:x"]).refused("NO-LEASE");
}

#[test]
fn past_the_limit_on_depth_the_hook_says_which() {
    let remote = Remote::fenced(&["--guard-path", "d"]);
    let a = remote.clone_as("a");
    a.commit(&format!("{}file", "d/".repeat(300)));
    a.push_command(1, &["HEAD:refs/heads/x"])
        .run()
        .refused("UNAVAILABLE")
        .says("beyond the limit of 256");
}

#[test]
fn each_match_of_a_glob_is_a_resource_of_its_own() {
    let remote = Remote::fenced(&["--guard-path", "**/*.lock", "--guard-path", "apps/*/db"]);
    let a = remote.clone_as("a");
    for (token, file) in
        [(9, "a.lock"), (5, "web/x/b.lock"), (4, "apps/one/db/1"), (3, "apps/two/db/1")]
    {
        a.git(&["checkout", "--quiet", "-b", &format!("t{token}"), "origin/main"]);
        a.commit(file);
        a.push((), &["HEAD"]).refused("NO-LEASE");
        a.push(token, &["HEAD"]).ok();
    }
    assert_eq!(remote.marks()[..3], ["a.lock=9", "apps/one/db=4", "apps/two/db=3"]);
    a.commit("a.lock");
    a.push(3, &["HEAD"]).refused("FENCED").says("a.lock passed to token 9");
    a.git(&["checkout", "--quiet", "main"]);
    a.commit("apps/one/deeper/db/1");
    a.push((), &["main"]).ok();
}
