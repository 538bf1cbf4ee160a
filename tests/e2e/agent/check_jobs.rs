//! `git fence check` under the variables of CI services, as they document them, and under pre-commit.

use fence_tests::sandbox::{programs, tool};
use fence_tests::{Ran, Run, Value, json, project_root};

use super::check::{Project, SOUND, is_behind};
use super::scene::advised;

const CLASH: &str = "on -b a; add db/2_a.sql; on main; add db/2_b.sql";
const ACTIONS: &str = "GITHUB_ACTIONS=true GITHUB_EVENT_PATH=$HOME/event.json";

/// Writes the event of a pull request from the branch `name`.
fn request(project: &Project, name: &str, base: &str, labels: &[&str]) {
    let (sha, labels) =
        (project.remote.tip(name), Vec::from_iter(labels.iter().map(|name| json!({"name": name}))));
    let request = json!({"number": 1, "base": {"ref": base}, "head": {"ref": name, "sha": sha}, "labels": labels});
    project.remote.sandbox.write("event.json", json!({"pull_request": request}).to_string());
}

fn in_actions(project: &Project, checkout: &str) -> Ran {
    project.in_ci(checkout, &format!("{ACTIONS} git fence check"))
}

fn report(project: &Project) -> Value {
    project.remote.sandbox.read("ci/gl-code-quality-report.json").parse().unwrap()
}

#[test]
fn actions_names_the_request_whatever_is_checked_out() {
    let project = Project::under(
        SOUND,
        "git branch release; on -b a; add db/2_a.sql; on release; add db/2_r.sql; on main",
    );
    request(&project, "a", "release", &[]);
    project.play("on --detach release; git merge -q --no-ff -m Trial a; git push -q origin HEAD:refs/pull/1/merge; on main");
    for checkout in ["a", "refs/pull/1/merge", "release"] {
        let ran = in_actions(&project, checkout);
        is_behind(&ran, "which release already has");
        assert!(
            ran.stdout
                .starts_with("::error file=db/2_a.sql,line=1,title=git-fence::db/2_a.sql has"),
            "{ran}"
        );
    }
    request(&project, "a", "main", &[]);
    in_actions(&project, "a").says("may be merged into main").ok();
    // The variables are not about some other repository that a job makes.
    request(&project, "a", "release", &[]);
    project.in_ci("a", &format!("GITHUB_WORKSPACE=$HOME/work {ACTIONS} git fence check")).ok();
}

#[test]
fn a_label_lets_one_request_through_but_not_a_broken_file() {
    let project = Project::under(SOUND, CLASH);
    request(&project, "a", "main", &["bug"]);
    in_actions(&project, "a")
        .refused("BEHIND")
        .says("by the label git-fence-override")
        .omits("--discard");
    request(&project, "a", "main", &["bug", "git-fence-override"]);
    in_actions(&project, "a")
        .says("only by the label")
        .says("::warning file=db/2_a.sql")
        .omits("passes")
        .ok();
    let gitlab =
        "GITLAB_CI=true CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main CI_MERGE_REQUEST_LABELS=bug";
    project.in_ci("a", &format!("{gitlab},git-fence-override git fence check")).ok();
    project
        .in_ci("a", &format!("{gitlab},no-git-fence-override git fence check"))
        .refused("BEHIND");
    let on_a_branch = "GITLAB_CI=true CI_COMMIT_BRANCH=a git fence check";
    project.in_ci("a", on_a_branch).refused("BEHIND").says("FENCE_OVERRIDE=true").omits("label");
    project.in_ci("a", &format!("FENCE_OVERRIDE=true {on_a_branch}")).ok();

    project.play("on a; echo oops >>.git-fence.toml; add ./code");
    request(&project, "a", "main", &["git-fence-override"]);
    in_actions(&project, "a").refused("INVALID").says("::error file=.git-fence.toml,line=6,");
}

