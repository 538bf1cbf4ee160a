//! All that is asked of git. It knows nothing of holders, grants or the issuer.

pub mod remote;
pub mod remote_state;
pub mod section;
pub mod send;
mod work_tree;

pub use work_tree::{WorkTree, resolved, short_id, short_name, start};
