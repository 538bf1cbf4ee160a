//! Which folders are one sequence, and the fewest rules that cover them.

use std::collections::{BTreeMap, BTreeSet};

use super::{Found, beneath, is_called_migrations, lineage, shared_segments, why_not_deployed};
use crate::migrations::rule::{Paths, Rule};
use crate::migrations::sequence::{Key, last_segment, parent_of};
use crate::migrations::tools::Tool;
use crate::patterns::PathPattern;

/// Beyond this many folders of one name and tool, one glob stands for them.
const LISTED_FOLDERS: usize = 8;
const DJANGO_FOLDERS: &str = "**/migrations";
const DATABASES: &str = "clickhouse cockroach cockroachdb db2 derby h2 hsqldb mariadb mssql mysql oracle pg \
    postgres postgresql sqlite sqlite3 sqlserver";

fn is_for_one_database(folder: &str) -> bool {
    DATABASES.split(' ').any(|name| name.eq_ignore_ascii_case(last_segment(folder)))
}

/// Whether each subfolder of a Flyway folder is a location of its own: they are named for databases, or
/// start at one version.
fn is_divided(root: &str, flyway: &Tool, files: &BTreeSet<&str>) -> bool {
    let version_and_part = |file: &'_ str| {
        let version = flyway.version_in(last_segment(file)).filter(|version| !version.is_undo)?;
        Some((version.key, file[root.len() + 1..].split('/').next()?.to_owned()))
    };
    let versions: BTreeSet<(Key, String)> =
        beneath(files, root).into_iter().filter_map(version_and_part).collect();
    let lowest =
        versions.iter().take_while(|(key, _)| Some(key) == versions.first().map(|first| &first.0));
    lowest.count() > 1 || versions.iter().any(|(_, part)| is_for_one_database(part))
}

/// The folder to name for one that has migrations. Flyway reads a folder with all that is beneath it.
pub(super) fn root_of<'p>(folder: &'p str, tool: &Tool, files: &BTreeSet<&str>) -> &'p str {
    let is_a_root = |path: &&str| {
        is_for_one_database(path) || is_called_migrations(path) || last_segment(path) == "sql"
    };
    match lineage(folder).find(is_a_root).filter(|_| tool.name == "flyway") {
        Some(root) if is_divided(root, tool, files) => {
            lineage(folder).find(|it| parent_of(it) == root).unwrap_or(root)
        }
        Some(root) => root,
        None => folder,
    }
}

impl Found {
    /// What a folder has in common with the others of its sequence. One that several databases share is in many.
    fn sequences_of<'f>(
        &'f self,
        folder: &'f str,
        tool: &'f Tool,
        files: &BTreeSet<&'f str>,
    ) -> Vec<&'f str> {
        let (others, parent) = (
            self.folders.iter().filter(|it| it.1 == tool).map(|it| it.0.as_str()),
            parent_of(folder),
        );
        let mut sequences: Vec<&str> = Vec::new();
        if tool.name == "alembic" {
            let homes = files.iter().filter_map(|file| file.strip_suffix("/env.py"));
            let is_alembics = |home: &&str| {
                files.contains(format!("{home}/script.py.mako").as_str())
                    || folder.starts_with(home)
            };
            sequences
                .extend(homes.filter(is_alembics).max_by_key(|home| shared_segments(home, folder)));
        } else if tool.name != "flyway" {
            return vec![folder];
        } else if let Some((module, rest)) = folder.split_once("src/main/")
            && !rest.starts_with("resources")
        {
            // Classes belong with the scripts of their module, or with those of their database.
            let scripts: Vec<&str> = others
                .filter(|it| it.starts_with(&format!("{module}src/main/resources")))
                .collect();
            let fitting = scripts
                .iter()
                .filter(|it| scripts.len() == 1 || last_segment(it) == last_segment(folder));
            sequences.extend(fitting.flat_map(|scripts| self.sequences_of(scripts, tool, files)));
        } else if ["common", "shared"].contains(&last_segment(folder))
            && is_divided(parent, tool, files)
        {
            sequences.extend(
                others.filter(|other| parent_of(other) == parent && is_for_one_database(other)),
            );
        } else if !parent.is_empty() && !is_divided(parent, tool, files) {
            sequences.push(parent);
        }
        if sequences.is_empty() { vec![folder] } else { sequences }
    }

    /// `python` are the folders that Django's reader must not be shown.
    pub(super) fn rules_for_them(
        &self,
        files: &BTreeSet<&str>,
        has_django: bool,
        python: &[&str],
    ) -> Vec<Rule> {
        let mut sequences: BTreeMap<(&str, &str), Vec<&str>> = BTreeMap::new();
        for (folder, tool) in &self.folders {
            for sequence in self.sequences_of(folder, tool, files) {
                sequences.entry((sequence, tool.name)).or_default().push(folder);
            }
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

fn patterns<'p>(paths: impl IntoIterator<Item = &'p str>) -> Vec<PathPattern> {
    paths.into_iter().filter_map(|path| path.parse().ok()).collect()
}

/// The outermost folder around `path` that is not deployed, such as `tests`, or else the path itself.
fn outermost_reason(path: &str) -> &str {
    lineage(path).filter(|above| why_not_deployed(above).is_some()).last().unwrap_or(path)
}
