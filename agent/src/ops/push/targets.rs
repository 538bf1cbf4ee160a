//! What the words after `git fence push REMOTE` mean.

use std::collections::{BTreeMap, BTreeSet};

use fence_common::{Refusal, Resource};

use crate::git::remote::Remote;
use crate::git::rules_file;
use crate::git::short_name;

const TAGS: &str = "refs/tags/";
const BRANCHES: &str = "refs/heads/";

/// One ref on the remote, and what is to become of it.
#[derive(Clone, Debug)]
pub struct Target {
    /// Its full name.
    pub name: String,
    /// The commit or tag that it is to point at. `None` deletes it.
    pub object: Option<String>,
    /// The short name of the local branch that is sent, if it is one.
    pub local_branch: Option<String>,
    /// For a tag, what the remote has under that name now.
    pub remote_tag: Option<String>,
}

impl Target {
    pub fn resource(&self) -> Resource {
        Resource::from_ref(self.name.as_bytes())
    }

    pub fn is_tag(&self) -> bool {
        self.name.starts_with(TAGS)
    }

    /// Also so if the remote has just this tag already.
    pub fn is_a_new_tag(&self) -> bool {
        self.is_tag() && (self.remote_tag.is_none() || self.remote_tag == self.object)
    }
}

pub fn read(
    remote: &Remote<'_>,
    words: &[String],
    delete: bool,
    all_tags: bool,
) -> anyhow::Result<Vec<Target>> {
    let mut specs: Vec<String> = Vec::new();
    let mut words = words.iter();
    while let Some(word) = words.next() {
        let spec = match (word.as_str(), words.as_slice()) {
            ("tag", [name, ..]) => {
                words.next();
                format!("{TAGS}{name}")
            }
            _ => word.clone(),
        };
        specs.push(if delete { format!(":{spec}") } else { spec });
    }
    if specs.is_empty() && delete {
        return Err(invalid("name the remote, and then what to delete").into());
    }
    if specs.is_empty() && !all_tags {
        specs.push("HEAD".to_owned());
    }
    let mut targets: Vec<Target> = Vec::new();
    for spec in &specs {
        let target = read_one(remote, spec)?;
        if targets.iter().any(|earlier| earlier.name == target.name) {
            return Err(invalid(format!("{} is named twice", target.name)).into());
        }
        targets.push(target);
    }
    if all_tags || targets.iter().any(Target::is_tag) {
        let theirs: BTreeMap<String, String> = remote.tips_and_tags()?;
        for target in targets.iter_mut().filter(|target| target.is_tag()) {
            target.remote_tag = theirs.get(&target.name).cloned();
        }
        if all_tags {
            let format = "--format=%(objectname) %(refname)";
            let ours = remote.tree.output(&["for-each-ref", format, TAGS])?;
            for (id, name) in ours.lines().filter_map(|line| line.split_once(' ')) {
                if !theirs.contains_key(name) && targets.iter().all(|target| target.name != name) {
                    let (name, object) = (name.to_owned(), Some(id.to_owned()));
                    targets.push(Target { name, object, local_branch: None, remote_tag: None });
                }
            }
        }
    }
    Ok(targets)
}

fn invalid(problem: impl std::fmt::Display) -> Refusal {
    Refusal::invalid("branch", problem)
}

/// Reads `NAME`, `SOURCE:NAME` or `:NAME`.
fn read_one(remote: &Remote<'_>, spec: &str) -> Result<Target, Refusal> {
    let tree = remote.tree;
    let (source, destination) = spec.split_once(':').unwrap_or((spec, spec));
    if source.starts_with('+') {
        return Err(invalid("no `+` is needed to rewrite your own commits"));
    }
    let local = local_ref(remote, source);
    let name = match destination {
        "HEAD" | "@" => tree.current_branch().ok_or_else(|| {
            invalid("HEAD is detached, so name the remote and the branch, as in origin HEAD:BRANCH")
        })?,
        name if name.starts_with(BRANCHES) || name.starts_with(TAGS) => name.to_owned(),
        name if name.is_empty() || name.starts_with("refs/") || name.contains([':', '*']) => {
            return Err(invalid("give a branch or a tag, SOURCE:BRANCH, or :BRANCH to delete one"));
        }
        name if source.is_empty() => name_to_delete(remote, name)?,
        name if local.as_ref().is_some_and(|local| local.starts_with(TAGS)) => {
            format!("{TAGS}{name}")
        }
        name if !spec.contains(':') && local.is_none() => {
            return Err(invalid(format!("{name} is not a branch or a tag here")));
        }
        name => format!("{BRANCHES}{name}"),
    };
    let mut object: Option<String> = None;
    if !source.is_empty() {
        let kind = if name.starts_with(TAGS) { "object" } else { "commit" };
        let revision = format!("{}^{{{kind}}}", local.as_deref().unwrap_or(source));
        let found =
            tree.lookup(&["rev-parse", "--verify", "--quiet", "--end-of-options", &revision]);
        object =
            Some(found.ok_or_else(|| invalid(format!("{source} is not a branch or commit here")))?);
    }
    let local_branch = local.as_deref().filter(|local| local.starts_with(BRANCHES)).map(short_name);
    Ok(Target { name, object, local_branch: local_branch.map(str::to_owned), remote_tag: None })
}

/// The full name of the local branch or tag that `source` names. A branch comes first.
fn local_ref(remote: &Remote<'_>, source: &str) -> Option<String> {
    match source {
        "" => None,
        "HEAD" | "@" => remote.tree.current_branch(),
        name if name.starts_with("refs/") => Some(name.to_owned()),
        name => [BRANCHES, TAGS]
            .map(|folder| format!("{folder}{name}"))
            .into_iter()
            .find(|full| remote.tree.has_ref(full)),
    }
}

fn name_to_delete(remote: &Remote<'_>, name: &str) -> Result<String, Refusal> {
    let (branch, tag) = (format!("{BRANCHES}{name}"), format!("{TAGS}{name}"));
    let theirs = remote.tips_and_tags()?;
    match (theirs.contains_key(&branch), theirs.contains_key(&tag)) {
        (true, true) => Err(invalid(format!("say which to delete, {branch} or {tag}"))),
        (false, true) => Ok(tag),
        _ => Ok(branch),
    }
}

/// The paths that need a token, and that the unpushed commits of `targets` change. This is only
/// for advice, since the remote has the last word.
pub fn guarded_paths(remote: &Remote<'_>, targets: &[Target]) -> BTreeSet<Resource> {
    let rules = rules_file::read(remote, remote.remembered_default_branch().as_deref());
    let rules = rules.unwrap_or_default().unwrap_or_default();
    let objects = targets.iter().filter_map(|target| target.object.as_deref());
    let pushed = format!("--remotes={}", remote.name);
    let mut log =
        vec!["log", "--no-show-signature", "--format=", "--name-only", "--no-renames", "-z"];
    log.extend(objects.chain(["--not", &pushed, "--"]));
    let mut paths: BTreeSet<Resource> = BTreeSet::new();
    for file in remote.tree.lookup(&log).unwrap_or_default().split('\0') {
        let around = rules.token_paths().filter_map(|pattern| pattern.match_around(file.into()));
        paths.extend(around.map(|path| Resource::from_ref(path)));
    }
    paths
}
