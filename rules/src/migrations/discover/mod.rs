//! Finds a repository's folders of migrations, and tells each one's tool by its content.

mod grouping;
mod passing_over;
mod sample;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use fence_common::git_process::spelt;
use gix::ObjectId;
use gix::bstr::ByteSlice;
pub use passing_over::why_not_deployed;
pub use sample::Read;
use sample::SAMPLED_FILES;
pub(super) use sample::Sample;

use super::rule::Rule;
use super::sequence::{last_segment, parent_of};
use super::source::{Source, bytes};
use super::tools::{self, Tool};
use crate::repo::{Changes, Repository};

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

/// In how many segments two paths start alike.
pub fn shared_segments(one: &str, other: &str) -> usize {
    one.split('/').zip(other.split('/')).take_while(|(ours, theirs)| ours == theirs).count()
}

fn is_called_migrations(path: &str) -> bool {
    ["migration", "migrations", "migrate"]
        .iter()
        .any(|name| name.eq_ignore_ascii_case(last_segment(path)))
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
    let (mut found, mut python, mut unknown) =
        (Found::default(), Vec::<&str>::new(), Vec::<&str>::new());
    for (path, names) in &folders {
        let sample = Sample { path, names, files, read };
        let Some(tool) = tools::ALL.iter().find(|tool| (tool.recognises)(&sample)) else {
            unknown.extend(
                (is_called_migrations(path) && why_not_deployed(path).is_none()).then_some(*path),
            );
            continue;
        };
        let is_a_part = found.folders.iter().any(|(outer, its)| {
            let inside = path.strip_prefix(outer.as_str()).and_then(|rest| rest.strip_prefix('/'));
            inside.is_some_and(|inside| is_part_of(its, inside, tool))
        });
        let reason = passing_over::reason_for(&sample, tool);
        if (reason.is_some() || !tool.joins_folders)
            && sample.numbered().any(|it| it.ends_with(".py"))
        {
            python.push(path);
        }
        match reason {
            Some(reason) => found.passed_over.push(((*path).to_owned(), reason)),
            None if is_a_part => {}
            None => found.folders.push((grouping::root_of(path, tool, files).to_owned(), tool)),
        }
    }
    found.folders.dedup();
    let known: Vec<String> = found
        .folders
        .iter()
        .map(|it| &it.0)
        .chain(found.passed_over.iter().map(|it| &it.0))
        .cloned()
        .collect();
    unknown.retain(|path| !known.iter().any(|folder| lineage(folder).any(|above| above == *path)));
    found.passed_over.extend(
        unknown.into_iter().map(|path| (path.to_owned(), "it shows no known tool, and no numbers")),
    );
    let has_django = files.iter().any(|file| {
        last_segment(file) == "manage.py"
            && why_not_deployed(file).is_none()
            && read(file).is_some_and(|text| text.contains_str("django"))
    });
    found.rules = found.rules_for_them(files, has_django, &python);
    found
}

/// The same, for the `files` of a commit.
pub(crate) fn in_commit(repository: &Repository, files: &Changes) -> Found {
    let source = Source::new(repository);
    let names: Vec<String> = files.keys().map(|file| spelt(file)).collect();
    let read = |file: &str| source.text(files.get(&bytes(file))?.after?.id).ok()?.ok();
    among(&names.iter().map(String::as_str).collect(), &read)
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
