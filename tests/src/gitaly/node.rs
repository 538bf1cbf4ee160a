//! One Gitaly, with its configuration, storage and global hooks in a folder of its own.

use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use super::{Rails, Repository, gitaly_tool, shell};
use crate::git::marks_in;
use crate::{Ran, Run, Running, Sandbox, eventually};

pub struct Node {
    /// The name of its storage, and of its folder in the sandbox.
    pub name: String,
    /// Its `config.toml`. A test may rewrite it, and then [`restart`](Self::restart).
    pub config: String,
    process: Option<Running>,
    sandbox: Sandbox,
}

impl Node {
    pub(super) fn socket(sandbox: &Sandbox, name: &str) -> String {
        sandbox.at(&format!("{name}/socket"))
    }

    pub(super) fn start(sandbox: &Sandbox, name: &str) -> Self {
        let folder = sandbox.at(name);
        for inner in ["storage", "run"] {
            std::fs::create_dir_all(sandbox.path(name).join(inner)).unwrap();
        }
        let config = format!("{folder}/config.toml");
        sandbox.write(
            &config,
            format!(
                "socket_path = '{socket}'\nruntime_dir = '{folder}/run'\nbin_dir = '{programs}'\n\
                 [git]\nbin_path = '{git}'\n\
                 [[storage]]\nname = '{name}'\npath = '{folder}/storage'\n\
                 [gitlab]\nurl = '{rails}'\n\
                 [gitlab-shell]\ndir = '{shell}'\n\
                 [hooks]\ncustom_hooks_dir = '{folder}/custom_hooks'\n",
                socket = Self::socket(sandbox, name),
                programs = gitaly_tool("bin").display(),
                git = gitaly_tool("git/bin/git").display(),
                rails = Rails::url(sandbox),
                shell = sandbox.at(shell::FOLDER),
            ),
        );
        let mut node = Self { name: name.into(), config, process: None, sandbox: sandbox.clone() };
        node.restart();
        node
    }

    pub fn stop(&mut self) {
        self.process = None;
    }

    pub fn restart(&mut self) {
        self.stop();
        let log = self.sandbox.path(&self.name).join("log");
        let mut gitaly = self.sandbox.command(gitaly_tool("bin/gitaly"));
        let mut process = gitaly.args(["serve", &self.config]).start_logging_to(&log);
        eventually("Gitaly listens", || {
            assert!(!process.has_exited(), "Gitaly exited:\n{}", self.sandbox.read(&log));
            UnixStream::connect(Self::socket(&self.sandbox, &self.name)).ok()
        });
        self.process = Some(process);
    }

    /// `install.sh --gitlab` for this node.
    pub fn install(&self, options: &[&str]) -> Ran {
        self.sandbox.installer(&["--gitlab", &self.config]).args(options).run()
    }

    /// `fence-hook COMMAND --gitlab` for this node.
    pub fn admin(&self, command: &str, options: &[&str]) -> Ran {
        let mut fence_hook = self.sandbox.command("fence-hook");
        fence_hook.args([command, "--gitlab", &self.config]).args(options).run()
    }

    /// `resource=token`, for all repositories.
    pub fn marks(&self) -> Vec<String> {
        marks_in(&self.admin("status", &["--json"]))
    }

    /// Adds a global hook of the admin's own, such as `update.d/policy`.
    pub fn hook(&self, name: &str, body: &str) -> PathBuf {
        self.sandbox.script(format!("{}/custom_hooks/{name}", self.name), body)
    }

    /// Where a repository lies. Praefect chooses other names, so this does not hold in a cluster.
    pub fn folder_of(&self, repository: &Repository) -> PathBuf {
        self.sandbox.path(&self.name).join("storage").join(&repository.relative_path)
    }

    /// `gitaly hooks set`, which replaces the repository's own hooks with those in a tar file.
    pub fn set_hooks(&self, repository: &Repository, tar: &str) -> Ran {
        let mut gitaly = self.sandbox.command(gitaly_tool("bin/gitaly"));
        gitaly.args(["hooks", "set", "--storage", &self.name, "--config", &self.config]);
        gitaly.args(["--repository", &repository.relative_path]);
        gitaly.stdin(std::fs::File::open(self.sandbox.path(tar)).unwrap()).run()
    }
}
