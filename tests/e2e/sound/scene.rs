//! Words of shell that write migrations, and a repository that has some.

use crate::agent::scene::Scene;

/// `django APP NAME [APP.PARENT]...`, `alembic ID PARENT` and `sql FILE` each write one migration, and commit.
pub const WORDS: &str = r#"
    keep() { git add --all; git commit -qm "$1"; }
    django() {
        mkdir -p "$1/migrations"; touch "$1/migrations/__init__.py"; file=$1/migrations/$2.py; title=${2#*_}; shift 2
        { printf 'from django.db import migrations\n\n\nclass Migration(migrations.Migration):\n    dependencies = [\n'
          for parent in "$@"; do echo "        ('${parent%%.*}', '${parent#*.}'),"; done
          printf '    ]\n    operations = [migrations.RunSQL("%s")]\n' "$title"; } >"$file"
        keep "$file"
    }
    alembic() {
        mkdir -p alembic/versions
        printf '"""Revision ID: %s\nRevises: %s\n"""\nrevision = "%s"\ndown_revision = %s\n' "$1" "$2" "$1" \
            "$([ -n "$2" ] && echo "'$2'" || echo None)" >"alembic/versions/$1_$3.py"
        keep "$1"
    }
    sql() { mkdir -p "$(dirname "$1")"; printf '%s\n' '-- +goose Up' "${1#*_} ${2-}" >"$1"; keep "$1"; }
"#;

pub const RULES: &str = r#"version = 2
trunk = ["release/*"]

[[migrations]]
tool = "django"
path = "**/migrations"

[[migrations]]
tool = "alembic"
path = "alembic/versions"

[[migrations]]
tool = "goose"
path = "db"

[[migrations]]
tool = "flyway"
path = ["src/sql", "src/java"]

[[migrations]]
tool = "golang-migrate"
path = "pairs"

[[migrations]]
tool = "records"
path = "adr"
"#;

pub const START: &str = "django shop 0001_start; alembic 798aa '' start; sql db/0041_start.sql; sql src/sql/V1__start.sql
    sql pairs/001_start.up.sql; sql adr/0001-start.md";

/// Two agents and a person, with [`RULES`] and [`START`] on `main`.
pub struct Team(pub Scene);

impl Team {
    pub fn new(has_a_hook: bool) -> Self {
        let team = Self(Scene::new(RULES, has_a_hook));
        team.person(&format!("{START}; git push -q"));
        team.a("on a").ok();
        team.b("on b").ok();
        team
    }

    pub fn a(&self, script: &str) -> fence_tests::Ran {
        self.0.a(&format!("{WORDS}\n{script}"))
    }

    pub fn b(&self, script: &str) -> fence_tests::Ran {
        self.0.b(&format!("{WORDS}\n{script}"))
    }

    #[track_caller]
    pub fn person(&self, script: &str) -> String {
        self.0.person(&format!("{WORDS}\n{script}"))
    }

    /// A runs `command`, and if that shows others' changes, confirms them and runs it again.
    pub fn a_having_read(&self, command: &str) -> fence_tests::Ran {
        let ran = self.a(command);
        match fence_tests::agent::review_id(&ran) {
            Some(id) => self.a(&format!("git fence reviewed {id} >/dev/null; {command}")),
            None => ran,
        }
    }
}
