//! The git settings that an agent has in an enrolled clone, and a person does not.
//!
//! Nothing is put among the clone's hooks, where `--no-verify` would skip it and husky would replace it. An
//! agent's shell includes [one file](Home::git_settings), and that leads to these for each enrolled clone.

use std::path::{Path, PathBuf};

use fence_common::advice::shell_word;
use fence_common::git_version::GitVersion;

use super::{FOR_AN_AGENT, lfs_address, without_a_password};
use crate::git::settings::FOR_AGENTS;
use crate::git::{WorkTree, short_name};
use crate::ops::merge;
use crate::session::config::Config;
use crate::session::holding::shared_folder;
use crate::session::home::{CLIENT, Home};

const HEADING: &str = "# Written by `git fence up`, which replaces any changes to it.\n";
const ON_THE_TRUNK: &str = "on-the-trunk.gitconfig";
/// The names of a clone's own files, in its shared folder.
pub const FILES: [&str; 2] = [FOR_AGENTS, ON_THE_TRUNK];

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// `key` is as `git config` takes it.
fn setting(key: &str, value: &str) -> String {
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let section = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} {}", quoted(subsection)),
        None => section.to_owned(),
    };
    format!("[{section}]\n\t{name} = {}\n", quoted(value))
}

fn glob_for(text: &str) -> String {
    text.chars().flat_map(|c| "\\*?[".contains(c).then_some('\\').into_iter().chain([c])).collect()
}

/// The user's one file. `clones` are their git folders.
pub fn leading_to(clones: &[PathBuf]) -> String {
    let mut text = HEADING.to_owned();
    for clone in clones {
        let (glob, file) =
            (glob_for(&clone.to_string_lossy()), clone.join("fence-agent").join(FOR_AGENTS));
        // Not all that is in the folder, since submodules are.
        for folder in [glob.clone(), format!("{glob}/worktrees/*")] {
            text += &setting(&format!("includeIf.gitdir:{folder}.path"), &file.to_string_lossy());
        }
    }
    text
}

/// Whether the helper is called for a push to the remote of this name.
pub fn reaches(config: &Config, remote: &str, git: Option<GitVersion>) -> bool {
    config.get(&format!("remote.{remote}.pushurl")).is_none()
        || git >= Some(GitVersion::CLEARS_URLS)
}

/// The clone's own files, and their text.
pub fn files(
    tree: &WorkTree,
    config: &Config,
    home: &Home,
) -> anyhow::Result<[(PathBuf, String); 2]> {
    let (program, git) = (word(&home.program(CLIENT)), tree.git_version()?);
    let missing =
        shell_word(b"git-fence: its program has gone. A person must run `git fence up` again.");
    let mut text = HEADING.to_owned();
    text += &setting("url.fence::.pushInsteadOf", "");
    let helper = format!(
        "!test -x {program} || {{ echo {missing} >&2; exit 1; }}; {program} {FOR_AN_AGENT}"
    );
    text += &setting("alias.remote-fence", &helper);
    // Advice names `git fence`, which may be on no PATH.
    text += &setting(
        "alias.fence",
        &format!("!cd -- \"${{GIT_PREFIX:-.}}\" && unset GIT_DIR && {program}"),
    );
    // These escape the rule above, or would have git print a password. So they go by name.
    for name in config.remotes().into_iter().filter(|name| reaches(config, name, git)) {
        let (key, url) =
            (format!("remote.{name}.pushurl"), config.url_of(name).unwrap_or_default());
        let pushed_to = tree.output(&["remote", "get-url", "--push", "--", name])?;
        if config.get(&key).is_some() {
            text += &setting(&key, "");
        } else if pushed_to == url && without_a_password(&url) == url {
            continue;
        }
        let (lfs_key, lfs_url) = lfs_address(tree, config, name, &pushed_to);
        text += &(setting(&key, &format!("fence::{name}")) + &setting(&lfs_key, &lfs_url));
    }
    let trunk = config.open_remote().map(|remote| remote.default_branch()).transpose()?.flatten();
    if let Some(trunk) = trunk {
        // The hook runs for each update of a ref, which would slow a rebase down on any other branch.
        text += &setting(
            &format!("includeIf.onbranch:{}.path", glob_for(short_name(trunk.as_str()))),
            ON_THE_TRUNK,
        );
    }
    let hook = format!("test -x {program} || exit 0; {program} {}", merge::HOOK);
    let on_the_trunk = HEADING.to_owned()
        + &setting("hook.git-fence.event", "reference-transaction")
        + &setting("hook.git-fence.command", &hook);
    let folder = shared_folder(tree);
    Ok([(folder.join(FOR_AGENTS), text), (folder.join(ON_THE_TRUNK), on_the_trunk)])
}

/// A path as one word of a shell command.
pub fn word(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
