//! Shows every work tree of the clone: its branch, its agents, what they hold and what it has changed.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fence_common::limits::SHOWN_ENTRIES;
use fence_common::text::{counted, first_line, listed};
use fence_common::wire::Lease;
use fence_common::{Holder, Resource, Timestamp};
use fence_rules::branches::Branches;
use fence_rules::bstr::BString;
use serde::Serialize;
use serde_json::json;

use super::report::Report;
use super::status::describe;
use crate::git::snapshot::Snapshot;
use crate::git::{WorkTree, short_name};
use crate::session::config::Config;
use crate::session::holding::Store;
use crate::session::local_issuer::LocalIssuer;
use crate::session::presence::{self, Presence};
use crate::session::{Session, orphans};

const FILES_NAMED: usize = 8;

#[derive(Default, Serialize)]
struct Row {
    path: PathBuf,
    branch: Option<String>,
    agents: Vec<Agent>,
    grants: Vec<Lease>,
    /// What its holders have lost, and not acquired again.
    fenced: Vec<Resource>,
    /// The files that no trunk has as it has them, and those of them that are not committed.
    changed: BTreeSet<Resource>,
    uncommitted: BTreeSet<Resource>,
    /// Why git could not tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<String>,
}

#[derive(Serialize)]
struct Agent {
    holder: Holder,
    last_seen_ms: Timestamp,
}

/// It asks the issuer, and not the remote.
pub fn run(session: &Session) -> anyhow::Result<Report> {
    let (tree, config) = (&session.tree, Config::read(&session.tree, None)?);
    orphans::release(tree, session.deadline);
    let snapshot =
        config.open_remote().map(|remote| Snapshot::last_known(&remote, &[])).transpose()?;
    let (branches, present) =
        (snapshot.as_ref().map(Snapshot::branches).transpose()?, presence::all(tree));
    let mut trees = tree.siblings();
    trees.sort_by_key(|tree| (tree.git_dir != tree.common_dir(), tree.top.clone()));
    let rows = Vec::from_iter(
        trees.iter().map(|tree| Row::of(session, tree, branches.as_ref(), &present)),
    );

    let mut lines: Vec<String> = rows.iter().flat_map(Row::lines).collect();
    let issuer = config.issuer().and_then(|issuer| match issuer.local.as_ref().map(LocalIssuer) {
        Some(local) => Ok((local.url()?, Some(local.key_file()))),
        None => Ok((issuer.url, None)),
    });
    lines.push(match &issuer {
        Ok((url, Some(key))) => {
            format!("Status page: {url}/ asks for the key in {}", key.display())
        }
        Ok((url, None)) => format!("Status page: {url}/"),
        Err(refusal) => format!("There is no status page: {}.", refusal.cause),
    });
    let (page, key_file) = issuer.ok().map(|(url, key)| (format!("{url}/"), key)).unzip();
    let json = json!({"scope": config.scope()?, "work_trees": rows, "status_page": page, "key_file": key_file.flatten()});
    Ok(Report::new(json, lines))
}

impl Row {
    fn of(
        session: &Session,
        tree: &WorkTree,
        branches: Option<&Branches<'_>>,
        present: &[Presence],
    ) -> Self {
        let here = present.iter().filter(|presence| presence.top == tree.top);
        let agents =
            here.map(|it| Agent { holder: it.holder.clone(), last_seen_ms: it.at }).collect();
        let mut row = Self { path: tree.top.clone(), agents, ..Self::default() };
        row.problem = row.fill_in(session, tree, branches).err().map(|error| first_line(&error));
        row
    }

    fn fill_in(
        &mut self,
        session: &Session,
        tree: &WorkTree,
        branches: Option<&Branches<'_>>,
    ) -> anyhow::Result<()> {
        self.branch = tree.current_branch()?.map(|name| short_name(name.as_str()).to_owned());
        let resource = |file: &BString| Resource::from_ref(file);
        // Git names a work tree that lies inside this one as a folder.
        self.uncommitted =
            tree.uncommitted()?.iter().filter(|name| !name.ends_with(b"/")).map(resource).collect();
        self.changed.clone_from(&self.uncommitted);
        if let Some(branches) = branches {
            self.changed.extend(
                branches.unmerged_changes(tree.commit_id("HEAD")?, "".into())?.keys().map(resource),
            );
        }
        for store in Store::all(tree) {
            let holding = store.read()?;
            let mut lease: Option<Lease> = None;
            if let Some(held) = holding.unfenced_grant() {
                // A check would show among the holder's own doings, so the grant is looked up in the list.
                let page =
                    session.client(held)?.leases(Some(&held.scope), Some(held.token.get() - 1))?;
                lease = page.leases.into_iter().find(|lease| lease.token == held.token);
            }
            match lease {
                Some(lease) => self.grants.push(lease),
                None => self.fenced.extend_from_slice(holding.last_granted()),
            }
        }
        Ok(())
    }

    fn lines(&self) -> Vec<String> {
        let mut lines: Vec<String> = Vec::new();
        for Agent { holder, last_seen_ms } in self.agents.iter().take(SHOWN_ENTRIES) {
            lines.push(format!("agent    {}, last seen at {last_seen_ms}", holder.quoted()));
        }
        lines.extend(self.grants.iter().map(|lease| format!("grant    {}", describe(lease))));
        if !self.fenced.is_empty() {
            lines.push(format!("FENCED   from {}", listed(&self.fenced, FILES_NAMED)));
        }
        if !self.changed.is_empty() {
            let (count, files) =
                (counted(self.changed.len(), "file", "files"), Vec::from_iter(&self.changed));
            lines.push(format!(
                "changed  {count}, {} not committed: {}",
                self.uncommitted.len(),
                listed(&files, FILES_NAMED)
            ));
        }
        lines.extend(self.problem.iter().map(|problem| format!("unknown  {problem}")));
        let branch =
            self.branch.as_ref().map_or("on no branch".to_owned(), |name| format!("on {name}"));
        let heading = format!(
            "{}, {branch}{}",
            self.path.display(),
            if lines.is_empty() { ": idle" } else { "" }
        );
        [heading].into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
    }
}
