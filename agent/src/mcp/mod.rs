//! The operations as MCP tools.

mod calls;
mod server;
mod tools;

pub use server::serve;
