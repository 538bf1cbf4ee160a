//! Recognises folders of migrations and lock files among a repository's files.

use std::collections::{BTreeMap, BTreeSet};

use fence_rules::migration::Migration;

const LOCK_FILES: [&str; 19] = [
    "Cargo.lock",
    "Gemfile.lock",
    "Package.resolved",
    "Pipfile.lock",
    "Podfile.lock",
    "bun.lock",
    "bun.lockb",
    "composer.lock",
    "flake.lock",
    "go.sum",
    "mix.lock",
    "package-lock.json",
    "packages.lock.json",
    "pdm.lock",
    "pnpm-lock.yaml",
    "poetry.lock",
    "pubspec.lock",
    "uv.lock",
    "yarn.lock",
];
/// What is in these is someone else's code or a sample, which no team takes turns on.
const NOT_OURS: [&str; 6] =
    ["node_modules", "vendor", "third_party", "site-packages", "fixtures", "testdata"];
const MIGRATION_FOLDERS: [&str; 3] = ["migrations", "migration", "migrate"];
/// Beyond this many folders of one name, as in a large Django project, one glob stands for them.
const LISTED_FOLDERS: usize = 8;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Found {
    /// Folders whose migrations are ordered by their numbers.
    pub numbered: Vec<String>,
    /// Folders in which each migration names the one before it, as Alembic's do.
    pub chained: Vec<String>,
    /// As globs.
    pub lock_files: Vec<String>,
}

/// `files` are paths from the top of the repository.
pub fn among<'a>(files: impl IntoIterator<Item = &'a str>) -> Found {
    let mut folders: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut lock_files: BTreeSet<String> = BTreeSet::new();
    for file in
        files.into_iter().filter(|file| !file.split('/').any(|name| NOT_OURS.contains(&name)))
    {
        if LOCK_FILES.contains(&last_name(file)) {
            lock_files.insert(format!("**/{}", last_name(file)));
        }
        let mut path = file;
        while let Some((folder, name)) = path.rsplit_once('/') {
            folders.entry(folder).or_default().insert(name);
            path = folder;
        }
    }
    let mut found = Found { lock_files: Vec::from_iter(lock_files), ..Found::default() };
    for (folder, names) in &folders {
        if names.contains("env.py")
            && (names.contains("script.py.mako") || names.contains("versions"))
        {
            found.chained.push(format!("{folder}/versions"));
        } else if !found.chained.iter().any(|chained| chained == folder)
            && is_numbered(folder, names)
        {
            found.numbered.push((*folder).to_owned());
        }
    }
    found.numbered = shortened(&found.numbered);
    found
}

fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn is_numbered(folder: &str, names: &BTreeSet<&str>) -> bool {
    let numbered: Vec<&str> =
        names.iter().copied().filter(|name| Migration::named((*name).into()).is_some()).collect();
    let is_placeholder = |name: &&str| name.starts_with('.') || *name == "__init__.py";
    let scripts = numbered.iter().filter(|name| name.to_lowercase().ends_with(".sql")).count();
    let name = last_name(folder).to_lowercase();
    if MIGRATION_FOLDERS.contains(&name.as_str()) && names.iter().all(is_placeholder) {
        return true;
    }
    (name.contains("migrat") && !numbered.is_empty()) || (scripts > 0 && 2 * scripts >= names.len())
}

fn shortened(folders: &[String]) -> Vec<String> {
    let mut short: BTreeSet<String> = BTreeSet::new();
    for folder in folders {
        let name = last_name(folder);
        if folders.iter().filter(|other| last_name(other) == name).count() > LISTED_FOLDERS {
            short.insert(format!("**/{name}"));
        } else {
            short.insert(folder.clone());
        }
    }
    Vec::from_iter(short)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tools_layout_is_recognised_and_nothing_else() {
        let found = among([
            "db/migrate/20260105120000_users.rb",
            "prisma/migrations/20260105120000_migration/migration.sql",
            "prisma/migrations/migration_lock.toml",
            "shop/migrations/__init__.py",
            "src/Data/Migrations/20260105120000_Init.cs",
            "src/main/resources/sql/V1.2__users.sql",
            "drizzle/0000_start.sql",
            "drizzle/meta/0000_snapshot.json",
            "api/migrations/env.py",
            "api/migrations/versions/1a2b3c_users.py",
            "web/package-lock.json",
            "docs/adr/0001-why.md",
            "src/migration/runner.rs",
            "node_modules/x/migrations/1.sql",
            "vendor/x/Cargo.lock",
        ]);
        let numbered = [
            "db/migrate",
            "drizzle",
            "prisma/migrations",
            "shop/migrations",
            "src/Data/Migrations",
            "src/main/resources/sql",
        ];
        assert_eq!(found.numbered, numbered);
        assert_eq!(found.chained, ["api/migrations/versions"]);
        assert_eq!(found.lock_files, ["**/package-lock.json"]);
    }

    #[test]
    fn many_folders_of_one_name_become_a_glob() {
        let files: Vec<String> =
            (0..70).map(|app| format!("app{app}/migrations/0001_a.py")).collect();
        assert_eq!(among(files.iter().map(String::as_str)).numbered, ["**/migrations"]);
    }
}
