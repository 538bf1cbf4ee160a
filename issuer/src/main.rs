//! Serves grants with rising tokens over HTTP, from an embedded store or from Redis.
//!
//! A request goes from the [`edge`], which faces clients, through tiny_http to the [`api`], which
//! checks it, and on to the [`worker`], which gathers requests into rounds for a [`store`].

mod api;
mod commands;
mod edge;
mod keys;
mod log;
mod metrics;
mod overlaps;
mod store;
mod worker;

/// What one thread allocates for a request another frees, which glibc's allocator does slowly.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    commands::run()
}
