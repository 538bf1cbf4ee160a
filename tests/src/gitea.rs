//! A real Gitea, on SQLite, with its own SSH server.

use std::process::Command;

use serde_json::{Value, json};

use crate::sandbox::{free_port, is_root, tool};
use crate::{Clone, Ran, Run, Running, Sandbox, eventually};

pub const APP_INI: &str = "gitea/custom/conf/app.ini";
const PASSWORD: &str = "only-for-this-test";
/// Queues in memory answer sooner. But one that is emptied at the wrong moment believes for ever
/// that it holds an item, so the checks of pull requests stay on Gitea's default queue.
const QUEUES: &str = "[queue]\nTYPE = channel\n[queue.pr_patch_checker]\nTYPE = level\n";

pub struct Gitea {
    pub sandbox: Sandbox,
    process: Option<Running>,
    http_port: u16,
    ssh_port: u16,
}

impl Gitea {
    /// The first user is an admin.
    pub fn start(users: &[&str]) -> Self {
        let (sandbox, http_port, ssh_port) = (Sandbox::default(), free_port(), free_port());
        let account = if is_root() {
            "nobody".to_owned()
        } else {
            sandbox.command("id").arg("-un").run().ok()
        };
        sandbox.write(
            APP_INI,
            format!(
                "RUN_USER = {account}\nWORK_PATH = {}\n\
                 [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {http_port}\nROOT_URL = http://127.0.0.1:{http_port}/\n\
                 OFFLINE_MODE = true\nLFS_START_SERVER = true\nSTART_SSH_SERVER = true\nBUILTIN_SSH_SERVER_USER = git\n\
                 SSH_LISTEN_HOST = 127.0.0.1\nSSH_PORT = {ssh_port}\nSSH_SERVER_HOST_KEYS = host.key\n\
                 [database]\nDB_TYPE = sqlite3\nSQLITE_JOURNAL_MODE = WAL\nSQLITE_TIMEOUT = 30000\n\
                 [security]\nINSTALL_LOCK = true\nPASSWORD_HASH_ALGO = pbkdf2$1000$32\n\
                 [cron.update_checker]\nENABLED = false\n[actions]\nENABLED = false\n\
                 {QUEUES}[picture]\nDISABLE_GRAVATAR = true\n[log]\nLEVEL = Warn\n",
                sandbox.at("gitea"),
            ),
        );
        // A copy, because the server's account cannot reach another's home folder.
        sandbox.command("cp").arg(tool("gitea/bin/gitea")).arg("gitea/gitea").run().ok();
        sandbox
            .shell("mkdir gitea/data; ssh-keygen -qt ed25519 -N '' -f gitea/data/host.key")
            .run()
            .ok();
        sandbox.give_away("gitea");
        let mut gitea = Self { sandbox, process: None, http_port, ssh_port };
        gitea.command(&["migrate"]).run().ok();
        for (index, user) in users.iter().enumerate() {
            let email = format!("{user}@example.com");
            let mut create =
                gitea.command(&["admin", "user", "create", "--username", user, "--email", &email]);
            create
                .args(["--password", PASSWORD, "--must-change-password=false"])
                .args((index == 0).then_some("--admin"));
            create.run().ok();
        }
        gitea.restart();
        gitea
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.sandbox.unprivileged(self.sandbox.path("gitea/gitea"));
        command.env("HOME", self.sandbox.path("gitea")).env("PATH", "/usr/local/bin:/usr/bin:/bin");
        // Gitea starts itself again for each hook, and would spend much of that collecting garbage.
        command.env("GOGC", "off").env("GOMEMLIMIT", "512MiB");
        command.env(
            "USER",
            if is_root() {
                "nobody".into()
            } else {
                self.sandbox.command("id").arg("-un").run().ok()
            },
        );
        command
            .current_dir(self.sandbox.path("gitea"))
            .args(["--config", &self.sandbox.at(APP_INI)])
            .args(arguments);
        command
    }

    pub fn restart(&mut self) {
        self.process = None;
        let mut process = self.command(&["web"]).start_logging_to(&self.sandbox.path("gitea.log"));
        eventually("Gitea answers", || {
            assert!(!process.has_exited(), "Gitea exited:\n{}", self.sandbox.read("gitea.log"));
            let url = format!("http://127.0.0.1:{}/api/healthz", self.http_port);
            self.sandbox
                .command("curl")
                .args(["--silent", "--fail", &url])
                .run()
                .is_ok()
                .then_some(())
        });
        self.process = Some(process);
    }

    /// `route` is a method and a path, such as `POST user/repos`.
    pub fn api(&self, user: &str, route: &str, body: &Value) -> Ran {
        let (method, path) = route.split_once(' ').unwrap();
        let mut curl = self.sandbox.command("curl");
        curl.args([
            "--silent",
            "--fail-with-body",
            "--user",
            &format!("{user}:{PASSWORD}"),
            "--request",
            method,
        ]);
        curl.args([
            "--json",
            &body.to_string(),
            &format!("http://127.0.0.1:{}/api/v1/{path}", self.http_port),
        ])
        .run()
    }

    pub fn create_repository(&self, owner: &str, name: &str) {
        self.api(owner, "POST user/repos", &json!({"name": name, "auto_init": true})).ok();
    }

    pub fn url(&self, user: &str, repository: &str) -> String {
        format!("http://{user}:{PASSWORD}@127.0.0.1:{}/{repository}.git", self.http_port)
    }

    pub fn clone_as(&self, user: &str, repository: &str, folder: &str) -> Clone {
        Clone::of(&self.sandbox, &self.url(user, repository), folder)
    }

    /// Gives `user` a key, and points `clone` at the SSH server.
    pub fn switch_to_ssh(&self, clone: &Clone, user: &str, repository: &str) {
        self.switch_to_a_key(clone, (user, "POST user/keys"), repository);
    }

    /// The same, with a deploy key that `user` gives to the repository.
    pub fn switch_to_a_deploy_key(&self, clone: &Clone, user: &str, repository: &str) {
        self.switch_to_a_key(clone, (user, &format!("POST repos/{repository}/keys")), repository);
    }

    fn switch_to_a_key(&self, clone: &Clone, (user, route): (&str, &str), repository: &str) {
        let key = clone.path.with_extension("ssh").display().to_string();
        self.sandbox
            .command("ssh-keygen")
            .args(["-qt", "ed25519", "-N", "", "-f", &key])
            .run()
            .ok();
        self.api(
            user,
            route,
            &json!({"title": "test", "read_only": false, "key": self.sandbox.read(format!("{key}.pub"))}),
        )
        .ok();
        let options = "-F /dev/null -o BatchMode=yes -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
        clone.git(&[
            "config",
            "core.sshCommand",
            &format!("ssh {options} -o IdentitiesOnly=yes -i {key}"),
        ]);
        clone.git(&[
            "remote",
            "set-url",
            "origin",
            &format!("ssh://git@127.0.0.1:{}/{repository}.git", self.ssh_port),
        ]);
    }
}
