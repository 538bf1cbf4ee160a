//! The paths in the rules file, for a harness event, which has no time to start git. They are kept
//! in a file, and read anew only after a fetch or an edit that could have changed them.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use fence_common::Resource;
use fence_rules::bstr::ByteSlice;
use fence_rules::file::NAME;
use fence_rules::patterns::PathPattern;
use serde::{Deserialize, Serialize};

use crate::git::WorkTree;
use crate::git::snapshot::{Snapshot, rules_in_work_tree};
use crate::session::config::Config;
use crate::session::enrolment::Enrolment;
use crate::session::holding::state_folder;
use crate::session::stored::Stored;
use fence_common::git_process::unspelt;

#[derive(Default, Serialize, Deserialize)]
pub struct Guarded {
    pub patterns: Vec<PathPattern>,
    /// The files that decide which rules hold, each with what it was like when they were read.
    sources: Vec<(PathBuf, Stamp)>,
}

impl Stored for Guarded {
    const VERSION: u64 = 1;
}

/// A file's inode and time of change, if it exists.
type Stamp = Option<(u64, i64, i64)>;

fn stamp(path: &Path) -> Stamp {
    path.metadata().ok().map(|file| (file.ino(), file.ctime(), file.ctime_nsec()))
}

impl Guarded {
    /// Nothing is guarded while the rules file is broken, so that an agent can mend it.
    pub fn of(tree: &WorkTree) -> Self {
        let path = state_folder(tree).join("guarded.json");
        let kept = Self::read(&path).unwrap_or_default();
        // A work tree that was copied or moved has another's file.
        let is_fresh =
            kept.sources.first().is_some_and(|(file, _)| file.parent() == Some(&tree.top))
                && kept.sources.iter().all(|(file, then)| stamp(file) == *then);
        if is_fresh {
            return kept;
        }
        let fresh = Self::from_git(tree);
        let _ = Self::update(&path, |kept| {
            (kept.patterns, kept.sources) = (fresh.patterns.clone(), fresh.sources.clone())
        });
        fresh
    }

    fn from_git(tree: &WorkTree) -> Self {
        let config = Config::read(tree, None).ok();
        let remote = config.as_ref().and_then(Config::open_remote);
        let mut files: Vec<String> =
            ["config", "packed-refs", "reftable/tables.list"].map(str::to_owned).into();
        files.push(Enrolment::path(tree).to_string_lossy().into_owned());
        if let Some(remote) = &remote {
            let (ours, users) = remote.remembered().unwrap_or_default();
            let default_branch = ours.default_branch.or(users.default_branch);
            for name in ["main", "master", "HEAD"]
                .into_iter()
                .chain(default_branch.as_ref().map(Resource::as_str))
            {
                files.extend([remote.tracking(name), remote.ours(name)]);
            }
            files.push(remote.default_link());
            files.extend(
                remote
                    .laptop
                    .iter()
                    .map(|laptop| laptop.checkout.join(NAME).to_string_lossy().into_owned()),
            );
        }
        let common = tree.common_dir();
        let files =
            [tree.top.join(NAME)].into_iter().chain(files.iter().map(|name| common.join(name)));
        // The stamps come first, so that a change meanwhile is noticed next time.
        let sources = files.map(|file| (file.clone(), stamp(&file))).collect();
        let rules = match &remote {
            Some(remote) => Snapshot::last_known(remote, &[]).ok().map(|snapshot| snapshot.rules),
            None => rules_in_work_tree(tree).unwrap_or_default(),
        };
        let mut patterns: Vec<PathPattern> = Vec::new();
        for pattern in rules.unwrap_or_default().turn_paths() {
            patterns.extend((!patterns.contains(pattern)).then(|| pattern.clone()));
        }
        Self { patterns, sources }
    }

    /// The guarded paths that `path` is, or lies in.
    pub fn around(&self, path: &Resource) -> Vec<Resource> {
        let path = path.to_ref();
        let matches =
            self.patterns.iter().filter_map(|pattern| pattern.match_around(path.as_bstr()));
        matches.map(|found| Resource::from_ref(found)).collect()
    }

    /// The guarded paths that lie in `folder`. Only a pattern with a wildcard starts git.
    pub fn inside(&self, tree: &WorkTree, folder: &Resource) -> anyhow::Result<Vec<Resource>> {
        let literal = self.patterns.iter().filter_map(PathPattern::literal);
        let mut paths: Vec<Resource> = literal.map(|path| Resource::from_ref(&path)).collect();
        let name = folder.to_ref();
        let may_match = |pattern: &PathPattern| {
            pattern.literal().is_none() && pattern.may_match_inside(name.as_bstr())
        };
        if self.patterns.iter().any(may_match) && tree.top.join(unspelt(folder.as_str())).is_dir() {
            for file in
                tree.output(&["ls-files", "-z", "--", folder.as_str()])?.split_terminator('\0')
            {
                paths.extend(self.around(&Resource::from_ref(file.as_bytes())));
            }
        }
        paths.retain(|path| folder.covers(path));
        Ok(paths)
    }
}
