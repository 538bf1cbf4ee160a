//! A team that follows the advice, on a real Gitea.

use fence_tests::agent::Agent;
use fence_tests::gitea_team::{BOTS, Forge, PERSON, Project, STYLES};
use fence_tests::json;

#[test]
fn a_reads_renumbers_confirms_and_merges_its_own_pull_request() {
    let forge = Forge::start(&["--repo-rules", "--agent-merges", "--guard-ref", "main"]);
    for style in STYLES {
        let project = forge.project(style);
        let (a, b) = (project.agent("bot-a", "a"), project.agent("bot-b", "b"));
        a.fence("acquire db/migrations").ok();
        a.commit_migration("0042_a.sql", "A");
        project.stall(&a);
        take_a_turn(&project, &b, "b");
        a.fence("push").refused("FENCED");

        let shown = a.fence("acquire db/migrations");
        shown.says("  +b").says("The next free number in db/migrations is 0043.").ok();
        a.clone.sh(
            "git mv db/migrations/0042_a.sql db/migrations/0043_a.sql; git commit -qm Renumber",
        );
        a.confirm(&shown).ok();
        a.fence("push").says("Protected by the remote's hook").ok();
        a.fence("release").ok();
        project.open_request("bot-a", "a").ok();

        project.merge("bot-b", 1, style).unwrap().ok();
        project.api("bot-a", "POST pulls/2/update", json!({})).ok();
        project.merge("bot-a", 2, style).unwrap().ok();
        assert_eq!(
            Vec::from_iter(project.landed().keys()),
            ["0041_start.sql", "0042_b.sql", "0043_a.sql"]
        );
        assert!(!project.api("bot-a", "POST contents/x", json!({"content": "QQo="})).is_ok());
    }
}

/// Acquires, takes the number that it is told, pushes, and opens a pull request.
fn take_a_turn(project: &Project<'_>, agent: &Agent, name: &str) {
    let granted = agent.fence("acquire db/migrations --wait 20m --ttl 10m --json").json();
    assert!(granted["unreviewed"].is_null(), "{granted}");
    let number = granted["next_numbers"]["db/migrations"].as_str().unwrap();
    agent.commit_migration(&format!("{number}_{name}.sql"), name);
    agent.fence("push").ok();
    agent.fence("release").ok();
    project.open_request(BOTS[1], name).ok();
}

#[test]
fn twenty_agents_that_acquire_before_they_write_all_land() {
    let forge = Forge::start(&["--repo-rules"]);
    let project = forge.project("shop");
    let agents: Vec<(Agent, String)> = (0..20)
        .map(|n| format!("n{n}"))
        .map(|name| (project.agent(BOTS[1], &name), name))
        .collect();
    std::thread::scope(|scope| {
        let project = &project;
        let turns: Vec<_> = agents
            .iter()
            .map(|(agent, name)| scope.spawn(move || take_a_turn(project, agent, name)))
            .collect();
        // The person merges while the others still work, and takes the newest first.
        for style in STYLES.iter().cycle().take(20) {
            let number = fence_tests::eventually("a pull request is open", || {
                let is_over = turns.iter().all(|turn| turn.is_finished());
                let newest = project.open_requests().pop();
                assert!(newest.is_some() || !is_over, "an agent was refused");
                newest
            });
            project.merge(PERSON, number, style).unwrap().ok();
        }
    });
    let numbers: Vec<u32> =
        project.landed().keys().map(|name| name[..4].parse().unwrap()).collect();
    assert_eq!(numbers, Vec::from_iter(41..=61));
}

#[test]
fn under_serial_the_merge_button_joins_no_two_lines() {
    let forge = Forge::start(&["--repo-rules"]);
    let alembic = "mkdir -p alembic/versions; touch alembic/env.py alembic/versions/first.py; echo 'version = 1' >.git-fence.toml; git fence init";
    for style in STYLES {
        let project = forge.project_set_up_by(style, alembic);
        let (a, b) = (project.agent("bot-a", "a"), project.agent("bot-b", "b"));
        let fork = project.fork("bot-a");
        for agent in [&b, &a] {
            agent.fence("acquire alembic/versions").ok();
            agent.clone.sh("touch alembic/versions/$(git branch --show-current).py; git add .; git commit -qm next");
            let pushed = agent.fence("push");
            assert_eq!(pushed.is_ok(), std::ptr::eq(agent, &b), "{pushed}");
            agent.fence("release").ok();
        }
        a.clone.git(&["remote", "add", "fork", &fork]);
        a.fence("acquire alembic/versions --remote fork").ok();
        a.fence("push").ok();
        project.open_request("bot-b", "b").ok();
        project.open_request("bot-a", "bot-a:a").ok();
        project.merge(PERSON, 1, style).unwrap().ok();
        project.merge(PERSON, 2, style).unwrap().refused("BEHIND").says("that no branch has");
    }
}
