//! What a released version stored must open whole in every later one. The fixtures were written
//! by the programs themselves, and are never to be changed: a new format gets a folder of its own.
//!
//! In each, agent-a's grant was superseded by agent-b's, on `db/migrations` in the scope `shop`.

use fence_tests::agent::Team;
use fence_tests::database::{Mysql, Postgres};
use fence_tests::laptop::{Laptop, SQL};
use fence_tests::redis::Redis;
use fence_tests::{Grant, Issuer, Remote, Run, Sandbox, Value, project_root};

/// Or the grants in the fixtures would be forgotten for their age.
const FOR_EVER: &str = "--retain=200years";

fn copy_fixtures(sandbox: &Sandbox) {
    sandbox
        .command("cp")
        .arg("-R")
        .arg(project_root().join("tests/fixtures/1"))
        .arg("old")
        .run()
        .ok();
}

fn holds_the_grants(issuer: &Issuer, file: &str) {
    let grants: Vec<Value> =
        issuer.sandbox.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (a, b) = (Grant::from(&grants[0]), Grant::from(&grants[1]));
    assert_eq!(issuer.check(&a).refused(410, "FENCED")["winning_token"], b.token);
    assert_eq!(issuer.check(&b).ok()["holder"], "agent-b");
    assert!(issuer.get("/v1/events").text.contains("supersede"));
    assert!(issuer.grant("c", &["other"]).token > b.token);
}

#[test]
fn the_hooks_stubs_settings_marks_log_and_export() {
    let remote = Remote::fenced(&[]);
    copy_fixtures(&remote.sandbox);
    let restore = r#"rm -r shop.git/fence; cp -R old/bare shop.git/fence
        for stub in old/stubs/*; do sed "s|/usr/local/bin/fence-hook|$(command -v fence-hook)|" $stub >shop.git/hooks/${stub##*/}; done"#;
    remote.sandbox.shell(restore).run().ok();
    assert_eq!(remote.marks(), ["db/migrations=34", "refs/heads/feat/billing-schema=34"]);
    assert_eq!(remote.admin("export", &[]).ok(), remote.sandbox.read("old/export.jsonl").trim());
    remote.admin("log", &[]).says("token 34").omits("Left out").ok();
    let clone = remote.clone_as("a");
    clone.write(33, "feat/billing-schema").refused("FENCED").says("agent-b");
    clone.write((), "agents/x").refused("NO-LEASE");

    remote
        .sandbox
        .shell("fence-hook status --state old/forge")
        .run()
        .says("acme/shop  db/migrations  token 34")
        .ok();
    Remote::fenced(&[])
        .admin("import", &[&remote.sandbox.at("old/export.jsonl")])
        .says("Raised 2 marks")
        .ok();
}

#[test]
fn the_embedded_store_the_keys_file_and_a_holders_state() {
    let mut team = Team::without_a_hook();
    let sandbox = team.remote.sandbox.clone();
    copy_fixtures(&sandbox);
    sandbox.shell("gzip -d old/issuer/grants.redb.gz; cp -R old/fence-agent b/.git/").run().ok();
    let mut issuer =
        Issuer::start(&sandbox, &["--data", "old/issuer", "--keys", "old/keys.toml", FOR_EVER]);
    issuer.key = Some(sandbox.read("old/test.key").trim().to_owned());
    holds_the_grants(&issuer, "old/grants.jsonl");

    drop(issuer);
    let issuer = Issuer::start(&sandbox, &["--data", "old/issuer", FOR_EVER]);
    team.b.environment.push(("FENCE_ISSUER", issuer.url.clone()));
    team.b.fence("status").says("with token 34").ok();
    team.b.fence("push").says("under token 34").ok();
}

fn redis_with_the_fixture(sandbox: &Sandbox) -> Redis {
    let redis = Redis::start(sandbox, "");
    // On another server the grants would rightly end, so this one is passed off as the same.
    let load = format!(
        "redis-cli -p {0} <old/redis.txt
         redis-cli -p {0} HSET 'fence:{{fence}}:meta' identity $(redis-cli -p {0} INFO | sed -En 's/^(run_id|master_replid):([0-9a-f]+).*/\\2/p' | tr -d '\\n')",
        redis.port
    );
    sandbox.shell(&load).run().ok();
    redis
}

