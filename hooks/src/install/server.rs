//! What the installer and the admin commands need to know of any server.

use std::fmt;
use std::path::{Path, PathBuf};

use fence_common::text::counted;

use super::account::Account;
use super::changes::Changes;
use super::hooks_folder::HooksFolder;
use super::problem::Problem;
use super::pushers::Pushers;
use super::test_push::Answer;
use crate::settings::Settings;
use crate::state::{Repository, State};

/// The repositories that a server has now.
pub struct Census {
    /// The name and git folder of each. On GitLab, whose folders have no names, one is its folder's.
    pub repositories: Vec<(String, PathBuf)>,
    /// The folders that were searched for them.
    pub places: Vec<PathBuf>,
}

impl Census {
    /// A new server and a volume that is not mounted look the same.
    pub fn doubt(&self) -> Option<String> {
        self.repositories.is_empty().then(|| {
            "No repository was found. If the server has any, they are elsewhere or their volume \
             is not mounted, and they are NOT known to be fenced."
                .to_owned()
        })
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let places: Vec<String> = self.places.iter().map(|p| p.display().to_string()).collect();
        write!(
            f,
            "{} in {}",
            counted(self.repositories.len(), "repository", "repositories"),
            places.join(", ")
        )
    }
}

/// A server on this machine, as the installer and the admin commands see it.
pub trait Server {
    fn account(&self) -> &Account;

    /// The accounts that the hook runs as.
    fn pushers(&self) -> Pushers {
        Pushers::only(self.account())
    }

    fn default_state(&self) -> PathBuf;

    /// Every hooks folder that must hold our stubs.
    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>>;

    /// The hooks folders of single GitLab projects that have our stubs, from `--project-tar`.
    fn project_folders(&self) -> anyhow::Result<Vec<HooksFolder>> {
        Ok(Vec::new())
    }

    /// Every hooks folder from which `--uninstall` must take our stubs.
    fn folders_to_clear(&self) -> anyhow::Result<Vec<HooksFolder>> {
        self.hooks_folders()
    }

    /// It is an error if the repositories cannot be found. That must never count as none.
    fn census(&self) -> anyhow::Result<Census>;

    /// Why these settings would not fence this server, or not for all who push to it.
    fn objection_to(&self, _settings: &Settings) -> Option<Problem> {
        None
    }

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

    /// What is wrong with the server's own configuration. Hooks folders are checked apart from this.
    fn problems(&self) -> anyhow::Result<Vec<Problem>>;

    /// What an admin should know of it, though the fence works.
    fn notes(&self, _state: &State) -> Vec<String> {
        Vec::new()
    }

    /// Shows the installed hook a stale token on this host, and fails unless that is FENCED. It may
    /// write in `scratch`.
    fn try_stale_token(&self, scratch: &Path) -> anyhow::Result<Answer>;

    /// Where a repository that has marks is now. `None` means that it is not where it was, and an
    /// error that there is no telling.
    fn locate(&self, state: &State, repository: &Repository) -> anyhow::Result<Option<PathBuf>>;
}
