//! What the installer and the admin commands need to know of any server.

use std::path::{Path, PathBuf};

use super::account::Account;
use super::changes::Changes;
use super::hooks_folder::HooksFolder;
use super::problem::Problem;
use crate::state::Repository;

/// A server on this machine, as the installer and the admin commands see it.
pub trait Server {
    fn account(&self) -> &Account;

    fn default_state(&self) -> PathBuf;

    /// Every hooks folder that must hold our stubs.
    fn hooks_folders(&self) -> anyhow::Result<Vec<HooksFolder>>;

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

    /// A repository in which a push meets the hook as a real one would. It may be made in `scratch`.
    fn test_repository(&self, scratch: &Path) -> anyhow::Result<PathBuf>;

    /// Where a repository that has marks is now, if that can be told.
    fn locate(&self, repository: &Repository) -> Option<PathBuf>;
}
