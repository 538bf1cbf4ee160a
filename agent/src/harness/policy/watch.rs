//! Notices changes under the guarded paths without starting git, by the times of files and folders.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fence_common::Resource;
use fence_common::git_process::{spelt, unspelt};
use fence_common::limits::{WATCHED_FILES, WATCHED_FOLDERS};
use fence_rules::bstr::{BString, ByteSlice};
use fence_rules::patterns::PathPattern;
use serde::{Deserialize, Serialize};

use super::guarded::Guarded;
use crate::git::{WorkTree, journal};
use crate::session::holding::state_folder;
use crate::session::stored::Stored;

/// In nanoseconds, by the file system's clock. It is 0 for what is not there.
type Time = i64;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Watch {
    patterns: Vec<PathPattern>,
    /// The guarded paths, each with its latest change.
    paths: BTreeMap<String, Time>,
    /// Where a wildcard is likely to gain a match: around the present ones, and in new folders.
    folders: BTreeMap<String, Time>,
}

impl Stored for Watch {
    const VERSION: u64 = 1;
}

fn file_of(tree: &WorkTree) -> PathBuf {
    state_folder(tree).join("watch.json")
}

fn time_in(file: &Metadata) -> Time {
    file.ctime().saturating_mul(1_000_000_000).saturating_add(file.ctime_nsec())
}

fn time_of(path: &Path) -> Time {
    path.symlink_metadata().map_or(0, |file| time_in(&file))
}

fn is_clutter(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || name == "__pycache__" || name == "node_modules"
}

/// The latest change in `path`. Once `budget` is spent, only a folder's own time counts, which a file
/// that is added, renamed or removed still moves.
fn latest_in(path: &Path, budget: &mut usize) -> Time {
    let mut latest = time_of(path);
    let entries = (*budget > 0)
        .then(|| std::fs::read_dir(path).ok())
        .flatten()
        .into_iter()
        .flatten()
        .flatten();
    let entries = Vec::from_iter(entries.take(*budget + 1));
    let Some(rest) = budget.checked_sub(entries.len()) else {
        *budget = 0;
        return latest;
    };
    *budget = rest;
    for entry in entries.iter().filter(|entry| !is_clutter(&entry.file_name())) {
        latest = latest.max(match entry.metadata() {
            Ok(file) if file.is_dir() => latest_in(&entry.path(), budget),
            file => file.map_or(0, |file| time_in(&file)),
        });
    }
    latest
}

impl Watch {
    fn from_git(tree: &WorkTree, patterns: Vec<PathPattern>) -> anyhow::Result<Self> {
        let (literal, globs): (Vec<PathPattern>, Vec<PathPattern>) =
            patterns.iter().cloned().partition(|it| it.literal().is_some());
        let mut watch = Self { patterns, ..Self::default() };
        watch
            .paths
            .extend(literal.iter().filter_map(PathPattern::literal).map(|path| (spelt(&path), 0)));
        if globs.is_empty() {
            return Ok(watch);
        }
        let mut around = BTreeSet::from([(0, String::new())]);
        for file in tree.files_in(&globs)? {
            for path in globs.iter().filter_map(|glob| glob.match_around(file.as_bstr())) {
                around.extend(
                    path.find_iter("/").zip(1..).map(|(end, depth)| (depth, spelt(&path[..end]))),
                );
                watch.paths.insert(spelt(path), 0);
            }
        }
        watch
            .folders
            .extend(around.into_iter().take(WATCHED_FOLDERS).map(|(_, folder)| (folder, 0)));
        Ok(watch)
    }

    fn newest(&self) -> Time {
        self.paths.values().chain(self.folders.values()).copied().max().unwrap_or(0)
    }

