//! Praefect, the router of a Gitaly Cluster, with the PostgreSQL that holds its elections.

use std::os::unix::net::UnixStream;

use super::{Node, Repository, STORAGE, gitaly_tool};
use crate::database::{PASSWORD, Postgres};
use crate::{Run, Running, Sandbox, eventually};

const CONFIG: &str = "praefect/config.toml";
const LOG: &str = "praefect/log";

pub(super) struct Praefect {
    process: Running,
    database: Postgres,
}

impl Praefect {
    pub fn socket(sandbox: &Sandbox) -> String {
        sandbox.at("praefect/socket")
    }

    pub fn start(sandbox: &Sandbox, nodes: &[Node]) -> Self {
        let database = Postgres::start(sandbox);
        let mut config = format!(
            "socket_path = '{socket}'\n\
             [database]\nhost = '127.0.0.1'\nport = {port}\nsslmode = 'disable'\n\
             user = 'app'\npassword = '{PASSWORD}'\ndbname = 'shop'\n\
             [[virtual_storage]]\nname = '{STORAGE}'\n",
            socket = Self::socket(sandbox),
            port = database.port,
        );
        for Node { name, .. } in nodes {
            let socket = Node::socket(sandbox, name);
            config += &format!(
                "[[virtual_storage.node]]\nstorage = '{name}'\naddress = 'unix:{socket}'\n"
            );
        }
        sandbox.write(CONFIG, config);
        let command = |subcommand: &str| {
            let mut praefect = sandbox.command(gitaly_tool("bin/praefect"));
            praefect.args(["--config", CONFIG, subcommand]);
            praefect
        };
        command("sql-migrate").run().ok();
        let process = command("serve").start_logging_to(&sandbox.path(LOG));
        let mut praefect = Self { process, database };
        eventually("Praefect listens, and sees every node", || {
            assert!(!praefect.process.has_exited(), "Praefect exited:\n{}", sandbox.read(LOG));
            UnixStream::connect(Self::socket(sandbox)).ok()?;
            nodes.iter().all(|node| praefect.is_healthy(node)).then_some(())
        });
        praefect
    }

    /// The name of the node.
    pub fn primary(&self, repository: &Repository) -> String {
        let path = &repository.relative_path;
        self.query(&format!(r#"SELECT "primary" FROM repositories WHERE relative_path = '{path}'"#))
    }

    /// Praefect elects only a node that has the repository's last write.
    pub fn wait_until_replicated(&self, repository: &Repository) {
        let candidates = format!(
            "SELECT count(*) > 1 FROM valid_primaries JOIN repositories USING (repository_id)
             WHERE repositories.relative_path = '{}'",
            repository.relative_path
        );
        eventually("a second node is up to date", || {
            (self.query(&candidates) == "t").then_some(())
        });
    }

    /// Praefect gives a silent node ten seconds.
    pub fn wait_until_unhealthy(&self, node: &Node) {
        eventually("Praefect gives the node up", || (!self.is_healthy(node)).then_some(()));
    }

    fn is_healthy(&self, node: &Node) -> bool {
        self.query("SELECT storage FROM healthy_storages").lines().any(|name| name == node.name)
    }

    fn query(&self, sql: &str) -> String {
        self.database.sql("app", sql).ok()
    }
}
