//! The SQL for one step of a plan.

use std::ops::Range;

use fence_common::{Holder, Token};
use postgres_protocol::escape::escape_literal;

use super::statements::{self, Statement};
use crate::db::layout::Script;
use crate::db::plan::Step;
use crate::db::renumbering::Move;

/// The part of a script to run inside our transaction: all but its own outer BEGIN and COMMIT.
/// `None` if it cannot run in one.
pub fn transactional_part(script: &Script) -> Option<Range<usize>> {
    let all = statements::split(&script.sql);
    let inner = match all.as_slice() {
        [first, inner @ .., last] if first.begins() && last.commits() => inner,
        all => all,
    };
    let bytes = inner
        .first()
        .zip(inner.last())
        .map_or(0..0, |(first, last)| first.bytes.start..last.bytes.end);
    (!script.refuses_transaction && !inner.iter().any(Statement::cannot_be_in_a_transaction))
        .then_some(bytes)
}

/// By way of negative versions, since one record may take the place of another.
pub fn renumber_sql(moves: &[Move]) -> String {
    let update = "UPDATE git_fence.migrations SET version =";
    let mut sql = String::new();
    for Move { from, to, new_name, .. } in moves {
        let name = escape_literal(new_name);
        sql += &format!("{update} -1 - {to}, name = {name} WHERE version = {from}; ");
    }
    sql + &format!("{update} -1 - version WHERE version < 0")
}

pub fn record_sql(step: &Step, token: Token, holder: &Holder, is_dirty: bool) -> String {
    let version = step.version;
    let Some((checksum, down)) = &step.record else {
        let verb = if is_dirty {
            "UPDATE git_fence.migrations SET dirty = true"
        } else {
            "DELETE FROM git_fence.migrations"
        };
        return format!("{verb} WHERE version = {version};");
    };
    let [name, checksum, holder] =
        [step.name.as_str(), checksum, holder.as_str()].map(escape_literal);
    let down = down.as_deref().map_or("NULL".into(), escape_literal);
    // Only a dirty record is replaced. Any other makes a second migrator fail, as it should.
    let replaces =
        !is_dirty && step.script.as_ref().is_none_or(|script| transactional_part(script).is_none());
    let delete = if replaces {
        format!("DELETE FROM git_fence.migrations WHERE version = {version} AND dirty; ")
    } else {
        String::new()
    };
    format!(
        "{delete}INSERT INTO git_fence.migrations (version, name, checksum, down_sql, applied_token, holder, dirty) \
         VALUES ({version}, {name}, {checksum}, {down}, {token}, {holder}, {is_dirty});"
    )
}
