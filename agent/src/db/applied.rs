//! The record that a database keeps of one version.

use fence_common::Timestamp;

use super::layout::Script;

#[derive(Clone, Debug)]
pub struct Applied {
    pub version: i64,
    pub name: String,
    pub checksum: String,
    /// How to undo it, kept because whoever rolls it back may have other files.
    pub down: Option<Script>,
    pub token: u64,
    pub holder: String,
    pub at: Timestamp,
    /// It was begun outside a transaction, and did not finish.
    pub is_dirty: bool,
}

/// The columns of the table of versions, in the order of [`Applied`]'s fields.
type Row = (i64, String, String, Option<String>, i64, String, i64, bool);

impl Applied {
    pub fn new((version, name, checksum, down, token, holder, at_ms, is_dirty): Row) -> Self {
        let down = down.map(|stored| Script::from_stored(&name, &stored));
        Self {
            version,
            name,
            checksum,
            down,
            token: token.unsigned_abs(),
            holder,
            at: Timestamp(at_ms.unsigned_abs()),
            is_dirty,
        }
    }
}
