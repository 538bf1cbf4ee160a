//! What a server tells its hooks: who is pushing, and to which repository. There is one module for
//! each kind of server. How the hook gets into a server is the installer's business.

pub mod bare;
mod ghes;
mod gitea;
mod gitlab;
mod gitolite;
mod identity;

use std::path::{Path, PathBuf};

use fence_common::Resource;
pub use gitea::{DEPLOY_KEY, has_id as gitea_has_id};
pub use gitlab::{CLUSTER_FOLDER as GITALY_CLUSTER_FOLDER, request_id as gitaly_request_id};
pub use identity::Identity;
use serde::{Deserialize, Serialize};

use crate::state::{Repository, State};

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

    /// Whether this repository's hooks run on one of several hosts that share no disk.
    pub fn is_in_a_cluster(self, git_dir: &Path) -> bool {
        self == Self::Gitlab && git_dir.iter().any(|part| part == GITALY_CLUSTER_FOLDER)
    }

    /// False for the refs that a forge keeps for itself.
    pub fn can_guard(self, name: &Resource) -> bool {
        !matches!(self, Self::Gitea | Self::Forgejo) || gitea::can_guard(name)
    }

    /// Whether a push to this ref opens or updates a pull request that has no branch.
    pub fn is_proposal(self, name: &Resource) -> bool {
        matches!(self, Self::Gitea | Self::Forgejo) && name.as_str().starts_with(gitea::PROPOSALS)
    }

    /// The folder of refs in which `<number>/head` is a pull request's head.
    pub fn requests_folder(self) -> Option<&'static str> {
        match self {
            Self::Gitea | Self::Forgejo | Self::Ghes => Some("refs/pull"),
            Self::Gitlab => Some("refs/merge-requests"),
            Self::Bare | Self::Gitolite => None,
        }
    }

    /// Called when a repository is about to get a mark.
    pub fn before_marking(self, state: &State, git_dir: &Path, repository: &Repository) {
        match self {
            Self::Gitea | Self::Forgejo => gitea::leave_id(git_dir, repository),
            Self::Gitlab => gitlab::record_folder(state, git_dir, repository),
            Self::Bare | Self::Gitolite | Self::Ghes => {}
        }
    }

    pub fn refusal_prefix(self) -> &'static str {
        if self == Self::Gitlab { gitlab::REFUSAL_PREFIX } else { "" }
    }

    /// The file that git will run as reference-transaction, given the running pre-receive stub.
    pub fn transaction_hook(self, stub: &Path, git_dir: &Path) -> anyhow::Result<PathBuf> {
        match self {
            Self::Gitea | Self::Forgejo => gitea::transaction_hook(git_dir),
            _ => Ok(stub.with_file_name("reference-transaction")),
        }
    }
}
