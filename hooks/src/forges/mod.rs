//! What differs between servers, in one module each. The rules know none of them.

pub mod bare;
pub mod ghes;
mod gitea;
mod gitea_ini;
pub mod gitlab;
mod gitolite;

use std::path::{Path, PathBuf};

use anyhow::bail;
use fence_common::Resource;
use serde::{Deserialize, Serialize};

use crate::git::Account;
use crate::install::site::Site;
use crate::install::{Changes, Problem};
use crate::state::Repository;
use crate::stub::Slot;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Forge {
    Bare,
    Gitlab,
    Gitea,
    Forgejo,
    Gitolite,
    Ghes,
}

/// Where a push goes and who makes it, as the server tells its hooks.
#[derive(Clone, Debug)]
pub struct Identity {
    pub repository: Repository,
    pub user: Option<String>,
    /// A merge button, a web editor or an API call, none of which can carry a token.
    pub is_forge_made: bool,
}

impl Forge {
    const ALL: [Self; 6] =
        [Self::Bare, Self::Gitlab, Self::Gitea, Self::Forgejo, Self::Gitolite, Self::Ghes];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bare => "bare",
            Self::Gitlab => "gitlab",
            Self::Gitea => "gitea",
            Self::Forgejo => "forgejo",
            Self::Gitolite => "gitolite",
            Self::Ghes => "ghes",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|forge| forge.name() == name)
    }

    pub fn identify(self, git_dir: &Path) -> Option<Identity> {
        let identity = match self {
            Self::Bare => bare::identify(git_dir),
            Self::Gitlab => gitlab::identify()?,
            Self::Gitea | Self::Forgejo => gitea::identify()?,
            Self::Gitolite => gitolite::identify(git_dir)?,
            Self::Ghes => ghes::identify()?,
        };
        identity.repository.id.as_deref().is_none_or(Repository::is_usable_id).then_some(identity)
    }

    /// Whether marks rise in git's reference-transaction hook. The others offer only pre-receive.
    pub fn lands_late(self) -> bool {
        !matches!(self, Self::Gitlab | Self::Ghes)
    }

    /// False for the refs that a forge keeps for itself.
    pub fn can_guard(self, name: &Resource) -> bool {
        !matches!(self, Self::Gitea | Self::Forgejo) || gitea::can_guard(name)
    }

    /// Called when a repository is about to get a mark.
    pub fn before_marking(self, git_dir: &Path, repository: &Repository) {
        if matches!(self, Self::Gitea | Self::Forgejo) {
            gitea::leave_id(git_dir, repository);
        }
    }

    pub fn refusal_prefix(self) -> &'static str {
        if self == Self::Gitlab { gitlab::REFUSAL_PREFIX } else { "" }
    }

    /// The file that git will run as reference-transaction, given the running pre-receive stub.
    pub fn transaction_hook(self, stub: &Path, git_dir: &Path) -> anyhow::Result<PathBuf> {
        match self {
            Self::Gitea | Self::Forgejo => gitea::transaction_hook(git_dir),
            _ => Ok(stub.with_file_name(Slot::Transaction.name())),
        }
    }

    /// `source` is what the forge's installer option was given.
    pub fn server(self, source: &Path) -> anyhow::Result<Box<dyn Server>> {
        Ok(match self {
            Self::Bare => Box::new(bare::Bare::open(source)?),
            Self::Gitlab => Box::new(gitlab::Gitlab::open(source)?),
            Self::Gitea | Self::Forgejo => Box::new(gitea::Gitea::open(source)?),
            Self::Gitolite => Box::new(gitolite::Gitolite::open(source)?),
            Self::Ghes => bail!("GitHub Enterprise Server cannot be inspected from here"),
        })
    }
}

/// A server on this machine, as the installer and the admin commands see it.
pub trait Server {
    fn account(&self) -> &Account;

    fn default_state(&self) -> PathBuf;

    /// Every hooks folder that must hold our stubs.
    fn sites(&self) -> anyhow::Result<Vec<Site>>;

    /// What must be done or ruled out before any stub is placed.
    fn prepare(&self, _changes: &mut Changes) -> anyhow::Result<()> {
        Ok(())
    }

    /// What makes the server use the stubs once they are in place.
    fn activate(&self, _changes: &mut Changes) -> anyhow::Result<()> {
        Ok(())
    }

    /// Undoes [`activate`](Self::activate), after the stubs are gone.
    fn deactivate(&self, _changes: &mut Changes) -> anyhow::Result<()> {
        Ok(())
    }

    /// What is wrong with the server's own configuration. Sites are checked apart from this.
    fn problems(&self) -> anyhow::Result<Vec<Problem>>;

    /// A repository in which a push meets the hook as a real one would. It may be made in `scratch`.
    fn proving_ground(&self, scratch: &Path) -> anyhow::Result<PathBuf>;

    /// Where a repository that has marks is now, if that can be told.
    fn locate(&self, repository: &Repository) -> Option<PathBuf>;
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}
