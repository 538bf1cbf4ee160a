//! No SQL runs twice or is skipped, and a mistake can be mended. The first three stories run on
//! every server, one after another. `sql` runs a statement there and gives its output.

use fence_tests::agent::Agent;

use super::migrate::{migration, team_with_postgres};

type Sql<'a> = &'a dyn Fn(&str) -> String;

pub fn another_tools_work(a: &Agent, sql: Sql) {
    sql("CREATE TABLE t (id int); INSERT INTO t VALUES (1)");
    migration(a, "1_table", "CREATE TABLE IF NOT EXISTS t (id int)", "DROP TABLE t");
    migration(a, "2_first", "INSERT INTO t VALUES (1)", "DELETE FROM t WHERE id = 1");
    for (table, column) in [
        ("flyway_schema_history", "version"),
        ("goose_db_version", "version_id"),
        ("_prisma_migrations", "migration_name"),
        ("billing_migrations", "version"),
        ("schema_migrations", "filename"),
        ("bun_migrations", "name"),
        ("schemaversions", "scriptname"),
        ("phinxlog", "version"),
    ] {
        sql(&format!("CREATE TABLE {table} ({column} int); INSERT INTO {table} VALUES (2)"));
        a.fence("db migrate").refused("INVALID").says(&format!("up to 2, in {table}"));
        sql(&format!("DROP TABLE {table}"));
    }
    sql(
        "CREATE TABLE _sqlx_migrations (version int); INSERT INTO _sqlx_migrations VALUES (1), (2)",
    );
    a.fence("db migrate").refused("INVALID").says("baseline VERSION");
    a.fence("timeline").says("!! INVALID writing db/migrations").omits("33  writes ").ok();
    a.fence("db migrate baseline 1").ok();
    a.fence("db migrate").refused("INVALID").says("`git fence db migrate baseline 2`");
    a.fence("db migrate baseline 2").ok();
    assert_eq!(a.fence("db migrate").ok(), "Nothing to do.");
    assert_eq!(sql("SELECT id FROM t"), "1");
}

pub fn renumbering(a: &Agent, sql: Sql) {
    let rename = |from: &str, to: &str| {
        a.clone.sh(&format!(
            "cd db/migrations; mv {from}.up.sql {to}.up.sql; mv {from}.down.sql {to}.down.sql"
        ));
    };
    migration(a, "3_seed", "INSERT INTO t VALUES (3)", "DELETE FROM t WHERE id = 3");
    migration(a, "4_more", "INSERT INTO t VALUES (4)", "DELETE FROM t WHERE id = 4");
    a.fence("db migrate").ok();

    // Someone else's 3 has landed, so both move up, under a new grant.
    a.fence("release").ok();
    a.fence("acquire db/migrations").ok();
    rename("4_more", "5_more");
    rename("3_seed", "4_seed");
    migration(a, "3_theirs", "INSERT INTO t VALUES (2)", "");
    a.fence("db migrate")
        .refused("INVALID")
        .says("3_seed is now 4_seed")
        .says("`git fence db migrate renumber`");
    assert_eq!(a.fence("db migrate renumber").ok(), "3_seed is now 4_seed\n4_more is now 5_more");
    assert_eq!(a.fence("db migrate").ok(), "applied 3_theirs");

    // A file that is edited as well as renamed is known by its name.
    migration(a, "6_last", "INSERT INTO t VALUES (5)", "DELETE FROM t WHERE id = 5");
    a.fence("db migrate").ok();
    rename("6_last", "7_last");
    a.file("db/migrations/7_last.up.sql", "INSERT INTO t VALUES (5) -- edited");
    a.fence("db migrate").refused("INVALID").says("6_last is now 7_last");
    a.fence("db migrate renumber").ok();
    a.fence("db migrate").refused("INVALID").says("`git fence db migrate redo 7`");
    a.fence("db migrate redo 7").ok();
    assert_eq!(sql("SELECT id FROM t ORDER BY 1"), "1\n2\n3\n4\n5");
}

