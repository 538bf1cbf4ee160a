use fence_tests::agent::{Agent, Team};
use fence_tests::database::{PASSWORD, Postgres};
use fence_tests::{Issuer, Run};

pub fn point_at(team: &mut Team, url: &str) {
    for agent in [&mut team.a, &mut team.b] {
        agent.environment.push(("DATABASE_URL", url.to_owned()));
    }
}

/// The fence is installed by the database's owner, who is no superuser.
pub fn team_with_postgres() -> (Team, Postgres) {
    let mut team = Team::connected();
    let postgres = Postgres::start(&team.remote.sandbox);
    point_at(&mut team, &postgres.url("app"));
    team.a.fence("db install").ok();
    (team, postgres)
}

pub fn migration(agent: &Agent, name: &str, up: &str, down: &str) {
    agent.file(&format!("db/migrations/{name}.up.sql"), up);
    agent.file(&format!("db/migrations/{name}.down.sql"), down);
}

/// The whole incident, on either server. Gives what A read.
pub fn incident(team: &Team) -> String {
    let (a, b) = (&team.a, &team.b);
    for (agent, column) in [(a, "total"), (b, "total_cents")] {
        migration(agent, "0041_invoices", "CREATE TABLE invoices (id int)", "DROP TABLE invoices");
        migration(
            agent,
            "0042_billing",
            &format!("ALTER TABLE invoices ADD {column} int"),
            &format!("ALTER TABLE invoices DROP {column}"),
        );
        agent.clone.sh("git add db; git commit -qm 'Add migration 0042'");
    }
    a.fence("acquire db/migrations").ok();
    a.fence("db migrate").says("applied 0042_billing").ok();
    team.a_stalls();

    b.fence("acquire db/migrations").says("0042_billing, by \"agent-a\" with token 33").ok();
    b.fence("db migrate redo --adopt 42").ok();
    b.fence("push").ok();
    b.fence("release").ok();
    let commit = team.remote.tip("feat/billing-schema");

    let mut said = vec![a.fence("db migrate redo")];
    migration(a, "0043_billing", "ALTER TABLE invoices ADD total int", "");
    a.fence("db migrate").refused("FENCED");
    a.fence("push").refused("FENCED");
    said.extend([a.fence("acquire db/migrations"), a.fence("db migrate")]);
    for words in ["db migrate redo", "db migrate down 41", "push"] {
        a.fence("acquire db/migrations").ok();
        assert_eq!(a.fence(words).refused("FENCED").omits("adopt").code, Some(3));
    }
    assert_eq!(team.remote.tip("feat/billing-schema"), commit);
    said.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")
}