#[test]
fn names_stay_text_in_a_runners_log() {
    let name = "db/2_%0A,x::##[error]y.sql";
    let project = Project::under(SOUND, &format!("on -b a; add '{name}'; on main; add db/2_b.sql"));
    request(&project, "a", "main", &[]);
    let ran = project.in_ci("a", &format!("{ACTIONS} git fence check --explain"));
    assert!(
        ran.stdout.starts_with("::error file=db/2_%250A%2Cx%3A%3A##[error]y.sql,line=1,"),
        "{ran}"
    );
    assert_eq!(ran.stdout.lines().count(), 1);
    assert!(!ran.stderr.contains("##["), "{ran}");
    project.in_ci("a", "GITLAB_CI=true git fence check").refused("BEHIND");
    assert_eq!(report(&project)[0]["location"], json!({"path": name, "lines": {"begin": 1}}));
}

#[test]
fn a_branchs_pipeline_goes_by_the_nearest_trunk_and_always_leaves_a_report() {
    let rules = SOUND.replace("version = 2", r#"version = 2\ntrunk = ["release"]"#);
    let project = Project::under(
        &rules,
        "on -b release; add ./code; on -b fix; add db/2_fix.sql; on main; add db/2_b.sql",
    );
    for (branch, base) in [("fix", "release"), ("release", "release"), ("main", "main")] {
        let ran = project
            .in_ci(branch, &format!("GITLAB_CI=true CI_COMMIT_BRANCH={branch} git fence check"));
        ran.says(&format!("may be merged into {base}")).ok();
        assert_eq!(report(&project), json!([]));
    }
    project.play("on release; git merge -q fix");
    project.in_ci("release", "GITLAB_CI=true CI_COMMIT_TAG=v1 git fence check").ok();
    let before = project.remote.tip("release").unwrap();
    project.play("add db/2_again.sql; add ./more");
    let pushed = format!(
        "GITLAB_CI=true CI_COMMIT_BRANCH=release CI_COMMIT_BEFORE_SHA={before} git fence check"
    );
    is_behind(&project.in_ci("release", &pushed), "has the number 2");
}

#[test]
fn a_fork_is_judged_against_its_parent() {
    let project = Project::under(
        SOUND,
        "git clone -q --bare . ../fork.git; git push -q ../fork.git main; add db/2_b.sql",
    );
    project.play("on --detach main~; add db/2_a.sql; add ./one; add ./two; git push -q ../fork.git HEAD:refs/heads/main; on main");
    let in_the_fork = |command: &str| {
        let script = format!(
            "rm -rf ci; git clone -q --depth 1 file://$HOME/fork.git ci; cd ci; git checkout -q --detach; {command}"
        );
        project.remote.sandbox.shell(&script).run()
    };
    in_the_fork("git fence check").ok();
    let gitlab = "GITLAB_CI=true CI_SERVER_URL=file://$HOME CI_PROJECT_URL=file://$HOME/fork";
    let event = |name: &str| json!({"ref": "main", "repo": {"clone_url": format!("file://{}", project.remote.sandbox.at(name))}});
    let event = json!({"pull_request": {"base": event("shop.git"), "head": event("fork.git")}});
    project.remote.sandbox.write("event.json", event.to_string());
    for command in [
        "git fence check --remote file://$HOME/shop.git".to_owned(),
        "git remote add parent ../shop.git; git fence check --remote parent".to_owned(),
        format!(
            "{gitlab} CI_MERGE_REQUEST_PROJECT_URL=file://$HOME/shop CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main git fence check"
        ),
        format!("{gitlab} CI_COMMIT_BRANCH=main CI_OPEN_MERGE_REQUESTS='shop!7' git fence check"),
        format!(
            "{gitlab} CI_COMMIT_BRANCH=main FENCE_PROJECT_URL=file://$HOME/shop.git git fence check"
        ),
        format!("{ACTIONS} git fence check"),
    ] {
        is_behind(&in_the_fork(&command), "which main already has as 2_b.sql");
    }
    let refused = in_the_fork("git fence check --remote file://$HOME/shop.git");
    let [add, fix] = &advised(&refused)[..2] else { panic!() };
    in_the_fork(&format!("{add}; {fix}")).says("2_b.sql").says("git fence reviewed");
    in_the_fork("git fence check --remote parent").refused("INVALID").says("--remote");
    let closed =
        format!("http://me:secret@127.0.0.1:{}/shop.git", fence_tests::sandbox::free_port());
    in_the_fork(&format!("git fence check --remote {closed}"))
        .refused("UNAVAILABLE")
        .omits("secret");
}

/// The shell of a job in the manual: its lines in a block, and its one command.
pub fn script_of(job: &str) -> String {
    let block = job.split("|\n").nth(1).unwrap().lines();
    let mut script =
        Vec::from_iter(block.take_while(|line| !line.contains("git fence")).map(str::trim));
    script.push(r#"if [ -s "$GITHUB_PATH" ]; then PATH=$(cat "$GITHUB_PATH"):$PATH; cd "$CI_PROJECT_DIR"; fi"#);
    script.push(
        job.lines().find(|line| line.contains("git fence")).unwrap().rsplit(": ").next().unwrap(),
    );
    script.join("\n")
}

pub fn jobs_in_the_manual() -> Vec<String> {
    let manual = std::fs::read_to_string(project_root().join("docs/team.md")).unwrap();
    manual
        .split("```yaml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect()
}

#[test]
fn the_jobs_in_the_manual_check_the_tarball_and_refuse_a_duplicate() {
    let project = Project::under(SOUND, CLASH);
    request(&project, "a", "main", &[]);
    let pack = format!(
        "mkdir -p git-fence/bin; ln -s {}/git-fence git-fence/bin; tar -czf git-fence.tar.gz git-fence; sha256sum git-fence.tar.gz",
        programs().display()
    );
    let sum = project.remote.sandbox.shell(&pack).run().ok();
    let [actions, gitlab] = &jobs_in_the_manual()[..] else { panic!() };
    // A job with rules of its own could make a pipeline that holds it alone.
    assert!(!gitlab.contains("rules:") && !gitlab.contains("only:"));
    for (job, variables) in [(actions, ACTIONS), (gitlab, "GITLAB_CI=true CI_COMMIT_BRANCH=a")] {
        let run = |sum: &str| {
            let script = script_of(job)
                .replace("https://example.com", "file://$HOME")
                .replace("SHA256", sum);
            let path = std::env::var("PATH").unwrap();
            project.in_ci("a", &format!("export PATH='{path}' TMPDIR=$HOME GITHUB_PATH=$PWD/.git/path CI_PROJECT_DIR=$PWD {variables}\n{script}"))
        };
        is_behind(&run(&sum[..64]), "which main already has");
        run(&"0".repeat(64)).fails("FAILED").omits("BEHIND");
    }
}

#[test]
fn pre_commit_judges_the_branch_that_is_pushed() {
    let project = Project::under(SOUND, "add db/2_b.sql");
    let manifest = project_root().join(".pre-commit-hooks.yaml");
    project.clone.sh(&format!(
        r#"git init -q ../hooks; cp {} ../hooks; git -C ../hooks add --all; git -C ../hooks commit -qm Manifest
           printf 'repos:\n- repo: %s\n  rev: %s\n  hooks: [{{id: git-fence-check}}]\n' "$HOME/hooks" "$(git -C ../hooks rev-parse HEAD)" >.pre-commit-config.yaml
           {} install --hook-type pre-push
           for number in 2 3; do git checkout -qb b$number main~; echo >db/${{number}}_a.sql; git add db; git commit -qm Mine; done"#,
        manifest.display(),
        tool("pre-commit/bin/pre-commit").display(),
    ));
    project.clone.push((), &["b2"]).refused("BEHIND").says("which main already has");
    project.clone.push((), &["b3"]).says("Passed").ok();
}
