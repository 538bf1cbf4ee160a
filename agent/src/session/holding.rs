//! What one holder has in one work tree, kept in `fence-agent/` in the git folder. Only its owner
//! can read it, since it holds the proof.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Context;
use fence_common::disk;
use fence_common::limits::WIDENINGS;
use fence_common::marks::file_name;
use fence_common::wire::{Acquire, Credentials, Grant, PROOF_OPTION, Release, TOKEN_OPTION};
use fence_common::{Holder, Proof, Refusal, Resource, Scope, Timestamp, Token};
use serde::{Deserialize, Serialize};

use super::config::Issuer;
use super::stored::{Stored, create_private};
use crate::git::WorkTree;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub grant: Option<Held>,
    /// Stands until the holder acquires again.
    pub fenced: Option<Fenced>,
    /// The tags that this holder has pushed. A reflog cannot tell whose a tag is.
    #[serde(rename = "branches")]
    tags: BTreeMap<String, PushedTag>,
    /// An acquire that is under way, or that was killed before it had saved its answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub asked: Option<Asked>,
    /// What `git fence run` has taken, and the holder has not [kept](super::lent::keep). The last
    /// run to end gives it back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_by_runs: Vec<Resource>,
}

impl Stored for Holding {
    const VERSION: u64 = 1;
}

impl Holding {
    /// What the grant covers, or covered until it was lost.
    pub fn last_granted(&self) -> &[Resource] {
        match (&self.fenced, &self.grant) {
            (Some(fenced), _) => &fenced.resources,
            (None, Some(held)) => &held.resources,
            (None, None) => &[],
        }
    }

    /// Whether an acquire has asked to swap `held` for a wider grant, and has not finished.
    pub fn is_being_widened(&self, held: &Held) -> bool {
        let replaced = self.asked.as_ref().and_then(|asked| asked.request.replaces.as_ref());
        replaced.is_some_and(|replaced| replaced.token == held.token)
    }

    /// `id` is `None` for a tag that was deleted.
    pub fn note_tag(&mut self, name: &Resource, id: Option<String>) {
        self.tags
            .insert(name.to_string(), PushedTag { recorded: Position { tip: id, base: None } });
    }

    pub fn has_pushed_tag(&self, name: &Resource, id: &str) -> bool {
        let position = self.tags.get(name.as_str()).map(|tag| &tag.recorded);
        position.is_some_and(|Position { tip, base }| tip.as_deref() == Some(id) && base.is_none())
    }