pub fn typos(a: &Agent, sql: Sql) {
    let write = |table: &str, create: &str, drop: &str| {
        let up = format!(
            "-- transaction:false\nCREATE TABLE {table} (id int); {create} INDEX i{table} ON {table} (id)"
        );
        let down = format!("-- transaction:false\n{drop} TABLE {table}");
        migration(a, &format!("8_{table}"), &up, &down);
    };
    for (table, mending) in [("x", "db migrate down"), ("y", "db migrate redo")] {
        a.clone.sh("rm -f db/migrations/8_*");
        write(table, "CRAETE", "DORP");
        a.fence("db migrate").fails("may have taken effect");
        a.fence(mending).fails("DORP");
        write(table, "CREATE", "DROP");
        a.fence(mending).ok();
    }
    assert_eq!(a.fence("db migrate").ok(), "Nothing to do.");
    let left = "SELECT table_name FROM information_schema.tables WHERE table_name IN ('x', 'y')";
    assert_eq!(sql(left), "y");
}

#[test]
fn on_postgresql() {
    let (team, postgres) = team_with_postgres();
    let sql = |sql: &str| postgres.sql("app", sql).ok();
    team.a.fence("acquire db/migrations").ok();
    another_tools_work(&team.a, &sql);
    renumbering(&team.a, &sql);
    typos(&team.a, &sql);
}

#[test]
fn a_file_that_is_edited_while_it_is_renumbered_does_not_run_twice() {
    let (team, postgres) = team_with_postgres();
    let (seed, undo) = ("INSERT INTO t VALUES (1)", "DELETE FROM t");
    postgres.sql("app", "CREATE TABLE t (id int)").ok();
    team.a.fence("acquire db/migrations").ok();
    migration(&team.a, "2_seed", seed, undo);
    team.a.fence("db migrate").ok();
    team.a.fence("release").ok();
    team.a.clone.sh("rm db/migrations/2_*");

    for (agent, name, down) in
        [(&team.b, "3_seed", undo), (&team.a, "3-Seed", ""), (&team.a, "3_seed_data", undo)]
    {
        agent.fence("acquire db/migrations").ok();
        migration(agent, name, &format!("-- Number 3\n{seed}"), down);
        for command in ["db migrate", "db migrate renumber"] {
            agent.fence(command).refused("INVALID").says("back as it was applied");
        }
        agent.fence("release").ok();
        agent.clone.sh("rm db/migrations/3*");
    }
    let a = &team.a;
    a.fence("acquire db/migrations").ok();
    migration(a, "3_seed", seed, undo);
    a.fence("db migrate renumber").ok();
    assert_eq!(a.fence("db migrate").ok(), "Nothing to do.");
    assert_eq!(postgres.sql("app", "SELECT count(*) FROM t").ok(), "1");

    a.clone.sh("rm db/migrations/3*");
    migration(a, "4_again", &format!("{seed} /* new */"), &format!("{undo} /* new */"));
    assert_eq!(a.fence("db migrate").ok(), "applied 4_again");
}

#[test]
fn a_layout_that_would_be_skipped_is_refused() {
    let (team, postgres) = team_with_postgres();
    let a = &team.a;
    a.fence("acquire db/migrations").ok();
    for files in [
        "20260101000000_a/migration.sql migration_lock.toml",
        "2026-01-01-000000_a/up.sql",
        "0001_initial.py __init__.py",
        "versions/ab12.py env.py",
        "V1__a.sql",
        "1_a.up.sql 2_b.go",
        "1_a.up.sql v2__b.py",
        "1_a.up.sql m20260101_000001_c.rs",
        "1_a.up.sql tenants/eu/3_c.up.sql",
        "0001-a.txt",
        "1.1_a.up.sql 1.2_b.down.sql",
        "2026-01-05-120000_a.up.sql",
    ] {
        files.split(' ').for_each(|name| a.file(&format!("db/migrations/{name}"), "SELECT 1"));
        a.fence("db migrate").refused("INVALID").says("`git fence db run -- CMD`");
        a.clone.sh("rm -r db/migrations");
    }
    a.file("db/migrations/.gitkeep", "");
    assert_eq!(a.fence("db migrate").ok(), "Nothing to do.");

    a.file("db/migrations/queries/report.sql", "SELECT 1");
    a.file("db/migrations/1_a.UP.SQL", "CREATE TABLE a (id int)");
    a.file("db/migrations/1_b.down.sql", "DROP TABLE a");
    assert_eq!(a.fence("db migrate").ok(), "applied 1_a");
    a.fence("db migrate down").ok();
    assert_eq!(postgres.columns(), "");
}
