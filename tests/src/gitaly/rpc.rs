//! Calls to Gitaly through grpcurl, and those of them that make and read repositories.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Gitlab, Repository, STORAGE, gitaly_tool};
use crate::Run;

/// The JSON form of a protobuf `bytes` field.
pub(super) fn bytes(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

impl Gitlab {
    /// `method` is such as `RefService/FindBranch`. A streaming call takes several messages.
    pub fn rpc(&self, method: &str, messages: &[Value]) -> Command {
        let address = format!("unix:{}", self.socket);
        // A call that reads a second repository learns from this where its storage is served.
        let servers = bytes(&json!({STORAGE: {"address": address}}).to_string());
        let messages: Vec<String> = messages.iter().map(Value::to_string).collect();
        let mut grpcurl = self.sandbox.command(gitaly_tool("grpcurl/bin/grpcurl"));
        grpcurl.args(["-plaintext", "-rpc-header", &format!("gitaly-servers: {servers}")]);
        grpcurl.args(["-d", &messages.join("\n"), &address, &format!("gitaly.{method}")]);
        grpcurl
    }

    /// Makes an empty repository, whose default branch is `main`.
    pub fn create(&self, repository: Repository) -> Repository {
        let request = json!({"repository": repository.message(), "default_branch": bytes("main")});
        self.rpc("RepositoryService/CreateRepository", &[request]).run().ok();
        self.rails.add(&repository);
        repository
    }

    /// Forks `source`, and leaves what the two have in common only in a new object pool.
    pub fn fork(&self, source: &Repository, fork: Repository, pool: &Repository) -> Repository {
        let pool = json!({"repository": pool.message()});
        let request = json!({"object_pool": pool, "origin": source.message()});
        self.rpc("ObjectPoolService/CreateObjectPool", &[request]).run().ok();
        let request = json!({"repository": fork.message(), "source_repository": source.message()});
        self.rpc("RepositoryService/CreateFork", &[request]).run().ok();
        for member in [source, &fork] {
            let link = json!({"object_pool": pool, "repository": member.message()});
            self.rpc("ObjectPoolService/LinkRepositoryToObjectPool", &[link]).run().ok();
            let optimize = json!({"repository": member.message(), "strategy": "STRATEGY_EAGER"});
            self.rpc("RepositoryService/OptimizeRepository", &[optimize]).run().ok();
        }
        self.rails.add(&fork);
        fork
    }

    pub fn tip(&self, repository: &Repository, branch: &str) -> Option<String> {
        let request = json!({"repository": repository.message(), "name": bytes(branch)});
        let answer = self.rpc("RefService/FindBranch", &[request]).run().json();
        answer["branch"]["targetCommit"]["id"].as_str().map(str::to_owned)
    }

    /// A call that Praefect routes as a write, though it changes nothing.
    pub(super) fn write_nothing(&self, repository: &Repository) {
        let request = json!({"repository": repository.message(), "refs": [bytes("refs/absent")]});
        self.rpc("RefService/DeleteRefs", &[request]).run().ok();
    }
}
