//! The calls that Rails makes for the web interface and the API. Each is a command that is yet to
//! be run, so that a test can also stall it or fail it.

use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::rpc::bytes;
use super::{Gitlab, Repository};
use crate::{Ran, Run};

/// Gitaly returns a refusing hook's words as bytes, which grpcurl prints in base64. This adds
/// them to a call's output as text.
pub fn decoded(mut call: Ran) -> Ran {
    if let Some((_, rest)) = call.stderr.split_once(r#""stderr": ""#) {
        let words = BASE64_STANDARD.decode(rest.split('"').next().unwrap()).unwrap();
        call.stderr += &String::from_utf8_lossy(&words);
    }
    call
}

pub struct Web<'a> {
    pub(super) gitlab: &'a Gitlab,
    pub(super) user: &'a str,
    pub(super) repository: &'a Repository,
}

impl Web<'_> {
    /// Adds a file that the branch does not have yet.
    pub fn commit(&self, branch: &str, file: &str) -> Command {
        let header = json!({"branch_name": bytes(branch), "commit_message": bytes(file)});
        let messages = [
            json!({"header": self.request(header)}),
            json!({"action": {"header": {"action": "CREATE", "file_path": bytes(file)}}}),
            json!({"action": {"content": bytes("from the web\n")}}),
        ];
        self.call("UserCommitFiles", &messages)
    }

    /// Makes a merge commit on `target`.
    pub fn merge(&self, commit: &str, target: &str) -> Command {
        let merge =
            json!({"commit_id": commit, "branch": bytes(target), "message": bytes("Merge")});
        self.call("UserMergeBranch", &[self.request(merge), json!({"apply": true})])
    }

    pub fn fast_forward(&self, commit: &str, target: &str) -> Command {
        let request = self.request(json!({"commit_id": commit, "branch": bytes(target)}));
        self.call("UserFFBranch", &[request])
    }

    /// Gives one commit on top of `target` with all of `branch`'s changes, for a merge to land.
    /// It moves no ref, so no hook runs.
    pub fn squash(&self, branch: &str, target: &str) -> String {
        let request = self.request(json!({
            "start_sha": self.tip(target),
            "end_sha": self.tip(branch),
            "author": self.account(),
            "commit_message": bytes("Squash"),
        }));
        let answer = self.call("UserSquash", &[request]).run().json();
        answer["squashSha"].as_str().unwrap().to_owned()
    }

    pub fn rebase(&self, branch: &str, onto: &str) -> Command {
        let header = self.request(json!({
            "branch": bytes(branch),
            "branch_sha": self.tip(branch),
            "remote_repository": self.repository.message(),
            "remote_branch": bytes(onto),
        }));
        self.call("UserRebaseConfirmable", &[json!({"header": header}), json!({"apply": true})])
    }

    pub fn delete(&self, branch: &str) -> Command {
        self.call("UserDeleteBranch", &[self.request(json!({"branch_name": bytes(branch)}))])
    }

    fn call(&self, method: &str, messages: &[Value]) -> Command {
        self.gitlab.rpc(&format!("OperationService/{method}"), messages)
    }

    fn request(&self, mut fields: Value) -> Value {
        fields["repository"] = self.repository.message();
        fields["user"] = self.account();
        fields
    }

    fn account(&self) -> Value {
        let (user, email) = (self.user, format!("{}@example.com", self.user));
        json!({"gl_id": "user-1", "gl_username": user, "name": bytes(user), "email": bytes(&email)})
    }

    fn tip(&self, branch: &str) -> String {
        self.gitlab.tip(self.repository, branch).expect("the branch exists")
    }
}
