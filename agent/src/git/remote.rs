//! The remote's refs. They are fetched into `refs/fence/REMOTE/`, because the user's tracking refs are
//! the user's memory of what they have seen: `git push --force-with-lease` trusts them.
//!
//! A laptop's clone that has no remote stands in for one, under git's own name for it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use fence_common::advice::shell_word;
use fence_common::git_version::GitVersion;
use fence_common::text::first_line;
use fence_common::{Code, Refusal, Resource};
use fence_rules::ObjectId;
pub use fence_rules::repo::usual_trunks;

use super::work_tree::{WorkTree, object_id, short_name};
use fence_common::git_process::despite_locks;

/// Refs by their full names on the remote.
pub type Tips = BTreeMap<Resource, ObjectId>;

/// What git calls the clone itself, where a remote is expected.
pub const THE_CLONE: &str = ".";

/// What only a laptop's clone has.
#[derive(Clone)]
pub struct Laptop {
    /// Where the rules file counts until it has reached the default branch.
    pub checkout: PathBuf,
    /// What `up` wrote there. It counts if the file has gone, as by a stash.
    pub rules: Option<String>,
    /// The default branch, unless a remote names one.
    pub trunk: Option<Resource>,
}

#[derive(Clone)]
pub struct Remote<'a> {
    pub tree: &'a WorkTree,
    pub name: String,
    /// What `git push` is given: the name, or a URL.
    pub destination: String,
    /// Where that leads, which is what must be read.
    pub address: String,
    /// Settings for git, as `key=value`, with which it is read.
    pub settings: Vec<String>,
    /// How long it may say nothing.
    pub silence: Duration,
    /// Whether git may run a hook of the user's before a push, which may say nothing for longer.
    pub has_pre_push_hook: bool,
    /// Whether the user's own `git fetch` brings every branch.
    pub is_fully_tracked: bool,
    pub laptop: Option<Laptop>,
}

/// The remote's branches, as one folder of refs in the clone has them.
#[derive(Clone, Debug, Default)]
pub struct Heads {
    pub tips: Tips,
    pub default_branch: Option<Resource>,
}

