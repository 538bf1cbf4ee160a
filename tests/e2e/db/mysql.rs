//! Each test runs on MariaDB, and with `--all` on MySQL too.

use fence_tests::agent::Team;
use fence_tests::database::{Mysql, PASSWORD};
use fence_tests::process::Signal;
use fence_tests::{Run, Sandbox, eventually};

use super::migrate::{incident, migration, point_at};
use super::reruns;

macro_rules! on_both_servers {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::*;

            #[test]
            fn mariadb() {
                let (team, server) = team_with(Mysql::start_mariadb);
                $test(&team, &server);
            }

            #[test]
            #[ignore = "MySQL is slow to set up"]
            fn mysql() {
                let (team, server) = team_with(Mysql::start_mysql);
                $test(&team, &server);
            }
        }
    )*};
}

on_both_servers!(
    the_whole_incident_and_a_statement_that_fails,
    the_named_lock_holds_a_takeover_off_for_a_bounded_time_and_the_mark_refuses_by_itself,
    files_and_urls_made_for_other_clients_work,
    nothing_runs_twice_and_a_typo_can_be_mended,
);

fn team_with(start: fn(&Sandbox) -> Mysql) -> (Team, Mysql) {
    let mut team = Team::connected();
    let server = start(&team.remote.sandbox);
    let authority = team.remote.sandbox.at("ca.pem");
    point_at(&mut team, &format!("{}?ssl-mode=VERIFY_IDENTITY&ssl-ca={authority}", server.url));
    for _ in 0..2 {
        team.a.fence("db install").ok();
    }
    (team, server)
}

fn the_whole_incident_and_a_statement_that_fails(team: &Team, server: &Mysql) {
    incident(team);
    assert_eq!(
        server
            .sql("SELECT column_name FROM information_schema.columns WHERE table_name = 'invoices' ORDER BY 1")
            .ok(),
        "id\ntotal_cents"
    );

    let b = &team.b;
    team.a.fence("release").ok();
    b.fence("acquire db/migrations").ok();
    migration(
        b,
        "43_c",
        "\u{feff}CREATE TABLE c (id int);\r\nSELECT 1; SELEKT 2;\r\n",
        "DROP TABLE c; -- gone",
    );
    b.fence("db migrate").fails("43_c.up.sql").says("may have taken effect");
    b.fence("show db").says("(NOT FINISHED)").ok();
    b.file("db/migrations/43_c.up.sql", "CREATE TABLE c (id int) -- no semicolon");
    b.fence("db migrate redo").ok();
    b.fence("db install --enforce app").refused("INVALID");
    b.command("db install")
        .env("DATABASE_URL", server.url.replace('@', "x@"))
        .run()
        .fails("Access denied")
        .omits(PASSWORD);
    b.fence("db install --uninstall").ok();
    assert_eq!(server.sql("SHOW TABLES IN shop").ok(), "c\ninvoices");
}

fn the_named_lock_holds_a_takeover_off_for_a_bounded_time_and_the_mark_refuses_by_itself(
    team: &Team,
    server: &Mysql,
) {
    team.a.fence("acquire db/migrations").ok();
    let mut run = team.remote.sandbox.command("git-fence");
    run.current_dir(&team.a.clone.path).envs(team.a.environment.clone());
    let stalled = run
        .args([
            "db",
            "run",
            "--",
            "sh",
            "-c",
            "touch started; while [ -e started ]; do sleep 0.02; done",
        ])
        .start();
    eventually("the tool starts", || team.a.clone.path.join("started").exists().then_some(()));
    stalled.signal(Signal::STOP);
    team.a_stalls();
    team.b.fence("acquire db/migrations").ok();
    let connection = server.sql("SELECT IS_USED_LOCK('git_fence.shop')").ok();
    team.b.fence("db run -- true").refused("UNAVAILABLE").says(&format!("KILL {connection};"));
    server.sql(&format!("KILL {connection}")).ok();
    team.b.fence("db run -- true").ok();
    server.sql("UPDATE shop.git_fence SET token = 99").ok();
    team.b.fence("db run -- echo ran").fails("mark is 99").omits("ran\n");
}

fn files_and_urls_made_for_other_clients_work(team: &Team, server: &Mysql) {
    let a = &team.a;
    a.fence("acquire db/migrations").ok();
    let files = [
        ("1_table", "CREATE TABLE t (id int); SET autocommit=0; INSERT INTO t VALUES (1); COMMIT;"),
        (
            "2_routine",
            "DELIMITER $$\r\nCREATE PROCEDURE p() BEGIN INSERT INTO t VALUES (2); DO '$$'; END$$\r\n\
             DELIMITER ;\r\nCALL p();\r\n",
        ),
        ("3_dump", "LOCK TABLES t WRITE; INSERT INTO t VALUES (3); USE information_schema;"),
        ("4_open", "START TRANSACTION; INSERT INTO t VALUES (4);"),
        ("5_empty", "-- nothing yet"),
        ("6_read_only", "SET SESSION TRANSACTION READ ONLY;"),
    ];
    files.iter().for_each(|(name, up)| migration(a, name, up, ""));
    a.fence("db migrate").says("applied 6_read_only").ok();
    assert_eq!(server.sql("SELECT id FROM shop.t ORDER BY 1").ok(), "1\n2\n3\n4");

    let gos = server.url.replace('@', "@tcp(").replace("/shop", ")/shop?multiStatements=true");
    for url in [
        server.url.replace("mysql:", "mysql2:"),
        server.url.replace("mysql:", "mysql+pymysql:"),
        format!("{}?ssl-mode=PREFERRED", server.url),
        gos.replace("mysql://", ""),
        gos,
    ] {
        assert_eq!(a.command("db migrate").env("DATABASE_URL", url).run().ok(), "Nothing to do.");
    }
    // These ask for a verified certificate, and the server's is from no known authority.
    for parameter in ["ssl=true", "sslaccept=strict"] {
        let url = format!("{}?{parameter}", server.url);
        a.command("db migrate").env("DATABASE_URL", url).run().fails("certificate");
    }
}

fn nothing_runs_twice_and_a_typo_can_be_mended(team: &Team, server: &Mysql) {
    let sql = |sql: &str| server.sql(&format!("USE shop; {sql}")).ok();
    team.a.fence("acquire db/migrations").ok();
    reruns::another_tools_work(&team.a, &sql);
    reruns::renumbering(&team.a, &sql);
    reruns::typos(&team.a, &sql);
}
