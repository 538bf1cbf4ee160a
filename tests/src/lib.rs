//! What the end-to-end tests and the benchmarks stand on: the real programs, real git and real
//! servers, each on loopback in a temporary folder, and stopped when dropped.

pub mod agent;
pub mod browser;
pub mod database;
pub mod debian;
pub mod faults;
pub mod git;
pub mod gitaly;
pub mod gitea;
pub mod gitea_team;
pub mod harness;
pub mod http;
pub mod issuer;
pub mod laptop;
pub mod migration_tool;
mod needs;
pub mod process;
pub mod redis;
pub mod sandbox;

pub use git::{Clone, Remote};
pub use issuer::{Grant, Issuer};
pub use needs::need;
pub use process::{Ran, Run, Running, eventually};
pub use sandbox::{Sandbox, program, project_root};
pub use serde_json::{Value, json};
