//! Each tool's reader, and what only counts as a fault when it is new. A case gives the files that a
//! trunk has, and what an update adds or, with `-`, removes. A file's content follows its name after `=`.

use super::world::World;
use crate::{Pusher, file};

const PASSES: &str = "";

/// `=a+b` is a Django or Alembic migration with these parents, and `=a+b/c+d` one that replaces `c` and `d`.
fn text_of(tool: &str, path: &str, spec: &str) -> String {
    let (parents, replaces) = spec.split_once('/').unwrap_or((spec, ""));
    let list = |ids: &str, spell: &dyn Fn(&str) -> String| -> String {
        ids.split_terminator('+').map(spell).collect()
    };
    let pair = |id: &str| {
        format!("{:?}, ", id.split_once('.').unwrap_or((path.split('/').next().unwrap(), id)))
    };
    match tool {
        _ if spec.contains(['(', '{', ' ']) => spec.replace('~', "\n"),
        "django" => format!(
            "class Migration(migrations.Migration):\n  dependencies = [{}]\n  replaces = [{}]\n",
            list(parents, &pair),
            list(replaces, &pair)
        ),
        "alembic" => format!(
            "revision = {:?}\ndown_revision = ({})\nbranch_labels = ({})\n",
            path.rsplit('/').next().unwrap().split(['_', '.']).next().unwrap(),
            list(parents, &|id| format!("{id:?}, ")),
            list(replaces, &|id| format!("{id:?}, "))
        ),
        _ => format!("{path} {spec}"),
    }
}

/// What a person and an agent are told, if they are refused, and else `warning: ` and what they are warned of.
fn verdicts(rule: &str, landed: &str, update: &str) -> [String; 2] {
    let (tool, settings) = rule.split_once(' ').unwrap_or((rule, ""));
    let (folder, path) = if tool == "django" { ("", "**/migrations") } else { ("m/", "m") };
    let text = format!("version = 2\n[[migrations]]\ntool = '{tool}'\npath = '{path}'\n{settings}");
    let (mut world, rules) = (World::new(), file::parse(text.as_bytes()).unwrap());
    let commit = |world: &mut World, words: &str| {
        let mut files = world.files(world.main()).clone();
        for word in words.split(", ").filter(|word| !word.is_empty()) {
            let (name, spec) = word
                .trim_start_matches('-')
                .split_once('=')
                .unwrap_or((word.trim_start_matches('-'), ""));
            let path = match name.split_once(':') {
                Some((app, name)) => {
                    files.insert(format!("{app}/migrations/__init__.py"), String::new());
                    format!("{app}/migrations/{name}.py")
                }
                None => format!("{folder}{name}"),
            };
            let moved = files.get(&format!("{folder}{spec}")).cloned();
            match word.starts_with('-') {
                true => files.remove(&path).unwrap(),
                false => files
                    .insert(path.clone(), moved.unwrap_or_else(|| text_of(tool, &path, spec)))
                    .unwrap_or_default(),
            };
        }
        world.commit(&[world.main()], files)
    };
    for step in landed.split("; ") {
        let tip = commit(&mut world, step);
        world.set("main", tip);
    }
    let new = commit(&mut world, update);
    [true, false].map(|is_exempt| {
        let pusher = Pusher { is_exempt, ..Pusher::default() };
        let found = world
            .push(&rules, pusher, &[("main", Some(new))], |push| push.judge_order(pusher).unwrap());
        let warning = found.warnings.first().map(|warning| format!("warning: {}", warning.cause));
        found
            .refusals
            .first()
            .map(|refusal| format!("refused: {}", refusal.in_one_line()))
            .or(warning)
            .unwrap_or_default()
    })
}

/// Both get the same verdict.
#[track_caller]
fn holds(cases: &[(&str, &str, &str, &str)]) {
    for (rule, landed, update, expected) in cases {
        for verdict in verdicts(rule, landed, update) {
            let kind = if expected.starts_with("warning") { "warning: " } else { "refused: " };
            let is_right = match *expected {
                PASSES => verdict.is_empty(),
                _ => {
                    verdict.starts_with(kind)
                        && verdict.contains(expected.trim_start_matches("warning: "))
                }
            };
            assert!(
                is_right,
                "{rule}: [{landed}] and [{update}] gave {verdict:?}, and not {expected:?}"
            );
        }
    }
}

const TWICE: &str = "already has as";
const LATE: &str = "would fail or skip it";
const FORK: &str = "would find 2 heads";

