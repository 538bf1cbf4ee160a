//! What a valid request becomes.

use std::time::Duration;

use fence_common::Proof;

use crate::store::{Command, Op};

/// Work for the store, and what its answer will need that the store must not see.
pub struct Task {
    pub command: Command,
    pub secret: Secret,
    /// How long an acquire may wait for its resources.
    pub wait: Duration,
    /// Empty when the issuer has no keys.
    pub key_hash: std::sync::Arc<str>,
    pub search: Option<Search>,
}

/// Narrows a page of incidents, once the store has read it.
pub struct Search {
    /// Empty to match every incident.
    pub text: String,
    pub only_refused: bool,
    pub limit: usize,
}

pub enum Secret {
    None,
    /// The caller's own proof, which the answer repeats.
    Presented(Proof),
    /// What the proof of a new grant is derived from.
    Seed(String),
}

impl Task {
    pub fn new(op: Op, secret: Secret) -> Self {
        Self {
            command: Command { op, scopes: Default::default() },
            secret,
            wait: Duration::ZERO,
            key_hash: Default::default(),
            search: None,
        }
    }
}
