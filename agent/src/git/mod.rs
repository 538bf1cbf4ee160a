//! All that is asked of git. It knows nothing of holders, grants or the issuer.

pub mod diff;
pub mod equivalents;
pub mod local_work;
pub mod missed;
pub mod outlook;
pub mod overwritten;
pub mod remote;
pub mod remote_state;
pub mod rules_file;
pub mod section;
pub mod send;
pub mod settings;
pub mod snapshot;
mod work_tree;

pub use work_tree::{WorkTree, resolved, short_id, short_name, start};