#[test]
fn every_tool_that_reads_names_has_its_own_idea_of_a_version() {
    // The trunk's, another that clashes with it, a lower one, and one that looks like a clash and is none.
    let tools = [
        (
            "flyway",
            "V2__a.sql",
            "2026/V02.0__b.sql",
            ("V1_9__b.sql", LATE),
            "U2__a.sql, R__2.sql, .old/V2__b.sql, V2__a.sql.conf",
        ),
        (
            "golang-migrate",
            "2_a.up.sql",
            "02_b.up.cql",
            ("1_b.up.sql", LATE),
            "2_undo.down.sql, old/2_b.up.sql",
        ),
        ("goose", "2_a.sql", "2_a.go", ("1_b.go", LATE), "2_a_test.go, 2_a.md"),
        ("supabase", "9_1_a.sql", "9_2_b.sql", ("10_b.sql", LATE), "90_b.sql"),
        ("atlas", "2_a.sql", "2.sql", ("1_b.sql", LATE), "atlas.sum"),
        ("postgrator", "2.do.a.sql", "002.do.js", ("1.do.sql", LATE), "2.undo.a.sql"),
        ("kysely", "2_a.ts", "", ("2_A.ts", LATE), "2_b.ts, utils.ts, 1_a.d.ts"),
        ("rails", "2_a.rb", "later/02_b.rb", ("1_b.rb", PASSES), "2_b.md"),
        ("sqlx", "2_a.up.sql", "02_b.sql", ("1_b.sql", PASSES), "2_a.down.sql"),
        (
            "diesel",
            "2026-01-05-1200_a/up.sql",
            "202601051200_b/up.sql",
            ("1_b/up.sql", PASSES),
            "2026-01-05-1201_b/up.sql",
        ),
        ("dbmate", "20260105_1_a.sql", "20260105_2_b.sql", ("1b.sql", PASSES), "020260105_b.sql"),
        (
            "numbered",
            "0002_a.sql",
            "2-b/run.py",
            ("1_b.sql", PASSES),
            "0002_a.mysql.sql, 2_b.down.sql",
        ),
        (
            "records",
            "0002-a.md",
            "ADR-002-b.md",
            ("0001-b.md", PASSES),
            "0002-b.png, 0002-a.fr.md, ui/0002-b.md, RFC-2.md, 0002-img/a.png",
        ),
        (
            "records",
            "002-a/spec.md",
            "002-b/spec.md",
            ("001-b/spec.md", PASSES),
            "002-a/1-notes.md, 2026-01-05-a.md, 2026-01-05-b.md",
        ),
        (
            "prisma",
            "02_a/migration.sql",
            "02_b/migration.sql",
            ("01_b/migration.sql", PASSES),
            "20260105120000_a/migration.sql, 20260105120000_b/migration.sql",
        ),
        (
            "drizzle",
            "02_a/migration.sql",
            "02_b/migration.sql",
            ("01_b/migration.sql", PASSES),
            "20260105120000_a/migration.sql, 20260105120000_b/migration.sql",
        ),
        (
            "knex",
            "002_a.js",
            "2_b.ts",
            ("1_b.js", PASSES),
            "20260105120000_a.js, 20260105120000_b.js",
        ),
        (
            "laravel",
            "2_a.php",
            "2_b.php",
            ("1_b.php", PASSES),
            "0001_01_01_000000_a.php, 0001_01_01_000001_b.php, 0001_01_01_000001_c.php",
        ),
        ("sequelize", "2-a.js", "2-b.js", ("1-b.js", PASSES), "20260105-a.js, 20260105-b.js"),
        (
            "typeorm",
            "2-a.ts",
            "2-b.ts",
            ("1-b.ts", PASSES),
            "1700000000000-a.ts, 1700000000000-b.ts",
        ),
        (
            "efcore",
            "2_A.cs",
            "More/2_B.cs",
            ("1_B.cs", PASSES),
            "2_A.Designer.cs, 20260105120000_A.cs, 20260105120000_B.cs",
        ),
    ];
    for (tool, landed, twin, (lower, verdict), harmless) in tools {
        let twice = if twin.is_empty() { PASSES } else { TWICE };
        holds(&[
            (tool, landed, twin, twice),
            (tool, landed, lower, verdict),
            (tool, landed, harmless, PASSES),
        ]);
    }
    let untested = crate::migrations::tools::ALL
        .iter()
        .filter(|tool| tools.iter().all(|row| row.0 != tool.name));
    assert_eq!(Vec::from_iter(untested.map(|tool| tool.name)), ["django", "alembic"]);
}