#[test]
fn incidents_the_witness_and_the_accounts_of_keys() {
    let sandbox = Sandbox::default();
    copy_fixtures(&sandbox);
    let newer = project_root().join("tests/fixtures/2/incidents");
    let overlay = format!("cp -R '{}'/* old; gzip -d old/issuer/grants.redb.gz", newer.display());
    sandbox.shell(&overlay).run().ok();
    let redis = redis_with_the_fixture(&sandbox);
    for (store, grants) in [
        (["--data", "old/issuer"], "old/grants.jsonl"),
        (["--redis", &redis.url], "old/redis-grants.jsonl"),
    ] {
        let mut issuer =
            Issuer::start(&sandbox, &[&store[..], &["--keys", "old/keys.toml", FOR_EVER]].concat());
        issuer.key = Some(sandbox.read("old/test.key").trim().to_owned());
        let incident = issuer.get("/v1/incidents").ok()["incidents"][0].take();
        assert_eq!(incident["end"]["holder"], "agent-b");
        assert_eq!(incident["refused"][0]["code"], "FENCED");
        holds_the_grants(&issuer, grants);
        assert!(!issuer.log().contains("witness"));
    }
}

#[test]
fn the_redis_keys() {
    let sandbox = Sandbox::default();
    copy_fixtures(&sandbox);
    let redis = redis_with_the_fixture(&sandbox);
    holds_the_grants(
        &Issuer::start(&sandbox, &["--redis", &redis.url, FOR_EVER]),
        "old/redis-grants.jsonl",
    );
}

#[test]
fn the_database_objects() {
    let mut team = Team::without_a_hook();
    let sandbox = team.remote.sandbox.clone();
    copy_fixtures(&sandbox);
    let (postgres, mariadb) = (Postgres::start(&sandbox), Mysql::start_mariadb(&sandbox));
    postgres.psql(&postgres.url("app")).feed(sandbox.read("old/postgres.sql")).ok();
    mariadb.sql(&format!("USE shop; {}", sandbox.read("old/mysql.sql"))).ok();
    team.a.fence("acquire db/migrations").ok();
    for url in [postgres.url("app"), mariadb.url.clone()] {
        team.a.environment.push(("DATABASE_URL", url));
        team.a.fence("db install").ok();
        team.a.fence("show db/migrations").says("0042_billing, by \"agent-b\" with token 34").ok();
        team.a.fence("db run -- true").fails("mark is 34");
    }
}

/// In the bundle, `main` has the rules file and `b` has B's 0042. A had acquired, and so had been
/// shown that. It had written a migration without a grant before, and so had something to review.
#[test]
fn the_rules_file_and_what_a_holder_was_shown_and_has_missed() {
    let team = Team::without_a_hook();
    let fixtures = project_root().join("tests/fixtures/2/reviewed");
    let restore = format!(
        "git fetch -q {0}/shop.bundle '+refs/heads/*:refs/heads/old/*'; git push -qf origin old/main:main old/b:refs/heads/b
         git checkout -qb a old/main; cp -R {0}/fence-agent .git/",
        fixtures.display()
    );
    team.a.clone.sh(&restore);
    let shown = team.a.fence("reviewed");
    team.a.confirm(shown.refused("BEHIND").says("+B")).ok();
    team.a.commit_migration("0043_a.sql", "A");
    team.a.fence("acquire db/migrations").omits("BEHIND").ok();

    team.a.fence("push").ok();

    for (file, from) in [("unreviewed.json", "2"), ("known.json", "2"), ("review.json", "3")] {
        let newer = format!(
            r#"sed -E 's/"version":1/"version":9/' {}/tests/fixtures/{from}/reviewed/fence-agent/{file} >.git/fence-agent/{file}"#,
            project_root().display()
        );
        team.a.clone.sh(&newer);
        team.a.fence("push").fails(&format!("{file} is in format 9; upgrade git-fence"));
        team.a.clone.sh(&format!("rm .git/fence-agent/{file}"));
    }
}

