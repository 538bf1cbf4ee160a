//! A folder of migrations: golang-migrate's `1_name.up.sql` and `1_name.down.sql`, or dbmate's
//! `1_name.sql` with `-- migrate:up` and `-- migrate:down`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use fence_common::limits::MIGRATION_BYTES;
use fence_common::{Refusal, disk};
use fence_rules::migrations::Tool;
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub file: String,
    /// How many lines of the file come before `sql`.
    pub lines_before: usize,
    pub sql: String,
    /// `transaction:false`, on dbmate's marker or in a comment on the first line.
    pub refuses_transaction: bool,
    /// It comes from the database's record, and not from a file.
    is_stored: bool,
}

impl Script {
    /// As the database keeps a down script, with what its marker said.
    pub fn to_stored(&self) -> String {
        format!("-- migrate:down transaction:{}\n{}", !self.refuses_transaction, self.sql)
    }

    pub fn from_stored(name: &str, stored: &str) -> Self {
        let (marker, sql) = stored.split_once('\n').unwrap_or_default();
        Self {
            file: format!("the stored down script of {name}"),
            lines_before: 0,
            sql: sql.to_owned(),
            refuses_transaction: marker.ends_with("false"),
            is_stored: true,
        }
    }

    fn whole(file: &str, text: &str) -> Self {
        let sql = text.trim_start_matches('\u{feff}').to_owned();
        let refuses_transaction = sql
            .lines()
            .next()
            .is_some_and(|line| line.starts_with("--") && line.contains("transaction:false"));
        Self { file: file.to_owned(), lines_before: 0, sql, refuses_transaction, is_stored: false }
    }

    /// What to add to the server's error, if this script fails.
    pub fn advice(&self) -> &'static str {
        if self.is_stored {
            "\nTo run the down script in your files instead, put the up script back as it was applied."
        } else {
            ""
        }
    }
}

#[derive(Clone, Debug)]
pub struct Migration {
    /// Such as `0042_billing`.
    pub name: String,
    pub up: Script,
    pub down: Option<Script>,
}

impl Migration {
    /// The same whichever line endings a checkout has.
    pub fn checksum(&self) -> String {
        hex::encode(Sha256::digest(self.up.sql.replace("\r\n", "\n").trim()))
    }
}

pub type Migrations = BTreeMap<i64, Migration>;

const OTHER_LAYOUT: &str = "Nothing was changed. `db migrate` runs only 1_name.up.sql, or \
    1_name.sql with `-- migrate:up`, directly in the folder that --dir names. For any other layout, \
    run your own tool with `git fence db run -- CMD`.";
/// How the names of notes and of editors' leftovers end.
const NOT_MIGRATIONS: [&str; 7] = [".md", ".txt", "readme", "~", ".bak", ".orig", ".rej"];
/// How far below a subfolder we look for migrations that would be skipped.
const SUBFOLDER_DEPTH: usize = 4;

fn other_layout(name: &str, problem: &str) -> Refusal {
    Refusal::invalid(name, problem).with_remedy(OTHER_LAYOUT)
}

/// `name` without `ending`, in whatever letter case it has that.
fn without<'a>(name: &'a str, ending: &str) -> Option<&'a str> {
    let (start, end) = name.split_at_checked(name.len().checked_sub(ending.len())?)?;
    end.eq_ignore_ascii_case(ending).then_some(start)
}

/// Whether a name starts as a migration's does: `1_a`, Flyway's `V1__a` or SeaORM's `m2026_a`.
fn has_a_number(name: &str) -> bool {
    name.strip_prefix(['V', 'v', 'm']).unwrap_or(name).starts_with(|c: char| c.is_ascii_digit())
}

/// The names in a folder, in order and without hidden ones.
fn list(folder: &Path) -> std::io::Result<Vec<String>> {
    let mut names: Vec<String> = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    names.sort();
    Ok(names)
}

/// A SQL file with a number, in the subfolder `name` of `folder` or up to `depth` folders below it.
fn migration_beneath(folder: &Path, name: &str, depth: usize) -> Option<String> {
    list(&folder.join(name)).ok()?.iter().find_map(|inner| {
        let path = format!("{name}/{inner}");
        if has_a_number(inner) && without(inner, ".sql").is_some() {
            return Some(path);
        }
        migration_beneath(folder, &path, depth.checked_sub(1)?)
    })
}

/// The SQL files among the `names` in a folder. Anything else that has a number is a migration that
/// we would skip. So may any entry be, in a folder with no SQL files.
fn sql_files(folder: &Path, names: Vec<String>) -> Result<Vec<String>, Refusal> {
    let (sql, others): (Vec<String>, Vec<String>) =
        names.into_iter().partition(|name| without(name, ".sql").is_some());
    for name in &others {
        let is_a_note = NOT_MIGRATIONS.iter().any(|end| without(name, end).is_some());
        let is_suspect = if is_a_note {
            has_a_number(name) && sql.is_empty()
        } else {
            has_a_number(name) || sql.is_empty()
        };
        if is_suspect {
            return Err(other_layout(name, "it is not a SQL file, so it would be skipped"));
        }
        if let Some(path) = migration_beneath(folder, name, SUBFOLDER_DEPTH) {
            return Err(other_layout(&path, "it is in a subfolder, so it would be skipped"));
        }
    }
    Ok(sql)
}

