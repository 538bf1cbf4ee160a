//! What a push may do. The rules know no forge, no file of ours and no clock.

pub mod history;
pub mod paths;
pub mod tokens;
pub mod trunks;
