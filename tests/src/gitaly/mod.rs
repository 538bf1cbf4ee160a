//! The git side of GitLab: real Gitaly, Praefect and gitlab-shell, with a stand-in for Rails.

mod node;
mod praefect;
mod rails;
mod repository;
mod rpc;
mod shell;
mod web;

use std::path::PathBuf;

pub use node::Node;
use praefect::Praefect;
pub use rails::{Rails, Stalled};
pub use repository::Repository;
pub use web::{Web, decoded};

use crate::sandbox::tool;
use crate::{Clone, Sandbox};

/// The storage that clients name: a lone Gitaly's own, or Praefect's virtual one.
const STORAGE: &str = "default";

fn gitaly_tool(path: &str) -> PathBuf {
    tool("gitaly").join(path)
}

/// The fields are dropped in this order, so each server stops before those that it calls.
pub struct Gitlab {
    praefect: Option<Praefect>,
    pub nodes: Vec<Node>,
    pub rails: Rails,
    pub sandbox: Sandbox,
    /// The socket of Praefect, or of the only Gitaly.
    socket: String,
}

impl Gitlab {
    /// One Gitaly, in the sandbox's folder `default`.
    pub fn start() -> Self {
        let sandbox = Sandbox::default();
        let socket = Node::socket(&sandbox, STORAGE);
        let rails = Rails::start(&sandbox, &socket);
        shell::configure(&sandbox);
        let nodes = vec![Node::start(&sandbox, STORAGE)];
        Self { praefect: None, nodes, rails, sandbox, socket }
    }

    /// Praefect in front of `size` nodes, in the sandbox's folders `node-0`, `node-1` and so on.
    pub fn start_cluster(size: usize) -> Self {
        let sandbox = Sandbox::default();
        let socket = Praefect::socket(&sandbox);
        let rails = Rails::start(&sandbox, &socket);
        shell::configure(&sandbox);
        let nodes: Vec<Node> =
            (0..size).map(|index| Node::start(&sandbox, &format!("node-{index}"))).collect();
        let praefect = Some(Praefect::start(&sandbox, &nodes));
        Self { praefect, nodes, rails, sandbox, socket }
    }

    /// The only node, where there is no cluster.
    pub fn node(&self) -> &Node {
        assert!(self.praefect.is_none(), "a cluster has several nodes");
        &self.nodes[0]
    }

    /// The node of a cluster that runs this repository's hooks.
    pub fn primary(&self, repository: &Repository) -> &Node {
        &self.nodes[self.index_of_primary(repository)]
    }

    /// Kills the repository's primary, and waits until Praefect has elected another.
    pub fn fail_over(&mut self, repository: &Repository) {
        self.praefect().wait_until_replicated(repository);
        let old = self.index_of_primary(repository);
        self.nodes[old].stop();
        self.praefect().wait_until_unhealthy(&self.nodes[old]);
        // Praefect holds the election when the next write arrives.
        self.write_nothing(repository);
        assert_ne!(self.index_of_primary(repository), old, "Praefect kept the dead primary");
    }

    /// A clone in `folder`, which pushes as `user` through gitlab-shell.
    pub fn clone_as(&self, user: &str, repository: &Repository, folder: &str) -> Clone {
        Clone::of(&self.sandbox, &self.url(user, repository), folder)
    }

    /// It works for any git that runs in the sandbox.
    pub fn url(&self, user: &str, repository: &Repository) -> String {
        format!("ssh://{user}@gitlab.invalid/{}.git", repository.path)
    }

    /// What `user` does in the web interface or the API.
    pub fn web<'a>(&'a self, user: &'a str, repository: &'a Repository) -> Web<'a> {
        Web { gitlab: self, user, repository }
    }

    fn praefect(&self) -> &Praefect {
        self.praefect.as_ref().expect("this is not a cluster")
    }

    fn index_of_primary(&self, repository: &Repository) -> usize {
        let name = self.praefect().primary(repository);
        self.nodes.iter().position(|node| node.name == name).unwrap()
    }
}
