//! Gives git settings through the environment, which others on the machine cannot read.

use std::path::Path;
use std::process::Command;

/// Names the place, among the settings in the environment, of the one that leads pushes our way.
const DETOUR_INDEX: &str = "FENCE_DETOUR_INDEX";

/// The variable that gives an agent's shell our settings. Harnesses use `GIT_CONFIG_COUNT` themselves.
pub const PARAMETERS: &str = "GIT_CONFIG_PARAMETERS";
/// The name of each file of git settings that is for agents alone.
pub const FOR_AGENTS: &str = "for-agents.gitconfig";
const INCLUDE: &str = "'include.path'=";

/// The entry in [`PARAMETERS`] that makes git read `file`.
pub fn including(file: &Path) -> String {
    format!("{INCLUDE}'{}'", file.to_string_lossy().replace('\'', r"'\''"))
}

/// `parameters` without the entries that include [`FOR_AGENTS`].
pub fn without_ours(parameters: &str) -> String {
    let (end, mut rest) = (format!("/{FOR_AGENTS}'"), parameters.to_owned());
    while let Some(at) = rest.find(&end)
        && let Some(start) = rest[..at].rfind(INCLUDE)
    {
        rest.replace_range(rest[..start].trim_end().len()..at + end.len(), "");
    }
    rest.trim_start().to_owned()
}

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
    leave_out_that_of_a_run(command);
    add(command, settings);
    command.env(DETOUR_INDEX, number_in("GIT_CONFIG_COUNT").unwrap_or(0).to_string());
}

/// Our own pushes go straight to the remote, even under `git fence run` or in an agent's shell.
pub fn leave_out_the_detour(command: &mut Command) {
    if let Ok(parameters) = std::env::var(PARAMETERS) {
        command.env(PARAMETERS, without_ours(&parameters));
    }
    leave_out_that_of_a_run(command);
}

fn leave_out_that_of_a_run(command: &mut Command) {
    if let Some(index) = number_in(DETOUR_INDEX) {
        set(command, index, "fence.detour", "false");
    }
}
