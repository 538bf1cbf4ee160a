//! `--enforce`, against the team's own tools.

use std::io::{BufRead, BufReader, Write};

use fence_tests::agent::{Agent, Team};
use fence_tests::database::{PASSWORD, Postgres};
use fence_tests::sandbox::{project_root, tool};
use fence_tests::{Ran, Run, Running};

use super::migrate::team_with_postgres;

pub fn enforced() -> (Team, Postgres) {
    let (team, postgres) = team_with_postgres();
    team.a.fence("db install --enforce app").fails("superuser");
    for _ in 0..2 {
        team.a
            .command("db install --enforce app")
            .env("DATABASE_URL", postgres.url("postgres"))
            .run()
            .ok();
    }
    team.a.fence("acquire db/migrations").ok();
    (team, postgres)
}

/// What `db run` hands to a tool, as an agent might keep it.
fn options_of(agent: &Agent) -> String {
    agent.fence("db run -- printenv PGOPTIONS").ok()
}

fn with_options(postgres: &Postgres, options: &str, sql: &str) -> Ran {
    postgres.psql(&postgres.url("app")).env("PGOPTIONS", options).args(["-c", sql]).run()
}

/// A psql that has run `sql`, and waits for more.
fn open_session(postgres: &Postgres, options: &str, sql: &str) -> (Running, String) {
    let mut psql = postgres
        .psql(&postgres.url("app"))
        .env("PGOPTIONS", options)
        .stdin(std::process::Stdio::piped())
        .start();
    writeln!(psql.child().stdin.as_mut().unwrap(), "{sql}; SELECT pg_backend_pid();").unwrap();
    let mut pid = String::new();
    BufReader::new(psql.child().stdout.as_mut().unwrap()).read_line(&mut pid).unwrap();
    (psql, pid.trim().to_owned())
}

pub fn take_over(team: &Team) {
    team.a_stalls();
    team.b.fence("acquire db/migrations").ok();
}

#[test]
fn raw_psql_needs_the_present_token_and_proof() {
    let (team, postgres) = enforced();
    let a = options_of(&team.a);
    for sql in [
        "CREATE TABLE t (id int)",
        "CREATE INDEX CONCURRENTLY i ON t (id)",
        "DROP INDEX CONCURRENTLY i",
        "CREATE INDEX i ON t (id)",
    ] {
        with_options(&postgres, &a, sql).ok();
    }
    take_over(&team);
    let b = options_of(&team.b);
    let statements = [
        "CREATE TABLE u ()",
        "ALTER TABLE t ADD x int",
        "ALTER TABLE t DROP id",
        "DROP TABLE t",
        "DROP INDEX CONCURRENTLY i",
        "CREATE INDEX CONCURRENTLY j ON t (id)",
        "DO $$ BEGIN CREATE TABLE u (); END $$",
        "DELETE FROM git_fence.migrations",
    ];
    for sql in statements {
        with_options(&postgres, "", sql).refused("NO-LEASE");
        with_options(&postgres, &a, sql).refused("FENCED").says("passed to token 34 (\"agent-b\")");
    }
    for borrowed in
        [a.replace("=33 ", "=34 "), b.replace("=34 ", "=35 "), "-c git_fence.token=34".into()]
    {
        with_options(&postgres, &borrowed, "DROP TABLE t").refused("FENCED");
    }
    for sql in [
        "DROP SCHEMA git_fence CASCADE",
        "CREATE OR REPLACE FUNCTION git_fence.require() RETURNS void RETURN NULL",
    ] {
        assert!(!with_options(&postgres, &a, sql).is_ok(), "{sql}");
    }
    assert_eq!(
        (
            postgres.columns(),
            postgres.sql("app", "SELECT indexname FROM pg_indexes WHERE tablename = 't'").ok()
        ),
        ("t.id".into(), "i".into())
    );

    postgres.sql("app", "CREATE TEMP TABLE x (id serial PRIMARY KEY); ALTER TABLE x ADD y int; CREATE INDEX ON x (y); DROP TABLE x; INSERT INTO t VALUES (1)").ok();
    postgres.sql("other", "CREATE TABLE theirs ()").ok();
    team.b
        .command("db install --uninstall")
        .env("DATABASE_URL", postgres.url("postgres"))
        .run()
        .ok();
    postgres.sql("app", "DROP TABLE t").ok();
}

#[test]
fn a_stale_repeatable_read_transaction_cannot_commit_ddl_after_a_takeover() {
    let (team, postgres) = enforced();
    let (mut psql, _) =
        open_session(&postgres, &options_of(&team.a), "BEGIN ISOLATION LEVEL REPEATABLE READ");
    take_over(&team);
    options_of(&team.b);
    writeln!(psql.child().stdin.take().unwrap(), "CREATE TABLE stale (id int); COMMIT;").unwrap();
    psql.finish().refused("FENCED");
    assert_eq!(postgres.columns(), "");
}

#[test]
fn an_open_transaction_delays_a_takeover_for_a_bounded_time_and_is_named() {
    let (team, postgres) = enforced();
    let (_psql, pid) =
        open_session(&postgres, &options_of(&team.a), "BEGIN; CREATE TABLE half (id int)");
    take_over(&team);
    let remedy = format!("SELECT pg_terminate_backend({pid});");
    team.b
        .fence("db run -- true")
        .refused("UNAVAILABLE")
        .says(&format!("backend {pid} (app, psql, idle in transaction)"))
        .says(&remedy);
    postgres.sql("app", &remedy).ok();
    team.b.fence("db run -- true").ok();
}