#[test]
fn some_tools_ask_more() {
    let class = |version: &str| {
        format!("V3_B.java=MigrationVersion getVersion() {{ return fromVersion({version}); }}")
    };
    holds(&[
        ("flyway", "schema/V2__a.sql", "data/V2__a.sql", "already has as m/schema/V2__a.sql"),
        ("flyway", "V1__a.sql", "2026/V2__b.sql", PASSES),
        ("flyway", "V2__a.sql", &class("\"2\""), TWICE),
        ("flyway", "V3__a.sql", &class("\"3.1\""), PASSES),
        ("flyway", "V3__a.sql", &class("NEXT"), "warning: computes its version"),
        ("flyway", "V1__a.sql", "V2_b.sql", "warning: may never run"),
        ("flyway order = 'any'", "V2__a.sql", "V1__b.sql", PASSES),
        ("flyway order = 'any'", "V2__a.sql", "V2__b.sql", TWICE),
        ("dbmate order = 'rising'", "2_a.sql", "1_b.sql", LATE),
        ("golang-migrate", "1_a.up.sql, 1_a.down.sql", "1_b.down.sql", TWICE),
        ("golang-migrate", "1_a.up.sql, 2_b.up.sql", "1_a.down.sql", PASSES),
        ("rails", "1_add_x.rb", "2_add_x.rb", "uses the name add_x"),
        ("prisma", "1_a/migration.sql", "2_b/notes.md", "has no script in it"),
    ]);
}

#[test]
fn django_has_one_leaf_in_each_app() {
    let two = "a:0001, a:0002=0001";
    holds(&[
        ("django", two, "a:0003=0001", FORK),
        ("django", two, "a:0002_b=0002", PASSES),
        ("django", two, "a:0003=0002_x", "names 0002_x"),
        ("django", two, "a:0003=0004, a:0004=0003+0002", "cycle"),
        ("django", two, "a:0003_x=0002, a:0003_y=0002, a:0004=0003_x+0003_y", PASSES),
        ("django", two, "b:0001=a.0001+auth.0012+elsewhere.0001+a.__first__", PASSES),
        ("django", two, "b:0001=a.0003", "names 0003"),
        ("django", two, "b:0001=a.0003, a:0003=0002+b.0001", "cycle"),
        // A path through another app does not count.
        ("django", two, "b:0001=a.0002, a:0003=0001+b.0001", FORK),
        ("django", "a:0001, a:0002=0001, b:0001=a.0002", "-a:0002", "names 0002"),
        ("django", "a:0001, b:0001=a.0001", "-a:0001", "names 0001"),
        ("django", two, "b:0001, a:0002=0001+b.0001", LATE),
        (
            "django",
            two,
            "b:0001=class Migration(migrations.Migration):~  run_before = [('a','0002')]",
            LATE,
        ),
        (
            "django",
            two,
            "b:0001=class Migration(migrations.Migration):~  run_before = [('a','0003')]",
            "names 0003",
        ),
        ("django", "x/manage.py, y/manage.py, x/account:0001", "y/b:0001=account.0009", PASSES),
        ("django", two, "a:0003=0001, a:helpers=def f()", FORK),
        ("django", two, "a:_helper=def f()", PASSES),
        ("django", "services:importer=def f()", "services:other=def g()", PASSES),
        // Its label is not its folder's name.
        ("django", "a:0001, a:0002=core.0001", "a:0003=core.0002", PASSES),
        ("django", "a:0001, a:0002=core.0001", "a:0003=core.0001", FORK),
        (
            "django",
            "a:0001, a/apps.py=class A():~  label = 'core'",
            "a:0002=core.0001, a:0003=core.0001",
            FORK,
        ),
        (
            "django",
            "one/a:0001, two/a:0001, two/a:0002=a.0001",
            "two/b:0001=a.0002, one/a:0003=a.0001",
            PASSES,
        ),
        ("django except = ['tests']", "tests/a:0001", "tests/a:0002, a:0001", PASSES),
    ]);
}

