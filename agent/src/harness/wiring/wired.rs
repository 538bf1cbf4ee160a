//! What `git fence up` has done in its user's home folder, and for which clones.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::Context;
use fence_common::limits::GRANT_LOCK_WAIT;
use fence_common::{Refusal, disk};
use serde::{Deserialize, Serialize};

use super::changes::{Changes, text_of};
use crate::git::WorkTree;
use crate::harness::adapters::interface::{Harness, UserEdit};
use crate::harness::adapters::{ALL, named};
use crate::ops::carry::agent;
use crate::session::config::Config;
use crate::session::enrolment::{Enrolment, Rewrite};
use crate::session::home::{Home, on_the_path};
use crate::session::stored::{Stored, create_private};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Wired {
    /// Their git folders.
    pub clones: BTreeSet<PathBuf>,
    pub files: Vec<WiredFile>,
    /// Those that `up` had to make.
    pub folders: BTreeSet<PathBuf>,
}

impl Stored for Wired {
    const VERSION: u64 = 1;
}

/// One of a harness's settings files. Its earlier text is kept, so that `down` gives back every byte.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct WiredFile {
    pub harness: String,
    pub path: PathBuf,
    pub text: Rewrite,
}

/// The harnesses that this user has.
pub fn installed() -> Vec<&'static dyn Harness> {
    let is_installed = |harness: &&dyn Harness| {
        harness.user_wiring().is_some_and(|wiring| {
            on_the_path(wiring.program).is_some()
                || wiring.folder.is_ok_and(|folder| folder.is_dir())
        })
    };
    ALL.iter().copied().filter(is_installed).collect()
}

fn edited(
    path: &Path,
    edit: UserEdit,
    text: &str,
    home: &Home,
    undo: bool,
) -> Result<String, Refusal> {
    edit(text, home, undo)
        .map_err(|error| Refusal::invalid(path.to_string_lossy(), format!("{error:#}")))
}

impl WiredFile {
    /// The file's text with our part taken out. What its user has changed since `up` stays.
    pub fn without_ours(&self, home: &Home) -> anyhow::Result<Option<String>> {
        let now = text_of(&self.path)?;
        let files = named(&self.harness).and_then(Harness::user_wiring).map(|wiring| wiring.files);
        let edit = files.into_iter().flatten().find(|(name, _)| self.path.ends_with(name));
        match (&now, edit) {
            _ if now == self.text.after => Ok(self.text.before.clone()),
            (Some(now), Some((_, edit))) => {
                let rest = edited(&self.path, edit, now, home, true)?;
                Ok(if rest.is_empty() {
                    self.text.before.as_ref().map(|_| blank_like(&self.path))
                } else {
                    Some(rest)
                })
            }
            _ => Ok(now),
        }
    }
}

/// A file that was there before stays, even with nothing in it.
fn blank_like(path: &Path) -> String {
    if path.extension().is_some_and(|ending| ending == "json") {
        "{}\n".into()
    } else {
        String::new()
    }
}

impl Wired {
    pub fn path(home: &Home) -> PathBuf {
        home.path("wired.json")
    }

    pub fn of(home: &Home) -> anyhow::Result<Self> {
        Self::read(&Self::path(home))
    }

    /// Keeps another `up` or `down` waiting, until the file is dropped.
    pub fn lock(home: &Home) -> anyhow::Result<File> {
        let folder = home.path("bin");
        create_private(&folder)?;
        let lock = File::open(&folder)?;
        disk::lock(&lock, GRANT_LOCK_WAIT)
            .with_context(|| format!("cannot lock {}", folder.display()))?;
        Ok(lock)
    }

    pub fn has(&self, harness: &dyn Harness) -> bool {
        self.files.iter().any(|file| file.harness == harness.name())
    }

    /// Works out the harness's files, and gives those that need writing. It writes nothing.
    pub fn plan(
        &mut self,
        harness: &dyn Harness,
        home: &Home,
    ) -> anyhow::Result<Vec<(PathBuf, String)>> {
        let Some(wiring) = harness.user_wiring() else { return Ok(Vec::new()) };
        let (folder, mut writes) = (wiring.folder?, Vec::<(PathBuf, String)>::new());
        for (name, edit) in wiring.files {
            let (path, harness) = (folder.join(name), harness.name().to_owned());
            let now = text_of(&path)?;
            let after = edited(&path, edit, now.as_deref().unwrap_or_default(), home, false)?;
            let earlier = self
                .files
                .iter()
                .position(|file| file.path == path)
                .map(|at| self.files.remove(at));
            // With no record, our part may still be in the file, and must not count as its user's.
            let has_ours = now.as_ref() == Some(&after);
            let unknown = WiredFile {
                harness: harness.clone(),
                path: path.clone(),
                text: Rewrite::default(),
            };
            let before = match earlier.or(has_ours.then_some(unknown)) {
                Some(earlier) => earlier.without_ours(home)?,
                None => now,
            };
            writes.extend((!has_ours).then(|| (path.clone(), after.clone())));
            self.files.push(WiredFile {
                harness,
                path,
                text: Rewrite { before, after: Some(after) },
            });
        }
        self.files.sort_by(|one, other| one.path.cmp(&other.path));
        Ok(writes)
    }

    /// Forgets the clones that have been removed, moved or taken down.
    pub fn forget_the_gone(&mut self) {
        let is_enrolled = |git_dir: &PathBuf| {
            Enrolment::exists(&WorkTree { top: git_dir.clone(), git_dir: git_dir.clone() })
        };
        self.clones.retain(is_enrolled);
    }

    /// Saves it, and the file by which an agent's git finds its clones.
    pub fn save(&mut self, home: &Home, changes: &mut Changes) -> anyhow::Result<()> {
        changes.write(
            &home.git_settings(),
            &agent::leading_to(&Vec::from_iter(self.clones.iter().cloned())),
        )?;
        self.folders.extend(
            changes
                .folders
                .iter()
                .filter(|folder| !self.clones.iter().any(|it| folder.starts_with(it)))
                .cloned(),
        );
        if Self::of(home)? != *self {
            changes.expect(&Self::path(home))?;
            Self::update(&Self::path(home), |kept| *kept = self.clone())?;
        }
        Ok(())
    }

    /// Gives agents their git settings in the clone of `tree`, which is enrolled.
    pub fn lead_git(
        &mut self,
        tree: &WorkTree,
        home: &Home,
        changes: &mut Changes,
    ) -> anyhow::Result<()> {
        for (path, text) in agent::files(tree, &Config::read(tree, None)?, home)? {
            changes.write(&path, &text)?;
        }
        self.forget_the_gone();
        self.clones.insert(tree.common_dir());
        self.save(home, changes)
    }
}

/// A clone may have moved, or have other remotes, since `up` ran.
pub fn refresh(tree: &WorkTree) -> anyhow::Result<()> {
    let Some(Enrolment { home, .. }) =
        Enrolment::of(tree)?.filter(|it| Wired::path(&it.home).exists())
    else {
        return Ok(());
    };
    let _lock = Wired::lock(&home)?;
    Wired::of(&home)?.lead_git(tree, &home, &mut Changes::default())
}
