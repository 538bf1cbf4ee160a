//! Finds a repository's folders of migrations, and tells each one's tool by its content.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use fence_common::git_process::spelt;
use gix::ObjectId;
use gix::bstr::ByteSlice;

use super::rule::{Paths, Rule};
use super::sequence::{Key, Version, last_segment, parent_of};
use super::source::Source;
use super::tools::{self, Tool};
use crate::patterns::PathPattern;
use crate::repo::Repository;

/// How many files of a folder are read to tell its tool.
const SAMPLED_FILES: usize = 6;
/// Beyond this many folders of one name and tool, one glob stands for them.
const LISTED_FOLDERS: usize = 8;
const DJANGO_FOLDERS: &str = "**/migrations";

/// Words in a path that say what its folder is for.
const NOT_DEPLOYED: [(&str, &[&str]); 3] = [
    ("someone else's code", &["node_modules", "vendor", "third_party", "site-packages"]),
    (
        "for tests",
        &["test", "tests", "testing", "testdata", "testapp", "e2e", "dummy", "fixture", "fixtures"],
    ),
    ("a sample", &["examples", "samples"]),
];
/// The same, but an app or a service may have such a name too.
const NOT_RUN: [(&str, &[&str]); 2] = [
    ("seeds", &["seed", "seeds", "seeders"]),
    (
        "an archive",
        &["archive", "archives", "archived", "old", "backup", "deprecated", "versioned"],
    ),
];
const DATABASES: [&str; 17] = [
    "clickhouse",
    "cockroach",
    "cockroachdb",
    "db2",
    "derby",
    "h2",
    "hsqldb",
    "mariadb",
    "mssql",
    "mysql",
    "oracle",
    "pg",
    "postgres",
    "postgresql",
    "sqlite",
    "sqlite3",
    "sqlserver",
];

/// Gives the content of a file, by its path from the top.
pub type Read<'a> = &'a dyn Fn(&str) -> Option<Vec<u8>>;

/// One folder, as a tool looks at it to tell whether it is its own.
pub(super) struct Sample<'a> {
    pub path: &'a str,
    /// Of the files and folders directly in it.
    pub names: &'a BTreeSet<&'a str>,
    files: &'a BTreeSet<&'a str>,
    read: Read<'a>,
}

/// What a repository has.
#[derive(Debug, Default)]
pub struct Found {
    /// Each folder of migrations, and its tool.
    pub folders: Vec<(String, &'static Tool)>,
    /// Rules that cover just those.
    pub rules: Vec<Rule>,
    /// Folders that look like them, each with the reason for which it is left out.
    pub passed_over: Vec<(String, &'static str)>,
}

fn joined(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.to_owned() } else { format!("{folder}/{name}") }
}

fn lineage(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| parent_of(path)))
}

/// Those of `files` that lie in `folder`, at any depth.
fn beneath<'f>(files: &BTreeSet<&'f str>, folder: &str) -> Vec<&'f str> {
    let start = format!("{folder}/");
    let later = files.range::<str, _>((Bound::Included(start.as_str()), Bound::Unbounded));
    later.copied().take_while(|file| file.starts_with(&start)).collect()
}

