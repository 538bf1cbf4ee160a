//! One `[[migrations]]` table of the rules file.

use std::collections::BTreeSet;
use std::fmt;

use fence_common::git_process::spelt;
use gix::ObjectId;
use gix::bstr::{BStr, ByteSlice};
use serde::de::value::SeqAccessDeserializer;
use serde::{Deserialize, Deserializer, Serialize};

use super::sequence::{Migration, Trouble};
use super::source::{Place, Source};
use super::tools::Tool;
use crate::paths;
use crate::patterns::PathPattern;
use crate::repo::Repository;

/// Some folders of migrations, and the tool that runs them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub struct Rule {
    /// The tool.
    pub tool: &'static Tool,
    /// The folders.
    pub path: Paths,
    /// Folders that `path` matches, and that are left out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub except: Vec<PathPattern>,
    /// In place of the tool's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order: Option<Order>,
    /// In place of the tool's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen_for: Option<FrozenFor>,
}

/// Which folders a rule is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Paths {
    /// Each match is a sequence of its own.
    Each(PathPattern),
    /// All matches are one sequence.
    Together(Vec<PathPattern>),
}

/// Whether a new version must be above those that have landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Order {
    /// It need not be.
    Any,
    /// It must be.
    Rising,
}

/// Who may not edit, rename or remove a migration that has landed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FrozenFor {
    /// Anyone may, and nobody is warned.
    Nobody,
    /// A person may, and is warned.
    Agents,
    /// Only a person who overrules Sound may.
    Everyone,
}

impl Rule {
    /// With the tool's defaults.
    pub fn new(tool: &'static Tool, path: Paths) -> Self {
        Self { tool, path, except: Vec::new(), order: None, frozen_for: None }
    }

    /// The patterns of `path`.
    pub fn patterns(&self) -> &[PathPattern] {
        match &self.path {
            Paths::Each(pattern) => std::slice::from_ref(pattern),
            Paths::Together(patterns) => patterns,
        }
    }

    /// `frozen-for`, or its default.
    pub fn frozen_for(&self) -> FrozenFor {
        let default = if self.tool.is_run { FrozenFor::Agents } else { FrozenFor::Nobody };
        self.frozen_for.unwrap_or(default)
    }

    /// Whether `path` is one of its folders, or lies in one.
    pub fn covers(&self, path: &BStr) -> bool {
        let has_it = |pattern: &PathPattern| pattern.match_around(path).is_some();
        self.patterns().iter().any(has_it) && !self.except.iter().any(has_it)
    }

    /// Its folders that `resource` is, lies in or holds, as far as `commits` have them.
    pub fn folders_near(
        &self,
        repository: &Repository,
        commits: &[ObjectId],
        resource: &BStr,
    ) -> anyhow::Result<BTreeSet<String>> {
        let around = self.patterns().iter().filter_map(|pattern| pattern.match_around(resource));
        let mut folders: BTreeSet<String> =
            around.filter(|it| self.covers(it)).map(|it| spelt(it)).collect();
        for commit in commits {
            if self
                .patterns()
                .iter()
                .any(|it| it.match_around(resource).is_none() && it.may_match_inside(resource))
                && repository.entry(Some(*commit), resource)?.is_some_and(|entry| entry.is_folder())
            {
                let start = format!("{}/", spelt(resource));
                folders.extend(
                    self.folders(repository, None, *commit)?
                        .into_iter()
                        .filter(|it| it.starts_with(&start)),
                );
            }
        }
        Ok(folders)
    }

    /// The paths of the migrations that its tool finds in each of its folders.
    pub(crate) fn census(
        &self,
        repository: &Repository,
        commit: ObjectId,
    ) -> anyhow::Result<Vec<(String, Vec<String>)>> {
        let (source, mut counts) = (Source::new(repository), Vec::<(String, Vec<String>)>::new());
        let places =
            Vec::from_iter(self.folders(repository, None, commit)?.iter().map(|it| Place::at(it)));
        let is_one_sequence = self.tool.joins_folders || matches!(self.path, Paths::Together(_));
        for places in places.chunks(if is_one_sequence { usize::MAX } else { 1 }) {
            let all = &source.work(self, places, commit)?.migrations;
            for Place { path, .. } in places {
                let start = format!("{path}/");
                let later = all[all.partition_point(|it| it.path < start)..].iter();
                let inside = later.take_while(|it| it.path.starts_with(&start));
                let is_skipped = |it: &Migration| {
                    matches!(it.trouble, Some(Trouble::Odd(_))) && it.version.is_none()
                };
                counts.push((
                    path.clone(),
                    inside.filter(|it| !is_skipped(it)).map(|it| it.path.clone()).collect(),
                ));
            }
        }
        Ok(counts)
    }

    /// What is wrong with it that its types cannot tell.
    pub(crate) fn mistake(&self) -> Option<String> {
        if self.patterns().is_empty() {
            return Some("`path` names no folder".into());
        }
        (self.order.is_some() && self.tool.spelling_of_a_parent.is_some()).then(|| {
            format!("`order` means nothing to {}, whose migrations name their parents", self.tool)
        })
    }

    /// Its folders in which two commits differ. With no older commit, that is all of the newer one's.
    pub(super) fn folders(
        &self,
        repository: &Repository,
        before: Option<ObjectId>,
        after: ObjectId,
    ) -> anyhow::Result<BTreeSet<String>> {
        let differing = match before {
            None => paths::matching(repository, self.patterns(), Some(after))?,
            before => paths::differing(repository, self.patterns(), before, Some(after))?,
        };
        let kept = differing.iter().filter(|folder| self.covers(folder.as_bstr()));
        Ok(kept.map(|folder| spelt(folder)).collect())
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = |patterns: &[PathPattern]| {
            Vec::from_iter(patterns.iter().map(ToString::to_string)).join(" and ")
        };
        write!(f, "{} in {}", self.tool, all(self.patterns()))?;
        if !self.except.is_empty() {
            write!(f, " except {}", all(&self.except))?;
        }
        let order = self.order.map(|order| format!(" (order {order:?})"));
        let frozen = self.frozen_for.map(|whom| format!(" (frozen for {whom:?})"));
        order.iter().chain(&frozen).try_for_each(|setting| f.write_str(&setting.to_lowercase()))
    }
}

impl<'de> Deserialize<'de> for Paths {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(OneOrMany)
    }
}

/// An untagged enum would hide what is wrong with a path.
struct OneOrMany;

impl<'de> serde::de::Visitor<'de> for OneOrMany {
    type Value = Paths;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a path, or a list of paths")
    }

    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<Paths, E> {
        text.parse().map(Paths::Each).map_err(E::custom)
    }

    fn visit_seq<A: serde::de::SeqAccess<'de>>(self, list: A) -> Result<Paths, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Paths::Together)
    }
}