#[test]
fn a_django_squash_stands_for_what_it_replaces() {
    let (three, squash) = ("a:0001, a:0002=0001, a:0003=0002", "a:0001_squashed_0002=/0001+0002");
    let squashed = &format!("{three}, {squash}");
    holds(&[
        ("django", three, squash, PASSES),
        ("django", "a:0001_s=/0001+0002, a:0003=0002", "a:0004=0003", PASSES),
        ("django", squashed, "a:0004=0001_squashed_0002", FORK),
        ("django", "a:0001, a:0002=0001, a:0001_s=/0001+0002", "a:0003=0002", PASSES),
        // A database that has the trunk's is part of the way through this squash, and sees the fork.
        ("django", three, "a:0003_b=0002, a:0001_s=/0001+0002+0003_b", FORK),
        ("django", three, "a:0004=0003, a:0001_s=/0001+0002+0003+0004", PASSES),
    ]);
}

#[test]
fn alembic_has_one_head_for_each_label() {
    let two = "799_a.py, b1_b.py=799";
    holds(&[
        ("alembic", two, "c1.py=799", FORK),
        ("alembic", two, "c1.py", FORK),
        ("alembic", two, "001.py=b1, __init__.py, old/c1.py=799", PASSES),
        ("alembic", two, "b1_c.py=799", "goes by b1"),
        ("alembic", two, "c1.py=b", "names b,"),
        ("alembic", two, "c1.py=799, d1.py=b1+c1", PASSES),
        ("alembic", two, "c1.py=/audit", PASSES),
        ("alembic", "a1.py, b1.py=/audit", "c1.py=b1, d1.py=b1", FORK),
        ("alembic", "a1.py, b1.py=/audit", "c1.py=/audit", "uses the name audit"),
        (
            "alembic",
            "a1.py=/main",
            "b1.py=revision = 'b1'~down_revision = 'a1'~depends_on = 'main'",
            PASSES,
        ),
        (
            "alembic",
            two,
            "c1.py=revision = 'c1'~down_revision = 'b1'~depends_on = 'zz'",
            "names zz",
        ),
        ("alembic", two, "c1.py=799, b1_b.py=c1", LATE),
        ("alembic", two, "c1.py=799, b1_renamed.py=c1, -b1_b.py", LATE),
        ("alembic", two, "c1.py=799, helpers.py=def f()", FORK),
    ]);
}

#[test]
fn what_cannot_be_read_is_a_warning_and_hides_no_later_fault() {
    let computed = "a:0002=class Migration(M):~  dependencies = [last()]";
    holds(&[
        ("django", "a:0001", computed, "warning: does not spell out its dependencies"),
        ("django", "a:0001", "a:0002=class Migration(Base):~  pass", "warning: may inherit"),
        ("django", "a:0001", "a:0002=from x import Migration", "warning: may import"),
        ("django", "a:0001", "a:0002=class Migration(M):~<<<<<<< HEAD", "warning: merge conflict"),
        (
            "django",
            "a:0001",
            "a:0002=class Migration(M):~  dependencies = [['a','0001']]",
            "warning: only tuples",
        ),
        ("django", "a:0001", "b:0001=__latest__", "warning: own app's __latest__"),
        ("django", "a:0001", "b/migrations/0001.py", "warning: no __init__.py"),
        ("alembic", "a1.py", "b-1.py=a1", "warning: hyphen"),
        ("django", "a:0001", "a:0002=class Migration(", "warning: is not valid Python"),
        ("django", &format!("a:0001, {computed}"), "a:0003=0002", PASSES),
        ("django", &format!("a:0001, {computed}, a:0003=0002"), "a:0004=0002", "3 heads"),
        (
            "alembic",
            "a1.py",
            "b1.py=revision = 'b1'~down_revision = head()",
            "warning: down_revision",
        ),
        ("alembic", "a1.py, b1.py=revision = name()", "c1.py=b1", "warning: computes its revision"),
    ]);
}

