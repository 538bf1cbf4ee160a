//! The manual's workflow on a real Gitea: what starts it, and what `check` makes of the event. No runner
//! runs it.

use fence_tests::gitea::{APP_INI, Gitea};
use fence_tests::{Run, Value, eventually, json};

use crate::agent::check_jobs::jobs_in_the_manual;

const TESTS: &str = "on: pull_request\njobs:\n  tests:\n    runs-on: ubuntu-latest\n    steps:\n      - run: 'true'\n";

/// The event of each run of a workflow, as a runner would be given it.
fn runs(gitea: &Gitea, workflow: &str, count: usize) -> Vec<Value> {
    let query = "import json, sqlite3, sys\n\
        rows = sqlite3.connect('gitea/data/gitea.db').execute(\n\
        'select event_payload from action_run where workflow_id = ? order by id', sys.argv[1:])\n\
        print(json.dumps([json.loads(row[0]) for row in rows]))";
    eventually(&format!("{workflow} has {count} runs"), || {
        let found = gitea
            .sandbox
            .unprivileged("/usr/bin/python3")
            .args(["-c", query, workflow])
            .run()
            .json();
        found.as_array().filter(|runs| runs.len() >= count).cloned()
    })
}

#[test]
fn the_workflow_starts_beside_the_projects_own_and_again_for_a_label() {
    let mut gitea = Gitea::start(&["acme"]);
    gitea.sandbox.write(
        APP_INI,
        gitea
            .sandbox
            .read(APP_INI)
            .replace("[actions]\nENABLED = false", "[actions]\nENABLED = true"),
    );
    gitea.restart();
    gitea.create_repository("acme", "shop");
    let shop = gitea.clone_as("acme", "acme/shop", "shop");
    gitea.sandbox.write("shop/.github/workflows/tests.yml", TESTS);
    gitea.sandbox.write("shop/.github/workflows/git-fence.yml", &jobs_in_the_manual()[0]);
    shop.commit("db/migrations/1_start.sql");
    shop.sh("git fence init; git add --all; git commit -qm Rules; git branch a");
    shop.commit("db/migrations/2_b.sql");
    shop.git(&["checkout", "--quiet", "a"]);
    shop.commit("db/migrations/2_a.sql");
    shop.push((), &["main", "a"]).ok();
    let check = |event: &Value| {
        gitea.sandbox.write("event.json", event.to_string());
        let script = "git checkout -q --detach; GITEA_ACTIONS=true GITHUB_EVENT_PATH=../event.json git fence check";
        gitea.sandbox.shell(script).current_dir(&shop.path).run()
    };

    gitea
        .api(
            "acme",
            "POST repos/acme/shop/pulls",
            &json!({"title": "A", "head": "a", "base": "main"}),
        )
        .ok();
    runs(&gitea, "tests.yml", 1);
    let opened = runs(&gitea, "git-fence.yml", 1);
    check(&opened[0]).refused("BEHIND").says("::error file=db/migrations/2_a.sql");

    let label = gitea
        .api(
            "acme",
            "POST repos/acme/shop/labels",
            &json!({"name": "git-fence-override", "color": "#ff0000"}),
        )
        .json();
    gitea
        .api("acme", "POST repos/acme/shop/issues/1/labels", &json!({"labels": [label["id"]]}))
        .ok();
    let labelled = runs(&gitea, "git-fence.yml", opened.len() + 1);
    check(labelled.last().unwrap()).says("only by the label").ok();
}