impl Sample<'_> {
    pub fn has(&self, path: &str) -> bool {
        self.files.contains(joined(self.path, path).as_str())
    }

    pub fn has_beside(&self, name: &str) -> bool {
        self.files.contains(joined(parent_of(self.path), name).as_str())
    }

    pub fn has_in_a_subfolder(&self, file: &str) -> bool {
        self.numbered().any(|name| self.has(&format!("{name}/{file}")))
    }

    /// The names of the files in its subfolders that start with a digit.
    pub fn in_numbered_subfolders(&self) -> impl Iterator<Item = &str> {
        self.numbered()
            .flat_map(|name| beneath(self.files, &joined(self.path, name)))
            .map(last_segment)
    }

    /// Whether it or a folder above it has a file of this name.
    pub fn nearby_has(&self, name: &str) -> bool {
        self.nearby(name, "")
    }

    /// The same, for a file that has `text` in it.
    pub fn nearby(&self, name: &str, text: &str) -> bool {
        let mut files = lineage(self.path).map(|folder| joined(folder, name));
        files.any(|file| {
            self.files.contains(file.as_str()) && (text.is_empty() || self.holds(&file, text))
        })
    }

    pub fn any(&self, version_in: fn(&str) -> Option<Version>) -> bool {
        self.numbered().any(|name| version_in(name).is_some())
    }

    /// Whether one of its newest files with a number and this ending has `text`, in any letter case.
    pub fn says(&self, ending: &str, text: &str) -> bool {
        self.says_in(self.numbered().rev(), ending, text)
    }

    /// The same, whatever their names start with.
    pub fn says_in_any(&self, ending: &str, text: &str) -> bool {
        self.says_in(self.names.iter().copied(), ending, text)
    }

    pub fn script_says(&self, text: &str) -> bool {
        self.says("js", text) || self.says("ts", text)
    }

    /// Whether it is called so, or is one database's part of a folder that is.
    pub fn is_in_a_folder_of_migrations(&self) -> bool {
        let is_one = |path: &str| last_segment(path).to_lowercase().contains("migrat");
        is_one(self.path)
            || (is_a_database(last_segment(self.path)) && is_one(parent_of(self.path)))
    }

    fn numbered(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.names.iter().copied().filter(|name| name.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn says_in<'n>(&self, names: impl Iterator<Item = &'n str>, ending: &str, text: &str) -> bool {
        let mut files = names.filter(|name| name.ends_with(ending)).take(SAMPLED_FILES);
        files.any(|name| self.holds(&joined(self.path, name), text))
    }

    fn holds(&self, file: &str, text: &str) -> bool {
        (self.read)(file).is_some_and(|content| content.to_ascii_lowercase().contains_str(text))
    }

    /// Whether so many of its numbers are there twice that they cannot be meant to differ.
    fn repeats_its_numbers(&self) -> bool {
        let versions =
            self.names.iter().filter_map(|name| Some((name, Tool::numbered().version_in(name)?)));
        let units: BTreeSet<_> = versions
            .filter(|(_, version)| !version.is_undo)
            .map(|(name, version)| (version.key, &name[..name.len() - version.suffix]))
            .collect();
        let repeats = units.len() - BTreeSet::from_iter(units.iter().map(|(key, _)| key)).len();
        repeats > 2 && 10 * repeats > units.len()
    }
}

fn is_a_database(name: &str) -> bool {
    DATABASES.contains(&name.to_lowercase().as_str())
}

