//! Keeps `guard-history` right when an update fails after Gitaly's update hook.
//!
//! That hook writes the new tip into the mark before git moves the ref. If git then does not, as
//! when another ref of an atomic push is refused, the mark no longer says which commits on the ref
//! are the token's own. So what it said before is set aside. That stays true for as long as the ref
//! is at that tip, whether or not the update landed in between.

use std::fs;
use std::path::PathBuf;

use fence_common::Token;
use fence_common::disk::{Disk, Flush, RealDisk};
use fence_common::marks::History;
use fence_rules::ObjectId;
use fence_rules::tokens::Write;
use serde::{Deserialize, Serialize};

use crate::hook::note::hashed;
use crate::hook::push::Push;

#[derive(Serialize, Deserialize)]
struct OwnWork {
    token: Token,
    tip: String,
    base: Option<String>,
}

/// Sets aside what the mark of `write` says, if that is about the ref's present `tip`. A failure
/// refuses nothing: at worst, the holder must later name the tip that it replaces.
pub fn set_aside(push: &Push<'_>, tip: Option<ObjectId>, write: &Write) {
    let (Some(mark), Some(tip)) = (&write.mark, tip.map(|id| id.to_string())) else { return };
    if mark.history.tip.as_ref() == Some(&tip) {
        let work = OwnWork { token: mark.token, tip, base: mark.history.base.clone() };
        if let Ok(content) = serde_json::to_vec(&work) {
            let _ = RealDisk.write(&file(push, write), &content, Flush::Later);
        }
    }
}

/// Puts it back into the mark as it was read, if the ref is still at that tip.
pub fn recall(push: &Push<'_>, tip: Option<ObjectId>, write: &mut Write) {
    let (path, tip) = (file(push, write), tip.map(|id| id.to_string()));
    if let Some(mark) = &mut write.mark
        && mark.history.tip != tip
        && let Ok(content) = fs::read(path)
        && let Ok(work) = serde_json::from_slice::<OwnWork>(&content)
        && work.token == mark.token
        && Some(&work.tip) == tip.as_ref()
    {
        mark.history = History { tip, base: work.base };
    }
}

fn file(push: &Push<'_>, write: &Write) -> PathBuf {
    push.notes_folder().join(format!("{}.own", hashed(write.resource.as_str())))
}
