//! The accounts that the hook runs as, and what their files' modes let them do.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Context;

use super::account::Account;

pub const READ: u32 = 0o4;
pub const WRITE: u32 = 0o2;
pub const ENTER: u32 = 0o1;

/// On a forge that is one account. In a shared repository it is whoever pushes.
#[derive(Clone, Copy, Debug)]
pub struct Pushers {
    uid: u32,
    gid: u32,
    /// Whether every member of the group may push.
    pub is_a_group: bool,
}

impl Pushers {
    pub fn only(account: &Account) -> Self {
        Self { uid: account.uid, gid: account.gid, is_a_group: false }
    }

    /// Those who may add objects. The repository's own folder may be closed to them, or root's.
    pub fn of_repository(git_dir: &Path) -> anyhow::Result<Self> {
        const SHARED: u32 = 0o2020;
        let objects = git_dir.join("objects");
        let metadata =
            objects.metadata().with_context(|| format!("cannot find {}", objects.display()))?;
        let is_a_group = metadata.mode() & SHARED == SHARED;
        Ok(Self { uid: metadata.uid(), gid: metadata.gid(), is_a_group })
    }

    /// Whether all of them have `access` to `path`. It goes by the mode bits, since root's own
    /// access says nothing about theirs. A path that does not exist stops nobody.
    pub fn can(&self, access: u32, path: &Path) -> bool {
        let is_open = |metadata: Metadata| {
            let has = |shift: u32| (metadata.mode() >> shift) & access == access;
            let group_can = if metadata.gid() == self.gid { has(3) } else { has(0) };
            let owner_can = if metadata.uid() == self.uid { has(6) } else { group_can };
            (self.uid == 0 || owner_can) && (!self.is_a_group || group_can)
        };
        path.metadata().map_or(true, is_open)
    }

    /// The file itself if they lack `access` to it, or else a folder that bars their way to it.
    pub fn obstacle<'p>(&self, access: u32, file: &'p Path) -> Option<&'p Path> {
        if !self.can(access, file) {
            return Some(file);
        }
        file.ancestors().skip(1).find(|folder| !self.can(ENTER, folder))
    }

    /// Makes `path` theirs, which only root can do.
    pub fn take_over(&self, path: &Path) -> std::io::Result<()> {
        std::os::unix::fs::chown(path, Some(self.uid), Some(self.gid))
    }

    /// How messages name them.
    pub fn described(&self) -> String {
        if self.is_a_group {
            format!("the group that shares the repository (gid {})", self.gid)
        } else {
            format!("the server's account (uid {})", self.uid)
        }
    }

    /// A shell command that lets them write in `folder`.
    pub fn how_to_open(&self, folder: &Path) -> String {
        let folder = super::problem::quoted(folder);
        let mode = if self.is_a_group { "ug+rwX" } else { "u+rwX" };
        format!("chown -R {}:{} {folder} && chmod -R {mode} {folder}", self.uid, self.gid)
    }
}
