//! The work tree, and the questions that git answers about it. A failure of git is always an error.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Context;
use fence_common::Resource;
use fence_common::git_version::GitVersion;
use fence_common::limits::GIT_SILENCE;
use fence_rules::ObjectId;
use fence_rules::bstr::BString;
use fence_rules::patterns::PathPattern;

use super::settings;
use fence_common::git_process::{checked, despite_locks, spelt, start, unspelt};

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

    pub fn is_shallow(&self) -> bool {
        self.common_dir().join("shallow").exists()
    }

    /// Whether it was cloned with a filter, so that git fetches some objects only when it needs them.
    pub fn is_partial(&self) -> bool {
        let mut packs = std::fs::read_dir(self.common_dir().join("objects/pack"))
            .into_iter()
            .flatten()
            .flatten();
        packs.any(|file| file.path().extension().is_some_and(|ending| ending == "promisor"))
    }

    /// All of the repository's work trees, found without starting git.
    pub fn siblings(&self) -> Vec<Self> {
        self.siblings_where(|_| true)
    }

    /// Those whose git folders are wanted. The others cost next to nothing.
    pub fn siblings_where(&self, is_wanted: impl Fn(&Path) -> bool) -> Vec<Self> {
        let common = self.common_dir();
        let linked = std::fs::read_dir(common.join("worktrees")).into_iter().flatten().flatten();
        let mut trees: Vec<Self> = linked
            .map(|entry| entry.path())
            .filter(|git_dir| is_wanted(git_dir))
            .filter_map(|git_dir| {
                let dot_git = std::fs::read_to_string(git_dir.join("gitdir")).ok()?;
                let top = git_dir.join(dot_git.trim()).parent()?.canonicalize().ok()?;
                Some(Self { top, git_dir })
            })
            .collect();
        trees.extend(self.main_checkout().filter(|main| is_wanted(&main.git_dir)));
        trees
    }

    /// `None` for a work tree of a bare repository.
    pub fn main_checkout(&self) -> Option<Self> {
        let common = self.common_dir();
        if common == self.git_dir {
            return Some(self.clone());
        }
        let top = common.parent().filter(|_| common.ends_with(".git"))?.to_owned();
        Some(Self { top, git_dir: common })
    }

    /// Its folder's own name.
    pub fn name(&self) -> String {
        spelt(self.top.file_name().unwrap_or_default().as_bytes())
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new("git");
        git.current_dir(&self.top).env("LC_ALL", "C").env("GIT_LITERAL_PATHSPECS", "1");
        git.stdin(Stdio::null()).args(arguments.iter().map(|word| unspelt(word)));
        settings::leave_out_the_detour(&mut git);
        // Git names its own work tree to the programs that it starts, and this may be another.
        let named = std::env::var_os("GIT_DIR").map(|folder| resolved(Path::new(&folder)));
        if named.is_some_and(|folder| folder != resolved(&self.git_dir)) {
            git.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        }
        git
    }

    pub fn git_version(&self) -> anyhow::Result<Option<GitVersion>> {
        Ok(GitVersion::in_output(self.output(&["version"])?.as_bytes()))
    }

    pub fn output(&self, arguments: &[&str]) -> anyhow::Result<String> {
        Ok(despite_locks(&mut self.command(arguments), GIT_SILENCE)?)
    }

    /// `None` if git says no, which it does by exit code 1 with no complaint.
    pub fn lookup(&self, arguments: &[&str]) -> anyhow::Result<Option<String>> {
        let output = start(&mut self.command(arguments), GIT_SILENCE)?;
        let says_no = output.status.code() == Some(1) && output.stderr.is_empty();
        Ok((!says_no).then(|| checked(output)).transpose()?)
    }

    /// For a list of revisions that may be too long for a command line.
    pub fn output_for(&self, arguments: &[&str], input: &str) -> anyhow::Result<String> {
        self.feed(&mut self.command(arguments), input)
    }

    fn feed(&self, command: &mut Command, input: &str) -> anyhow::Result<String> {
        let mut file = tempfile::tempfile_in(&self.git_dir)?;
        std::io::Write::write_all(&mut file, unspelt(input).as_bytes())?;
        std::io::Seek::rewind(&mut file)?;
        Ok(checked(start(command.stdin(file), GIT_SILENCE)?)?)
    }

    /// The full name of the branch that is checked out.
    pub fn current_branch(&self) -> anyhow::Result<Option<Resource>> {
        let head = spelt(&std::fs::read(self.git_dir.join("HEAD")).context("cannot read HEAD")?);
        let name = match head.strip_prefix("ref:").map(str::trim) {
            Some("refs/heads/.invalid") => self.lookup(&["symbolic-ref", "--quiet", "HEAD"])?,
            name => name.map(str::to_owned),
        };
        Ok(name.map(|name| Resource::from_ref(name.as_bytes())))
    }

    /// The object that a revision stands for.
    pub fn object_id(&self, revision: &str) -> anyhow::Result<Option<ObjectId>> {
        let found =
            self.lookup(&["rev-parse", "--verify", "--quiet", "--end-of-options", revision])?;
        found.as_deref().map(object_id).transpose()
    }

    /// The commit that a branch, a tag or any other revision stands for.
    pub fn commit_id(&self, revision: &str) -> anyhow::Result<Option<ObjectId>> {
        self.object_id(&format!("{revision}^{{commit}}"))
    }

    /// Whether there is a ref of this full name.
    pub fn has_ref(&self, name: &str) -> anyhow::Result<bool> {
        Ok(self.lookup(&["show-ref", "--verify", "--quiet", name])?.is_some())
    }

    /// The local branches, by their full names.
    pub fn local_branches(&self) -> anyhow::Result<BTreeMap<Resource, ObjectId>> {
        let listed =
            self.output(&["for-each-ref", "--format=%(objectname) %(refname)", "refs/heads"])?;
        let refs = listed.lines().filter_map(|line| line.split_once(' '));
        refs.map(|(id, name)| Ok((Resource::from_ref(name.as_bytes()), object_id(id)?))).collect()
    }

    /// The files that differ from HEAD, or that git does not know yet.
    pub fn uncommitted(&self) -> anyhow::Result<BTreeSet<BString>> {
        Ok(self.status(&[])?.into_keys().collect())
    }

    /// Those of them that are in what `patterns` match.
    pub fn uncommitted_in<'p>(
        &self,
        patterns: impl IntoIterator<Item = &'p PathPattern>,
    ) -> anyhow::Result<BTreeSet<BString>> {
        let pathspecs = pathspecs(patterns);
        if pathspecs.is_empty() {
            return Ok(BTreeSet::new());
        }
        Ok(self.status(&pathspecs)?.into_keys().collect())
    }

    /// Each uncommitted file that `pathspecs` match, and whether git tracks it. With none, all match.
    pub fn status(&self, pathspecs: &[String]) -> anyhow::Result<BTreeMap<BString, bool>> {
        let status =
            ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "-uall"];
        let listed = self.output_on(&status, pathspecs)?;
        let entry =
            |line: &str| Some((unspelt(line.get(3..)?).as_bytes().into(), !line.starts_with('?')));
        Ok(listed.split_terminator('\0').filter_map(entry).collect())
    }

    /// The files in what `patterns` match, but for those that git ignores.
    pub fn files_in(&self, patterns: &[PathPattern]) -> anyhow::Result<Vec<BString>> {
        let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
        let listed = self.output_on(&list, &pathspecs(patterns))?;
        Ok(listed.split_terminator('\0').map(|file| unspelt(file).as_bytes().into()).collect())
    }

    /// For `pathspecs` that may have magic.
    fn output_on(&self, arguments: &[&str], pathspecs: &[String]) -> anyhow::Result<String> {
        let mut git = self.command(arguments);
        git.env_remove("GIT_LITERAL_PATHSPECS")
            .arg("--")
            .args(pathspecs.iter().map(|it| unspelt(it)));
        Ok(despite_locks(&mut git, GIT_SILENCE)?)
    }

    /// Makes the index have `files` as the work tree has them, or lack them if that does.
    pub fn stage(
        &self,
        files: &BTreeSet<BString>,
        other_index: Option<&Path>,
    ) -> anyhow::Result<()> {
        let mut update =
            self.command(&["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
        update.envs(other_index.map(|index| ("GIT_INDEX_FILE", index)));
        let names: String = files.iter().map(|file| format!("{}\0", spelt(file))).collect();
        self.feed(&mut update, &names).map(drop)
    }

    /// The commit that `head` would be followed by, if just `files` were committed now. No ref moves, and
    /// the index stays as it is. It is dated by the files, so its id stays the same until they change.
    pub fn commit_of_files(
        &self,
        head: ObjectId,
        files: &BTreeSet<BString>,
    ) -> anyhow::Result<ObjectId> {
        let parents: Vec<String> = [head]
            .into_iter()
            .chain(self.commit_id("MERGE_HEAD")?)
            .map(|id| id.to_string())
            .collect();
        if files.is_empty() && parents.len() == 1 {
            return Ok(head);
        }
        let folder = tempfile::tempdir_in(&self.git_dir)?;
        let index = folder.path().join("index");
        // A file that has gone has left its time on the nearest folder.
        let time_of = |file: &BString| {
            let path = self.top.join(std::ffi::OsStr::from_bytes(file));
            path.ancestors().find_map(|there| Some(there.symlink_metadata().ok()?.ctime()))
        };
        let date = files.iter().filter_map(time_of).max().map(|time| format!("@{time} +0000"));
        let git = |arguments: &[&str]| {
            let mut git = self.command(arguments);
            for role in ["AUTHOR", "COMMITTER"] {
                git.env(format!("GIT_{role}_NAME"), "not committed yet")
                    .env(format!("GIT_{role}_EMAIL"), "git-fence")
                    .envs(date.iter().map(|date| (format!("GIT_{role}_DATE"), date)));
            }
            despite_locks(git.env("GIT_INDEX_FILE", &index), GIT_SILENCE)
        };
        git(&["read-tree", &parents[0]])?;
        self.stage(files, Some(&index))?;
        let tree = git(&["write-tree"])?;
        let mut commit =
            vec!["commit-tree", "--no-gpg-sign", "-m", "Work that is not committed yet", &tree];
        commit.extend(parents.iter().flat_map(|parent| ["-p", parent]));
        object_id(&git(&commit)?)
    }

    /// What a merge would commit. No ref moves. It fails on a conflict, and before git 2.38.
    pub fn trial_merge(&self, ours: ObjectId, theirs: ObjectId) -> anyhow::Result<ObjectId> {
        let [ours, theirs] = [ours, theirs].map(|id| id.to_string());
        let tree = self.output(&["merge-tree", "--write-tree", &ours, &theirs])?;
        let commit = [
            "commit-tree",
            "--no-gpg-sign",
            "-m",
            "A merge that is not made yet",
            "-p",
            &ours,
            "-p",
            &theirs,
            &tree,
        ];
        object_id(&self.output(&commit)?)
    }

    /// Whether `revisions` have a commit under `paths` that no remote is known to have.
    pub fn has_unpushed(&self, revisions: &[&str], paths: &[Resource]) -> anyhow::Result<bool> {
        let mut list = [&["rev-list", "-1", "--ignore-missing"], revisions].concat();
        list.extend(["--not", "--remotes", "--glob=refs/fence/*", "--"]);
        list.extend(paths.iter().map(Resource::as_str));
        Ok(!self.output(&list)?.is_empty())
    }

    /// A path inside the work tree, as a resource. Links are followed.
    pub fn resource_of(&self, path: &Path) -> Option<Resource> {
        let inside = resolved(path).strip_prefix(&self.top).ok()?.to_owned();
        Resource::from_ref(inside.as_os_str().as_bytes()).as_str().parse().ok()
    }
}

/// What `patterns` match, and all that is in it, as git spells that. Only `*` is a wildcard of ours.
fn pathspecs<'p>(patterns: impl IntoIterator<Item = &'p PathPattern>) -> Vec<String> {
    let both = |pattern: &PathPattern| {
        let glob = pattern.to_string().replace('[', "[[]").replace('?', "[?]");
        [format!(":(glob){glob}"), format!(":(glob){glob}/**")]
    };
    patterns.into_iter().flat_map(both).collect()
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

pub fn object_id(text: &str) -> anyhow::Result<ObjectId> {
    text.parse().ok().with_context(|| format!("{text:?} is no object id"))
}

pub fn short_name(branch: &str) -> &str {
    branch.strip_prefix("refs/heads/").unwrap_or(branch)
}

/// The full name of a branch, from that or from the short one.
pub fn branch_named(name: &str) -> Resource {
    Resource::from_ref(format!("refs/heads/{}", short_name(name)).as_bytes())
}

pub fn short_id(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}