fn named_for(segments: &[&str], reasons: &[(&'static str, &[&str])]) -> Option<&'static str> {
    let has = |word: &&str| {
        let is_it = |text: &str| text.eq_ignore_ascii_case(word);
        segments.iter().any(|segment| is_it(segment) || segment.split(['-', '_', '.']).any(is_it))
    };
    reasons.iter().find(|(_, words)| words.iter().any(has)).map(|(reason, _)| *reason)
}

/// Why what is at `path` is not the project's own deployed code, if it is not.
pub fn why_not_deployed(path: &str) -> Option<&'static str> {
    named_for(&Vec::from_iter(path.split('/')), &NOT_DEPLOYED)
}

fn reason_to_pass_over(sample: &Sample<'_>, tool: &Tool) -> Option<&'static str> {
    let mut segments: Vec<&str> = sample.path.split('/').collect();
    if tool.joins_folders && segments.len() > 1 {
        segments.remove(segments.len() - 2);
    }
    let repeats = tool == Tool::numbered() && sample.repeats_its_numbers();
    why_not_deployed(sample.path)
        .or(named_for(&segments, &NOT_RUN))
        .or(repeats.then_some("its numbers repeat"))
}

/// `files` are paths from the top of the repository.
pub fn among(files: &BTreeSet<&str>, read: Read<'_>) -> Found {
    let expected: Vec<String> = files
        .iter()
        .filter_map(|file| Some(format!("{}/versions", file.strip_suffix("/script.py.mako")?)))
        .collect();
    // Git has no empty folders, and a new Alembic project has one.
    let mut folders: BTreeMap<&str, BTreeSet<&str>> =
        expected.iter().map(|it| (it.as_str(), BTreeSet::new())).collect();
    for path in files.iter().flat_map(|file| lineage(file)).filter(|path| path.contains('/')) {
        folders.entry(parent_of(path)).or_default().insert(last_segment(path));
    }
    let (mut found, mut python) = (Found::default(), Vec::<&str>::new());
    for (path, names) in &folders {
        let sample = Sample { path, names, files, read };
        let Some(tool) = tools::ALL.iter().find(|tool| (tool.recognises)(&sample)) else {
            continue;
        };
        let is_a_part = found.folders.iter().any(|(outer, its)| {
            let inside = path.strip_prefix(outer.as_str()).and_then(|rest| rest.strip_prefix('/'));
            inside.is_some_and(|inside| is_part_of(its, inside, tool))
        });
        let reason = reason_to_pass_over(&sample, tool);
        if (reason.is_some() || !tool.joins_folders)
            && sample.numbered().any(|it| it.ends_with(".py"))
        {
            python.push(path);
        }
        match reason {
            Some(reason) => found.passed_over.push(((*path).to_owned(), reason)),
            None if is_a_part => {}
            None => found.folders.push((root_of(path, tool, files).to_owned(), tool)),
        }
    }
    found.folders.dedup();
    let has_django = files.iter().any(|file| {
        last_segment(file) == "manage.py"
            && why_not_deployed(file).is_none()
            && read(file).is_some_and(|text| text.contains_str("django"))
    });
    found.rules = found.rules_for_them(files, has_django, &python);
    found
}

/// The tool of one folder of a commit. It reads only that folder and those around it.
pub fn tool_in(
    repository: &Repository,
    commit: ObjectId,
    folder: &str,
) -> anyhow::Result<Option<&'static Tool>> {
    let source = Source::new(repository);
    let names_in = |path: &str| -> anyhow::Result<Vec<String>> {
        Ok(repository
            .objects()?
            .listing(source.entry(commit, path)?)?
            .keys()
            .map(|name| spelt(name))
            .collect())
    };
    let own = names_in(folder)?;
    if own.is_empty() {
        return Ok(None);
    }
    let inner = own
        .iter()
        .take(SAMPLED_FILES)
        .map(String::as_str)
        .chain(["meta"])
        .map(|name| joined(folder, name));
    let mut files: Vec<String> = Vec::new();
    for path in lineage(folder).map(str::to_owned).chain(inner) {
        files.extend(names_in(&path)?.iter().map(|name| joined(&path, name)));
    }
    let read = |file: &str| source.text(source.entry(commit, file).ok()??.id).ok()?.ok();
    let (names, files) =
        (&own.iter().map(String::as_str).collect(), &files.iter().map(String::as_str).collect());
    let sample = Sample { path: folder, names, files, read: &read };
    Ok(tools::ALL.iter().find(|tool| (tool.recognises)(&sample)))
}

/// Whether a folder of `inner`, at the path `inside` of one of `outer`, is no sequence of its own.
fn is_part_of(outer: &Tool, inside: &str, inner: &Tool) -> bool {
    let reads_subfolders =
        matches!(outer.name, "flyway" | "rails" | "efcore" | "records" | "alembic");
    let is_a_migration = inside.starts_with(|c: char| c.is_ascii_digit()) || inside == "meta";
    is_a_migration || (reads_subfolders && outer == inner)
}

/// Flyway reads a folder with all that is beneath it. But each subfolder is a location of its own where
/// they are named for databases, or start at one version.
fn root_of<'p>(folder: &'p str, tool: &Tool, files: &BTreeSet<&str>) -> &'p str {
    let is_a_root = |path: &&str| {
        let name = last_segment(path).to_lowercase();
        is_a_database(&name) || name.starts_with("migration") || name == "sql"
    };
    let Some(root) =
        lineage(folder).find(is_a_root).filter(|root| tool.name == "flyway" && *root != folder)
    else {
        return folder;
    };
    let part_of =
        |path: &'_ str| path[root.len() + 1..].split('/').next().unwrap_or_default().to_owned();
    let versions: BTreeSet<(Key, String)> = beneath(files, root)
        .into_iter()
        .filter_map(|file| {
            Some((tool.version_in(last_segment(file)).filter(|it| !it.is_undo)?.key, part_of(file)))
        })
        .collect();
    let lowest =
        versions.iter().take_while(|(key, _)| Some(key) == versions.first().map(|first| &first.0));
    let is_divided = lowest.count() > 1 || versions.iter().any(|(_, part)| is_a_database(part));
    if is_divided { &folder[..root.len() + 1 + part_of(folder).len()] } else { root }
}

