//! PostgreSQL. Writing a version's record is the fence's check, by a trigger, and it comes first
//! in the transaction that runs the version's SQL.

mod connect;
mod install;
mod pooler;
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
use postgres::types::Type;
use postgres_protocol::escape::escape_identifier;
use steps::{record_sql, renumber_sql, transactional_part};

use super::applied::Applied;
use super::database::{Database, Fence, blocked};
use super::layout::Script;
use super::other_tools::{OtherTool, version_column};
use super::plan::Step;
use super::renumbering::Move;
use crate::session::holding::Held;

/// The advisory lock of `fence.sql`.
const LOCK: &str = "1717923427, 1";
/// A claim waits in short tries. One long wait would deadlock with an index being built
/// concurrently, which waits for every older snapshot.
const CLAIM_TRY_MS: u32 = 200;

/// The tables on the search path, and those of the two tools that make a schema for themselves.
const TABLES: &str = "\
    SELECT relname::text, pg_class.oid::regclass::text, array_agg(attname::text ORDER BY attnum) \
    FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace \
    JOIN pg_attribute ON attrelid = pg_class.oid AND attnum > 0 AND NOT attisdropped \
    WHERE relkind = 'r' AND nspname <> 'git_fence' \
    AND (nspname = ANY (current_schemas(false)) OR nspname IN ('drizzle', 'atlas_schema_revisions')) \
    GROUP BY 1, 2 ORDER BY 1, 2";

pub struct Postgres {
    client: Client,
    /// The token and proof, from the claim on.
    credentials: Option<Credentials>,
    is_pooled: bool,
    /// Whether settings were asked for when connecting.
    has_options: bool,
}