#[test]
fn the_whole_incident() {
    let (team, postgres) = team_with_postgres();
    snapshot!(incident(&team));
    assert_eq!(postgres.columns(), "invoices.id invoices.total_cents");
    assert_eq!(
        postgres
            .sql(
                "app",
                "SELECT version, applied_token, holder FROM git_fence.migrations ORDER BY 1"
            )
            .ok(),
        "41|33|agent-a\n42|34|agent-b"
    );
    let proof = team
        .a
        .clone
        .sh(r#"sed 's/.*"proof":"\([0-9a-f]*\)".*/\1/' .git/fence-agent/*/holding.json"#);
    assert!(proof.len() == 32 && !team.remote.sandbox.read("postgres.log").contains(&proof));
}

#[test]
fn files_run_as_written_in_both_layouts() {
    let (team, postgres) = team_with_postgres();
    let a = &team.a;
    migration(
        a,
        "1_a",
        "\u{feff}-- first; really\r\nBEGIN;\r\nCREATE TABLE a (text text);\r\nINSERT INTO a VALUES ($x$one;\r\ntwo$x$);\r\nCOMMIT;\r\n",
        "DROP TABLE a -- gone",
    );
    migration(
        a,
        "2_index",
        "CREATE INDEX CONCURRENTLY i ON a (text);\nCREATE INDEX CONCURRENTLY j ON a (text)",
        "DROP INDEX CONCURRENTLY i; DROP INDEX CONCURRENTLY j;",
    );
    a.file("db/migrations/20261225000000_b.sql", "-- migrate:up\r\nDO $$ BEGIN CREATE TABLE b (id int); END $$ /* ; */\r\n\r\n-- migrate:down transaction:false\r\nDROP TABLE b");
    migration(a, "3_empty", "-- nothing yet", "");
    a.file("db/migrations/README.md", "ignored");
    a.fence("acquire db").ok();
    assert_eq!(a.fence("db migrate up 2").ok(), "applied 1_a\napplied 2_index");
    a.fence("db migrate").ok();
    assert_eq!(
        (postgres.columns(), postgres.sql("app", "TABLE a").ok()),
        ("a.text b.id".into(), "one;\r\ntwo".into())
    );
    a.clone.sh(r"sed -i 's/\r$//' db/migrations/*");
    assert_eq!(a.fence("db migrate").ok(), "Nothing to do.");
    assert_eq!(a.fence("db migrate down 1 --json").json()["done"].as_array().unwrap().len(), 4);
    assert_eq!(postgres.columns(), "");
}

#[test]
fn mistakes_get_clear_errors_and_change_nothing() {
    let (team, postgres) = team_with_postgres();
    let a = &team.a;
    let mut said = vec![a.fence("db migrate")];
    a.fence("acquire db/migrations").ok();
    migration(a, "1_a", "CREATE TABLE a (id int)", "DROP TABLE a");
    a.fence("db migrate").ok();
    let mut attempt = |name: &str, content: &str, words: &str| {
        a.clone.sh("cp -r db saved");
        a.file(&format!("db/migrations/{name}"), content);
        said.push(a.fence(words));
        a.clone.sh("rm -r db; mv saved db");
        assert_eq!(
            (
                postgres.columns(),
                postgres.sql("app", "SELECT count(*) FROM git_fence.migrations").ok()
            ),
            ("a.id".into(), "1".into())
        );
    };
    attempt("001_twin.up.sql", "CREATE TABLE twin ()", "db migrate");
    attempt("2_b.up.sql", "CREATE TABLE b (id int);\nSELEKT 1;", "db migrate");
    attempt("2_b.sql", "CREATE TABLE b (id int);", "db migrate");
    attempt("1_a.up.sql", "CREATE TABLE a (other int)", "db migrate");
    attempt("1_a.up.sql", "CREATE TABLE a (id nonsense)", "db migrate redo");
    a.clone.sh("rm db/migrations/1_a.down.sql");
    said.push(a.fence("db migrate down"));
    migration(
        a,
        "2_b",
        "CREATE TABLE b (id int); CREATE INDEX CONCURRENTLY ON b (nonsense)",
        "DROP TABLE b",
    );
    said.extend([a.fence("db migrate"), a.fence("db migrate"), a.fence("db migrate baseline 2")]);
    snapshot!(said.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n"));
}

#[test]
fn install_repeats_prints_and_uninstalls_over_tls_and_shows_no_password() {
    let (team, postgres) = team_with_postgres();
    let (a, url) = (&team.a, postgres.url("app"));
    let install = |url: &str| a.command("db install").env("DATABASE_URL", url).run();
    install(&format!("{url}?sslmode=verify-full&sslrootcert={}", team.remote.sandbox.at("ca.pem")))
        .ok();
    install(&format!("{url}?sslmode=verify-full")).fails("certificate").omits(PASSWORD);
    for bad in [
        format!("{url}x"),
        url.replace("@", "x@"),
        url.replace("@", "/x@"),
        url.replace("@", "?x@"),
        url.replace("postgres:", "http:"),
    ] {
        assert!(!install(&bad).omits(PASSWORD).is_ok());
    }
    a.fence("db install --uninstall").ok();
    assert_eq!(postgres.sql("app", "SELECT to_regnamespace('git_fence')").ok(), "");
    let sql = a.fence("db install --print --resource it's/sql --grant app").ok();
    postgres.psql(&postgres.url("postgres")).feed(sql).ok();
    a.fence("acquire it's").ok();
    a.fence("db run -- true").ok();
    postgres.sql("postgres", "UPDATE git_fence.fence SET format = 2").ok();
    install(&url).fails("format 2; upgrade");
}

#[test]
fn the_mark_survives_a_crash_and_one_above_the_counter_is_explained() {
    let (mut team, mut postgres) = team_with_postgres();
    team.a.fence("acquire db/migrations").ok();
    postgres.sql("postgres", "ALTER ROLE app SET synchronous_commit = off").ok();
    team.a.fence("db run -- true").ok();
    postgres.crash_and_restart();
    assert_eq!(postgres.sql("app", "SELECT last_value FROM git_fence.mark").ok(), "33");

    team.issuer.process.kill();
    std::fs::remove_dir_all(team.remote.sandbox.path("issuer")).unwrap();
    team.issuer.restart();
    team.b.fence("acquire db/migrations").ok();
    team.b.fence("db run -- true").refused("UNAVAILABLE").says("fence-issuer recover --floor 33");
    team.issuer.process.kill();
    Issuer::admin(&team.remote.sandbox, &["recover", "--floor", "33", "--data", "issuer"]).ok();
    team.issuer.restart();
    team.b.fence("status").refused("FENCED");
    team.b.fence("acquire db/migrations").ok();
    team.b.fence("db run -- true").ok();
}

#[test]
fn a_version_runs_whole_and_by_itself() {
    let (team, postgres) = team_with_postgres();
    let a = &team.a;
    a.fence("acquire db/migrations").ok();
    migration(a, "1_a", "CREATE SCHEMA z; SET search_path = z", "");
    migration(
        a,
        "2_b",
        "-- transaction:false\nDO $$ BEGIN CREATE TABLE b (id int); COMMIT; END $$",
        "DROP TABLE b",
    );
    migration(
        a,
        "3_c",
        "CREATE TABLE c (id int);\n/* loads seeds/*.csv */\nCREATE TABLE d (id int);",
        "",
    );
    a.fence("db migrate").fails("unterminated /* comment");
    assert_eq!(postgres.columns(), "b.id");
    a.fence("acquire docs").ok();
    a.fence("db migrate redo").says("applied 2_b").ok();
}

#[test]
fn neither_baseline_nor_install_is_a_way_round() {
    let (team, postgres) = team_with_postgres();
    let (a, b) = (&team.a, &team.b);
    b.fence("acquire db/migrations").ok();
    migration(b, "1_b", "CREATE INDEX CONCURRENTLY ON nonsense (id)", "");
    b.fence("db migrate").fails("may have taken effect");
    b.fence("release").ok();
    a.fence("acquire db/migrations").ok();
    migration(a, "1_a", "", "");
    for words in ["db migrate baseline 1", "db install --resource mine", "db install --uninstall"] {
        a.fence(words).refused("FENCED");
    }
    a.fence(&format!("db install {}", postgres.url("app"))).fails("out of place").omits(PASSWORD);
}

#[test]
fn a_database_that_says_nothing_does_not_hang_an_acquire() {
    let (mut team, silent) =
        (Team::without_a_hook(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    point_at(&mut team, &format!("postgres://app@{}/shop", silent.local_addr().unwrap()));
    team.a.fence("acquire db/migrations").says("did not answer within 10s").ok();
}