impl Remote<'_> {
    pub fn is_the_clone(&self) -> bool {
        self.name == THE_CLONE
    }

    /// Our copy of the remote's branch of this name.
    pub fn ours(&self, branch: &str) -> String {
        if self.is_the_clone() {
            return format!("refs/heads/{}", short_name(branch));
        }
        format!("refs/fence/{}/heads/{}", self.name, short_name(branch))
    }

    /// The user's.
    pub fn tracking(&self, branch: &str) -> String {
        format!("refs/remotes/{}/{}", self.name, short_name(branch))
    }

    /// Such as `origin/main`.
    pub fn spelling(&self, branch: &str) -> String {
        let folder = if self.is_the_clone() { String::new() } else { format!("{}/", self.name) };
        folder + short_name(branch)
    }

    /// INVALID for a git that would leave the token out of a push, and say nothing.
    pub fn require_new_git(&self) -> anyhow::Result<()> {
        let oldest = GitVersion::OLDEST_CLIENT;
        match self.tree.git_version()? {
            Some(found) if found < oldest => {
                let problem = format!("version {found} is too old to carry a token");
                let remedy = format!("Install git {oldest} or later, first on the PATH.");
                Err(Refusal::invalid("git", problem).with_remedy(remedy).into())
            }
            _ => Ok(()),
        }
    }

    /// Runs a command that reads the remote, in one connection.
    fn ask(&self, arguments: &[&str]) -> anyhow::Result<String> {
        let settings = self.settings.iter().flat_map(|setting| ["-c", setting]);
        let arguments = &Vec::from_iter(settings.chain(arguments.iter().copied()));
        despite_locks(&mut self.tree.command(arguments), self.silence).or_else(|error| {
            self.require_new_git()?;
            Err(self.unreachable(&error).into())
        })
    }

    pub(super) fn unreachable(&self, error: &io::Error) -> Refusal {
        let cause = format!("cannot reach the remote {}: {}", self.name, first_line(error));
        let longer = "If it is only slow, give it longer: `git config fence.timeout 10m`.";
        let remedy = (error.kind() == io::ErrorKind::TimedOut).then(|| longer.to_owned());
        Refusal { remedy, ..Refusal::unavailable(cause) }
    }

    /// Every ref that it has now. Nothing is fetched.
    pub fn list(&self) -> anyhow::Result<Tips> {
        let listed = self.ask(&["ls-remote", "--refs", "--", &self.address])?;
        let refs = listed.lines().filter_map(|line| line.split_once('\t'));
        refs.map(|(id, name)| Ok((Resource::from_ref(name.as_bytes()), object_id(id)?))).collect()
    }

    /// Every branch, even in a single-branch clone: another's work may be on any of them.
    pub fn fetch(&self, more_flags: &[&str]) -> anyhow::Result<Heads> {
        if self.is_the_clone() {
            return Ok(self.remembered()?.0);
        }
        let flags = "fetch --progress --prune --no-prune-tags --no-tags --refmap= \
                     --no-write-fetch-head --no-auto-gc --no-recurse-submodules";
        let branches = format!("+refs/heads/*:{}", self.ours("*"));
        // As a glob, it does not fail where the remote's HEAD names no branch.
        let head = format!("+HEAD*:refs/fence/{}/HEAD*", self.name);
        let mut arguments = vec!["-c", "fetch.writeCommitGraph=false", "-c"];
        let keeps_head = format!("remote.{}.followRemoteHEAD=never", self.name);
        arguments.extend([keeps_head.as_str()].into_iter().chain(flags.split(' ')));
        self.ask(&[&arguments, more_flags, &["--", &self.address, &branches, &head]].concat())?;

        let (mut heads, users, head) = self.read(&self.tracking("HEAD"))?;
        let mut at_head = heads.tips.clone();
        at_head.retain(|_, tip| Some(*tip) == head);
        let mut guesses = heads.default_branch.iter().chain(&users.default_branch);
        let found = match guesses.find(|name| at_head.contains_key(name)) {
            Some(name) => Some(name.clone()),
            None if at_head.len() > 1 => self.ask_for_the_default_branch()?,
            None => at_head.into_keys().next(),
        };
        // As in the hook, where the remote's HEAD names no branch.
        let found =
            found.or_else(|| usual_trunks().into_iter().find(|name| heads.tips.contains_key(name)));
        if let Some(name) = found.as_ref().filter(|_| found != heads.default_branch) {
            self.tree.output(&["symbolic-ref", &self.default_link(), &self.ours(name.as_str())])?;
        }
        heads.default_branch = found;
        Ok(heads)
    }

    /// The commit of a ref that is no branch, such as a pull request's head.
    pub fn fetch_one(&self, name: &str) -> anyhow::Result<Option<ObjectId>> {
        let ours = format!("refs/fence/{}/request", self.name);
        let flags = [
            "fetch",
            "--progress",
            "--no-tags",
            "--refmap=",
            "--no-write-fetch-head",
            "--no-recurse-submodules",
            "--",
        ];
        self.ask(&[&flags[..], &[&self.address, &format!("+{name}:{ours}")]].concat())?;
        self.tree.commit_id(&ours)
    }

    /// The symbolic ref by which we remember the default branch.
    pub fn default_link(&self) -> String {
        format!("refs/fence/{}/default", self.name)
    }

    /// The branches as we last fetched them, and as the user did.
    pub fn remembered(&self) -> anyhow::Result<(Heads, Heads)> {
        if self.is_the_clone() {
            let tips = self.tree.local_branches()?;
            let noted = self.laptop.iter().flat_map(|laptop| laptop.trunk.clone());
            let default_branch = noted.chain(usual_trunks()).find(|name| tips.contains_key(name));
            return Ok((Heads { tips, default_branch }, Heads::default()));
        }
        self.read(&self.tracking("")).map(|(ours, users, _)| (ours, users))
    }

    /// Our refs, those of the user's that `tracking` matches, and where the remote's HEAD was.
    fn read(&self, tracking: &str) -> anyhow::Result<(Heads, Heads, Option<ObjectId>)> {
        let folder = format!("refs/fence/{}/", self.name);
        let format = "--format=%(objectname) %(refname) %(symref)";
        let listed = self.tree.output(&["for-each-ref", format, &folder, tracking])?;
        let (mut ours, mut users, mut head) = (Heads::default(), Heads::default(), None);
        let (our_start, users_start) = (self.ours(""), self.tracking(""));
        for line in listed.lines() {
            let [id, name, target] = line.split(' ').collect::<Vec<&str>>()[..] else { continue };
            let (heads, start) = match name.strip_prefix(&folder) {
                Some("HEAD") => {
                    head = Some(object_id(id)?);
                    continue;
                }
                Some(_) => (&mut ours, &our_start),
                None => (&mut users, &users_start),
            };
            let branch = |name: &str| {
                let short = name.strip_prefix(start)?;
                Some(Resource::from_ref(format!("refs/heads/{short}").as_bytes()))
            };
            match (branch(name), branch(target)) {
                (_, Some(target)) => heads.default_branch = Some(target),
                (Some(name), None) => _ = heads.tips.insert(name, object_id(id)?),
                (None, None) => {}
            }
        }
        Ok((ours, users, head))
    }

    /// As the clone remembers it, or else as the remote says. A laptop may be offline, and never asks.
    pub fn default_branch(&self) -> anyhow::Result<Option<Resource>> {
        if self.is_the_clone() {
            return Ok(self.remembered()?.0.default_branch);
        }
        let (ours, users, _) = self.read(&self.tracking("HEAD"))?;
        match (ours.default_branch.or(users.default_branch), &self.laptop) {
            (Some(name), _) => Ok(Some(name)),
            (None, Some(laptop)) => Ok(laptop.trunk.clone()),
            (None, None) => self.ask_for_the_default_branch(),
        }
    }

    /// `None` if its HEAD names no branch that exists.
    pub fn ask_for_the_default_branch(&self) -> anyhow::Result<Option<Resource>> {
        let listed = self.ask(&["ls-remote", "--symref", "--", &self.address, "HEAD"])?;
        let name =
            listed.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
        Ok(name.map(|name| Resource::from_ref(name.as_bytes())))
    }

    /// The command that takes a branch of the remote in, whatever the user has fetched.
    pub fn pull_command(&self, branch: &Resource) -> String {
        let name = branch.to_ref();
        let short = name.strip_prefix(b"refs/heads/").filter(|short| !short.starts_with(b"-"));
        let words = [self.name.as_bytes(), short.unwrap_or(&name)].map(shell_word);
        if self.is_the_clone() {
            return format!("git merge {}", words[1]);
        }
        let deepens = if self.tree.is_shallow() { "--unshallow " } else { "" };
        format!("git pull --no-rebase {deepens}{}", words.join(" "))
    }

    /// The rules cannot know what a clone calls its remote, so their advice says `origin`. Nor do they
    /// know that it fetches only one branch.
    pub fn name_in_advice(&self, mut error: anyhow::Error) -> anyhow::Error {
        let is_plain =
            self.name.chars().all(|letter| letter.is_alphanumeric() || "-_.".contains(letter));
        if let Some(Refusal { code: Code::Behind, remedy: Some(remedy), .. }) = error.downcast_mut()
            && is_plain
        {
            let mut fetch = format!("fetch {}", self.name);
            if !(self.is_fully_tracked || self.is_the_clone()) {
                fetch += &format!(" '+refs/heads/*:{}'", self.tracking("*"));
            }
            *remedy = remedy.replace("origin/", &self.spelling(""));
            *remedy = remedy.replace("fetch origin", &fetch);
        }
        error
    }
}
