//! The migration tools. To add one, give it an entry in [`ALL`], and a row in the test of its readers.
//!
//! Most tell all by a file's name, and [`names`] reads those. The others have a file each.

mod alembic;
mod django;
mod drizzle;
mod flyway;
mod names;

use std::fmt;
use std::rc::Rc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::discover::Sample;
use super::folder::Folder;
use super::sequence::{Migration, Version};
pub(super) use flyway::is_a_class;
use names::Layout;

/// A program that runs migrations, or a convention for numbered documents.
pub struct Tool {
    /// As the rules file spells it.
    pub name: &'static str,
    reader: Reader,
    /// Whether a folder is this tool's.
    pub(super) recognises: fn(&Sample<'_>) -> bool,
    /// Whether its files are run, and not only read by people.
    pub is_run: bool,
    /// Whether it fails once a migration that it has applied is edited.
    pub(super) keeps_checksums: bool,
    /// Whether its folders are one graph, although each has a head of its own.
    pub(super) joins_folders: bool,
    /// If its migrations name their parents: the words for that, which the parent's id follows.
    pub(super) spelling_of_a_parent: Option<&'static str>,
    /// If only its generator can move a migration: the command.
    pub(super) generator: Option<&'static str>,
    /// What must be run once its files have been renamed.
    pub(super) after_renaming: Option<&'static str>,
    /// A file that, where a folder has it, must name the head.
    pub pointer: Option<&'static str>,
    /// A regular expression, in any letter case, for the setting by which it takes a lower version.
    pub any_order: Option<&'static str>,
}

enum Reader {
    Names(Layout, fn(&str) -> Option<Version>),
    Files(ReadFiles),
    /// It reads files, and most of their names give a version.
    Both(ReadFiles, fn(&str) -> Option<Version>),
}

type ReadFiles = fn(&[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>>;

const fn tool(name: &'static str, reader: Reader, recognises: fn(&Sample<'_>) -> bool) -> Tool {
    Tool {
        name,
        reader,
        recognises,
        is_run: true,
        keeps_checksums: false,
        joins_folders: false,
        spelling_of_a_parent: None,
        generator: None,
        after_renaming: None,
        pointer: None,
        any_order: None,
    }
}

/// Every tool. A folder is taken for the first that recognises it.
pub static ALL: [Tool; 22] = {
    use Layout::{Entries, Files, FilesBeneath, Folders};
    use Reader::Names;
    [
        Tool {
            joins_folders: true,
            pointer: Some("max_migration.txt"),
            spelling_of_a_parent: Some("depend on"),
            ..tool("django", Reader::Files(django::read), django::recognises)
        },
        Tool {
            spelling_of_a_parent: Some("have the down_revision"),
            ..tool("alembic", Reader::Files(alembic::read), alembic::recognises)
        },
        Tool {
            generator: Some("npx drizzle-kit generate"),
            ..tool("drizzle", Reader::Files(drizzle::read), drizzle::recognises)
        },
        tool("prisma", Names(Folders("migration.sql"), names::counter), |it| {
            it.has("migration_lock.toml") || it.has_in_a_subfolder("migration.sql")
        }),
        tool("diesel", Names(Folders("up.sql"), names::diesel), |it| {
            it.has_in_a_subfolder("up.sql")
                && (it.nearby("diesel.toml", "") || it.nearby("Cargo.toml", "diesel"))
        }),
        Tool {
            keeps_checksums: true,
            after_renaming: Some("atlas migrate hash"),
            any_order: Some(r"exec[-_]order\W+non[-_]linear"),
            ..tool("atlas", Names(Files, names::atlas), |it| it.has("atlas.sum"))
        },
        Tool {
            any_order: Some(r"supabase .*--include-all"),
            ..tool("supabase", Names(Files, names::supabase), |it| {
                format!("/{}", it.path).ends_with("/supabase/migrations")
            })
        },
        Tool {
            keeps_checksums: true,
            any_order: Some(r"out[-_]?of[-_]?order\W{1,4}true"),
            ..tool("flyway", Reader::Both(flyway::read, flyway::version_in), flyway::recognises)
        },
        Tool {
            any_order: Some(r"goose.*allow-?missing|goose.WithAllowOutofOrder\(true"),
            ..tool("goose", Names(Files, names::goose), |it| {
                it.says(".sql", "+goose up") || it.says(".go", "goose.add")
            })
        },
        tool("dbmate", Names(Files, names::dbmate), |it| it.says(".sql", "migrate:up")),
        Tool {
            keeps_checksums: true,
            ..tool("postgrator", Names(Files, names::postgrator), |it| it.any(names::postgrator))
        },
        Tool {
            keeps_checksums: true,
            ..tool("sqlx", Names(Files, names::sqlx), |it| {
                it.any(names::sqlx) && it.nearby("Cargo.toml", "sqlx")
            })
        },
        tool("golang-migrate", Names(Files, names::golang_migrate), |it| {
            it.any(names::golang_migrate)
        }),
        tool("rails", Names(FilesBeneath, names::rails), |it| {
            it.says(".rb", "activerecord::migration")
        }),
        tool("laravel", Names(Files, names::script), |it| it.says(".php", "illuminate\\")),
        tool("efcore", Names(FilesBeneath, names::script), |it| it.says(".cs", "migrationbuilder")),
        tool("typeorm", Names(Files, names::script), |it| it.script_says("migrationinterface")),
        Tool {
            any_order: Some(r"allowUnorderedMigrations\W{1,4}true"),
            ..tool("kysely", Names(Files, names::kysely), |it| it.script_says("kysely"))
        },
        tool("sequelize", Names(Files, names::script), |it| it.script_says("queryinterface")),
        tool("knex", Names(Files, names::script), |it| it.script_says("knex")),
        Tool {
            is_run: false,
            ..tool("records", Reader::Both(names::records, names::record), names::are_records)
        },
        tool("numbered", Names(Entries, names::numbered), names::are_numbered),
    ]
};

impl Tool {
    /// The tool of this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        ALL.iter().find(|tool| tool.name.eq_ignore_ascii_case(name))
    }

    /// The one for any folder of numbered files.
    pub fn numbered() -> &'static Self {
        &ALL[ALL.len() - 1]
    }

