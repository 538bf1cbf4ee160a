//! All that is asked of git. It knows nothing of holders, grants or the issuer.

pub mod journal;
pub mod local_work;
pub mod outlook;
pub mod remote;
pub mod remote_state;
pub mod section;
pub mod send;
pub mod settings;
pub mod snapshot;
mod work_tree;

pub use work_tree::{WorkTree, branch_named, object_id, resolved, short_id, short_name};
