//! What one holder has in one work tree, kept in `fence-agent/` in the git folder. Only its owner
//! can read it, since it holds the proof.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fence_common::marks::file_name;
use fence_common::wire::Credentials;
use fence_common::{Holder, Proof, Refusal, Resource, Scope, Token};
use serde::{Deserialize, Serialize};

use super::config::Issuer;
use super::stored::Stored;
use crate::git::WorkTree;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub grant: Option<Held>,
    /// Stands until the holder acquires again.
    pub fenced: Option<Fenced>,
    /// By full ref name, on the grant's remote. A covered branch that is not here did not exist.
    pub branches: BTreeMap<String, Branch>,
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
    /// The remote's default branch.
    pub trunk: Option<String>,
}

impl Held {
    pub fn covers(&self, resource: &Resource) -> bool {
        self.resources.iter().any(|held| held.covers(resource))
    }

    /// What it holds that is no part of `narrower`, nor a wider name for a part of it.
    pub fn added_to(&self, narrower: &Self) -> Vec<Resource> {
        let is_added = |new: &&Resource| narrower.resources.iter().all(|old| !new.covers(old));
        self.resources.iter().filter(is_added).cloned().collect()
    }

    pub fn credentials(&self) -> Credentials {
        Credentials { token: self.token, proof: self.proof.clone() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fenced {
    pub refusal: Refusal,
    /// What the lost grant covered.
    pub resources: Vec<Resource>,
    /// Whether a harness has put it before the model.
    pub is_told: bool,
    /// Whether the remote shows all that the holder can have missed, which may then be nothing. It
    /// does not after a refusal by a file or a database.
    #[serde(default)]
    pub may_be_harmless: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Position {
    pub tip: Option<String>,
    /// The newest commit in `tip`'s history that this holder did not push.
    pub base: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Branch {
    /// As it was read at the grant, or left by this holder's own push. A fetch does not move it.
    pub recorded: Position,
    /// A push that was sent, and whose answer has not come.
    pub attempted: Option<Position>,
}

impl Branch {
    /// What is known of the branch if the remote has it at `tip`. `None` if someone else moved it.
    pub fn at(&self, tip: Option<&str>) -> Option<Position> {
        self.attempted
            .iter()
            .chain([&self.recorded])
            .find(|known| known.tip.as_deref() == tip)
            .cloned()
    }
}

pub struct Store {
    folder: PathBuf,
}

pub fn state_folder(tree: &WorkTree) -> PathBuf {
    tree.git_dir.join("fence-agent")
}

impl Store {
    pub fn of(tree: &WorkTree, holder: &Holder) -> Self {
        Self { folder: state_folder(tree).join(file_name(holder.as_str())) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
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
