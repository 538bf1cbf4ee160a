//! PostgreSQL. Writing a version's record is the fence's check, by a trigger, and it comes first
//! in the transaction that runs the version's SQL.

mod connect;
mod install;
mod statements;
mod steps;
mod tls;

use std::ops::Range;
use std::time::Instant;

use anyhow::{anyhow, bail};
use fence_common::limits::TAKEOVER_WAIT;
use fence_common::wire::Credentials;
use fence_common::{Holder, Refusal, Token};
pub use install::install_sql;
use postgres::Client;
use postgres::error::{ErrorPosition, SqlState};
use statements::Statement;
use steps::{record_sql, transactional_part};

use super::applied::Applied;
use super::database::{Database, Fence, OTHER_TOOLS, blocked};
use super::layout::Script;
use super::plan::Step;
use crate::session::holding::Held;

/// The advisory lock of `fence.sql`.
const LOCK: &str = "1717923427, 1";
/// A claim waits in short tries. One long wait would deadlock with an index being built
/// concurrently, which waits for every older snapshot.
const CLAIM_TRY_MS: u32 = 200;

/// The client, and once it has claimed, its token and proof.
pub struct Postgres(Client, Option<Credentials>);

/// The server's own words where there are some.
fn explained(error: postgres::Error) -> anyhow::Error {
    match error.as_db_error() {
        Some(said) => anyhow!(
            "{}",
            [Some(said.message()), said.detail(), said.hint()]
                .into_iter()
                .flatten()
                .collect::<Vec<&str>>()
                .join(". ")
        ),
        None => {
            Refusal::unavailable(format!("PostgreSQL: {:#}", anyhow::Error::from(error))).into()
        }
    }
}

impl Postgres {
    fn execute(&mut self, sql: &str) -> anyhow::Result<()> {
        self.0.batch_execute(sql).map_err(explained)
    }

    /// As parameters, which the server leaves out of its log of statements.
    fn present_credentials(&mut self) -> anyhow::Result<()> {
        let Some(Credentials { token, proof }) = &self.1 else { return Ok(()) };
        let sql = "SELECT set_config('git_fence.token', $1, false), set_config('git_fence.proof', $2, false)";
        self.0.execute(sql, &[&token.to_string(), &proof.expose()]).map(drop).map_err(explained)
    }

    /// Undoes a script's settings, so that no version depends on which others ran with it.
    fn reset_after(&mut self, script: &Script) -> anyhow::Result<()> {
        if statements::split(&script.sql).iter().any(Statement::changes_the_session) {
            self.execute("RESET ALL; RESET ROLE")?;
            self.present_credentials()?;
        }
        Ok(())
    }

    fn run(&mut self, script: &Script, bytes: Range<usize>) -> anyhow::Result<()> {
        let (before, sql) = (&script.sql[..bytes.start], &script.sql[bytes]);
        self.0.batch_execute(sql).map_err(|error| {
            let line = match error.as_db_error().and_then(|said| said.position()) {
                Some(ErrorPosition::Original(position)) => {
                    let lines = before
                        .chars()
                        .chain(sql.chars().take(*position as usize))
                        .filter(|c| *c == '\n')
                        .count();
                    format!(", line {}", script.lines_before + lines + 1)
                }
                _ => String::new(),
            };
            explained(error).context(format!("{}{line}", script.file))
        })
    }

    /// A shared lock for the whole session stands in for the transaction's, and the record stays
    /// dirty until the last statement is through.
    fn run_bare(
        &mut self,
        step: &Step,
        script: &Script,
        record: impl Fn(bool) -> String,
    ) -> anyhow::Result<()> {
        self.execute(&format!("SELECT pg_advisory_lock_shared({LOCK}); {}", record(true)))?;
        for statement in statements::split(&script.sql) {
            self.run(script, statement.bytes).map_err(|error| {
                let name = &step.name;
                anyhow!(
                    "{error:#}\nIt cannot run in a transaction, so part of {name} may have taken \
                     effect."
                )
            })?;
        }
        self.reset_after(script)?;
        self.execute(&format!("{} SELECT pg_advisory_unlock_shared({LOCK})", record(false)))
    }

    fn blockers(&mut self) -> anyhow::Result<Refusal> {
        let query = format!(
            "SELECT pid, concat_ws(', ', usename, nullif(application_name, ''), state) \
             FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE locktype = 'advisory' AND granted \
             AND (classid::bigint, objid::bigint) = ({LOCK}) AND datname = current_database()"
        );
        let rows = self.0.query(&query, &[]).map_err(explained)?;
        let backends: Vec<(i32, String)> = rows
            .iter()
            .map(|row| Ok((row.try_get(0)?, row.try_get(1)?)))
            .collect::<anyhow::Result<_>>()?;
        let by: Vec<String> =
            backends.iter().map(|(pid, about)| format!("backend {pid} ({about})")).collect();
        let ends: Vec<String> = backends
            .iter()
            .map(|(pid, _)| format!("SELECT pg_terminate_backend({pid});"))
            .collect();
        Ok(blocked(&by.join(", "), &ends.join(" ")))
    }

