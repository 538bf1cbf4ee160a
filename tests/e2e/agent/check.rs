//! `git fence check`, in the clones that CI systems make: shallow, detached, and with no issuer.

use fence_tests::{Clone, Ran, Remote, Run, project_root};

const PRELUDE: &str = r#"
    add() { mkdir -p "${1%/*}" && echo "$1 $2" >"$1" && git add --all && git commit -qm "$1"; }
    on() { git checkout -q "$@"; }
"#;

struct Project {
    remote: Remote,
    clone: Clone,
}

impl Project {
    fn new(script: &str) -> Self {
        let remote = Remote::plain(&[]);
        let clone = remote.clone_as("work");
        let project = Self { remote, clone };
        project.play(&format!(
            r#"printf 'version = 1\nguard-numbers = ["db"]\nguard-serial = ["lock"]\n' >.git-fence.toml
               add db/1_start.sql; add lock/first; {script}"#
        ));
        project
    }

    fn play(&self, script: &str) {
        self.clone.sh(&format!("{PRELUDE}\n{script}\ngit push -q --force --all origin"));
    }

    /// Runs `command` as CI would, having fetched only the last commit of `name`.
    fn in_ci(&self, name: &str, command: &str) -> Ran {
        let script = format!(
            "rm -rf ci; git init -q ci; cd ci; git remote add origin file://$HOME/shop.git
             git fetch -q --depth 1 origin {name}; git checkout -q --detach FETCH_HEAD; {command}"
        );
        self.remote.sandbox.shell(&script).run()
    }

    fn check(&self, name: &str) -> Ran {
        self.in_ci(name, "git fence check")
    }
}

#[track_caller]
fn is_behind(ran: &Ran, cause: &str) {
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
fn the_jobs_in_the_manual_refuse_a_duplicate() {
    let project = Project::new("on -b a; add db/2_a.sql; on main; add db/2_b.sql");
    let manual = std::fs::read_to_string(project_root().join("docs/repository.md")).unwrap();
    let jobs = manual.split("```yaml").skip(1).map(|rest| rest.split("```").next().unwrap());
    let commands: Vec<&str> = jobs
        .map(|job| job[job.find("git fence check").unwrap()..].lines().next().unwrap())
        .collect();
    assert_eq!(commands.len(), 3);
    for command in commands {
        let variables = "CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main GITHUB_BASE_REF=main BASE=main";
        is_behind(
            &project.in_ci("a", &format!("export {variables}; {command}")),
            "which main already has",
        );
    }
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
