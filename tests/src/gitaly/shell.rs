//! Sends the sandbox's SSH URLs to gitlab-shell, with a script in the place of ssh and sshd.

use super::{Rails, gitaly_tool};
use crate::{Run, Sandbox};

pub(super) const FOLDER: &str = "gitlab-shell";

pub(super) fn configure(sandbox: &Sandbox) {
    let folder = sandbox.at(FOLDER);
    sandbox.write(format!("{folder}/.gitlab_shell_secret"), "only-for-this-test");
    sandbox.write(format!("{folder}/config.yml"), format!("gitlab_url: {}\n", Rails::url(sandbox)));
    // Git gives a simple ssh two arguments: USER@HOST, and the command to run there.
    let ssh = sandbox.script(
        format!("{folder}/ssh"),
        &format!(
            r#"export GITLAB_SHELL_DIR='{folder}' SSH_CONNECTION='127.0.0.1 1 127.0.0.1 22'
               SSH_ORIGINAL_COMMAND=$2 exec '{}' "username-${{1%@*}}""#,
            gitaly_tool("bin/gitlab-shell").display()
        ),
    );
    for (key, value) in [("core.sshCommand", ssh.to_str().unwrap()), ("ssh.variant", "simple")] {
        sandbox.command("git").args(["config", "--global", key, value]).run().ok();
    }
}
