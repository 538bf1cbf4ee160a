//! What the remote has right now.

use std::collections::BTreeMap;

use fence_common::Refusal;
use fence_common::text::first_line;

use super::work_tree::{WorkTree, short_name};

pub struct Remote<'a> {
    pub tree: &'a WorkTree,
    pub name: String,
    /// Where pushes go, which is what must be read.
    address: String,
}

#[derive(Debug, Default)]
pub struct Heads {
    /// By full ref name.
    pub tips: BTreeMap<String, String>,
    pub trunk: Option<String>,
}

impl<'a> Remote<'a> {
    pub fn new(tree: &'a WorkTree, name: String, push_url: Option<String>) -> Self {
        Self { tree, address: push_url.unwrap_or_else(|| name.clone()), name }
    }

    fn unreachable(&self, error: &anyhow::Error) -> Refusal {
        Refusal::unavailable(format!("cannot read the remote {}: {}", self.name, first_line(error)))
    }

    pub fn heads(&self) -> Result<Heads, Refusal> {
        let listed = self.tree.output(&[
            "ls-remote",
            "--symref",
            "--",
            &self.address,
            "HEAD",
            "refs/heads/*",
        ]);
        let listed = listed.map_err(|error| self.unreachable(&error))?;
        let mut heads = Heads::default();
        for (value, name) in listed.lines().filter_map(|line| line.split_once('\t')) {
            match value.strip_prefix("ref: ") {
                Some(target) if name == "HEAD" => heads.trunk = Some(target.to_owned()),
                None if name.starts_with("refs/heads/") => {
                    drop(heads.tips.insert(name.to_owned(), value.to_owned()))
                }
                _ => {}
            }
        }
        Ok(heads)
    }

    /// As the clone remembers it, or else as the remote says.
    pub fn default_branch(&self) -> Result<Option<String>, Refusal> {
        let remembered = self.tree.lookup(&["symbolic-ref", "--quiet", &self.tracking("HEAD")]);
        match remembered.as_deref().and_then(|name| name.strip_prefix(&self.tracking(""))) {
            Some(name) => Ok(Some(format!("refs/heads/{name}"))),
            None => Ok(self.heads()?.trunk),
        }
    }

    /// Every branch, even in a single-branch clone: another's work may be on any of them.
    pub fn fetch(&self) -> Result<(), Refusal> {
        self.fetch_with(&[])
    }

    /// As [`fetch`](Self::fetch), and a shallow clone also gets the history that it lacks.
    pub fn fetch_whole_history(&self) -> Result<(), Refusal> {
        let is_shallow = self.tree.lookup(&["rev-parse", "--is-shallow-repository"]);
        self.fetch_with(if is_shallow.as_deref() == Some("true") { &["--unshallow"] } else { &[] })
    }

    fn fetch_with(&self, more_flags: &[&str]) -> Result<(), Refusal> {
        let refspec = format!("+refs/heads/*:refs/remotes/{}/*", self.name);
        let flags = [
            "--quiet",
            "--prune",
            "--no-tags",
            "--no-write-fetch-head",
            "--no-auto-gc",
            "--no-recurse-submodules",
        ];
        let fetch = || {
            self.tree.output(
                &[&["fetch"][..], &flags, more_flags, &["--", &self.address, &refspec]].concat(),
            )
        };
        // Once more, since another holder's fetch in this work tree may have had a ref locked.
        fetch().or_else(|_| fetch()).map(drop).map_err(|error| self.unreachable(&error))
    }

    pub fn tracking(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{}", self.name, short_name(branch))
    }
}
