//! What the words after `git fence push REMOTE` mean.

use anyhow::bail;
use fence_common::{Refusal, Resource};
use fence_rules::ObjectId;
use fence_rules::repo::Update;

use crate::git::remote::{Remote, Tips};
use crate::git::{WorkTree, object_id};

const TAGS: &str = "refs/tags/";
const BRANCHES: &str = "refs/heads/";

/// One ref on the remote, and what is to become of it.
pub struct Target {
    /// Its full name.
    pub name: Resource,
    /// The commit or tag that it is to point at. `None` deletes it.
    pub object: Option<ObjectId>,
    /// The full name of the local branch that is sent, if it is one.
    pub local_branch: Option<Resource>,
    /// Where the remote had it when its refs were listed. They always are for what is no branch.
    pub listed: Option<ObjectId>,
    pub force: Force,
}

/// Which tips the pusher is willing to replace, if that loses nothing.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Force {
    Any,
    Listed,
    None,
}

impl Target {
    /// `source` is a revision, or empty to delete the ref.
    pub fn new(tree: &WorkTree, source: &str, name: Resource) -> anyhow::Result<Self> {
        let mut target =
            Self { name, object: None, local_branch: None, listed: None, force: Force::Any };
        if !source.is_empty() {
            let local = local_ref(tree, source)?;
            let kind = if target.is_branch() { "commit" } else { "object" };
            let found = tree.object_id(&format!(
                "{}^{{{kind}}}",
                local.as_ref().map_or(source, Resource::as_str)
            ))?;
            target.object = Some(
                found.ok_or_else(|| invalid(format!("{source} is not a branch or commit here")))?,
            );
            target.local_branch = local.filter(|local| local.as_str().starts_with(BRANCHES));
        }
        Ok(target)
    }

    /// The move that it makes, if the remote's branches are at `tips`.
    pub fn against(&self, tips: &Tips) -> Update {
        let old = if self.is_branch() { tips.get(&self.name).copied() } else { self.listed };
        Update { name: self.name.clone(), old, new: self.object }
    }

    pub fn is_branch(&self) -> bool {
        self.name.as_str().starts_with(BRANCHES)
    }

    pub fn is_tag(&self) -> bool {
        self.name.as_str().starts_with(TAGS)
    }

    /// Also so if the remote has just this tag already.
    pub fn is_a_new_tag(&self) -> bool {
        self.is_tag() && (self.listed.is_none() || self.listed == self.object)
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
        bail!(invalid("name the remote, and then what to delete"));
    }
    if specs.is_empty() && !all_tags {
        specs.push("HEAD".to_owned());
    }
    // Only the remote can say whether a name that is to be deleted is a branch or a tag.
    let is_unclear = |spec: &String| spec.starts_with(':') && !spec.starts_with(":refs/");
    let mut theirs =
        (all_tags || specs.iter().any(is_unclear)).then(|| remote.list()).transpose()?;
    let mut targets: Vec<Target> = Vec::new();
    for spec in &specs {
        let target = read_one(remote.tree, spec, theirs.as_ref())?;
        if targets.iter().any(|earlier| earlier.name == target.name) {
            bail!(invalid(format!("{} is named twice", target.name)));
        }
        targets.push(target);
    }
    if theirs.is_none() && targets.iter().any(Target::is_tag) {
        theirs = Some(remote.list()?);
    }
    let theirs = theirs.unwrap_or_default();
    if all_tags {
        let ours =
            remote.tree.output(&["for-each-ref", "--format=%(objectname) %(refname)", TAGS])?;
        for (id, name) in ours.lines().filter_map(|line| line.split_once(' ')) {
            let (name, object) = (Resource::from_ref(name.as_bytes()), Some(object_id(id)?));
            if !theirs.contains_key(&name) && targets.iter().all(|target| target.name != name) {
                targets.push(Target { object, ..Target::new(remote.tree, "", name)? });
            }
        }
    }
    targets.iter_mut().for_each(|target| target.listed = theirs.get(&target.name).copied());
    Ok(targets)
}

fn invalid(problem: impl std::fmt::Display) -> Refusal {
    Refusal::invalid("branch", problem)
}

/// Reads `NAME`, `SOURCE:NAME` or `:NAME`. It asks nothing of the remote.
pub fn read_one(tree: &WorkTree, spec: &str, theirs: Option<&Tips>) -> anyhow::Result<Target> {
    let (source, destination) = spec.split_once(':').unwrap_or((spec, spec));
    if source.starts_with('+') {
        bail!(invalid("no `+` is needed to rewrite your own commits"));
    }
    let local = local_ref(tree, source)?;
    let [branch, tag] = [BRANCHES, TAGS]
        .map(|folder| Resource::from_ref(format!("{folder}{destination}").as_bytes()));
    let has = |name: &Resource| theirs.is_some_and(|theirs| theirs.contains_key(name));
    let name = match destination {
        "HEAD" | "@" => tree.current_branch()?.ok_or_else(|| {
            invalid("HEAD is detached, so name the remote and the branch, as in origin HEAD:BRANCH")
        })?,
        name if name.starts_with(BRANCHES) || name.starts_with(TAGS) => {
            Resource::from_ref(name.as_bytes())
        }
        name if name.is_empty() || name.starts_with("refs/") || name.contains([':', '*']) => {
            bail!(invalid("give a branch or a tag, SOURCE:BRANCH, or :BRANCH to delete one"))
        }
        _ if source.is_empty() && has(&tag) && has(&branch) => {
            bail!(invalid(format!("say which to delete, {branch} or {tag}")))
        }
        _ if source.is_empty() && has(&tag) => tag,
        _ if local.as_ref().is_some_and(|local| local.as_str().starts_with(TAGS)) => tag,
        name if !spec.contains(':') && local.is_none() => {
            bail!(invalid(format!("{name} is not a branch or a tag here")))
        }
        _ => branch,
    };
    Target::new(tree, local.as_ref().map_or(source, Resource::as_str), name)
}

/// The full name of the local branch or tag that `source` names. A branch comes first.
fn local_ref(tree: &WorkTree, source: &str) -> anyhow::Result<Option<Resource>> {
    match source {
        "" => return Ok(None),
        "HEAD" | "@" => return tree.current_branch(),
        name if name.starts_with("refs/") => return Ok(Some(Resource::from_ref(name.as_bytes()))),
        _ => {}
    }
    for name in [BRANCHES, TAGS].map(|folder| format!("{folder}{source}")) {
        if tree.has_ref(&name)? {
            return Ok(Some(Resource::from_ref(name.as_bytes())));
        }
    }
    Ok(None)
}
