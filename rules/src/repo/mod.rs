//! Reading a repository: its refs, its trees and its history. Nothing here knows a rule.

mod ancestry;
mod graph;
mod local_work;
mod mainline;
mod objects;
mod over_limit;
mod refs;
mod repository;
mod trees;
mod update;

pub use ancestry::Ancestry;
pub use local_work::LocalWork;
pub use objects::{Authorship, Commit, ObjectFolders, Objects};
pub(crate) use over_limit::OverLimit;
pub use refs::{Refs, usual_trunks};
pub use repository::Repository;
pub use trees::{Change, Changes, Entry, Listing, join};
pub use update::{Update, branch_name, split_namespace};