pub fn read(folder: &Path) -> Result<Migrations, Refusal> {
    let unreadable =
        |path: &Path, error: std::io::Error| Refusal::invalid(path.display().to_string(), error);
    let listed = list(folder).map_err(|error| {
        unreadable(folder, error).with_remedy("Give --dir the folder of the SQL files.")
    })?;
    let mut files: BTreeMap<String, String> = BTreeMap::new();
    for name in sql_files(folder, listed)? {
        let path = folder.join(&name);
        let content = File::open(&path)
            .and_then(|file| disk::read_at_most(file, MIGRATION_BYTES))
            .map_err(|error| unreadable(&path, error))?;
        let text = String::from_utf8(content).ok().filter(|text| !text.contains('\0'));
        files.insert(
            name.to_string(),
            text.ok_or_else(|| {
                Refusal::invalid(name, "it is not UTF-8; save it in that encoding")
            })?,
        );
    }
    parse(&files)
}

/// As dbmate reads it, and golang-migrate too, but in any letter case.
fn version_of(file: &str) -> Result<i64, Refusal> {
    let name = file.to_ascii_lowercase();
    let digits = Tool::named("dbmate").and_then(|tool| tool.number_in(&name)).unwrap_or_default();
    // In `1.2_a` or `2026-01-05_a`, the first number alone is not the version that was meant.
    let next = file[digits.len()..].strip_prefix(['.', '-']).unwrap_or_default();
    let next = next.split(['.', '-', '_']).next().unwrap_or_default();
    if next.parse::<u64>().is_ok() {
        return Err(other_layout(file, "its version must be one number, with no dots or dashes"));
    }
    digits
        .parse()
        .map_err(|_| other_layout(file, "its name must start with a version of up to 18 digits"))
}

fn same_version(file: &str, other: &Script, version: i64) -> Refusal {
    Refusal::invalid(file, format!("{} has version {version} too", other.file)).with_remedy(
        "Nothing was changed. If the other is someone else's, read it first: your goal may be met.",
    )
}

/// `files` maps names to contents.
pub fn parse(files: &BTreeMap<String, String>) -> Result<Migrations, Refusal> {
    let mut migrations = Migrations::new();
    let mut downs: Vec<(i64, Script)> = Vec::new();
    for (file, text) in files {
        let (version, script) = (version_of(file)?, Script::whole(file, text));
        let migration = if without(file, ".down.sql").is_some() {
            downs.push((version, script));
            continue;
        } else if let Some(name) = without(file, ".up.sql") {
            Migration { name: name.to_owned(), up: script, down: None }
        } else {
            split_at_markers(&script)?
        };
        if let Some(other) = migrations.insert(version, migration) {
            return Err(same_version(file, &other.up, version));
        }
    }
    // As in golang-migrate, the version alone says which up file a down file belongs to.
    for (version, down) in downs {
        let file = down.file.clone();
        let Some(migration) = migrations.get_mut(&version) else {
            return Err(Refusal::invalid(file, format!("no up file has version {version}")));
        };
        if let Some(other) = migration.down.replace(down) {
            return Err(same_version(&file, &other, version));
        }
    }
    Ok(migrations)
}

fn split_at_markers(whole: &Script) -> Result<Migration, Refusal> {
    let mut parts: Vec<(&str, Script)> = Vec::new();
    for (line, number) in whole.sql.split_inclusive('\n').zip(1..) {
        let marker =
            line.strip_prefix("--").and_then(|rest| rest.trim_start().strip_prefix("migrate:"));
        match (marker.and_then(|marker| marker.split_whitespace().next()), parts.last_mut()) {
            (Some(direction), _) => {
                let refuses_transaction = line.contains("transaction:false");
                parts.push((
                    direction,
                    Script {
                        file: whole.file.clone(),
                        lines_before: number,
                        sql: String::new(),
                        refuses_transaction,
                        is_stored: false,
                    },
                ));
            }
            (None, Some((_, script))) => script.sql.push_str(line),
            (None, None) if line.trim().is_empty() || line.trim_start().starts_with("--") => {}
            (None, None) => break,
        }
    }
    let name = without(&whole.file, ".sql").unwrap_or(&whole.file).to_owned();
    match parts.as_slice() {
        [("up", up)] => Ok(Migration { name, up: up.clone(), down: None }),
        [("up", up), ("down", down)] => {
            Ok(Migration { name, up: up.clone(), down: Some(down.clone()) })
        }
        _ => Err(other_layout(
            &whole.file,
            "name it *.up.sql, or start it with one `-- migrate:up` line and follow \
             that with one `-- migrate:down`",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_taken_from_any_file_stands_in_it_as_written_and_on_its_line() {
        let pieces = [
            "-- migrate:up\n",
            "--migrate:down transaction:false\r\n",
            "-- migrate:",
            "SELECT é;",
            "\n",
            "\r\n",
            "--",
            "\u{feff}",
        ];
        let (mut random, mut accepted) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let text: String =
                (0..random.usize(..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let Ok(migrations) = parse(&[("1_a.sql".to_owned(), text.clone())].into()) else {
                continue;
            };
            for script in [&migrations[&1].up].into_iter().chain(&migrations[&1].down) {
                assert!(
                    text.split_inclusive('\n')
                        .skip(script.lines_before)
                        .collect::<String>()
                        .starts_with(&script.sql),
                    "{text:?}"
                );
            }
            accepted += 1;
        }
        assert!(accepted > 1000);
    }
}
