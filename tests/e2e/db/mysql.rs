use fence_tests::agent::Team;
use fence_tests::database::{Mariadb, PASSWORD};
use fence_tests::process::Signal;
use fence_tests::{Run, eventually};

use super::migrate::{incident, migration, point_at};

fn team_with_mariadb() -> (Team, Mariadb) {
    let mut team = Team::connected();
    let mariadb = Mariadb::start(&team.remote.sandbox);
    let url = format!(
        "{}?ssl-mode=VERIFY_IDENTITY&ssl-ca={}",
        mariadb.url,
        team.remote.sandbox.at("ca.pem")
    );
    point_at(&mut team, &url);
    for _ in 0..2 {
        team.a.fence("db install").ok();
    }
    (team, mariadb)
}

#[test]
fn the_whole_incident_and_a_statement_that_fails() {
    let (team, mariadb) = team_with_mariadb();
    incident(&team);
    assert_eq!(
        mariadb
            .sql("SELECT column_name FROM information_schema.columns WHERE table_name = 'invoices'")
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
        .env("DATABASE_URL", mariadb.url.replace('@', "x@"))
        .run()
        .fails("Access denied")
        .omits(PASSWORD);
    b.fence("db install --uninstall").ok();
    assert_eq!(mariadb.sql("SHOW TABLES IN shop").ok(), "c\ninvoices");
}

#[test]
fn the_named_lock_holds_a_takeover_off_for_a_bounded_time_and_the_mark_refuses_by_itself() {
    let (team, mariadb) = team_with_mariadb();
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
    let connection = mariadb.sql("SELECT IS_USED_LOCK('git_fence.shop')").ok();
    team.b.fence("db run -- true").refused("UNAVAILABLE").says(&format!("KILL {connection};"));
    mariadb.sql(&format!("KILL {connection}")).ok();
    team.b.fence("db run -- true").ok();
    mariadb.sql("UPDATE shop.git_fence SET token = 99").ok();
    team.b.fence("db run -- echo ran").fails("mark is 99").omits("ran\n");
}
