//! What the remote has right now.

use std::collections::BTreeMap;

use fence_common::limits::REFLOG_ENTRIES;
use fence_common::text::first_line;
use fence_common::{Code, Refusal};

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

    /// Every branch and tag, by its full name.
    pub fn tips_and_tags(&self) -> Result<BTreeMap<String, String>, Refusal> {
        let list = ["ls-remote", "--refs", "--heads", "--tags", "--", &self.address];
        let listed = self.tree.output(&list).map_err(|error| self.unreachable(&error))?;
        let refs = listed.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.map(|(id, name)| (name.to_owned(), id.to_owned())).collect())
    }

    /// Where `branch` is, if nothing but pushes from this clone has moved it on from `start`, and the
    /// last one sent a commit that this work tree has had checked out.
    pub fn pushed_from_here(&self, branch: &str, start: Option<&str>) -> Option<String> {
        let (from, to) = self.last_pushes(branch, start)?;
        (from.as_deref() == start).then_some(to)
    }

    /// From where and to where this clone's latest pushes have moved `branch`. It looks back as far
    /// as `start` or a fetch. The last push must have sent a commit that this work tree has had
    /// checked out.
    pub fn last_pushes(
        &self,
        branch: &str,
        start: Option<&str>,
    ) -> Option<(Option<String>, String)> {
        let most = format!("--max-count={REFLOG_ENTRIES}");
        let log = |name: &str, format: &str| {
            let walk = ["log", "--walk-reflogs", "--no-show-signature", &most, format, name, "--"];
            self.tree.lookup(&walk)
        };
        let moves = log(&self.tracking(branch), "--format=%H %gs")?;
        let moves: Vec<(&str, &str)> =
            moves.lines().filter_map(|line| line.split_once(' ')).collect();
        let is_a_push = |(id, why): &&(&str, &str)| *why == "update by push" && Some(*id) != start;
        let pushes = moves.iter().take_while(is_a_push).count();
        let (to, _) = moves[..pushes].first()?;
        let from = match moves.get(pushes) {
            Some((id, _)) => Some((*id).to_owned()),
            // The log does not reach back to where the branch was.
            None if start.is_some() => return None,
            None => None,
        };
        log("HEAD", "--format=%H")?.contains(to).then(|| (from, (*to).to_owned()))
    }

    /// As the clone remembers it, or else as the remote says.
    pub fn default_branch(&self) -> Result<Option<String>, Refusal> {
        match self.remembered_default_branch() {
            Some(name) => Ok(Some(name)),
            None => Ok(self.heads()?.trunk),
        }
    }

    pub fn remembered_default_branch(&self) -> Option<String> {
        let target = self.tree.lookup(&["symbolic-ref", "--quiet", &self.tracking("HEAD")])?;
        Some(format!("refs/heads/{}", target.strip_prefix(&self.tracking(""))?))
    }

    /// Every branch, even in a single-branch clone: another's work may be on any of them.
    pub fn fetch(&self) -> Result<(), Refusal> {
        self.fetch_with(&[])
    }

    /// As [`fetch`](Self::fetch), and a shallow clone also gets the history that it lacks.
    pub fn fetch_whole_history(&self) -> Result<(), Refusal> {
        self.fetch_with(if self.is_shallow() { &["--unshallow"] } else { &[] })
    }

    /// A shallow clone that does not reach back to where HEAD left `branch` gets its whole history.
    pub fn deepen_to_meet(&self, branch: &str) -> Result<(), Refusal> {
        let merge_base = ["merge-base", "HEAD", &self.tracking(branch)];
        if self.is_shallow() && self.tree.lookup(&merge_base).is_none() {
            self.fetch_whole_history()?;
        }
        Ok(())
    }

    fn is_shallow(&self) -> bool {
        self.tree.lookup(&["rev-parse", "--is-shallow-repository"]).as_deref() == Some("true")
    }

    /// The rules cannot know what a clone calls its remote, so their advice says `origin`.
    pub fn name_in_advice(&self, refusal: &mut Refusal) {
        let is_plain =
            self.name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        if let (Code::Behind, Some(remedy), true) = (refusal.code, &mut refusal.remedy, is_plain) {
            *remedy = remedy
                .replace("fetch origin", &format!("fetch {}", self.name))
                .replace("origin/", &format!("{}/", self.name));
        }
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
