//! What `git fence` can do, one file for each operation. The CLI, MCP and the harnesses all call
//! these, and none of them is known here.

pub mod acquire;
mod after_fenced;
pub mod audit;
pub mod board;
pub mod carry;
pub mod check;
#[cfg(feature = "database")]
pub mod db;
pub mod files;
pub mod first_write;
pub mod grant;
pub mod init;
pub mod merge;
pub mod probe;
pub mod push;
pub mod release;
pub mod report;
pub mod review;
pub mod run;
pub mod show;
pub mod status;
mod supervise;
mod survey;
pub mod timeline;
