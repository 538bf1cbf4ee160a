//! `git fence check`, in the clones that CI systems make: shallow, detached, and with no issuer.

use fence_tests::{Clone, Ran, Remote, Run};

pub const SOUND: &str =
    r#"version = 2\nguard-serial = ["lock"]\n[[migrations]]\ntool = "goose"\npath = "db""#;

const PRELUDE: &str = r#"
    add() { mkdir -p "${1%/*}" && echo "$1 $2" >"$1" && git add --all && git commit -qm "$1"; }
    on() { git checkout -q "$@"; }
"#;

pub struct Project {
    pub remote: Remote,
    pub clone: Clone,
}

impl Project {
    pub fn new(script: &str) -> Self {
        Self::under(r#"version = 1\nguard-numbers = ["db"]\nguard-serial = ["lock"]"#, script)
    }

    pub fn under(rules: &str, script: &str) -> Self {
        let remote = Remote::plain(&[]);
        let clone = remote.clone_as("work");
        let project = Self { remote, clone };
        project.play(&format!(
            r#"printf '{rules}\n' >.git-fence.toml
               add db/1_start.sql; add lock/first; {script}"#
        ));
        project
    }

    pub fn play(&self, script: &str) {
        self.clone.sh(&format!("{PRELUDE}\n{script}\ngit push -q --force --all origin"));
    }

    /// Runs `command` as CI would, having fetched only the last commit of `name`.
    pub fn in_ci(&self, name: &str, command: &str) -> Ran {
        let script = format!(
            "rm -rf ci; git init -q ci; cd ci; git remote add origin file://$HOME/shop.git
             git fetch -q --depth 1 origin {name}; git checkout -q --detach FETCH_HEAD; {command}"
        );
        self.remote.sandbox.shell(&script).run()
    }

    pub fn check(&self, name: &str) -> Ran {
        self.in_ci(name, "git fence check")
    }
}

#[track_caller]
pub fn is_behind(ran: &Ran, cause: &str) {
    assert_eq!(ran.refused("BEHIND").says(cause).code, Some(8));
}

#[test]
fn it_applies_unique() {
    let project = Project::new("on -b a; add db/2_a.sql; add ./code; on main");
    project.check("a").says("may be merged into main").ok();
    project.play("on -b b; add db/2_b.sql");
    is_behind(&project.check("a"), "which b already has");
    project.play("on main; git merge -q b");
    is_behind(&project.check("a"), "which main already has");
    project.play("on a; git mv db/2_a.sql db/3_a.sql; git commit -qm Renumber");
    project.check("a").ok();

    project.play("add db/1_start.sql changed");
    is_behind(&project.check("a"), "has landed on main");
    let tip = project.remote.tip("main").unwrap();
    project.in_ci("a", &format!("git fence check --discard {tip}")).ok();
}

#[test]
fn it_applies_serial_even_to_a_forges_trial_merge() {
    let project = Project::new("on -b a; add lock/a; on main; add ./code");
    let trial = "on --detach main; git merge -q --no-ff -m Trial a; git push -qf origin HEAD:refs/pull/1/merge; on main";
    project.play(trial);
    project.check("refs/pull/1/merge").ok();
    project.play(&format!("add lock/b; {trial}"));
    is_behind(&project.check("a"), "main has changed lock");
    is_behind(&project.check("refs/pull/1/merge"), "lock");
}

#[test]
fn on_the_trunk_it_notices_a_duplicate_that_has_just_landed() {
    let project = Project::new("add db/2_a.sql");
    project.check("main").ok();
    project.play("add db/2_b.sql");
    is_behind(&project.check("main"), "has the number 2");
}

#[test]
fn it_takes_a_revision_and_another_base() {
    let project = Project::new(
        "git branch release; add ./code; on release; add db/2_fix.sql; on -b a release~; add db/2_a.sql; on main",
    );
    let check = |arguments: &str| {
        project.remote.sandbox.shell(&format!("cd work; git fence check {arguments}")).run()
    };
    is_behind(&check("a --base origin/release"), "which release already has");
    check("nothing").refused("INVALID").says("nothing is not a branch or commit");
    check("a --base nowhere").refused("INVALID").says("--base");
}

#[test]
fn with_no_rules_file_it_does_not_pass() {
    let remote = Remote::plain(&[]);
    remote
        .clone_as("a")
        .command(&["fence", "check"])
        .run()
        .refused("INVALID")
        .says("git fence init");
}

#[test]
fn another_trunk_is_no_excuse() {
    let project = Project::new(
        r#"echo 'trunk = ["release"]' >>.git-fence.toml; add ./code; on -b release; add db/2_fix.sql
           on main; git branch serial; add db/2_b.sql; add lock/b; on -b picked; git cherry-pick release; on serial; add lock/a"#,
    );
    is_behind(&project.check("picked"), "which main already has as 2_b.sql");
    is_behind(&project.check("serial"), "main has changed lock");
}

#[test]
fn a_branch_that_was_squashed_and_reverted_has_lost_its_number() {
    let project = Project::new(
        "on -b a; add db/2_a.sql; on main; git merge -q --squash a; git commit -qm In; git revert --no-edit HEAD; add db/2_b.sql",
    );
    is_behind(&project.check("a"), "which main already has as 2_b.sql");
}

#[test]
fn it_says_what_it_looked_at_and_claims_nothing_for_a_rule_that_finds_nothing() {
    let project = Project::under(SOUND, "on -b a; add db/2_a.sql");
    project
        .check("a")
        .says("passes Sound and Serial")
        .says("Sound looked at db: 2 migrations of goose")
        .omits("Warning")
        .ok();
    project
        .in_ci("a", "touch db/1_b.sql notes; git fence check")
        .says("so not judged: db/1_b.sql.")
        .ok();

    for (path, warning) in [
        ("db/*.sql", "matches only files"),
        ("bd", "matches nothing"),
        ("DB", r#"write "db""#),
        ("db ", r#"write "db""#),
        ("link", "matches only a link"),
        ("link/sub", "link is a link"),
        ("adr", "cannot read a number from ADR-008-x.md"),
    ] {
        let rules = format!(r#"version = 1\nguard-numbers = ["{path}"]"#);
        let project =
            Project::under(&rules, "ln -s db link; add adr/ADR-008-x.md; on -b a; add db/1_a.sql");
        project.check("a").says(warning).says("Nothing was checked").omits("passes Unique").ok();
        project.clone.command(&["fence", "doctor"]).run().says(warning);
    }
}

#[test]
fn it_warns_of_the_rules_that_work_ends_and_the_gaps_that_it_opens() {
    let project = Project::under(
        SOUND,
        "git branch old; add other/migrations/1_x.sql; on -b a; git mv db sql; add ./code",
    );
    project
        .check("a")
        .says(r#""db" in [[migrations]] matches nothing"#)
        .says("other/migrations has migrations")
        .ok();
    project.play("on -b b main; git rm -q .git-fence.toml; add ./code");
    project
        .check("b")
        .says("removes .git-fence.toml, which ends these rules")
        .says("guard-serial lock")
        .ok();
    // A branch from before a rule's folder is no gap.
    project.play(r#"on main; printf '[[migrations]]\ntool = "goose"\npath = "other/migrations"\n' >>.git-fence.toml; add ./more; on old; add ./code"#);
    project.check("old").omits("Warning").ok();
}

#[test]
fn only_the_work_that_breaks_the_rules_file_is_invalid() {
    let project = Project::new("on -b a; echo oops >>.git-fence.toml; add ./code");
    assert_eq!(project.check("a").refused("INVALID").says("line 4").code, Some(2));
    project.play("on main; git merge -q a; on -b b; add ./more; on main; git checkout -q HEAD~ -- .git-fence.toml; add ./mend");
    project.check("b").ok();
}

#[test]
fn the_base_of_a_stacked_request_has_not_landed() {
    for project in [Project::new(""), Project::under(SOUND, "")] {
        let check = || project.in_ci("b", "git fence check --agent --base a");
        project.play("on -b a; add db/2_a.sql; on -b b; add db/2_a.sql better; add db/3_b.sql; on a; add db/4_a.sql");
        check().says("a is no trunk").omits("has landed").ok();
        project.play("on b; add db/1_start.sql changed");
        is_behind(&check(), "has landed on main");
        project.play("git reset -q --hard HEAD~; add db/4_b.sql");
        is_behind(&check(), "which a already has");
    }
}

#[test]
fn it_explains_what_it_compared() {
    let project = Project::under(
        SOUND,
        "on -b c; add db/3_c.sql; on -b a main; add db/2_a.sql; on main; add db/2_b.sql",
    );
    let ran = project.in_ci("a", "git fence check --explain");
    is_behind(&ran, "which main already has");
    snapshot!(ran.stderr.split("BEHIND").next().unwrap());
}

#[test]
fn a_folder_too_deep_to_survey_is_only_a_warning() {
    let project =
        Project::under(SOUND, "add $(printf 'd/%.0s' $(seq 300))file; on -b a; add db/2_a.sql");
    project.check("a").says("may be merged").says("beyond the limit of 256").ok();
}
