//! What differs under Gitaly, which runs GitLab's hooks. Its daemon starts each of them, so no process ties
//! them together, and the last that it runs comes before git locks a ref.

pub mod notes;
pub mod own_work;
pub mod ref_lock;
pub mod update;
