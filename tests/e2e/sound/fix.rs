//! `git fence check --fix`.

use super::scene::Team;
use crate::agent::scene::advised;

const FIX: &str = "git fence check --fix";

/// `landed` reaches `main` while A writes `work`. A fixes that, pushes, and is merged.
#[track_caller]
fn fixed(landed: &str, work: &str) -> (Team, String) {
    let team = Team::new(true);
    team.person(&format!("{landed}; git push -q"));
    let head = team.a(&format!("{work}; git rev-parse HEAD")).ok();
    let said = team.a_having_read(FIX).ok();
    assert_eq!(team.a("git rev-parse HEAD").ok(), head);
    team.a(FIX).says("nothing to fix").ok();
    team.a("git commit -qm Fix; test -z \"$(git status --porcelain)\"").ok();
    team.a_having_read("git fence push").ok();
    team.person("git pull -q --no-rebase --no-edit origin a; git push -q");
    (team, said)
}

fn on_main(team: &Team, folder: &str) -> String {
    team.person(&format!("cd {folder}; echo [0-9V]*"))
}

#[test]
fn django_migrations_get_new_parents_and_numbers_in_every_app() {
    let (team, said) = fixed(
        "django shop 0002_b shop.0001_start",
        "django shop 0002_a shop.0001_start; django shop 0003_a shop.0002_a; django pay 0001_a shop.0003_a",
    );
    snapshot!(said);
    assert!(on_main(&team, "shop/migrations").ends_with("0002_b.py 0003_a.py 0004_a.py"));
    assert!(team.0.remote_file("main:pay/migrations/0001_a.py").contains("('shop', '0004_a')"));
}

