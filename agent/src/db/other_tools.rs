//! The tables in which other migration tools keep versions, so that their work is not run again.

use fence_common::Refusal;

use super::plan::Step;

/// Tools' tables whose names do not say so, in lower case. Most end in `migrations`, and any other
/// with `migration` in its name counts if it has a column `version`.
const TABLES: [&str; 17] = [
    "__efmigrationshistory",
    "_yoyo_migration",
    "alembic_version",
    "atlas_schema_revisions",
    "databasechangelog",
    "flyway_schema_history",
    "goose_db_version",
    "kysely_migration",
    "migration",
    "migrations_history",
    "phinxlog",
    "refinery_schema_history",
    "schema_version",
    "schemaversion",
    "schemaversions",
    "sequelizemeta",
    "versioninfo",
];
/// The column that names a version is the first of these that the table has.
const COLUMNS: [&str; 11] = [
    "version",
    "version_num",
    "version_id",
    "migration_name",
    "migration_id",
    "migrationid",
    "migration",
    "scriptname",
    "name",
    "id",
    "filename",
];

/// What one other tool has recorded.
pub struct OtherTool {
    table: String,
    /// In order. `None` if this user may not read the table.
    versions: Option<Vec<String>>,
    /// Whether a number among them is a file's version, and not just a row's id.
    keeps_versions: bool,
    /// golang-migrate keeps only the latest version, which stands for all below it.
    keeps_only_the_latest: bool,
}

/// The column that holds versions, if `table` is a migration tool's.
pub fn version_column<'a>(table: &str, columns: &'a [String]) -> Option<&'a str> {
    let table = table.to_lowercase();
    let wanted: &[&str] = if table == "git_fence_migrations" {
        &[]
    } else if table.ends_with("migrations") || TABLES.contains(&table.as_str()) {
        &COLUMNS
    } else if table.contains("migration") {
        &["version"]
    } else {
        &[]
    };
    let find = |name: &&str| columns.iter().find(|column| column.eq_ignore_ascii_case(name));
    wanted.iter().find_map(find).map(String::as_str)
}

impl OtherTool {
    pub fn new(table: String, columns: &[String], mut versions: Option<Vec<String>>) -> Self {
        if let Some(versions) = &mut versions {
            // goose and tern write this before they have run anything.
            versions.retain(|version| version != "0");
        }
        let column = version_column(&table, columns).unwrap_or_default();
        let keeps_versions = column.to_lowercase().starts_with("version");
        Self {
            table,
            versions,
            keeps_versions,
            keeps_only_the_latest: columns == ["version", "dirty"],
        }
    }

    /// One line for each version.
    pub fn entries(&self) -> Vec<String> {
        let table = &self.table;
        match &self.versions {
            Some(versions) => versions.iter().map(|name| format!("{name}, in {table}")).collect(),
            None => vec![format!("a version that this user may not read, in {table}")],
        }
    }

    /// Those of its records that are files' versions.
    pub fn versions(&self) -> impl Iterator<Item = &String> {
        self.versions.iter().flatten().filter(|_| self.keeps_versions)
    }

    fn has_run(&self, version: i64) -> bool {
        let mut numbers = self.versions().filter_map(|name| name.parse().ok());
        numbers.any(|run: i64| run == version || (self.keeps_only_the_latest && run > version))
    }
}

/// For a database in which `db migrate` has recorded nothing yet.
pub fn require_none(tools: &[OtherTool]) -> Result<(), Refusal> {
    let Some(latest) = tools.iter().flat_map(OtherTool::entries).last() else { return Ok(()) };
    let problem = format!("another tool has migrated it, up to {latest}");
    Err(Refusal::invalid("database", problem).with_remedy(
        "Keep that tool with `git fence db run -- CMD`, or take over with \
         `git fence db migrate baseline VERSION`.",
    ))
}

/// For steps that apply versions: the baseline may be too low, or the other tool still in use.
pub fn require_not_run(tools: &[OtherTool], steps: &[Step]) -> Result<(), Refusal> {
    for Step { version, name, .. } in steps.iter().rev() {
        if let Some(OtherTool { table, .. }) = tools.iter().find(|tool| tool.has_run(*version)) {
            let problem = format!("{table} says that another tool has applied it");
            return Err(Refusal::invalid(name, problem).with_remedy(format!(
                "Nothing was changed. To record it without running it, use `git fence db migrate \
                 baseline {version}`. If that table is out of date and its tool is no longer used, \
                 delete its rows."
            )));
        }
    }
    Ok(())
}
