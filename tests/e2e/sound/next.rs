//! What `acquire` and `show` say that the next migration must be.

use fence_tests::database::Postgres;
use fence_tests::json;

use super::scene::{Team, WORDS};
use crate::agent::scene::Scene;

#[test]
fn a_chain_is_told_its_parent_and_no_number() {
    let team = Team::new(false);
    team.b("django shop 0002_b shop.0001_start; git push -q origin b").ok();
    let granted = team.a("git fence acquire shop alembic/versions");
    granted.says("The next migration in shop/migrations must depend on 0001_start.");
    granted.says("must have the down_revision 798aa.").says("0002_b.py").omits("free number").ok();

    let shown = team.a("alembic a1 798aa a; git fence show alembic/versions --json").json();
    assert_eq!(
        shown["next_migrations"],
        json!({"alembic/versions": {"tool": "alembic", "parents": ["a1"]}})
    );
    assert_eq!(shown["next_numbers"], json!({}));
    team.person("alembic p1 798aa p; git push -q");
    team.a("git fence show alembic/versions").says("more than one head: a1, p1").ok();
}

#[test]
fn a_number_skips_rivals_and_what_was_reverted() {
    let team = Team::new(false);
    team.person(
        "sql db/0042_p.sql; git revert --no-edit HEAD; sql src/java/V1_4__P.java; git push -q",
    );
    team.a("git fence show db").says("The next free number in db is 0043.").ok();
    team.b("sql db/0044_b.sql; git push -q origin b").ok();
    team.a("git fence show db").says("The next free number in db is 0045.").ok();
    team.a("git fence show src/sql").says("The next free number in src/sql is V1_5.").ok();
    team.person("sql db/20990101235959_p.sql; git push -q");
    team.a("git fence show db").says("is 20990102000000.").ok();
}

#[test]
fn under_version_1_or_no_rule_the_answer_is_right_too() {
    let scene = Scene::new(
        "version = 1\nguard-numbers = ['db']\nguard-serial = ['alembic/versions']",
        false,
    );
    scene.person(&format!(
        "{WORDS}\ntouch db/.keep; mkdir alembic; touch alembic/env.py; alembic 798aa '' a
        sql db/0042_p.sql; git revert --no-edit HEAD; git push -q"
    ));
    scene.a("git fence show alembic/versions").says("down_revision 798aa").omits("799").ok();
    scene.a("git fence show db").says("The next free number in db is 0043.").ok();
    scene.a("on a; take db; put db/0041_a.sql a; git fence push").refused("BEHIND").says("is 0043");
}

#[test]
fn a_version_that_the_database_has_applied_is_not_free() {
    let team = Team::new(false);
    let postgres = Postgres::start(&team.0.team.remote.sandbox);
    postgres.sql("app", "CREATE TABLE goose_db_version AS SELECT 42 AS version_id").ok();
    let script = format!(
        "export DATABASE_URL={}; git fence db install --resource db; git fence acquire db pairs",
        postgres.url("app")
    );
    team.a(&script)
        .says("42, in goose_db_version")
        .says("in db is 0043.")
        .says("in pairs is 002.")
        .ok();
}