    fn has_table(&mut self, name: &str) -> anyhow::Result<bool> {
        Ok(self
            .0
            .query_one("SELECT to_regclass($1) IS NOT NULL", &[&name])
            .map_err(explained)?
            .try_get(0)?)
    }
}

impl Database for Postgres {
    fn administer(&mut self, sql: &str) -> anyhow::Result<()> {
        self.execute(sql)
    }

    fn fence(&mut self) -> anyhow::Result<Option<Fence>> {
        if !self.has_table("git_fence.fence")? {
            return Ok(None);
        }
        let query = "SELECT format, resource, token, holder, (extract(epoch FROM claimed_at) * 1000)::bigint FROM git_fence.fence";
        let row = self.0.query_one(query, &[]).map_err(explained)?;
        Fence::new(
            row.try_get(0)?,
            row.try_get(1)?,
            row.try_get(2)?,
            row.try_get(3)?,
            row.try_get(4)?,
        )
        .map(Some)
    }

    fn claim(&mut self, held: &Held, holder: &Holder) -> anyhow::Result<bool> {
        self.1 = Some(held.credentials());
        self.present_credentials()?;
        let deadline = Instant::now() + TAKEOVER_WAIT;
        loop {
            // After its wait the claim must see what others committed, whatever the role's default is.
            self.execute(&format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {CLAIM_TRY_MS}"
            ))?;
            let claimed = self.0.query_one("SELECT git_fence.claim($1)", &[&holder.as_str()]);
            self.execute("COMMIT")?;
            match claimed.as_ref().err().and_then(postgres::Error::code) {
                Some(&SqlState::LOCK_NOT_AVAILABLE) if Instant::now() < deadline => {}
                Some(&SqlState::LOCK_NOT_AVAILABLE) => bail!(self.blockers()?),
                Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                    bail!(
                        "this role may not use the fence; its owner can run `git fence db install --grant ROLE`"
                    )
                }
                _ => return Ok(claimed.map_err(explained)?.try_get(0)?),
            }
        }
    }

    fn applied(&mut self) -> anyhow::Result<Vec<Applied>> {
        let query = "SELECT version, name, checksum, down_sql, applied_token, holder, \
                     (extract(epoch FROM applied_at) * 1000)::bigint, dirty \
                     FROM git_fence.migrations ORDER BY version";
        let read = |row: &postgres::Row| {
            Ok(Applied::new((
                row.try_get(0)?,
                row.try_get(1)?,
                row.try_get(2)?,
                row.try_get(3)?,
                row.try_get(4)?,
                row.try_get(5)?,
                row.try_get(6)?,
                row.try_get(7)?,
            )))
        };
        self.0.query(query, &[]).map_err(explained)?.iter().map(read).collect()
    }

    fn other_tools_versions(&mut self) -> anyhow::Result<Vec<String>> {
        let mut versions: Vec<String> = Vec::new();
        for (table, column) in OTHER_TOOLS {
            // A table of that name need not be the tool's, nor ours to read.
            if self.has_table(table)? {
                let rows = self
                    .0
                    .query(&format!("SELECT {column}::text FROM {table} ORDER BY {column}"), &[])
                    .unwrap_or_default();
                versions.extend(
                    rows.iter()
                        .filter_map(|row| row.try_get::<_, String>(0).ok())
                        .map(|version| format!("{version}, in {table}")),
                );
            }
        }
        Ok(versions)
    }

    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()> {
        let mut is_open = false;
        for step in steps {
            let record = |is_dirty: bool| record_sql(step, token, holder, is_dirty);
            let part = step.script.as_ref().map(|script| (script, transactional_part(script)));
            if let Some((script, None)) = part {
                if std::mem::take(&mut is_open) {
                    self.execute("COMMIT")?;
                }
                self.run_bare(step, script, record)?;
                continue;
            }
            let begin = if std::mem::replace(&mut is_open, true) { "" } else { "BEGIN; " };
            let outcome =
                self.execute(&format!("{begin}{}", record(false))).and_then(|()| match part {
                    Some((script, Some(bytes))) => {
                        self.run(script, bytes).and_then(|()| self.reset_after(script))
                    }
                    _ => Ok(()),
                });
            if let Err(error) = outcome {
                self.execute("ROLLBACK")?;
                bail!("{error:#}\nIts transaction was rolled back.");
            }
        }
        if is_open { self.execute("COMMIT") } else { Ok(()) }
    }
}
