//! Behind a real PgBouncer in transaction mode.

use fence_tests::agent::Agent;
use fence_tests::database::Pgbouncer;
use fence_tests::{Ran, Run};

use super::enforce::{enforced, take_over};
use super::migrate::{incident, migration, point_at, team_with_postgres};

fn through(pool: &Pgbouncer, agent: &Agent, words: &str) -> Ran {
    agent.command(words).env("DATABASE_URL", &pool.url).run()
}

#[test]
fn the_next_client_of_a_pooled_session_inherits_nothing() {
    let (team, postgres) = enforced();
    let pool =
        Pgbouncer::start(&postgres, "default_pool_size = 1\nignore_startup_parameters = options");
    let next_client = |sql: &str| postgres.psql(&pool.url).args(["-c", sql]).run();
    let leaves_things = "CREATE TABLE a (id int); CREATE TEMP TABLE scratch (); \
                         SELECT pg_advisory_lock(7); SET search_path = nowhere";
    migration(&team.a, "1_a", leaves_things, "DROP TABLE a");
    migration(&team.a, "2_typo", "SELECT pg_advisory_lock(8); SELECT 1 / 0", "");
    through(&pool, &team.a, "db migrate").fails("division by zero").says("applied 1_a");
    team.a.fence("release").ok();

    next_client("DROP TABLE a").refused("NO-LEASE");
    let left = "SELECT current_setting('git_fence.proof', true), to_regclass('scratch'), \
                (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory')";
    assert_eq!(next_client(left).ok(), "||0");
}

#[test]
fn what_needs_a_session_of_its_own_is_refused_before_anything_runs() {
    let (team, postgres) = enforced();
    let a = &team.a;
    migration(a, "1_a", "CREATE TABLE a (id int)", "");
    migration(a, "2_index", "CREATE INDEX CONCURRENTLY i ON a (id)", "");
    for settings in ["", "ignore_startup_parameters = options"] {
        let pool = Pgbouncer::start(&postgres, settings);
        through(&pool, a, "db migrate").refused("INVALID").says("2_index.up.sql runs outside");
        through(&pool, a, "db run -- echo ran").refused("INVALID").says("pooler").omits("ran\n");
        let with_schema = format!("{}?schema=other", pool.url);
        let refused = a.command("db migrate up 1").env("DATABASE_URL", with_schema).run();
        refused.refused("INVALID").says("PostgreSQL's own address");
    }
    assert_eq!(postgres.columns(), "");
    take_over(&team);
    team.b.fence("db run -- true").ok();
}

#[test]
fn the_whole_incident_when_each_transaction_gets_another_session() {
    let (mut team, postgres) = team_with_postgres();
    let pool = Pgbouncer::start(&postgres, "server_round_robin = 1");
    // The pool opens a second session only while its first is taken.
    let nested = format!("\\! psql -Xc SELECT {}", pool.url);
    let mut psql = postgres.psql(&pool.url);
    psql.args(["-c", "BEGIN", "-c", &nested, "-c", "COMMIT"]).run().ok();
    let session = || postgres.psql(&pool.url).args(["-c", "SELECT pg_backend_pid()"]).run().ok();
    assert_ne!(session(), session());

    point_at(&mut team, &pool.url);
    team.a.fence("db install").ok();
    incident(&team);
    assert_eq!(postgres.columns(), "invoices.id invoices.total_cents");
    team.a.fence("acquire db/migrations").ok();
    team.a.command("db run -- sh -c").arg("psql -Xc SELECT $DATABASE_URL").run().ok();
}