#[test]
fn drizzles_journal_says_what_runs() {
    let journal = |entries: &[(&str, u32)]| {
        let entries =
            entries.iter().map(|(tag, when)| format!(r#"{{"tag":"{tag}","when":{when}}}"#));
        format!(r#"meta/_journal.json={{"entries":[{}]}}"#, Vec::from_iter(entries).join(","))
    };
    let landed =
        &format!(r#"0_a.sql, meta/0_snapshot.json={{"prevId":"0"}}, {}"#, journal(&[("0_a", 5)]));
    let next = |when: u32, parent: &str| {
        format!(
            r#"1_b.sql, meta/1_snapshot.json={{"prevId":"{parent}"}}, {}"#,
            journal(&[("0_a", 5), ("1_b", when)])
        )
    };
    holds(&[
        ("drizzle", landed, &next(6, "a"), PASSES),
        ("drizzle", landed, &next(4, "a"), LATE),
        ("drizzle", landed, &next(5, "a"), "has a version which"),
        ("drizzle", landed, &next(6, "0"), FORK),
        ("drizzle", landed, "1_b.sql", "is not in the journal"),
        ("drizzle", landed, &journal(&[("0_a", 5), ("1_b", 6)]), "but is not there"),
        ("drizzle", landed, "meta/_journal.json=<<<<<<< HEAD", "is no journal"),
    ]);
}

#[test]
fn an_old_fault_may_stay_and_anyone_may_mend_it() {
    let forked = "a:0001, a:0002_x=0001, a:0002_y=0001, a:0003_z=0002_y";
    holds(&[
        ("goose", "1_a.sql, 1_b.sql", "2_c.sql", PASSES),
        ("goose", "1_a.sql, 1_b.sql", "1_c.sql", TWICE),
        ("goose", "1_a.sql, 1_b.sql, 2_c.sql", "3_b.sql=1_b.sql, -1_b.sql", PASSES),
        (
            "goose",
            "1_a.sql, 1_b.sql, 2_c.sql",
            "2_b.sql=1_b.sql, 3_c.sql=2_c.sql, -1_b.sql, -2_c.sql",
            PASSES,
        ),
        ("flyway", "V1__a.sql, V1__b.sql, V2__c.sql", "V1.1__b.sql=V1__b.sql, -V1__b.sql", PASSES),
        // Only its history shows that 2 came after 3.
        ("goose", "1_a.sql, 3_c.sql; 2_b.sql; README", "4_better.sql, -2_b.sql", PASSES),
        ("django", forked, "a:0004=0003_z", PASSES),
        ("django", forked, "a:0004=0001", "3 heads"),
        ("django", forked, "a:0004=0002_x+0003_z", PASSES),
        ("django", forked, "a:0002_y=0002_x", PASSES),
        ("django", forked, "-a:0002_y, -a:0003_z", PASSES),
        ("django", "a:0001, a:0003=0002", "a:0002=0001", PASSES),
        ("flyway", "V1__a.sql", "2026/V1__a.sql=V1__a.sql, -V1__a.sql", PASSES),
    ]);
}

#[test]
fn a_landed_migration_is_frozen_for_agents_unless_the_rule_says_otherwise() {
    let three = "1_a.sql, 2_b.sql, 3_c.sql";
    let (warned, refused) = ("warning: ", "refused: ");
    for (rule, landed, update, expected) in [
        ("goose", three, "1_a.sql=edited", [warned, refused]),
        ("goose", three, "-3_c.sql", [warned, refused]),
        ("goose", three, "2_better.sql=2_b.sql, -2_b.sql", [warned, refused]),
        ("goose", three, "4_b.sql=2_b.sql, -2_b.sql", [warned, refused]),
        (
            "goose",
            "2_a.sql, 3_b.sql, 4_c.sql",
            "1_baseline.sql, -2_a.sql, -3_b.sql",
            [warned, refused],
        ),
        ("alembic", "a1.py, b1.py=a1", "c1.py, -a1.py, -b1.py", [warned, refused]),
        ("alembic", "a1.py, b1.py=a1", "00.py, a1.py=00", [warned, refused]),
        (
            "django",
            "a:0001, a:0002=0001, a:0001_s=/0001+0002",
            "-a:0001, -a:0002, a:0001_s",
            [warned, refused],
        ),
        // A mend excuses no other edit.
        (
            "goose",
            "1_a.sql, 2_b.sql, 2_c.sql",
            "3_c.sql=2_c.sql, -2_c.sql, 2_b.sql=edited",
            [warned, refused],
        ),
        ("goose frozen-for = 'everyone'", three, "1_a.sql=edited", [refused, refused]),
        ("goose frozen-for = 'nobody'", three, "1_a.sql=edited", [PASSES, PASSES]),
        ("records", "1-a.md", "1-a.md=edited", [PASSES, PASSES]),
    ] {
        for (verdict, expected) in verdicts(rule, landed, update).iter().zip(expected) {
            let is_right = verdict.starts_with(expected)
                && verdict.contains("landed on main") != expected.is_empty();
            assert!(is_right, "{rule}: [{update}] gave {verdict:?}");
        }
    }
}
