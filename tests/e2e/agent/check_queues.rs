//! `git fence check` on what a merge queue makes: by merge, squash and rebase, at each place in line.

use fence_tests::{Ran, json};

use super::check::{Project, SOUND, is_behind};

#[derive(Clone, Copy, Debug)]
enum Told {
    /// By GitHub's event. The requests come from forks, so no branch has their work.
    Github,
    Gitlab,
    /// Only by the name of the queue's branch.
    ByName,
    Nothing,
}

const METHODS: [&str; 4] = [
    r#"base=$(git rev-parse HEAD); git cherry-pick $(git merge-base main $1)..$1; on --detach $base; git merge -q --no-ff -m Merge HEAD@{1}"#,
    "git merge -q --no-ff -m Merge $1",
    "git merge -q --squash $1; git commit -qm \"Squash $1\"",
    "git cherry-pick $(git merge-base main $1)..$1",
];

/// The verdict on the last of `line`, for each method and each way to be told.
fn queue(project: &Project, line: &[&str], expect: impl Fn(&Ran)) {
    let (last, place) = (line[line.len() - 1], line.len());
    let id = |name: &str| project.clone.git(&["rev-parse", name]);
    for method in METHODS {
        project.play(&format!(
            r#"take() {{ {method}; }}; on --detach main
               for request in {}; do git tag -f onto; take $request; done; git tag -f entry; on main
               git push -qf origin entry:refs/queue/entry {last}:refs/pull/{place}/head"#,
            line.join(" ")
        ));
        let (head, onto) = (id(last), id("onto"));
        let branch = format!("refs/heads/gh-readonly-queue/main/pr-{place}-{onto}");
        let event = json!({"merge_group": {"base_ref": "refs/heads/main", "base_sha": onto, "head_ref": branch}});
        project.remote.sandbox.write("event.json", event.to_string());
        for told in [Told::Nothing, Told::Gitlab, Told::ByName, Told::Github] {
            println!("{line:?} by `{method}`, {told:?}");
            let variables = match told {
                Told::Nothing => String::new(),
                Told::Gitlab => format!(
                    "GITLAB_CI=true CI_MERGE_REQUEST_EVENT_TYPE=merge_train CI_MERGE_REQUEST_TARGET_BRANCH_NAME=main \
                     CI_MERGE_REQUEST_SOURCE_BRANCH_SHA={head} CI_MERGE_REQUEST_TARGET_BRANCH_SHA={onto}"
                ),
                Told::ByName => {
                    project.remote.git(&["update-ref", &branch, "refs/queue/entry"]).ok();
                    String::new()
                }
                Told::Github => {
                    line.iter()
                        .for_each(|name| drop(project.remote.git(&["branch", "-D", name]).ok()));
                    "GITHUB_ACTIONS=true GITHUB_EVENT_PATH=$HOME/event.json".to_owned()
                }
            };
            expect(&project.in_ci("refs/queue/entry", &format!("{variables} git fence check")));
        }
        project.remote.git(&["update-ref", "-d", &branch]).ok();
    }
}

fn passes(ran: &Ran) {
    ran.ok();
}

const ASIDE: &str = "on -b aside main; add ./one; add ./two";

#[test]
fn serial_refuses_a_stale_request_at_any_place() {
    let script = format!("on -b stale; add lock/a; add ./code; on main; add lock/b; {ASIDE}");
    let project = Project::under(SOUND, &script);
    for line in [&["stale"][..], &["aside", "stale"]] {
        queue(&project, line, |ran| is_behind(ran, "lock"));
    }
}

#[test]
fn serial_refuses_the_second_of_two_lines_in_one_file_and_passes_the_first() {
    let project = Project::under(
        SOUND,
        "seq 20 >lock/list; add ./code; on -b a; sed -i 1d lock/list; add ./a; on -b b main; sed -i 20d lock/list; add ./b; add ./more",
    );
    queue(&project, &["a", "b"], |ran| is_behind(ran, "ahead of this one"));
    for method in METHODS {
        project.play(&format!("take() {{ {method}; }}; on --detach main; take b; git push -qf origin HEAD:refs/heads/gh-readonly-queue/main/pr-9-0; on main"));
        project.check("gh-readonly-queue/main/pr-9-0").ok();
    }
}

#[test]
fn honest_requests_pass_behind_one_another() {
    let project = Project::under(
        SOUND,
        &format!(
            "on -b a; add lock/a; add db/2_a.sql; on -b b main; add db/3_b.sql; add ./b; {ASIDE}"
        ),
    );
    for line in [&["aside", "a"][..], &["a", "b"], &["a", "b", "aside"]] {
        queue(&project, line, passes);
    }
}

#[test]
fn sound_counts_the_requests_that_are_ahead() {
    let project = Project::under(
        SOUND,
        "on -b a; add db/3_a.sql; on -b b main; add db/2_b.sql; add ./b; on -b c main; add db/3_c.sql; add ./c",
    );
    queue(&project, &["a", "b"], |ran| is_behind(ran, "comes before"));
    queue(&project, &["a", "c"], |ran| is_behind(ran, "has the number 3"));
}

#[test]
fn a_forks_own_history_is_no_queue() {
    let project = Project::under(
        SOUND,
        "on -b stale; add lock/first theirs; on main; add lock/b; on --detach; add db/3_a.sql; add db/2_a.sql; add lock/first mine
         git push -q origin HEAD:refs/pull/1/head; on main",
    );
    project.check("refs/pull/1/head").ok();
}

#[test]
fn one_run_for_a_batch_judges_each_step_in_it() {
    let project =
        Project::under(SOUND, &format!("on -b stale; add lock/a; on main; add lock/b; {ASIDE}"));
    project.play(
        "on --detach main; git merge -q --no-ff -m One stale; git merge -q --no-ff -m Two aside
                  git push -q origin HEAD:refs/heads/mergify/merge-queue/x; on main",
    );
    is_behind(&project.check("mergify/merge-queue/x"), "lock");
}

#[test]
fn a_rebase_that_is_not_pushed_yet_is_no_queue() {
    let project = Project::under(SOUND, "on -b a; add lock/a; on main; add lock/b; on a");
    project.clone.sh("git rebase -q main; git fence check $(git rev-parse HEAD)");
}
