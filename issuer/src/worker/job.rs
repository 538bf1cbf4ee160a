//! One request on its way to the store.

use crate::api::Task;
use crate::edge::Responder;
use crate::store::{Op, Wanted};

pub struct Job {
    pub route: &'static str,
    pub task: Box<Task>,
    /// `None` for the worker's own work.
    pub responder: Option<Responder>,
    /// Why an acquire that asked to wait is only tried once.
    pub line_limit: Option<String>,
}

impl Job {
    pub fn new(route: &'static str, task: Box<Task>, responder: Option<Responder>) -> Self {
        Self { route, task, responder, line_limit: None }
    }

    pub fn request_key(&self) -> Option<&str> {
        self.wanted()?.request_key.as_deref()
    }

    pub fn weight(&self) -> usize {
        self.wanted().map_or(0, Wanted::weight)
    }

    /// `None` unless it is an acquire.
    pub fn wanted(&self) -> Option<&Wanted> {
        match &self.task.command.op {
            Op::Acquire(wanted) => Some(wanted),
            _ => None,
        }
    }

    /// Whether its client has left.
    pub fn is_gone(&self) -> bool {
        self.responder.as_ref().is_some_and(Responder::is_gone)
    }

    pub fn set_repeat_only(&mut self, repeat_only: bool) {
        if let Op::Acquire(wanted) = &mut self.task.command.op {
            wanted.repeat_only = repeat_only;
        }
    }
}
