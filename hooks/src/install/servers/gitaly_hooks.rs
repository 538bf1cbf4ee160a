//! The admin's own hooks in Gitaly's folders, as far as they and ours affect each other.

use std::path::{Path, PathBuf};

use fence_common::disk;

use super::gitaly_config::Config;
use crate::install::hooks_folder::HooksFolder;
use crate::install::problem::quoted;
use crate::slots::stub::{GITALY_NAME, Slot, is_runnable};

fn is_ours(hook: &Path) -> bool {
    hook.ends_with(GITALY_NAME)
}

/// What Gitaly runs in a folder such as `update.d`, in its order.
fn runnable_in(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut hooks: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    hooks.retain(|hook| is_runnable(hook) && !hook.to_string_lossy().ends_with('~'));
    hooks.sort();
    hooks
}

/// Those that Gitaly runs in `slot` after ours, whether ours is global or one of `projects`.
pub fn after_ours(config: &Config, projects: &[HooksFolder], slot: Slot) -> Vec<PathBuf> {
    let in_slot = |hooks: &Path| runnable_in(disk::parent_of(&hooks.join(slot.in_gitaly())));
    let global = config.global_hooks_dir().map(|hooks| in_slot(&hooks)).unwrap_or_default();
    let mut later: Vec<PathBuf> = Vec::new();
    // A project's hooks run before the global ones. Most projects have none.
    for own in projects.iter().map(|project| in_slot(&project.hooks)).chain([Vec::new()]) {
        let from_ours = own.iter().chain(&global).skip_while(|hook| !is_ours(hook));
        later.extend(from_ours.filter(|hook| !is_ours(hook)).cloned());
    }
    later.sort();
    later.dedup();
    later
}

/// Gitaly runs the hooks in its default folder only while `custom_hooks_dir` is not set.
pub fn note_on_the_default_folder(config: &Config) -> Option<String> {
    let default = config.default_hooks_dir()?;
    let Some(custom) = config.custom_hooks_dir() else {
        let is_used = default.join(Slot::PreReceive.in_gitaly()).exists();
        return is_used.then(|| {
            format!(
                "custom_hooks_dir is not set, so the hook is in Gitaly's default folder, which a \
                 new container or GitLab package may replace. To move it, first copy all of {} to \
                 the new folder: setting custom_hooks_dir turns off every hook left behind.",
                default.display()
            )
        });
    };
    let mut left_behind: Vec<String> = Vec::new();
    for folder in ["pre-receive.d", "update.d", "post-receive.d"] {
        for hook in runnable_in(&default.join(folder)) {
            let copy = custom.join(folder).join(hook.file_name().unwrap_or_default());
            if !is_ours(&hook) && !copy.exists() {
                left_behind.push(quoted(&hook));
            }
        }
    }
    (!left_behind.is_empty()).then(|| {
        format!(
            "Gitaly does not run {}, because custom_hooks_dir is set. Copy what you still need to \
             the same place in {}.",
            left_behind.join(", "),
            custom.display()
        )
    })
}
