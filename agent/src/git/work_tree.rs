//! The work tree, and the one place that starts `git`.

use std::path::{Component, Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, bail};
use fence_common::Resource;
use fence_rules::ObjectId;

use super::settings;

#[derive(Clone, Debug)]
pub struct WorkTree {
    pub top: PathBuf,
    /// A linked work tree has its own.
    pub git_dir: PathBuf,
}

impl WorkTree {
    /// Found without starting git, which would take longer than all the rest of a harness event.
    pub fn around(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        folder.ancestors().find_map(|top| {
            let dot_git = top.join(".git");
            let git_dir = match std::fs::read_to_string(&dot_git) {
                Ok(link) => top.join(link.strip_prefix("gitdir:")?.trim()),
                Err(_) => dot_git,
            };
            git_dir.join("HEAD").exists().then(|| Self { top: top.to_owned(), git_dir })
        })
    }

    /// The git folder that all of the repository's work trees share.
    pub fn common_dir(&self) -> PathBuf {
        match std::fs::read_to_string(self.git_dir.join("commondir")) {
            Ok(link) => resolved(&self.git_dir.join(link.trim())),
            Err(_) => self.git_dir.clone(),
        }
    }

    /// All of the repository's work trees, found without starting git.
    pub fn siblings(&self) -> Vec<Self> {
        let common = self.common_dir();
        let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let mut trees: Vec<Self> = linked
            .filter_map(|entry| {
                let dot_git = std::fs::read_to_string(entry.path().join("gitdir")).ok()?;
                let top = entry.path().join(dot_git.trim()).parent()?.canonicalize().ok()?;
                Some(Self { top, git_dir: entry.path() })
            })
            .collect();
        if let (true, Some(top)) = (common.ends_with(".git"), common.parent()) {
            trees.push(Self { top: top.to_owned(), git_dir: common.clone() });
        }
        trees
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top).env("LC_ALL", "C").env("GIT_LITERAL_PATHSPECS", "1");
        git.stdin(Stdio::null()).args(arguments);
        settings::leave_out_the_detour(&mut git);
        git
    }

    pub fn output(&self, arguments: &[&str]) -> anyhow::Result<String> {
        checked(start(&mut self.command(arguments))?)
    }

    /// `None` if git fails, which for these commands is how it says no.
    pub fn lookup(&self, arguments: &[&str]) -> Option<String> {
        self.output(arguments).ok()
    }

    /// For a list of revisions that may be too long for a command line.
    pub fn output_for(&self, arguments: &[&str], input: &str) -> anyhow::Result<String> {
        let mut file = tempfile::tempfile_in(&self.git_dir)?;
        std::io::Write::write_all(&mut file, input.as_bytes())?;
        std::io::Seek::rewind(&mut file)?;
        checked(start(self.command(arguments).stdin(file))?)
    }

    /// The full name of the branch that is checked out.
    pub fn current_branch(&self) -> Option<String> {
        let head = std::fs::read_to_string(self.git_dir.join("HEAD")).ok()?;
        match head.strip_prefix("ref:")?.trim() {
            "refs/heads/.invalid" => self.lookup(&["symbolic-ref", "--quiet", "HEAD"]),
            branch => Some(branch.to_owned()),
        }
    }

    /// The commit that a branch, a tag or any other revision stands for.
    pub fn commit_id(&self, revision: &str) -> Option<ObjectId> {
        let commit = format!("{revision}^{{commit}}");
        self.lookup(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])?
            .parse()
            .ok()
    }

    /// Whether there is a ref of this full name.
    pub fn has_ref(&self, name: &str) -> bool {
        self.lookup(&["show-ref", "--verify", "--quiet", name]).is_some()
    }

    pub fn contains(&self, tip: &str, commit: &str) -> bool {
        tip == commit || self.lookup(&["merge-base", "--is-ancestor", commit, tip]).is_some()
    }

    /// A path inside the work tree, as a resource. Links are followed.
    pub fn resource_of(&self, path: &Path) -> Option<Resource> {
        resolved(path).strip_prefix(&self.top).ok()?.to_str()?.parse().ok()
    }
}

/// An absolute path with no links and no `..`, for a file that need not exist yet.
pub fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let existing = path
        .ancestors()
        .find_map(|start| Some((start.canonicalize().ok()?, path.strip_prefix(start).ok()?)));
    let Some((mut real, rest)) = existing else { return path };
    for component in rest.components() {
        match component {
            Component::ParentDir => drop(real.pop()),
            other => real.push(other),
        }
        // A `..` can lead back to what exists.
        if real.is_symlink() {
            real = real.canonicalize().unwrap_or(real);
        }
    }
    real
}

pub fn start(command: &mut Command) -> anyhow::Result<Output> {
    command.output().context("cannot run git")
}

fn checked(output: Output) -> anyhow::Result<String> {
    if !output.status.success() {
        bail!("{}", String::from_utf8_lossy(&output.stderr).trim());
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}

pub fn short_name(branch: &str) -> &str {
    branch.strip_prefix("refs/heads/").unwrap_or(branch)
}

pub fn short_id(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}
