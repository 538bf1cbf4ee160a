//! Gitea, and Forgejo, which tells its hooks the same things.

use std::path::{Path, PathBuf};

use anyhow::Context;
use fence_common::Resource;

use super::identity::{Identity, variable};
use crate::git;
use crate::state::Repository;

/// Where a push opens a pull request, in the AGit flow.
pub const PROPOSALS: &str = "refs/for/";
/// With its id after this, the name of a deploy key. No account's name has a colon.
pub const DEPLOY_KEY: &str = "deploy-key:";
const ID_FILE: &str = "git-fence-id";

pub fn identify() -> Option<Identity> {
    let is_forge_made = variable("SSH_ORIGINAL_COMMAND").as_deref() == Some("gitea-internal");
    // A wiki has its repository's id. The names' letter case varies from push to push.
    let is_wiki = variable("GITEA_REPO_IS_WIKI").as_deref() == Some("true");
    let id = format!("{}-{}", if is_wiki { "wiki" } else { "repo" }, variable("GITEA_REPO_ID")?);
    let mut name =
        format!("{}/{}", variable("GITEA_REPO_USER_NAME")?, variable("GITEA_REPO_NAME")?)
            .to_lowercase();
    if is_wiki && !name.ends_with(".wiki") {
        name.push_str(".wiki");
    }
    // The forge reports a push by a deploy key as one by the repository's owner.
    let pusher = variable("GITEA_PUSHER_NAME");
    let (user, owner_of_the_key) = match variable("GITEA_DEPLOY_KEY_ID").filter(|key| key != "0") {
        Some(key) => (Some(format!("{DEPLOY_KEY}{key}")), pusher),
        None => (pusher, None),
    };
    Some(Identity {
        repository: Repository { id: Some(id), name },
        user,
        owner_of_the_key,
        is_forge_made,
    })
}

/// Names are reused after a rename, so only this tells `prune` which repository marks belong to.
pub fn leave_id(git_dir: &Path, repository: &Repository) {
    if let Some(id) = &repository.id
        && !has_id(git_dir, repository)
    {
        let _ = std::fs::write(git_dir.join(ID_FILE), id);
    }
}

/// Whether [`leave_id`] has left this repository's id in `git_dir`.
pub fn has_id(git_dir: &Path, repository: &Repository) -> bool {
    std::fs::read_to_string(git_dir.join(ID_FILE)).ok() == repository.id
}

pub fn can_guard(name: &Resource) -> bool {
    !["refs/pull/", PROPOSALS].iter().any(|own| name.as_str().starts_with(own))
}

/// Asks git, because Forgejo with central hooks still runs a repository's `pre-receive.d`, but no
/// longer its reference-transaction.
pub fn transaction_hook(git_dir: &Path) -> anyhow::Result<PathBuf> {
    let mut git = git::inherited(git_dir);
    git.args(["rev-parse", "--git-path", "hooks/reference-transaction"]);
    git::lookup_path(&mut git)?.context("git did not say where its hooks are")
}