fn patterns<'p>(paths: impl IntoIterator<Item = &'p str>) -> Vec<PathPattern> {
    paths.into_iter().filter_map(|path| path.parse().ok()).collect()
}

impl Found {
    /// What the folders of one sequence have in common.
    fn sequence_of<'f>(&'f self, folder: &'f str, tool: &Tool, files: &BTreeSet<&str>) -> &'f str {
        let flyway =
            || self.folders.iter().filter(|(_, its)| its == &tool).map(|(other, _)| other.as_str());
        match tool.name {
            "alembic" => lineage(folder)
                .find(|it| files.contains(joined(it, "env.py").as_str()))
                .unwrap_or(folder),
            // Classes belong with the scripts of their module, or with those of their database.
            "flyway"
                if let Some((module, rest)) = folder.split_once("src/main/")
                    && !rest.starts_with("resources") =>
            {
                let start = format!("{module}src/main/resources");
                let scripts: Vec<&str> =
                    flyway().filter(|other| other.starts_with(&start)).collect();
                let mut fitting = scripts
                    .iter()
                    .filter(|it| scripts.len() == 1 || last_segment(it) == last_segment(folder));
                fitting.next().copied().unwrap_or(folder)
            }
            _ => folder,
        }
    }

    /// `python` are the folders that Django's reader must not be shown.
    fn rules_for_them(
        &self,
        files: &BTreeSet<&str>,
        has_django: bool,
        python: &[&str],
    ) -> Vec<Rule> {
        let mut sequences: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
        for (folder, tool) in &self.folders {
            sequences
                .entry((self.sequence_of(folder, tool, files), tool.name))
                .or_default()
                .push(folder);
        }
        let mut rules: Vec<Rule> = Vec::new();
        let mut add = |name: &str, paths: &[&str], others: &[&str]| {
            let (mut paths, mut except) =
                (patterns(paths.iter().copied()), Vec::<PathPattern>::new());
            let is_matched = |other: &&str| {
                paths.iter().any(|it| it.match_around((*other).into()) == Some((*other).into()))
            };
            except
                .extend(patterns(others.iter().copied().filter(is_matched).map(outermost_reason)));
            except.dedup();
            let path = if paths.len() > 1 {
                Some(Paths::Together(paths))
            } else {
                paths.pop().map(Paths::Each)
            };
            let rule = Tool::named(name)
                .zip(path)
                .map(|(tool, path)| Rule { except, ..Rule::new(tool, path) });
            rules.extend(rule.filter(|rule| !rules.contains(rule)));
        };
        if has_django {
            add("django", &[DJANGO_FOLDERS], python);
        }
        for ((_, tool), folders) in &sequences {
            let name = last_segment(folders[0]);
            let is_alike =
                |(other, its): &&(String, &Tool)| its.name == *tool && last_segment(other) == name;
            if *tool == "django" && name == last_segment(DJANGO_FOLDERS) {
                add(tool, &[DJANGO_FOLDERS], python);
            } else if folders.len() == 1
                && self.folders.iter().filter(is_alike).count() > LISTED_FOLDERS
            {
                let others = self.folders.iter().filter(|it| !is_alike(it)).map(|(other, _)| other);
                let others = others.chain(self.passed_over.iter().map(|(other, _)| other));
                add(tool, &[&format!("**/{name}")], &Vec::from_iter(others.map(String::as_str)));
            } else {
                add(tool, folders, &[]);
            }
        }
        rules
    }
}

/// The outermost folder around `path` that is not deployed, such as `tests`, or else the path itself.
fn outermost_reason(path: &str) -> &str {
    lineage(path).filter(|above| why_not_deployed(above).is_some()).last().unwrap_or(path)
}