/// How long a setting stays.
#[derive(Clone, Copy, PartialEq)]
enum Lasting {
    Transaction,
    /// Never behind a pooler.
    Session,
}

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
        self.client.batch_execute(sql).map_err(explained)
    }

    /// As parameters, which the server leaves out of its log of statements.
    fn present_credentials(&mut self, lasting: Lasting) -> anyhow::Result<()> {
        let Some(Credentials { token, proof }) = &self.credentials else { return Ok(()) };
        let sql =
            "SELECT set_config('git_fence.token', $1, $3), set_config('git_fence.proof', $2, $3)";
        let (token, proof) = (token.to_string(), proof.expose());
        let is_local = lasting == Lasting::Transaction;
        self.client
            .query_typed(
                sql,
                &[(&token, Type::TEXT), (&proof, Type::TEXT), (&is_local, Type::BOOL)],
            )
            .map(drop)
            .map_err(explained)
    }

    /// Undoes a script's settings, so that no version depends on which others ran with it.
    fn reset(&mut self, lasting: Lasting) -> anyhow::Result<()> {
        self.execute("RESET SESSION AUTHORIZATION; RESET ALL; RESET ROLE; SET NAMES 'UTF8'")?;
        self.present_credentials(lasting)
    }

    fn begin(&mut self, begin: &str) -> anyhow::Result<()> {
        self.execute(begin)?;
        self.present_credentials(Lasting::Transaction)
    }

    /// `end` is COMMIT or ROLLBACK. A pooler gives one message to one session, so the cleaning
    /// reaches the session that the transaction had.
    fn end(&mut self, end: &str) -> anyhow::Result<()> {
        if self.is_pooled {
            self.execute(&format!("{end}; {}", pooler::CLEAN_UP))
        } else {
            self.execute(end)
        }
    }

    fn run(&mut self, script: &Script, bytes: Range<usize>) -> anyhow::Result<()> {
        let (before, sql) = (&script.sql[..bytes.start], &script.sql[bytes]);
        self.client.batch_execute(sql).map_err(|error| {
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
            let is_the_scripts_fault = error.as_db_error().is_some();
            let error = explained(error).context(format!("{}{line}", script.file));
            if is_the_scripts_fault { anyhow!("{error:#}{}", script.advice()) } else { error }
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
        self.present_credentials(Lasting::Session)?;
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
        self.reset(Lasting::Session)?;
        self.execute(&format!("{} SELECT pg_advisory_unlock_shared({LOCK})", record(false)))
    }

    fn blockers(&mut self) -> anyhow::Result<Refusal> {
        let query = format!(
            "SELECT pid, concat_ws(', ', usename, nullif(application_name, ''), state) \
             FROM pg_locks JOIN pg_stat_activity USING (pid) \
             WHERE locktype = 'advisory' AND granted \
             AND (classid::bigint, objid::bigint) = ({LOCK}) AND datname = current_database()"
        );
        let rows = self.client.query_typed(&query, &[]).map_err(explained)?;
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
            .client
            .query_typed_one("SELECT to_regclass($1) IS NOT NULL", &[(&name, Type::TEXT)])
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
        let row = self.client.query_typed_one(query, &[]).map_err(explained)?;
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
        self.credentials = Some(held.credentials());
        let deadline = Instant::now() + TAKEOVER_WAIT;
        loop {
            // After its wait the claim must see what others committed, whatever the role's default is.
            self.begin(&format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {CLAIM_TRY_MS}"
            ))?;
            let claimed = self
                .client
                .query_typed_one("SELECT git_fence.claim($1)", &[(&holder.as_str(), Type::TEXT)]);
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
        self.client.query_typed(query, &[]).map_err(explained)?.iter().map(read).collect()
    }

    fn other_tools(&mut self) -> anyhow::Result<Vec<OtherTool>> {
        let mut tools: Vec<OtherTool> = Vec::new();
        for row in self.client.query_typed(TABLES, &[]).map_err(explained)? {
            let (table, quoted, columns): (String, String, Vec<String>) =
                (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?);
            let Some(column) = version_column(&table, &columns) else { continue };
            let column = escape_identifier(column);
            let query = format!("SELECT t.{column}::text FROM {quoted} t ORDER BY t.{column}");
            let rows = self.client.query_typed(&query, &[]).ok();
            let versions =
                rows.map(|rows| rows.iter().filter_map(|row| row.try_get(0).ok()).collect());
            tools.push(OtherTool::new(table, &columns, versions));
        }
        Ok(tools)
    }

    fn takes_a_tools_token(&mut self) -> anyhow::Result<bool> {
        if self.is_pooled && self.has_table("git_fence_enforce.roles")? {
            let query = "SELECT FROM git_fence_enforce.roles WHERE name = session_user";
            if !self.client.query_typed(query, &[]).map_err(explained)?.is_empty() {
                bail!(pooler::refusal("the token that your tool needs does not get through one"));
            }
        }
        Ok(!self.is_pooled)
    }

    fn require_able_to_run(&self, steps: &[Step]) -> Result<(), Refusal> {
        if !self.is_pooled {
            Ok(())
        } else if self.has_options {
            Err(pooler::drops_options())
        } else {
            pooler::require_transactions(steps)
        }
    }

    fn renumber(&mut self, moves: &[Move], _: Token) -> anyhow::Result<()> {
        self.begin("BEGIN")?;
        let outcome = self.execute(&renumber_sql(moves));
        self.end(if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" })?;
        outcome
    }

    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()> {
        let mut is_open = false;
        for step in steps {
            let record = |is_dirty: bool| record_sql(step, token, holder, is_dirty);
            let part = step.script.as_ref().map(|script| (script, transactional_part(script)));
            if let Some((script, None)) = part {
                if std::mem::take(&mut is_open) {
                    self.end("COMMIT")?;
                }
                self.run_bare(step, script, record)?;
                continue;
            }
            if !std::mem::replace(&mut is_open, true) {
                self.begin("BEGIN")?;
            }
            let outcome = self.execute(&record(false)).and_then(|()| match part {
                Some((script, Some(bytes))) => {
                    self.run(script, bytes).and_then(|()| self.reset(Lasting::Transaction))
                }
                _ => Ok(()),
            });
            if let Err(error) = outcome {
                self.end("ROLLBACK")?;
                bail!("{error:#}\nIts transaction was rolled back.");
            }
        }
        if is_open { self.end("COMMIT") } else { Ok(()) }
    }
}
