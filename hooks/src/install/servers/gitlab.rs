//! GitLab, through Gitaly's custom hooks.
//!
//! Gitaly may hand a hook a throw-away snapshot of the repository, and it neither moves nor backs
//! up extra files in one. So marks are kept outside, under `GL_REPOSITORY`, which lasts through
//! renames and transfers.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use fence_common::disk;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::install::account::Account;
use crate::install::archive;
use crate::install::hooks_folder::{GITALY_FILE, HooksFolder, Layout};
use crate::install::problem::Problem;
use crate::install::server::Server;
use crate::install::test_push;
use crate::slots::stub::Stub;
use crate::state::Repository;

pub const DEFAULT_CONFIG: &str = "/var/opt/gitlab/gitaly/config.toml";

/// The part of Gitaly's configuration that concerns us.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    hooks: Hooks,
    storage: Vec<Storage>,
}

#[derive(Default, Deserialize)]
struct Hooks {
    custom_hooks_dir: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Storage {
    path: PathBuf,
}

pub struct Gitlab {
    file: PathBuf,
    config: Config,
    account: Account,
}

impl Gitlab {
    pub fn open(file: &Path) -> anyhow::Result<Self> {
        let text = disk::read_text(file).map_err(anyhow::Error::msg).context(
            "run this on the Gitaly host, and give --gitlab the path of Gitaly's config.toml",
        )?;
        // Not the parser's full report: that quotes a line, and the file holds Gitaly's token.
        let config: Config = toml::from_str(&text).map_err(|error| {
            anyhow::anyhow!("{} is not Gitaly's configuration: {}", file.display(), error.message())
        })?;
        let storage = config.storage.iter().map(|s| s.path.as_path()).find(|path| path.exists());
        let storage = storage.with_context(|| {
            format!("{} names no [[storage]] that exists on this host", file.display())
        })?;
        Ok(Self { account: Account::owner_of(storage)?, file: file.to_owned(), config })
    }

    fn hooks_folder(&self) -> anyhow::Result<&Path> {
        let configured = self.config.hooks.custom_hooks_dir.as_deref();
        if let Some(folder) = configured.filter(|folder| !folder.as_os_str().is_empty()) {
            return Ok(folder);
        }
        let usual = disk::parent_of(&self.file).join("custom_hooks");
        bail!(
            "Gitaly runs no global hooks until custom_hooks_dir is set, and {file} does not set it.\n\
             With the Linux package or Docker that file is generated, so add this to \
             /etc/gitlab/gitlab.rb\n(or the `hooks` entry to the gitaly['configuration'] that is there):\n\n\
             \x20   gitaly['configuration'] = {{\n\
             \x20     hooks: {{\n\
             \x20       custom_hooks_dir: '{usual}',\n\
             \x20     }},\n\
             \x20   }}\n\n\
             and run `gitlab-ctl reconfigure`. With a source install, add this to {file}:\n\n\
             \x20   [hooks]\n\
             \x20   custom_hooks_dir = \"{usual}\"\n\n\
             and restart Gitaly. Then run this command again.",
            file = self.file.display(),
            usual = usual.display(),
        )
    }
}

impl Server for Gitlab {
    fn account(&self) -> &Account {
        &self.account
    }

    fn default_state(&self) -> PathBuf {
        disk::parent_of(&self.file).join("git-fence")
    }

    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        Ok(vec![HooksFolder::new("every project", self.hooks_folder()?.to_owned(), Layout::Gitaly)])
    }

    fn problems(&self) -> anyhow::Result<Vec<Problem>> {
        Ok(Vec::new())
    }

    fn test_repository(&self, scratch: &Path) -> anyhow::Result<PathBuf> {
        test_push::repository_running(
            &self.account,
            scratch,
            &self.hooks_folder()?.join(GITALY_FILE),
        )
    }

    /// Projects and their wikis are stored under a hash of the project's id.
    fn locate(&self, repository: &Repository) -> Option<PathBuf> {
        let (suffix, number) = match repository.id.as_deref()?.split_once('-')? {
            ("project", number) => ("git", number),
            ("wiki", number) => ("wiki.git", number),
            _ => return None,
        };
        let hash = hex::encode(Sha256::digest(number));
        let relative = format!("@hashed/{}/{}/{hash}.{suffix}", &hash[..2], &hash[2..4]);
        self.config.storage.iter().map(|s| s.path.join(&relative)).find(|path| path.is_dir())
    }
}

/// What `gitaly hooks set` takes to fence one project.
pub fn project_tar(stub: &Stub) -> anyhow::Result<Vec<u8>> {
    let mut archive = archive::Archive::default();
    archive.add(&Path::new("custom_hooks").join(GITALY_FILE), stub.render()?.into_bytes(), 0o755);
    archive.into_tar()
}