    /// The grant, unless its holder has been told FENCED.
    pub fn unfenced_grant(&self) -> Option<&Held> {
        if self.fenced.is_some() { None } else { self.grant.as_ref() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Held {
    pub token: Token,
    pub proof: Proof,
    /// The tokens that this grant had before it was widened, newest first.
    pub widened_from: Vec<Token>,
    pub scope: Scope,
    pub resources: Vec<Resource>,
    pub ttl_ms: u64,
    pub issuer: Issuer,
    pub remote: Option<String>,
}

impl Held {
    /// `grant` as it is saved. `replaced` is the narrower grant that it takes the place of.
    pub fn of(
        grant: Grant,
        replaced: Option<&Self>,
        issuer: Issuer,
        remote: Option<String>,
    ) -> Self {
        let Grant { lease, proof, .. } = grant;
        let earlier =
            replaced.iter().flat_map(|old| [&old.token].into_iter().chain(&old.widened_from));
        Self {
            token: lease.token,
            proof,
            widened_from: earlier.take(WIDENINGS).copied().collect(),
            scope: lease.scope,
            resources: lease.resources,
            ttl_ms: lease.expires_at_ms.ms_since(lease.renewed_at_ms),
            issuer,
            remote,
        }
    }

    pub fn covers(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|held| held.covers(resource))
    }

    /// Its resources that are paths or labels.
    pub fn paths(&self) -> Vec<Resource> {
        self.resources.iter().filter(|resource| !resource.is_ref()).cloned().collect()
    }

    /// What it holds that is no part of `narrower`, nor a wider name for a part of it.
    pub fn added_to(&self, narrower: &Self) -> Vec<Resource> {
        let is_added = |new: &&Resource| narrower.resources.iter().all(|old| !new.covers(old));
        self.resources.iter().filter(is_added).cloned().collect()
    }

    /// What a push presents to the hook.
    pub fn push_options(&self) -> Vec<String> {
        vec![
            format!("{TOKEN_OPTION}={}", self.token),
            format!("{PROOF_OPTION}={}", self.proof.expose()),
        ]
    }

    /// Asks only the issuer, for a grant that no holder's state has any more, or is about to lose.
    pub fn release_at_once(&self, deadline: Duration) -> Result<(), Refusal> {
        let request = Release {
            token: self.token,
            proof: self.proof.clone(),
            resources: None,
            resumable: None,
        };
        self.issuer.client(deadline)?.release(&request).map(drop)
    }

    pub fn credentials(&self) -> Credentials {
        Credentials { token: self.token, proof: self.proof.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asked {
    /// Its id makes the issuer give the same answer again.
    pub request: Acquire,
    pub remote: Option<String>,
    /// By then, a grant that came of it has lapsed.
    pub lapses_by: Timestamp,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fenced {
    pub refusal: Refusal,
    /// What the lost grant covered.
    pub resources: Vec<Resource>,
    /// That grant, which may since have been released. Refused writes are recorded under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lost: Option<Held>,
    /// Whether a harness has put it before the model.
    pub is_told: bool,
    /// Whether the remote shows all that the holder can have missed, which may then be nothing. It
    /// does not after a refusal by a file or a database.
    #[serde(default)]
    pub may_be_harmless: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PushedTag {
    recorded: Position,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Position {
    tip: Option<String>,
    /// A released version set this for a tag that was someone else's.
    base: Option<String>,
}

const FOLDER: &str = "fence-agent";
/// In the shared folder.
pub const SESSIONS: &str = "sessions-1";

pub struct Store {
    folder: PathBuf,
}

pub fn state_folder(tree: &WorkTree) -> PathBuf {
    tree.git_dir.join(FOLDER)
}

/// The same for all of a repository's work trees.
pub fn shared_folder(tree: &WorkTree) -> PathBuf {
    tree.common_dir().join(FOLDER)
}

impl Store {
    /// For what belongs to no holder.
    pub fn shared(tree: &WorkTree) -> Self {
        Self { folder: shared_folder(tree) }
    }

    pub fn of(tree: &WorkTree, holder: &Holder) -> Self {
        Self::in_git_dir(&tree.git_dir, holder)
    }

    pub fn in_git_dir(git_dir: &Path, holder: &Holder) -> Self {
        Self { folder: git_dir.join(FOLDER).join(file_name(holder.as_str())) }
    }

    /// Those of all who have worked in this work tree.
    pub fn all(tree: &WorkTree) -> impl Iterator<Item = Self> {
        let entries = std::fs::read_dir(state_folder(tree)).into_iter().flatten().flatten();
        entries.map(|entry| Self { folder: entry.path() }).filter(Self::has_acquired)
    }

    /// For what a harness notes of one session, in whichever work tree of the repository it is.
    pub fn of_session(tree: &WorkTree, holder: &Holder) -> Self {
        Self { folder: shared_folder(tree).join(SESSIONS).join(file_name(holder.as_str())) }
    }

    pub fn create(&self) -> anyhow::Result<()> {
        create_private(&self.folder)
    }

    pub fn remove(&self) {
        let _ = std::fs::remove_dir_all(&self.folder);
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Creates an empty file, or gives it the present time.
    pub fn touch(&self, name: &str) -> anyhow::Result<()> {
        self.jot(name, "")
    }

    /// Writes a small file that is only a hint, and so is worth no sync.
    pub fn jot(&self, name: &str, text: &str) -> anyhow::Result<()> {
        let path = self.path(name);
        if std::fs::write(&path, text).is_ok() {
            return Ok(());
        }
        create_private(disk::parent_of(&path))?;
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Reads and removes what was [jotted](Self::jot).
    pub fn take(&self, name: &str) -> Option<String> {
        let text = std::fs::read_to_string(self.path(name)).ok()?;
        std::fs::remove_file(self.path(name)).ok().map(|()| text)
    }

    /// Whether this holder has ever acquired in this work tree.
    pub fn has_acquired(&self) -> bool {
        self.path("holding.json").exists()
    }

    /// Whether this holder has ever worked in this work tree.
    pub fn exists(&self) -> bool {
        self.folder.exists()
    }

    pub fn read(&self) -> anyhow::Result<Holding> {
        Holding::read(&self.path("holding.json"))
    }

    pub fn update(&self, change: impl FnOnce(&mut Holding)) -> anyhow::Result<()> {
        Holding::update(&self.path("holding.json"), change)
    }
}