/// The same scene, with a rules file of version 2 and the one record of what was seen.
#[test]
fn the_second_rules_file_and_the_record_of_what_was_seen() {
    let team = Team::without_a_hook();
    let restore = format!(
        "git fetch -q {0}/shop.bundle '+refs/heads/*:refs/heads/old/*'; git push -qf origin old/main:main old/b:refs/heads/b
         git checkout -qb a old/main; cp -R {0}/fence-agent .git/",
        project_root().join("tests/fixtures/3/reviewed").display()
    );
    team.a.clone.sh(&restore);
    let shown = team.a.fence("reviewed");
    team.a.confirm(shown.refused("BEHIND").says("+B")).ok();
    team.a.commit_migration("0043_a.sql", "A");
    team.a.fence("push").ok();
}

#[test]
fn the_migrations_in_the_second_rules_file() {
    let clone = Remote::plain(&[]).clone_as("a");
    let rules = project_root().join("tests/fixtures/3/migrations.toml");
    clone.sh(&format!("cp {} .git-fence.toml", rules.display()));
    clone.commit("src/sql/V2__a.sql");
    clone.push((), &["main"]).ok();
    let check = |file: &str| {
        clone.sh("git checkout -qB work origin/main");
        clone.commit(file);
        clone.command(&["fence", "check"]).run()
    };
    check("src/sql/V1__b.sql").ok();
    check("src/java/V2__B.java").refused("BEHIND").says("has the number V2");
    check("src/sql/V2__a.sql").refused("BEHIND").says("has landed");
    check("shop/migrations/0001_a.py").says("has no class Migration").ok();
    check("tests/migrations/0001_a.py").omits("has no class Migration").ok();
}

/// B's 0042 came before A's, and a work tree that had a grant has been removed.
#[test]
fn what_a_laptop_keeps() {
    let laptop = Laptop::up(true, SQL);
    let fixtures = project_root().join("tests/fixtures/3/laptop");
    let files = [
        ("wired.json", "$HOME/.local/share/git-fence/wired.json", "up"),
        ("up.json", ".git/fence-agent/up.json", "show db"),
        ("order.json", ".git/fence-agent/order.json", "show db"),
        ("spare.json", ".git/fence-agent/spares-1/c", ""),
    ];
    let restore = |fixture: &str, place: &str, version: u8| {
        let edits = format!(r#"s|HOME|$HOME|g; s/\"version\":1/\"version\":{version}/"#);
        laptop
            .person(&format!(
                r#"mkdir -p .git/fence-agent/spares-1; sed "{edits}" {}/{fixture} >{place}"#,
                fixtures.display()
            ))
            .ok();
    };
    for (fixture, place, command) in files {
        if !command.is_empty() {
            restore(fixture, place, 9);
            laptop
                .person(&format!("git fence {command}"))
                .fails("is in format 9; upgrade git-fence");
        }
        restore(fixture, place, 1);
    }
    laptop.person("cd ../a; put db/0042_a.sql; cd ../b; put db/0042_b.sql").ok();
    laptop.shell("a", "git fence check").run().says("which work tree b already has").ok();
    laptop.shell("b", "git fence check").run().omits("Warning").ok();
    laptop.person("git fence board; test ! -e .git/fence-agent/spares-1/c").ok();
    let wired =
        serde_json::from_str::<serde_json::Value>(&laptop.sandbox.read(laptop.home("wired.json")))
            .unwrap();
    laptop
        .sandbox
        .write(".claude/settings.json", wired["files"][0]["text"]["after"].as_str().unwrap());
    laptop.person("git fence down; test ! -e .git-fence.toml").ok();
    assert_eq!(laptop.sandbox.read(".claude/settings.json"), "{\"model\": \"mine\"}\n");
}
