//! A stand-in for GitLab's internal API. It lets everyone do everything, and a test decides when
//! and how it answers `/pre_receive`, which Gitaly calls after the pre-receive hooks have passed.

use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};
use tiny_http::{Header, Request, Response, Server};

use super::Repository;
use crate::{Ran, Run, Running, Sandbox, eventually};

const SOCKET: &str = "rails.socket";

#[derive(Default)]
struct State {
    gitaly_address: String,
    repositories: Vec<Repository>,
    is_failing: bool,
    holds_next: bool,
    held: Option<Request>,
}

pub struct Rails {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Rails {
    pub(super) fn url(sandbox: &Sandbox) -> String {
        format!("http+unix://{}", sandbox.at(SOCKET).replace('/', "%2F"))
    }

    pub(super) fn start(sandbox: &Sandbox, gitaly_socket: &str) -> Self {
        let server = Arc::new(Server::http_unix(&sandbox.path(SOCKET)).unwrap());
        let state = State { gitaly_address: format!("unix:{gitaly_socket}"), ..State::default() };
        let state = Arc::new(Mutex::new(state));
        let rails = Self { server: server.clone(), state: state.clone() };
        thread::spawn(move || {
            for request in server.incoming_requests() {
                state.lock().unwrap().handle(request);
            }
        });
        rails
    }

    /// Lets gitlab-shell find a repository by its path.
    pub fn add(&self, repository: &Repository) {
        self.state.lock().unwrap().repositories.push(repository.clone());
    }

    /// Runs a push or a web write while `/pre_receive` answers 500, to Gitaly's retries as well.
    pub fn fail(&self, write: &mut Command) -> Ran {
        self.state.lock().unwrap().is_failing = true;
        let ran = write.run();
        self.state.lock().unwrap().is_failing = false;
        ran
    }

    /// Starts a push or a web write, and holds the answer to its `/pre_receive`. Others go on.
    pub fn stall(&self, write: &mut Command) -> Stalled {
        self.state.lock().unwrap().holds_next = true;
        let mut write = write.start();
        let request = eventually("the write reaches Rails, or ends", || {
            let held = self.state.lock().unwrap().held.take();
            (held.is_some() || write.has_exited()).then_some(held)
        });
        match request {
            Some(request) => Stalled { write, request },
            None => panic!("the write did not get as far as Rails:\n{}", write.finish()),
        }
    }
}

impl Drop for Rails {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

/// A write that has passed the pre-receive hooks, and waits for Rails.
pub struct Stalled {
    write: Running,
    request: Request,
}

impl Stalled {
    pub fn resume(self) -> Ran {
        respond(self.request, 200, &yes());
        self.write.finish()
    }
}

impl State {
    fn handle(&mut self, mut request: Request) {
        let body: Value = serde_json::from_reader(request.as_reader()).unwrap_or_default();
        let is_pre_receive = request.url().ends_with("/pre_receive");
        if is_pre_receive && self.holds_next {
            self.holds_next = false;
            self.held = Some(request);
        } else if is_pre_receive && self.is_failing {
            respond(request, 500, &json!({"message": "Rails is down"}));
        } else if body["changes"] == "_any" {
            // Only gitlab-shell asks about changes that it has not seen yet.
            respond(request, 200, &self.directions(&body));
        } else {
            respond(request, 200, &yes());
        }
    }

    /// Tells gitlab-shell who is calling, and where the repository is.
    fn directions(&self, question: &Value) -> Value {
        let path = question["project"].as_str().unwrap().trim_start_matches('/');
        let path = path.trim_end_matches(".git");
        let Some(repository) = self.repositories.iter().find(|known| known.path == path) else {
            return json!({"status": false, "message": "no such repository"});
        };
        json!({
            "status": true,
            "gl_id": "user-1",
            "gl_username": question["username"],
            "gl_repository": repository.id,
            "gitaly": {"address": self.gitaly_address, "repository": repository.message()},
        })
    }
}

/// One answer that satisfies every route that Gitaly calls.
fn yes() -> Value {
    json!({"status": true, "reference_counter_increased": true, "reference_counter_decreased": true})
}

fn respond(request: Request, status: u16, body: &Value) {
    let content_type: Header = "Content-Type: application/json".parse().unwrap();
    let response = Response::from_string(body.to_string()).with_header(content_type);
    // The caller may be a node that the test has killed meanwhile.
    let _ = request.respond(response.with_status_code(status));
}
