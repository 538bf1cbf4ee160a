//! A folder of migrations: golang-migrate's `1_name.up.sql` and `1_name.down.sql`, or dbmate's
//! `1_name.sql` with `-- migrate:up` and `-- migrate:down`.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use fence_common::limits::MIGRATION_BYTES;
use fence_common::{Refusal, disk};
use sha2::{Digest, Sha256};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Script {
    pub file: String,
    /// How many lines of the file come before `sql`.
    pub lines_before: usize,
    pub sql: String,
    /// `transaction:false`, on dbmate's marker or in a comment on the first line.
    pub refuses_transaction: bool,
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

pub fn read(folder: &Path) -> Result<Migrations, Refusal> {
    let unreadable =
        |path: &Path, error: std::io::Error| Refusal::invalid(path.display().to_string(), error);
    let listed = std::fs::read_dir(folder).and_then(|entries| {
        entries.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>, _>>()
    });
    let listed = listed.map_err(|error| {
        unreadable(folder, error).with_remedy("Give --dir the folder of the SQL files.")
    })?;
    let mut files: BTreeMap<String, String> = BTreeMap::new();
    for name in listed
        .iter()
        .map(|name| name.to_string_lossy())
        .filter(|name| name.ends_with(".sql") && !name.starts_with('.'))
    {
        let path = folder.join(name.as_ref());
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

/// `files` maps names to contents.
pub fn parse(files: &BTreeMap<String, String>) -> Result<Migrations, Refusal> {
    let whole = |file: &str| {
        let sql = files.get(file)?.trim_start_matches('\u{feff}').to_owned();
        let refuses_transaction = sql
            .lines()
            .next()
            .is_some_and(|line| line.starts_with("--") && line.contains("transaction:false"));
        Some(Script { file: file.to_owned(), lines_before: 0, sql, refuses_transaction })
    };
    let mut migrations = Migrations::new();
    for (file, script) in files.keys().filter_map(|file| Some((file, whole(file)?))) {
        let migration = if let Some(name) = file.strip_suffix(".down.sql") {
            whole(&format!("{name}.up.sql"))
                .ok_or_else(|| Refusal::invalid(file, format!("there is no {name}.up.sql")))?;
            continue;
        } else if let Some(name) = file.strip_suffix(".up.sql") {
            Migration {
                name: name.to_owned(),
                up: script,
                down: whole(&format!("{name}.down.sql")),
            }
        } else {
            split_at_markers(&script)?
        };
        let digits = file.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
        let version: i64 = digits.parse().map_err(|_| {
            Refusal::invalid(file, "its name must start with a version of up to 18 digits")
        })?;
        if let Some(other) = migrations.insert(version, migration) {
            let problem = format!("{} has version {version} too", other.up.file);
            return Err(Refusal::invalid(file, problem).with_remedy(
                "Nothing was changed. If the other is someone else's, read it first: your goal \
                 may be met.",
            ));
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
                    },
                ));
            }
            (None, Some((_, script))) => script.sql.push_str(line),
            (None, None) if line.trim().is_empty() || line.trim_start().starts_with("--") => {}
            (None, None) => break,
        }
    }
    let name = whole.file.trim_end_matches(".sql").to_owned();
    match parts.as_slice() {
        [("up", up)] => Ok(Migration { name, up: up.clone(), down: None }),
        [("up", up), ("down", down)] => {
            Ok(Migration { name, up: up.clone(), down: Some(down.clone()) })
        }
        _ => Err(Refusal::invalid(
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
