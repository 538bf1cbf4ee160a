//! `guard-history`: a fresh token is not enough to throw away what someone else put on a ref.

use fence_common::marks::{History, Mark};
use fence_common::refusal::Facts;
use fence_common::{Code, Refusal, Token};
use gix::ObjectId;

use crate::repo::{Objects, Update};

pub struct Pusher<'a> {
    pub token: Token,
    /// The tips that the push says it means to replace.
    pub discards: &'a [ObjectId],
}

/// What the ref's mark must remember after `update`, or the reason to refuse it.
pub fn judge(
    objects: &Objects,
    trunk_tips: &[ObjectId],
    update: &Update,
    mark: Option<&Mark>,
    pusher: &Pusher<'_>,
) -> anyhow::Result<Result<History, Refusal>> {
    let remembered = |base: Option<ObjectId>| History {
        tip: update.new.map(|id| id.to_string()),
        base: base.map(|id| id.to_string()),
    };
    let Some(old) = update.old else { return Ok(Ok(remembered(None))) };
    let Some(base) = foreign_base(objects, old, mark, pusher.token) else {
        return Ok(Ok(remembered(None)));
    };
    let new = update.new.map(|id| objects.peel(id)).transpose()?.flatten();
    let (kept, is_safe) = match objects.peel(base)? {
        Some(commit) => {
            let kept = objects.merge_bases(commit, new.as_slice())?;
            let is_safe = kept.contains(&commit) || objects.is_in(commit, trunk_tips)?;
            (kept.first().copied(), is_safe)
        }
        None => (None, false),
    };
    if is_safe || pusher.discards.contains(&old) {
        return Ok(Ok(remembered(kept)));
    }
    let cause = format!(
        "this push would drop commits from {} that are not known as the work of your token {}, up to {}",
        update.name,
        pusher.token,
        base.to_hex_with_len(12),
    );
    let facts = Facts {
        resource: Some(update.name.clone()),
        token: Some(pusher.token),
        ..Facts::default()
    };
    Ok(Err(Refusal::new(Code::Fenced, cause).with_facts(facts)))
}

/// The newest commit on the ref that is not this token's own work.
fn foreign_base(
    objects: &Objects,
    old: ObjectId,
    mark: Option<&Mark>,
    token: Token,
) -> Option<ObjectId> {
    let Some(mark) = mark.filter(|m| m.token == token && m.history.tip == Some(old.to_string()))
    else {
        return Some(old);
    };
    let base = ObjectId::from_hex(mark.history.base.as_ref()?.as_bytes()).ok();
    base.filter(|base| base.kind() == old.kind() && objects.has(*base)).or(Some(old))
}
