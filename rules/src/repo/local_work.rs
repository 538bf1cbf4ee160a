//! What a clone knows of other work, beyond the remote's branches. A server has none of this.

use std::collections::BTreeMap;

use fence_common::Resource;
use gix::ObjectId;
use gix::bstr::{BStr, BString, ByteSlice};

/// A clone's other branches and work trees. They count as open branches, and never as pushed.
#[derive(Clone, Debug, Default)]
pub struct LocalWork {
    /// Their tips, by names such as `work tree a`, which no ref can have.
    pub tips: BTreeMap<Resource, ObjectId>,
    /// For a rival, local or remote, and each file of the work that is judged: whether the rival came later.
    pub order: BTreeMap<Resource, BTreeMap<BString, bool>>,
}

impl LocalWork {
    /// Whether `rival` is known to have come after all that the judged work has at or beneath `path`.
    pub fn came_later(&self, rival: &Resource, path: &BStr) -> bool {
        let is_there = |file: &BString| {
            file.strip_prefix(path.as_bytes()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]))
        };
        let files = self.order.get(rival).into_iter().flatten();
        let mut answers = files.filter(|(file, _)| is_there(file)).peekable();
        answers.peek().is_some() && answers.all(|(_, is_later)| *is_later)
    }
}
