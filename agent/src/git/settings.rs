//! Gives git settings through the environment, which others on the machine cannot read.

use std::process::Command;

/// Names the place, among the settings in the environment, of the one that leads pushes our way.
const DETOUR_INDEX: &str = "FENCE_DETOUR_INDEX";

fn number_in(variable: &str) -> Option<usize> {
    std::env::var(variable).ok()?.parse().ok()
}

fn set(command: &mut Command, index: usize, key: &str, value: &str) {
    command.env(format!("GIT_CONFIG_KEY_{index}"), key);
    command.env(format!("GIT_CONFIG_VALUE_{index}"), value);
}

/// Adds `settings` to those that we inherited. It can be called once for a command.
pub fn add(command: &mut Command, settings: &[(&str, &str)]) {
    let first = number_in("GIT_CONFIG_COUNT").unwrap_or(0);
    for (offset, (key, value)) in settings.iter().enumerate() {
        set(command, first + offset, key, value);
    }
    command.env("GIT_CONFIG_COUNT", (first + settings.len()).to_string());
}

/// Adds the settings by which `git fence run` has a command's pushes go through our remote helper.
/// The first is the one that leads them there.
pub fn add_the_detour(command: &mut Command, settings: &[(&str, &str)]) {
    leave_out_the_detour(command);
    add(command, settings);
    command.env(DETOUR_INDEX, number_in("GIT_CONFIG_COUNT").unwrap_or(0).to_string());
}

/// Our own pushes go straight to the remote, even under `git fence run`.
pub fn leave_out_the_detour(command: &mut Command) {
    if let Some(index) = number_in(DETOUR_INDEX) {
        set(command, index, "fence.detour", "false");
    }
}
