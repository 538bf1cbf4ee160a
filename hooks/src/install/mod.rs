//! Putting the hook in a server's path, taking it out, and telling whether it would run.

pub mod account;
pub mod archive;
pub mod changes;
pub mod configured_hooks;
pub mod hooks_folder;
pub mod overrides;
pub mod problem;
pub mod progress;
pub mod push_options;
pub mod pushers;
pub mod record;
pub mod server;
pub mod servers;
pub mod test_push;
pub mod url_push;