#[test]
fn of_two_first_migrations_the_later_gains_a_parent() {
    let (team, _) = fixed("django pay 0001_initial", "django pay 0001_initial shop.0001_start");
    assert!(
        team.0
            .remote_file("main:pay/migrations/0002_initial.py")
            .contains(r#"[("pay", "0001_initial"),"#)
    );
}

#[test]
fn an_alembic_revision_keeps_its_id_unless_that_is_a_counter() {
    let (team, _) = fixed(
        "alembic b1 798aa b",
        "alembic a1 798aa a; sed -i 's/$/\\r/' alembic/versions/a1*; keep Windows",
    );
    let text = team.0.remote_file("main:alembic/versions/a1_a.py");
    assert!(text.contains("Revises: b1\r\n") && text.ends_with("down_revision = 'b1'"), "{text}");

    let (team, _) = fixed("alembic 0002 798aa b", "alembic 0002 798aa a; alembic 0003 0002 c");
    assert!(
        team.0
            .remote_file("main:alembic/versions/0004_c.py")
            .ends_with("\"0004\"\ndown_revision = '0003'")
    );
}

#[test]
fn numbered_migrations_keep_their_order_and_take_their_other_files_along() {
    let (team, _) = fixed(
        "sql pairs/002_b.up.sql",
        "sql pairs/002_a.up.sql; sql pairs/002_undo.down.sql; sql pairs/003_a.up.sql more; sql pairs/003_a.down.sql",
    );
    let expected =
        "001_start.up.sql 002_b.up.sql 003_a.up.sql 003_undo.down.sql 004_a.down.sql 004_a.up.sql";
    assert_eq!(on_main(&team, "pairs"), expected);
    assert!(team.0.remote_file("main:pairs/004_a.up.sql").contains("more"));
}

#[test]
fn a_flyway_class_is_renamed_in_its_text_too() {
    let (team, _) =
        fixed("sql src/sql/V1.5__b.sql", "put src/java/V1_2__Fill.java 'class V1_2__Fill {}'");
    assert_eq!(team.0.remote_file("main:src/java/V1_6__Fill.java"), "class V1_6__Fill {}");
}

#[test]
fn it_sees_what_is_not_committed_and_skips_a_rivals_number() {
    let team = Team::new(false);
    team.b("sql db/0042_b.sql; git push -q origin b").ok();
    team.a("echo a >db/0042_a.sql; echo other >>list").ok();
    team.a_having_read(FIX).says("db/0042_a.sql is now 0043_a.sql").ok();
    assert_eq!(team.a("git status --porcelain").stdout, "A  db/0043_a.sql\n M list\n");
}

#[test]
fn it_is_behind_until_the_other_change_is_reviewed() {
    let team = Team::new(false);
    team.a("sql db/0042_a.sql; git fence push").ok();
    team.person("sql db/0043_b.sql 'the same column'; git push -q");
    team.a("git pull -q --no-rebase --no-edit origin main").ok();
    let refused = team.a(FIX);
    refused.refused("BEHIND").says("the same column").says("git fence reviewed");
    assert_eq!(team.a("git status --porcelain").ok(), "");
}

#[test]
fn a_stacked_branch_drops_what_has_landed_under_another_name() {
    let (team, said) = fixed(
        "django shop 0002_c shop.0001_start; django shop 0003_b shop.0002_c; sql db/0042_c.sql; sql db/0043_b.sql",
        "django shop 0002_b shop.0001_start; django shop 0003_a shop.0002_b; sql db/0042_b.sql; sql db/0043_a.sql",
    );
    assert!(said.contains("db/0042_b.sql is gone, since it has landed as 0043_b.sql"), "{said}");
    assert_eq!(on_main(&team, "shop/migrations"), "0001_start.py 0002_c.py 0003_b.py 0004_a.py");
    assert_eq!(on_main(&team, "db"), "0041_start.sql 0042_c.sql 0043_b.sql 0044_a.sql");
}

#[test]
fn a_renumbered_parent_does_not_land_again_after_the_branch_that_was_stacked_on_it() {
    for has_a_hook in [false, true] {
        let team = Team::new(has_a_hook);
        team.person("sql db/0042_a.sql; sql db/0043_b.sql; git push -q");
        team.a("git pull -q --no-rebase origin main; sql db/0044_a.sql").ok();
        team.a_having_read("git fence push").refused("BEHIND").says("would run that twice");
        team.a_having_read(FIX)
            .says("db/0044_a.sql is gone, since it has landed as 0042_a.sql")
            .ok();
        team.a("git commit -qm Fix; cp db/0042_a.sql db/0044_again.sql; git add db; git commit -qm Again").ok();
        team.a_having_read("git fence push").ok();
    }
}

#[test]
fn in_a_merge_it_also_settles_the_file_that_names_the_leaf() {
    let team = Team::new(false);
    let leaf = |name: &str| {
        format!(
            "echo {name} >shop/migrations/max_migration.txt; django shop {name} shop.0001_start"
        )
    };
    team.person(&format!("{}; git push -q", leaf("0002_b")));
    team.a(&format!("{}; git pull --no-rebase origin main", leaf("0002_a"))).fails("CONFLICT");
    team.a_having_read(FIX).ok();
    assert_eq!(
        team.a("git commit -qm Merge; cat shop/migrations/max_migration.txt").ok(),
        "0003_a"
    );
}

#[test]
fn after_a_formatter_one_command_puts_back_all_that_have_landed() {
    let team = Team::new(true);
    team.person("for n in $(seq 42 70); do echo $n >db/00${n}_b.sql; done; keep Many; git push -q");
    team.a("on a; sql db/0071_a.sql; git mv db/0050_b.sql db/0050_c.sql; sed -i 's/$/ /' db/* shop/migrations/0* list; keep Format").ok();
    let refused = team.a("git fence push");
    refused.refused("BEHIND").says("31 migrations have landed on main");
    let [command] = &advised(&refused)[..] else { panic!("{refused}") };
    team.a(command).says("What you had is kept in commit").ok();
    team.a("git commit -qm Back; git fence push").ok();
    assert_eq!(team.a("git diff --name-only origin/main").ok(), "db/0071_a.sql\nlist");
}

#[test]
fn the_advice_names_a_base_that_is_not_the_default_branch() {
    let team = Team::new(true);
    team.person("on release/1; put list one; git push -q origin release/1");
    team.a("on a release/1; sql db/0042_a.sql").ok();
    team.person("sql db/0042_b.sql; git push -q origin release/1");
    let refused = team.a_having_read("git fence push");
    assert_eq!(advised(refused.refused("BEHIND")), ["git fence check --fix --base release/1"]);
    team.a_having_read(&advised(&refused)[0]).ok();
    team.a("git commit -qm Fix; git fence push").ok();
}

#[test]
fn what_it_cannot_mend_stays_refused_and_untouched() {
    let team = Team::new(false);
    team.a("django shop 0002_a shop.0001_start shop.0003_a; django shop 0003_a shop.0002_a").ok();
    team.a(FIX).refused("BEHIND").says("Take out the link that leads back");
    assert_eq!(team.a("git status --porcelain").ok(), "");

    team.person("sql db/0042_b.sql; git push -q");
    team.a("on c; git reset -q --hard HEAD~; sql db/0042_a.sql; echo db/0043_a.sql >.git/info/exclude; echo mine >db/0043_a.sql").ok();
    team.a_having_read(FIX).fails("db/0043_a.sql is in the way");
    assert_eq!(team.a("git status --porcelain; cat db/0043_a.sql").ok(), "mine");
}

#[test]
fn a_copy_is_known_by_what_a_move_or_a_review_leaves_of_it() {
    let (team, _) = fixed(
        "alembic 0002 798aa c; alembic 0003 0002 b; sql src/sql/V2__c.sql; put src/java/V3__B.java 'class V3__B {}'
         sql db/0042_c.sql; sql db/0043_b.sql; put db/0043_b.sql '-- Reviewed.'",
        "alembic 0002 798aa b; alembic 0003 0002 a; put src/java/V2__B.java 'class V2__B {}'; sql db/0042_b.sql",
    );
    assert_eq!(on_main(&team, "alembic/versions"), "0002_c.py 0003_b.py 0004_a.py 798aa_start.py");
    assert_eq!(
        (on_main(&team, "src/java"), on_main(&team, "db")),
        ("V3__B.java".into(), "0041_start.sql 0042_c.sql 0043_b.sql".into())
    );

    let (_, said) = fixed("sql db/0042_b.sql theirs", "sql db/0042_b.sql ours");
    assert!(
        said.contains("is now 0043_b.sql") && said.contains("If that is a later form of yours"),
        "{said}"
    );
}

#[test]
fn every_mention_of_a_renamed_module_follows_it() {
    let (team, _) = fixed(
        "django shop 0002_b shop.0001_start",
        r#"django shop 0002_a shop.0001_start; django pay 0001_a
           put pay/migrations/0001_a.py "    run_before = [('shop', '0002_a')]"
           put pay/migrations/0001_a.py "helpers = import_module('shop.migrations.0002_a')""#,
    );
    let text = team.0.remote_file("main:pay/migrations/0001_a.py");
    assert_eq!((text.matches("0003_a").count(), text.matches("0002_a").count()), (2, 0), "{text}");
}

#[test]
fn it_does_not_guess_at_a_migration_in_conflict() {
    let team = Team::new(false);
    team.person("sql db/0042_b.sql theirs; git push -q");
    team.a("sql db/0042_b.sql ours; git pull --no-rebase origin main").fails("CONFLICT");
    let refused = team.a("git fence check --fix --agent");
    team.a(&advised(refused.refused("BEHIND").says("is in conflict"))[0]).ok();
    team.a_having_read(FIX).ok();
    team.a("git commit -qm Fix; git pull -q --no-rebase --no-edit origin main; grep ours db/0043_b.sql").ok();
}
