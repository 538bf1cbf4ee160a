//! The optional hook under git's lock on a ref. Gitaly has no slot for it, but from version 2.54 git
//! runs hooks that its settings name, and an admin turns it on by adding two of those settings.

use std::path::Path;

use super::gitaly_config::Config;
use crate::install::problem::{Problem, quoted};
use crate::slots::stub::Slot;
use crate::state::State;

const EVENT_KEY: &str = "hook.git-fence.event";
const COMMAND_KEY: &str = "hook.git-fence.command";

pub fn is_wanted(config: &Config) -> bool {
    config.git_settings().any(|(key, _)| key == EVENT_KEY || key == COMMAND_KEY)
}

/// `hooks` is the folder of global hooks.
pub fn problem(config: &Config, hooks: &Path) -> Option<Problem> {
    // It does nothing while the stub is missing, so that GitLab goes on working after `--uninstall`.
    let stub = quoted(&hooks.join(Slot::Transaction.in_gitaly()));
    let command = format!("test ! -x {stub} || exec {stub}");
    let wanted = [(EVENT_KEY, Slot::Transaction.name()), (COMMAND_KEY, command.as_str())];
    let is_missing = |setting: &(&str, &str)| config.git_settings().all(|given| given != *setting);
    let (key, value) = wanted.into_iter().find(is_missing)?;
    is_wanted(config).then(|| {
        Problem::new(
            key,
            "Gitaly's git settings do not start our hook under the ref's lock",
            format!("Set it to this, and restart Gitaly: {value}"),
        )
    })
}

/// No probe gets as far as git's lock, so this says what real pushes have shown.
pub fn note(config: &Config, state: &State) -> Option<String> {
    let seen = state.ref_lock_witness().metadata().and_then(|metadata| metadata.modified());
    is_wanted(config).then(|| match seen {
        Ok(time) => format!(
            "Git last ran the hook under a ref's lock at {}.",
            humantime::format_rfc3339_seconds(time)
        ),
        Err(_) => {
            "Git has not been seen to run the hook under a ref's lock, which takes git 2.54. \
                   Restart Gitaly, make any push, and run `fence-hook doctor`."
                .to_owned()
        }
    })
}