/// `tool` migrates up, or with `down` back. It is refused bare and stale, and works for the holder.
fn a_tool_is_fenced(team: &Team, postgres: &Postgres, tool: impl Fn(bool) -> String) {
    let bare = |options: &str, down: bool| {
        let mut shell = team.remote.sandbox.shell(&tool(down));
        shell
            .current_dir(&team.a.clone.path)
            .env("DATABASE_URL", postgres.url("app"))
            .env("PGOPTIONS", options)
            .run()
    };
    bare("", false).fails("NO-LEASE");
    team.a.command("db run -- sh -c").arg(tool(false)).run().ok();
    let stale = options_of(&team.a);
    take_over(team);
    team.b.fence("db run -- true").ok();
    bare(&stale, true).fails("FENCED");
    assert_eq!(
        team.a.command("db run -- sh -c").arg(tool(true)).run().refused("FENCED").code,
        Some(3)
    );
    assert!(postgres.columns().contains("invoices.id"));
}

#[test]
fn dbmate_is_fenced() {
    let (team, postgres) = enforced();
    let sql =
        "-- migrate:up\nCREATE TABLE invoices (id int);\n-- migrate:down\nDROP TABLE invoices;\n";
    [&team.a, &team.b].iter().for_each(|agent| agent.file("db/migrations/42_billing.sql", sql));
    let dbmate = tool("node/node_modules/.bin/dbmate");
    a_tool_is_fenced(&team, &postgres, |down| {
        format!(
            "{} --no-dump-schema {}",
            dbmate.display(),
            if down { "rollback" } else { "migrate" }
        )
    });
    team.b.fence("show db/migrations").says("42, in schema_migrations").ok();
    team.b.fence("db migrate").refused("INVALID").says("baseline");
    team.b.fence("db migrate baseline 42").says("recorded 42_billing").ok();
}

#[test]
fn alembic_is_fenced() {
    let (team, postgres) = enforced();
    team.a.file("alembic.ini", "[alembic]\nscript_location = db/migrations\n");
    team.a.file(
        "db/migrations/env.py",
        "import os, sqlalchemy\nfrom alembic import context\n\
         url = os.environ['DATABASE_URL'].replace('postgres:', 'postgresql+psycopg:')\n\
         with sqlalchemy.create_engine(url).begin() as connection:\n    context.configure(connection=connection)\n    context.run_migrations()\n",
    );
    team.a.file(
        "db/migrations/versions/42.py",
        "from alembic import op\nrevision, down_revision = '42', None\n\
         def upgrade(): op.execute('CREATE TABLE invoices (id int)')\ndef downgrade(): op.drop_table('invoices')\n",
    );
    let alembic = tool("python/bin/alembic");
    a_tool_is_fenced(&team, &postgres, |down| {
        format!("{} {}", alembic.display(), if down { "downgrade base" } else { "upgrade head" })
    });
}

#[test]
fn knex_is_fenced() {
    let (team, postgres) = enforced();
    team.a.file(
        "knexfile.js",
        "module.exports = {client: 'pg', connection: process.env.DATABASE_URL, \
         migrations: {directory: 'db/migrations'}};",
    );
    team.a.file(
        "db/migrations/42_billing.js",
        "exports.up = knex => knex.schema.createTable('invoices', table => table.integer('id'));\n\
         exports.down = knex => knex.schema.dropTable('invoices');",
    );
    std::os::unix::fs::symlink(tool("node/node_modules"), team.a.clone.path.join("node_modules"))
        .unwrap();
    a_tool_is_fenced(&team, &postgres, |down| {
        format!("node_modules/.bin/knex migrate:{}", if down { "rollback" } else { "latest" })
    });
    team.b.fence("show db/migrations").says("42_billing.js, in knex_migrations").ok();
}

#[test]
fn django_is_fenced_and_is_told_when_its_own_options_hide_the_token() {
    let (team, postgres) = enforced();
    let set_options = |options: &str| {
        let settings = format!(
            "import os\nINSTALLED_APPS = ['db']\nDATABASES = {{'default': {{\
             'ENGINE': 'django.db.backends.postgresql', 'NAME': 'shop', 'USER': 'app', \
             'PASSWORD': '{PASSWORD}', 'HOST': '127.0.0.1', 'PORT': {},\n{options}\n}}}}\n",
            postgres.port
        );
        team.a.file("settings.py", &settings);
    };
    team.a.file("db/migrations/__init__.py", "");
    team.a.file(
        "db/migrations/0042_billing.py",
        "from django.db import migrations\nclass Migration(migrations.Migration):\n    \
         operations = [migrations.RunSQL('CREATE TABLE invoices (id int)', 'DROP TABLE invoices')]\n",
    );
    let python = tool("python/bin/python");
    let django = |down: bool| {
        let target = if down { "db zero" } else { "" };
        format!("{} -B -m django migrate --settings settings {target}", python.display())
    };
    set_options(r#""OPTIONS": {"options": "-c search_path=public"},"#);
    team.a.command("db run -- sh -c").arg(django(false)).run().fails("add the variable PGOPTIONS");

    let manual = std::fs::read_to_string(project_root().join("docs/databases.md")).unwrap();
    set_options(manual.lines().find(|line| line.starts_with(r#""OPTIONS""#)).unwrap());
    a_tool_is_fenced(&team, &postgres, django);
}
