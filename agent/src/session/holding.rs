//! What one holder has in one work tree, kept in `fence-agent/` in the git folder. Only its owner
//! can read it, since it holds the proof.

use std::collections::BTreeMap;
use std::fs::{DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use fence_common::limits::MARKS_LOCK_WAIT;
use fence_common::marks::file_name;
use fence_common::wire::Credentials;
use fence_common::{Holder, Proof, Refusal, Resource, Scope, Token, disk};
use serde::{Deserialize, Serialize};

use super::config::Issuer;
use crate::git::WorkTree;

const VERSION: u64 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Holding {
    pub grant: Option<Held>,
    /// Stands until the holder acquires again.
    pub fenced: Option<Fenced>,
    /// By full ref name, on the grant's remote. A covered branch that is not here did not exist.
    pub branches: BTreeMap<String, Branch>,
}

impl Holding {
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

pub fn create_private(folder: &Path) -> anyhow::Result<()> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    created.with_context(|| format!("cannot create {}", folder.display()))
}

impl Store {
    pub fn of(tree: &WorkTree, holder: &Holder) -> Self {
        Self { folder: state_folder(tree).join(file_name(holder.as_str())) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn read(&self) -> anyhow::Result<Holding> {
        let path = self.path("holding.json");
        let content = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Holding::default()),
            content => content.with_context(|| format!("cannot read {}", path.display()))?,
        };
        // Not the parser's own error, which may quote the proof.
        let damaged = || format!("{} is damaged; remove it, and acquire again", path.display());
        let json: serde_json::Value =
            serde_json::from_slice(&content).ok().with_context(damaged)?;
        let version = json["version"].as_u64().with_context(damaged)?;
        ensure!(
            version <= VERSION,
            "{} is in format {version}; upgrade git-fence to read it",
            path.display()
        );
        serde_json::from_value(json).ok().with_context(damaged)
    }

    /// Under a lock, since a harness runs its hooks in parallel with the agent's own commands.
    pub fn update(&self, change: impl FnOnce(&mut Holding)) -> anyhow::Result<()> {
        create_private(&self.folder)?;
        let lock = File::open(&self.folder)?;
        disk::lock(&lock, MARKS_LOCK_WAIT)
            .with_context(|| format!("cannot lock {}", self.folder.display()))?;
        let mut holding = self.read()?;
        change(&mut holding);
        let mut json = serde_json::to_value(holding)?;
        json["version"] = VERSION.into();
        let path = self.path("holding.json");
        disk::replace(&path, json.to_string().as_bytes())
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
