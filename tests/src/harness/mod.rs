//! Real harnesses, fresh from npm, talking to a model whose every move the test makes.

mod model;
mod programs;
mod wire;

use std::path::{Path, PathBuf};
use std::process::Command;

pub use programs::{Harness, Step};
use serde_json::Value;

use crate::sandbox::{is_root, programs, tool};
use crate::{Run, Running, Sandbox, eventually, project_root};
use model::{Model, Request};
use wire::Move;

fn is_isolated() -> bool {
    std::env::var_os("FENCE_ISOLATED").is_some()
}

/// Runs the calling test again by `tests/isolate.sh`, and there runs `body`. So its servers and its
/// harness share a network that has nothing but loopback.
pub fn isolated(body: impl FnOnce()) {
    if is_isolated() {
        return body();
    }
    crate::need("harnesses");
    let stage = tempfile::tempdir().unwrap();
    let mut unshare = Command::new("unshare");
    if !is_root() {
        unshare.arg("--map-root-user");
    }
    unshare.args(["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]);
    unshare.arg(project_root().join("tests/isolate.sh"));
    unshare.args([stage.path(), &tool(""), programs(), &std::env::current_exe().unwrap()]);
    let ran = unshare.arg(std::thread::current().name().unwrap()).run();
    println!("{}", ran.says("running 1 test").ok());
}

/// One session of a harness, seen from the model's side.
pub struct Conversation {
    harness: Harness,
    model: Model,
    process: Running,
    log: PathBuf,
    /// The request that waits for the model's next move.
    open: Option<Request>,
    /// Those of agents that wait while the test plays a subagent.
    parked: Vec<Request>,
    /// The texts of the last request.
    heard: Vec<String>,
}

impl Conversation {
    /// Starts the harness in `folder`. `prepare` may add to its arguments and its environment.
    pub fn start(
        harness: Harness,
        sandbox: &Sandbox,
        folder: &Path,
        prepare: impl FnOnce(&mut Command),
    ) -> Self {
        assert!(is_isolated() && !is_root(), "a real harness runs only inside `isolated`");
        let model = Model::start();
        let mut command = harness.command(sandbox, folder, &model.url);
        prepare(&mut command);
        let log = sandbox.path("harness.log");
        let process = command.start_logging_to(&log);
        let mut conversation = Self {
            harness,
            model,
            process,
            log,
            open: None,
            parked: Vec::new(),
            heard: Vec::new(),
        };
        conversation.hear();
        conversation
    }

    /// Everything in the last request: instructions, prompts and the results of tools.
    pub fn context(&self) -> String {
        self.heard.join("\n")
    }

    /// Calls a tool, and gives what is new in the harness's next request.
    pub fn take(&mut self, step: Step<'_>) -> Heard {
        self.begin(step);
        self.hear()
    }

    pub fn shell(&mut self, command: &str) -> Heard {
        self.take(Step::Shell(command))
    }

    /// Calls a tool, and does not wait for it.
    pub fn begin(&mut self, step: Step<'_>) {
        let call = self.harness.call(step);
        // The call comes back in the next request, and is not something that the model is told.
        texts_in(&call.arguments, &mut self.heard);
        self.heard.push(call.arguments.to_string());
        self.open.take().unwrap().answer(&Move::Call(call));
    }

    /// Waits for the harness's next request.
    pub fn hear(&mut self) -> Heard {
        let request = eventually("the harness asks the model", || {
            let request = self.model.next_request();
            if request.is_none() && self.process.has_exited() {
                panic!("the harness exited:\n{}", std::fs::read_to_string(&self.log).unwrap());
            }
            request
        });
        let mut texts: Vec<String> = Vec::new();
        for (key, value) in request.body.as_object().unwrap() {
            if key != "tools" {
                texts_in(value, &mut texts);
            }
        }
        let mut earlier = std::mem::replace(&mut self.heard, texts.clone());
        texts.retain(|text| match earlier.iter().position(|old| old == text) {
            Some(index) => {
                earlier.swap_remove(index);
                false
            }
            None => true,
        });
        self.open = Some(request);
        let heard = Heard(texts.join("\n"));
        println!("--- the model is sent:\n{:.3000}", heard.0);
        heard
    }

    /// Calls the tool that starts a subagent. The moves that follow are the subagent's.
    pub fn become_subagent(&mut self, tool: &str, arguments: Value) {
        let name = tool.rsplit('/').next().unwrap();
        self.take(Step::Tool(tool, arguments));
        // Only the parent's requests have that call in them.
        while self.heard.iter().any(|text| text == name) {
            self.parked.extend(self.open.take());
            self.hear();
        }
    }

    /// Answers with plain text, which ends the turn of whichever agent asked.
    pub fn end_turn(&mut self) {
        self.open.take().unwrap().answer(&Move::Say("Done."));
    }

    /// Ends the turn, and waits for the harness to exit.
    pub fn finish(mut self) {
        self.end_turn();
        eventually("the harness exits", || {
            if let Some(request) = self.model.next_request() {
                request.answer(&Move::Say("Done."));
            }
            self.process.has_exited().then_some(())
        });
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = std::fs::read_to_string(&self.log).unwrap_or_default();
            println!("--- the harness printed:\n{log}");
        }
    }
}

/// What the model was sent after one of its moves.
pub struct Heard(pub String);

impl Heard {
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "the model was not sent {text:?}:\n{}", self.0);
        self
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        assert!(!self.0.contains(text), "the model was sent {text:?}:\n{}", self.0);
        self
    }
}

fn texts_in(value: &Value, texts: &mut Vec<String>) {
    match value {
        Value::String(text) => texts.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| texts_in(item, texts)),
        Value::Object(fields) => fields.values().for_each(|field| texts_in(field, texts)),
        _ => {}
    }
}
