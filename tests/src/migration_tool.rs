//! A real migration tool, driven by its script in `tests/tools`, and the databases that it migrates.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::database::Postgres;
use crate::sandbox::tool;
use crate::{Clone, Ran, Run, Sandbox, project_root};

/// A PostgreSQL server, in which copying a database is cheap.
pub struct Databases {
    server: Postgres,
    count: AtomicUsize,
}

/// It is dropped with this.
pub struct Database<'a> {
    all: &'a Databases,
    name: String,
}

impl Databases {
    pub fn start(sandbox: &Sandbox) -> Self {
        let server = Postgres::start(sandbox);
        server.sql("postgres", "ALTER SYSTEM SET fsync = off").ok();
        server.sql("postgres", "SELECT pg_reload_conf()").ok();
        Self { server, count: AtomicUsize::new(0) }
    }

    pub fn empty(&self) -> Database<'_> {
        self.copy_of("template1")
    }

    fn copy_of(&self, template: &str) -> Database<'_> {
        let name = format!("d{}", self.count.fetch_add(1, Ordering::Relaxed));
        self.server.sql("postgres", &format!("CREATE DATABASE {name} TEMPLATE {template}")).ok();
        Database { all: self, name }
    }
}

impl Database<'_> {
    pub fn copy(&self) -> Self {
        self.all.copy_of(&self.name)
    }

    fn url(&self) -> String {
        self.all.server.url("postgres").replace("/shop", &format!("/{}", self.name))
    }

    fn tables(&self) -> BTreeSet<String> {
        let query = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
        self.all
            .server
            .psql(&self.url())
            .args(["-c", query])
            .run()
            .ok()
            .lines()
            .map(str::to_owned)
            .collect()
    }
}

impl Drop for Database<'_> {
    fn drop(&mut self) {
        let _ =
            self.all.server.sql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}

/// The name of its script.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MigrationTool(pub &'static str);

impl MigrationTool {
    /// A shell in `clone` that has the tool's functions.
    pub fn shell(self, clone: &Clone, database: &Database<'_>, script: &str) -> Command {
        let mut shell = clone
            .sandbox
            .shell(&format!(". \"$TOOLS/common.sh\"; . \"$TOOLS/{}.sh\"\n{script}", self.0));
        shell.current_dir(&clone.path).env("DATABASE_URL", database.url());
        shell
            .env("TOOLS", project_root().join("tests/tools"))
            .env("FENCE_TEST_TOOLS", tool("migration-tools").parent().unwrap());
        shell
    }

    #[track_caller]
    pub fn run(self, clone: &Clone, database: &Database<'_>, script: &str) -> String {
        self.shell(clone, database, script).run().ok()
    }

    /// Migrates. An error says how the tool failed, or which of the work tree's migrations it skipped.
    pub fn migrate(self, clone: &Clone, database: &Database<'_>) -> Result<(), String> {
        let ran: Ran = self.shell(clone, database, "migrate").run();
        if !ran.is_ok() {
            return Err(ran.to_string());
        }
        let list = r#"git grep -how 't_[a-z0-9]*' -- ${SCRIPTS:-$FOLDER} ':!*.json' || true"#;
        let wanted: BTreeSet<String> =
            self.run(clone, database, list).lines().map(str::to_owned).collect();
        // Django's generator drops the table of a model that a revert has taken away.
        let list =
            r#"git grep -h -A1 DeleteModel -- ${SCRIPTS:-$FOLDER} | grep -o 't_[a-z0-9]*' || true"#;
        let dropped: BTreeSet<String> =
            self.run(clone, database, list).lines().map(str::to_owned).collect();
        let skipped = &(&wanted - &dropped) - &database.tables();
        if skipped.is_empty() { Ok(()) } else { Err(format!("it skipped {skipped:?}")) }
    }
}
