//! What a holder should know before it writes: whether its copy is behind, and what the next
//! migration must be.

use std::collections::BTreeMap;

use fence_common::Resource;
use fence_common::git_process::spelt;
use fence_common::limits::SHOWN_ENTRIES;
use fence_common::text::{counted, listed};
use fence_rules::ObjectId;
use fence_rules::branches::{Branch, Branches, tips};
use fence_rules::bstr::{BStr, ByteSlice};
use fence_rules::migrations::discover::tool_in;
use fence_rules::migrations::{Next, Paths, Rule, Sound, Tool};
use fence_rules::numbers::folders_near;
use serde::Serialize;

use super::journal::{self, past_tips};
use super::remote::Remote;
use super::snapshot::Snapshot;
use super::work_tree::{WorkTree, short_name};

#[derive(Debug, Default, Serialize)]
pub struct Outlook {
    pub behind: Vec<Lag>,
    /// By folder of migrations.
    pub next: BTreeMap<String, Next>,
}

/// The versions that a database has run, which are not free whatever the branches have.
pub struct Applied {
    /// What the database is fenced for.
    pub resource: Resource,
    pub versions: Vec<String>,
}

/// What the local copy lacks of a resource.
#[derive(Debug, Serialize)]
pub struct Lag {
    resource: Resource,
    /// The branch that has it, such as `origin/main`.
    branch: String,
    lacks: String,
    /// What takes it in.
    command: String,
}

impl Outlook {
    pub fn of(
        remote: &Remote<'_>,
        snapshot: &Snapshot,
        resources: &[Resource],
        applied: Option<&Applied>,
    ) -> anyhow::Result<Self> {
        let (branches, head) = (snapshot.branches()?, remote.tree.commit_id("HEAD")?);
        let bases = head.map_or(Ok(Vec::new()), |head| bases_of(remote.tree, &branches, head))?;
        let (mut outlook, sound) = (Self::default(), Sound::new(&branches, &[]));
        let mut lags = |resource: &Resource, name: &Resource, lacks: String| {
            let branch = remote.spelling(name.as_str());
            let command = remote.pull_command(name);
            outlook.behind.push(Lag { resource: resource.clone(), branch, lacks, command });
        };
        for resource in resources {
            if resource.is_ref() {
                if let count @ 1.. = never_had(remote.tree, &branches, resource)?.len() {
                    lags(resource, resource, counted(count, "commit", "commits"));
                }
                continue;
            }
            if let Some((base, lacking)) =
                branches.lag(head, &bases, resource.to_ref().as_bstr())?
            {
                let files: Vec<String> = lacking.keys().map(ToString::to_string).collect();
                lags(resource, &base.name, format!("changes to {}", listed(&files, 3)));
            }
            let work = snapshot.work.or(head);
            for (folder, rule) in migrations_near(&branches, work, resource)? {
                let applied = applied
                    .filter(|it| it.resource.overlaps(&Resource::from_ref(folder.as_bytes())));
                let next =
                    sound.next(&rule, &folder, work, applied.map_or(&[], |it| &it.versions))?;
                outlook.next.extend(next.map(|next| (folder, next)));
            }
        }
        Ok(outlook)
    }

    pub fn next_numbers(&self) -> BTreeMap<&String, &String> {
        self.next
            .iter()
            .filter_map(|(folder, next)| Some((folder, next.number.as_ref()?)))
            .collect()
    }

    pub fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for Lag { resource, branch, lacks, command } in self.behind.iter().take(SHOWN_ENTRIES) {
            lines.push(format!(
                "Your copy of {} is behind {branch}, by {lacks}. To take that in: {command}",
                short_name(resource.as_str()),
            ));
        }
        lines.extend(
            self.next.iter().take(SHOWN_ENTRIES).map(|(folder, next)| next.describe(folder)),
        );
        lines
    }
}

/// The folders of migrations at or near `resource`, each with a rule that names its tool.
fn migrations_near(
    branches: &Branches<'_>,
    head: Option<ObjectId>,
    resource: &Resource,
) -> anyhow::Result<Vec<(String, Rule)>> {
    let (repository, rules, path) = (branches.repository, branches.rules(), resource.to_ref());
    let commits: Vec<ObjectId> =
        branches.trunks.first().map(|trunk| trunk.tip).into_iter().chain(head).collect();
    let mut found: Vec<(String, Rule)> = Vec::new();
    for rule in &rules.migrations {
        let folders = rule.folders_near(repository, &commits, path.as_bstr())?;
        found.extend(folders.into_iter().map(|folder| (folder, rule.clone())));
    }
    let mut unnamed = folders_near(branches, resource)?;
    let is_counted =
        |folder: &BStr| rules.guard_numbers.iter().any(|it| it.match_around(folder).is_some());
    let has_numbers = unnamed.clone();
    unnamed.insert(path.into());
    for folder in
        unnamed.iter().filter(|it| !rules.migrations.iter().any(|rule| rule.covers(it.as_bstr())))
    {
        let name = spelt(folder);
        let known = commits
            .first()
            .map(|commit| tool_in(repository, *commit, &name))
            .transpose()?
            .flatten();
        // Unique asks for a number whatever the tool, but a hash is none.
        let known = known.filter(|tool| !is_counted(folder.as_bstr()) || tool.name == "alembic");
        if let (Some(tool), Ok(pattern)) =
            (known.or(has_numbers.contains(folder).then(Tool::numbered)), name.parse())
        {
            found.push((name, Rule::new(tool, Paths::Each(pattern))));
        }
    }
    Ok(found)
}

/// The commits of the remote's branch that the local branch of its name has never had. What it has
/// amended or rebased since is not among them.
pub fn never_had(
    tree: &WorkTree,
    branches: &Branches<'_>,
    name: &Resource,
) -> anyhow::Result<Vec<ObjectId>> {
    let Some(tip) = branches.repository.refs.tip(name)? else { return Ok(Vec::new()) };
    let Some(local) = tree.commit_id(name.as_str())? else { return Ok(Vec::new()) };
    branches.repository.commits_beyond([past_tips(tree, name.as_str())?, vec![local]].concat(), tip)
}

/// The branches that the work at `head` may be meant for: its upstream if that is another branch, or
/// else the nearest trunks. There are none if it began on some other branch, as a backport does.
fn bases_of(
    tree: &WorkTree,
    branches: &Branches<'_>,
    head: ObjectId,
) -> anyhow::Result<Vec<Branch>> {
    let (fork, current) = (branches.fork(head)?, tree.current_branch()?);
    let mut others: Vec<&Branch> = branches.others()?.iter().collect();
    others.retain(|branch| Some(&branch.name) != current.as_ref());
    let key = format!("branch.{}.merge", short_name(current.as_ref().map_or("", Resource::as_str)));
    let upstream = tree.lookup(&["config", "--get", &key])?.unwrap_or_default();
    let mut all = branches.trunks.iter().chain(others.iter().copied());
    if let Some(upstream) = all.find(|branch| branch.name.as_str() == upstream) {
        return Ok(vec![upstream.clone()]);
    }
    for start in branches.merge_bases(tips(others), head)? {
        if !branches.is_in(tips(&branches.trunks), start)?
            && journal::read(tree, branches)?.place(start).is_none()
            && !branches.was_squashed(start)?
        {
            return Ok(Vec::new());
        }
    }
    Ok(fork.trunks.clone())
}
