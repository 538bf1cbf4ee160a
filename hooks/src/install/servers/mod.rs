//! One installer for each kind of server.

pub mod bare;
pub mod ghes;
mod ghes_names;
mod gitaly_config;
mod gitaly_hooks;
mod gitaly_ref_lock;
mod gitaly_storage;
mod gitea;
mod gitea_dispatchers;
mod gitea_ini;
pub mod gitlab;
mod gitolite;

use std::path::Path;

use anyhow::bail;

use super::server::Server;
use crate::forge::Forge;

/// `source` is what the forge's installer option was given.
pub fn open(forge: Forge, source: &Path) -> anyhow::Result<Box<dyn Server>> {
    Ok(match forge {
        Forge::Bare => Box::new(bare::Bare::open(source)?),
        Forge::Gitlab => Box::new(gitlab::Gitlab::open(source)?),
        Forge::Gitea | Forge::Forgejo => Box::new(gitea::Gitea::open(source)?),
        Forge::Gitolite => Box::new(gitolite::Gitolite::open(source)?),
        Forge::Ghes => bail!("GitHub Enterprise Server cannot be inspected from here"),
    })
}
