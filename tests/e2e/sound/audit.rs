//! `git fence audit`, on a made-up history with each kind of case that real ones have.

use fence_tests::{Ran, Run, Sandbox};

use super::scene::WORDS;

const HISTORY: &str = r#"
    git init -q shop; cd shop; echo shop >README; keep Start
    sql db/migration/20200101000000_a.sql; sql db/migration/20200301000000_c.sql
    sql db/migration/20200201000000_b.sql; git commit -q --amend -m 'An older one'
    git mv db/migration/20200201000000_b.sql db/migration/20200401000000_b.sql; keep 'Its mend'
    git mv db/migration db/migrations; keep 'A move'
    sed -i 's/$/ /' db/migrations/*; keep 'A formatter'
    sql docs/adr/0001-a.md; touch docs/adr/0001-a.png; git checkout -qb side; sql docs/adr/0002-b.md
    git checkout -q main; sql docs/adr/0002-c.md; git merge -q --no-ff -m 'A number twice' side
    django shop 0001_a; django shop 0002_b shop.0001_a; git revert --no-edit HEAD >/dev/null
    git checkout -qb unmerged; django shop 0002_c shop.0009_x"#;

fn audit(sandbox: &Sandbox, script: &str) -> Ran {
    sandbox.shell(&format!("cd shop; {script}")).run()
}

fn history() -> Sandbox {
    let sandbox = Sandbox::default();
    sandbox.shell(&format!("{WORDS}\n{HISTORY}")).run().ok();
    sandbox
}

#[test]
fn it_lists_the_real_faults_with_no_rules_file_no_remote_and_no_trace() {
    let sandbox = history();
    let state = || audit(&sandbox, "find . -type f | sort | xargs md5sum").ok();
    let (before, said) = (state(), audit(&sandbox, "git fence audit").ok());
    assert_eq!(state(), before);
    insta::with_settings!({filters => vec![(r"[0-9a-f]{12} \d{4}-\d\d-\d\d", "[commit]")], omit_expression => true}, {
        insta::assert_snapshot!(said);
    });
}

#[test]
fn it_takes_a_limit_an_agents_part_and_the_work_trees_rules() {
    let sandbox = history();
    let refused = |script: &str| -> Vec<String> {
        let listed = audit(&sandbox, &format!("{script} --json")).json();
        listed["refused"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["subject"].as_str().unwrap().to_owned())
            .collect()
    };
    assert_eq!(refused("git fence audit --limit 4"), ["A number twice"]);
    assert_eq!(
        refused("git fence audit --agent")[1..],
        ["A number twice", "A formatter", "An older one"]
    );
    let unique =
        "printf 'version = 1\\nguard-numbers = [\"docs/adr\"]' >.git-fence.toml; git fence audit";
    assert_eq!(refused(unique), ["A number twice"]);
}

#[test]
fn it_says_when_there_is_nothing_to_replay() {
    let sandbox = Sandbox::default();
    sandbox.shell("git init -q shop").run().ok();
    audit(&sandbox, "git fence audit").refused("INVALID").says("no commit yet");
    audit(&sandbox, "git commit -q --allow-empty -m Start; git fence audit")
        .says("Nothing was replayed")
        .ok();
}