    /// Looks for new matches in the folders that have changed, and takes the time of every path.
    fn advance(&mut self, top: &Path) {
        let (since, at) = (self.newest(), |name: &str| top.join(unspelt(name)));
        let mut pending: VecDeque<(String, bool)> = VecDeque::new();
        self.folders.retain(|folder, time| {
            let before = std::mem::replace(time, time_of(&at(folder)));
            pending.extend((*time != before).then(|| (folder.clone(), true)));
            *time != 0
        });
        for _ in 0..2 * WATCHED_FOLDERS {
            let Some((folder, goes_deeper)) = pending.pop_front() else { break };
            for entry in std::fs::read_dir(at(&folder)).into_iter().flatten().flatten() {
                let name = spelt(entry.file_name().as_bytes());
                let name = if folder.is_empty() { name } else { format!("{folder}/{name}") };
                let path = BString::from(unspelt(&name).as_bytes());
                if self.patterns.iter().any(|it| it.match_around(path.as_bstr()).is_some()) {
                    self.paths.entry(name).or_default();
                } else if goes_deeper
                    && entry.file_type().is_ok_and(|kind| kind.is_dir())
                    && !is_clutter(&entry.file_name())
                    && !self.folders.contains_key(&name)
                    && self
                        .patterns
                        .iter()
                        .any(|it| it.literal().is_none() && it.may_match_inside(path.as_bstr()))
                {
                    let time = time_of(&entry.path());
                    if self.folders.len() < WATCHED_FOLDERS {
                        self.folders.insert(name.clone(), time);
                    }
                    if since == 0 || time > since {
                        pending.push_back((name, since > 0));
                    }
                }
            }
        }
        let mut budget = WATCHED_FILES;
        self.paths.iter_mut().for_each(|(path, time)| *time = latest_in(&at(path), &mut budget));
    }
}

/// Starts watching, unless that has been done.
pub fn begin(tree: &WorkTree) -> anyhow::Result<()> {
    if file_of(tree).exists() { Ok(()) } else { skip(tree) }
}

/// Takes no notice of what has changed so far.
pub fn skip(tree: &WorkTree) -> anyhow::Result<()> {
    changes(tree, |_| true).map(drop)
}

/// The guarded paths that have changed since the last look, and the time of that. Those that are not
/// wanted are left for the next look.
fn changes(
    tree: &WorkTree,
    is_wanted: impl Fn(&Resource) -> bool,
) -> anyhow::Result<(Vec<Resource>, Time)> {
    let (patterns, before) = (
        Guarded::of(tree).patterns,
        Watch::read(&file_of(tree)).ok().filter(|_| file_of(tree).exists()),
    );
    let mut watch = match &before {
        Some(before) if before.patterns == patterns => before.clone(),
        _ => Watch::from_git(tree, patterns)?,
    };
    watch.advance(&tree.top);
    if before.as_ref() == Some(&watch) {
        return Ok((Vec::new(), 0));
    }
    let before = before.unwrap_or_default();
    let changed =
        watch.paths.iter().filter(|(path, time)| before.paths.get(*path).unwrap_or(&0) != *time);
    let changed =
        Vec::from_iter(changed.map(|(path, _)| Resource::from_ref(unspelt(path).as_bytes())));
    if !changed.iter().all(is_wanted) {
        return Ok((Vec::new(), 0));
    }
    Watch::update(&file_of(tree), |kept| *kept = watch)?;
    Ok((changed, before.newest()))
}

/// The guarded paths, and the files in them, that have been written since the last look. What a checkout, a pull or
/// a rebase has brought is no writing.
pub fn written(
    tree: &WorkTree,
    is_wanted: impl Fn(&Resource) -> bool,
) -> anyhow::Result<(Vec<Resource>, Vec<Resource>)> {
    let (mut paths, since) = changes(tree, is_wanted)?;
    let is_midway = ["MERGE_HEAD", "rebase-merge", "rebase-apply"]
        .iter()
        .any(|name| tree.git_dir.join(name).exists());
    if paths.is_empty() || is_midway {
        return Ok(Default::default());
    }
    let pathspecs = Vec::from_iter(paths.iter().map(|path| format!(":(literal){path}")));
    let mut files: BTreeSet<BString> = tree.status(&pathspecs)?.into_keys().collect();
    if since > 0 {
        files.extend(journal::files_committed_since(tree, since / 1_000_000_000, &paths)?);
    }
    files.retain(|file| !(1..=since).contains(&time_of(&tree.top.join(OsStr::from_bytes(file)))));
    let files = Vec::from_iter(files.iter().map(|file| Resource::from_ref(file)));
    paths.retain(|path| files.iter().any(|file| path.covers(file)));
    Ok((paths, files))
}
