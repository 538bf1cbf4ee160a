//! What `git fence init` finds, and `init --upgrade`.

use fence_tests::{Clone, Remote, Run};

const DJANGO: &str =
    "from django.db import migrations\nclass Migration(migrations.Migration): pass";

fn project(files: &[(&str, &str)]) -> Clone {
    let clone = Remote::plain(&[]).clone_as("a");
    for (path, text) in files {
        clone.sandbox.write(clone.path.join(path), text);
    }
    clone
}

#[test]
fn it_names_each_folders_tool_by_its_content() {
    let clone = project(&[
        ("shop/migrations/0001_initial.py", DJANGO),
        ("archive/migrations/0001_initial.py", DJANGO),
        ("api/migrations/env.py", ""),
        ("api/migrations/script.py.mako", ""),
        ("multi/env.py", ""),
        ("multi/one/ab12_a.py", "revision = 'ab12'\ndown_revision = None"),
        ("multi/two/cd34_b.py", "revision = 'cd34'\ndown_revision = 'ab12'"),
        ("web/drizzle/0000_a.sql", ""),
        ("web/drizzle/meta/_journal.json", ""),
        ("web/drizzle/meta/0000_snapshot.json", ""),
        ("next/drizzle/20260105120000_a/migration.sql", ""),
        ("next/drizzle/20260105120000_a/snapshot.json", ""),
        ("prisma/migrations/0_init/migration.sql", ""),
        ("rust/diesel.toml", ""),
        ("rust/migrations/2026-01-05-120000_a/up.sql", ""),
        ("rust2/Cargo.toml", "sqlx = '0.9'"),
        ("rust2/migrations/1_a.up.sql", ""),
        ("atlas/1_a.sql", ""),
        ("atlas/atlas.sum", ""),
        ("supabase/migrations/20260105120000_a.sql", ""),
        ("app/src/main/resources/db/migration/2025/V1__a.sql", ""),
        ("app/src/main/resources/db/migration/2026/V2__b.sql", ""),
        ("app/src/main/java/com/example/db/V3__C.java", ""),
        ("modules/db/migration/orders/V1__a.sql", ""),
        ("modules/db/migration/users/V1__a.sql", ""),
        ("parts/db/migration/data/V2__a.sql", ""),
        ("parts/db/migration/schema/V1__a.sql", ""),
        ("plain/data/V2__a.sql", ""),
        ("plain/schema/V1__a.sql", ""),
        ("plain/flyway.conf", "flyway.outOfOrder=true"),
        ("vendors/db/migration/common/V2__a.sql", ""),
        ("vendor/migrations/0001_initial.py", DJANGO),
        ("api/plugin/versions/ef56_c.py", "revision = 'ef56'\ndown_revision = None"),
        ("backup-service/migrations/1_a.up.sql", ""),
        ("hasura/migrations/default/1700000000000_a/up.sql", ""),
        ("node/20260105-a.js", "up: (queryInterface) => {}"),
        ("vendors/db/migration/h2/V1__a.sql", ""),
        ("vendors/db/migration/oracle/V1__a.sql", ""),
        ("go/migrations/mysql/1_a.up.sql", ""),
        ("go/migrations/sqlite/1_a.up.sql", ""),
        ("go/schema/00001_a.go", "goose.AddMigration(up, down)"),
        ("go/main.go", "goose.Up(db, dir, goose.WithAllowMissing())"),
        ("mate/1_a.sql", "\u{feff}-- migrate:up\r\n"),
        ("pg/001.do.a.sql", ""),
        ("db/migrate/20260105120000_a.rb", "class A < ActiveRecord::Migration[7.1]"),
        ("database/migrations/2026_01_05_120000_a.php", "use Illuminate\\Database;"),
        ("Data/Migrations/20260105120000_A.cs", "Up(MigrationBuilder builder)"),
        ("orm/1700000000000-a.ts", "implements MigrationInterface"),
        ("kysely/001_a.ts", "import { Kysely } from 'kysely'"),
        ("knex/20260105120000_a.js", "exports.up = (knex) => {}"),
        ("docs/adr/0001-why.md", ""),
        ("design/ADR-008-x.md", ""),
        ("specs/001-x/spec.md", ""),
        ("clickhouse/migrations/01_a.sql", ""),
        // None of these is one.
        ("README.md", "Never set outOfOrder=true."),
        ("services/migrations/importer.py", "class Importer: pass"),
        ("docs/migration-guides/1.0.md", ""),
        ("blog/2026-01-05-post.md", ""),
        ("web/package-lock.json", ""),
        ("tests/shop/migrations/0001_initial.py", DJANGO),
        ("app/src/test/resources/db/migration/V1__a.sql", ""),
        ("db/seeds/1_a.sql", ""),
        ("db/migrations_archive/1_a.sql", ""),
        ("fixtures/1_a.sql", ""),
        ("vendor/x/migrations/1_a.sql", ""),
    ]);
    snapshot!(
        clone.command(&["fence", "init"]).run().ok().replace("  guard-path ", "  (guarded)  ")
    );
    clone.command(&["fence", "init"]).run().says("already covers").ok();
}

#[test]
fn it_covers_django_apps_that_are_made_later_but_not_those_of_tests() {
    let clone =
        project(&[("manage.py", "import django"), ("tests/a/migrations/0001_a.py", DJANGO)]);
    clone.sh(
        "git fence init; git add --all; git commit -qm Rules; git push -q; git checkout -qb work",
    );
    let check = |app: &str| {
        for name in ["0001_a", "0001_b"] {
            clone.sandbox.write(clone.path.join(format!("{app}/migrations/{name}.py")), DJANGO);
        }
        clone.sh("git add --all; git commit -qm Fork");
        clone.command(&["fence", "check"]).run()
    };
    check("tests/b").ok();
    check("apps/later").refused("BEHIND").says("2 heads");
}

#[test]
fn many_folders_of_one_name_become_a_glob() {
    let files: Vec<String> =
        (0..70).map(|n| format!("services/s{n}/migrations/1_a.up.sql")).collect();
    let mut files: Vec<(&str, &str)> = files.iter().map(|file| (file.as_str(), "")).collect();
    files.push(("supabase/migrations/1_a.sql", ""));
    project(&files)
        .command(&["fence", "init"])
        .run()
        .says("golang-migrate **/migrations, except supabase/migrations")
        .ok();
}

#[test]
fn doctor_points_to_an_upgrade_which_says_what_changes() {
    let old = "\u{feff}# Ours.\r\nversion = 1 # so far\r\nguard-path = [\"shop/migrations\", \"**/uv.lock\"]\r\n\
               guard-numbers = [\"shop/migrations/\", \"later\"]\r\nguard-serial = [\"alembic/versions\", \"logo.png\"]\r\n";
    let clone = project(&[
        (".git-fence.toml", old),
        ("shop/migrations/0001_initial.py", DJANGO),
        ("alembic/env.py", ""),
        ("alembic/versions/ab12_a.py", ""),
    ]);
    let fence = |words: &[&str]| clone.command(&[&["fence"], words].concat()).run();
    fence(&["doctor"]).says("WARNING rules").says("git fence init --upgrade");
    fence(&["init"]).says("already covers").says("git fence init --upgrade").ok();
    let said = fence(&["init", "--upgrade"]).ok();
    snapshot!(format!("{said}\n\n{}", clone.sandbox.read("a/.git-fence.toml")));
    fence(&["doctor"]).omits("--upgrade");
    fence(&["init", "--upgrade"]).says("already covers").ok();
}