    /// Whether its migrations name their parents.
    pub fn is_a_chain(&self) -> bool {
        self.spelling_of_a_parent.is_some()
    }

    /// The version as a file's name spells it. `None` if it would pass that file over, or goes by content.
    pub fn number_in<'n>(&self, name: &'n str) -> Option<&'n str> {
        self.version_in(name).map(|version| &name[version.digits])
    }

    /// Whether its name alone shows that it reads a file or folder, or may.
    pub(crate) fn may_read(&self, name: &str) -> bool {
        match self.reader {
            Reader::Files(_) => !self.is_a_chain() || name.ends_with(".py"),
            _ => self.version_in(name).is_some(),
        }
    }

    pub(super) fn version_in(&self, name: &str) -> Option<Version> {
        match self.reader {
            Reader::Names(_, version_in) | Reader::Both(_, version_in) => version_in(name),
            Reader::Files(_) => None,
        }
    }

    pub(super) fn read(&self, folders: &[Folder<'_>]) -> anyhow::Result<Vec<Rc<Migration>>> {
        match self.reader {
            Reader::Names(layout, version_in) => names::read(folders, layout, version_in),
            Reader::Files(read) | Reader::Both(read, _) => read(folders),
        }
    }
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Tool {}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name)
    }
}

impl Serialize for Tool {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name)
    }
}

impl<'de> Deserialize<'de> for &'static Tool {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = String::deserialize(deserializer)?;
        Tool::named(&name).ok_or_else(|| {
            let known: Vec<&str> = ALL.iter().map(|tool| tool.name).collect();
            serde::de::Error::custom(format!(
                "{name:?} is no tool; give one of {}",
                known.join(", ")
            ))
        })
    }
}
