//! MySQL and MariaDB, which commit DDL at once and have no DDL triggers. So the fence is a step
//! before the DDL, and a named lock, held from that check until the version is recorded, keeps a
//! takeover from coming in between.

mod connect;
mod delimiter;

use std::collections::BTreeMap;

use anyhow::{anyhow, bail, ensure};
use fence_common::limits::TAKEOVER_WAIT;
use fence_common::{Holder, Refusal, Timestamp, Token};
use mysql::Conn;
use mysql::prelude::Queryable;
use sha2::{Digest, Sha256};

use super::applied::Applied;
use super::database::{DEFAULT_RESOURCE, Database, FORMAT, Fence, Installation, blocked};
use super::layout::Script;
use super::other_tools::{OtherTool, version_column};
use super::plan::Step;
use super::renumbering::Move;
use crate::session::holding::Held;

/// Named locks are shared by the whole server, and their names are short.
const LOCK: &str = "LEFT(CONCAT('git_fence.', DATABASE()), 64)";
const NO_SUCH_TABLE: u16 = 1146;
/// What our own statements rely on, whatever the server's defaults are or a script has set.
const OUR_SETTINGS: &str = "SET NAMES utf8mb4 COLLATE utf8mb4_general_ci, autocommit = 1";

const TABLES: &str = "\
CREATE TABLE IF NOT EXISTS git_fence (
    only_row tinyint PRIMARY KEY,
    format int NOT NULL,
    resource text NOT NULL,
    token bigint NOT NULL DEFAULT 0,
    proof_hash char(64),
    holder text,
    claimed_at_ms bigint
) ENGINE = InnoDB CHARACTER SET utf8mb4;

CREATE TABLE IF NOT EXISTS git_fence_migrations (
    version bigint PRIMARY KEY,
    name text NOT NULL,
    checksum char(64) NOT NULL,
    down_sql longtext,
    applied_token bigint NOT NULL,
    holder text NOT NULL,
    applied_at_ms bigint NOT NULL,
    dirty boolean NOT NULL
) ENGINE = InnoDB CHARACTER SET utf8mb4;
";

pub fn install_sql(installation: &Installation<'_>) -> anyhow::Result<String> {
    ensure!(
        installation.enforce.is_empty() && installation.grant.is_empty(),
        Refusal::invalid(
            "--enforce",
            "it and --grant are for PostgreSQL; MySQL has no triggers on DDL"
        )
    );
    if installation.uninstall {
        return Ok("DROP TABLE IF EXISTS git_fence, git_fence_migrations;".into());
    }
    // In hexadecimal, which means the same in every SQL mode.
    let resource =
        hex::encode(installation.resource.map_or(DEFAULT_RESOURCE, |resource| resource.as_str()));
    let kept = if installation.resource.is_some() { "VALUES(resource)" } else { "resource" };
    Ok(format!(
        "{TABLES}\nINSERT INTO git_fence (only_row, format, resource) VALUES (1, {FORMAT}, _utf8mb4 x'{resource}')\n    \
         ON DUPLICATE KEY UPDATE resource = {kept};"
    ))
}

pub struct Mysql {
    connection: Conn,
    /// The database that the URL names.
    name: String,
    has_run_a_script: bool,
}

fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn explained(error: mysql::Error) -> anyhow::Error {
    match error {
        mysql::Error::MySqlError(said) => anyhow!("{}", said.message),
        other => Refusal::unavailable(format!("MySQL: {other}")).into(),
    }
}

impl Mysql {
    /// An error in a later statement only shows when its result is read.
    fn execute(&mut self, sql: &str) -> anyhow::Result<()> {
        let mut results = self.connection.query_iter(sql).map_err(explained)?;
        while let Some(mut rows) = results.iter() {
            rows.try_for_each(|row| row.map(drop)).map_err(explained)?;
        }
        Ok(())
    }

    fn run(&mut self, script: &Script) -> anyhow::Result<()> {
        self.has_run_a_script = true;
        let batches = delimiter::batches(&script.sql);
        let outcome = batches.iter().try_for_each(|batch| self.execute(batch));
        // The script may have left a transaction open, locked tables, forbidden writes or gone to
        // another database.
        let end = if outcome.is_ok() { "COMMIT" } else { "ROLLBACK" };
        let name = identifier(&self.name);
        let restored = self.execute(&format!(
            "{end}; UNLOCK TABLES; SET SESSION TRANSACTION READ WRITE; {OUR_SETTINGS}; USE {name}"
        ));
        outcome.and(restored).map_err(|error| {
            let warning =
                "MySQL commits each statement at once, so part of it may have taken effect.";
            anyhow!("{}: {error:#}\n{warning}{}", script.file, script.advice())
        })
    }

    fn lock(&mut self) -> anyhow::Result<()> {
        let query =
            format!("SELECT GET_LOCK({LOCK}, {}), IS_USED_LOCK({LOCK})", TAKEOVER_WAIT.as_secs());
        let locked: Option<(Option<i64>, Option<u64>)> =
            self.connection.query_first_opt(query).map_err(explained)?.transpose()?;
        if let Some((None | Some(0), owner)) = locked {
            let owner = owner.unwrap_or_default();
            bail!(blocked(&format!("connection {owner}"), &format!("KILL {owner};")));
        }
        Ok(())
    }

    /// Gives the next write a fresh session, so that no version depends on which others ran with
    /// it, and checks the mark under the lock.
    fn begin_step(&mut self, token: Token) -> anyhow::Result<()> {
        if std::mem::take(&mut self.has_run_a_script) {
            self.connection.reset().map_err(explained)?;
            self.execute(OUR_SETTINGS)?;
            self.lock()?;
        }
        let mark = self.fence()?.and_then(|fence| fence.mark);
        ensure!(
            mark.is_some_and(|(mark, ..)| mark == token),
            "the database's mark is no longer token {token}"
        );
        Ok(())
    }

    fn change(&mut self, sql: &str, values: impl Into<mysql::Params>) -> anyhow::Result<()> {
        self.connection.exec_drop(sql, values).map_err(explained)
    }
}

impl Database for Mysql {
    fn administer(&mut self, sql: &str) -> anyhow::Result<()> {
        self.execute(sql)
    }

    fn fence(&mut self) -> anyhow::Result<Option<Fence>> {
        let row = match self
            .connection
            .query_first_opt("SELECT format, resource, token, holder, claimed_at_ms FROM git_fence")
        {
            Err(mysql::Error::MySqlError(said)) if said.code == NO_SUCH_TABLE => return Ok(None),
            row => row.map_err(explained)?.transpose()?,
        };
        row.map(|(format, resource, token, holder, at): (i32, String, _, _, _)| {
            Fence::new(format, &resource, token, holder, at)
        })
        .transpose()
    }

    fn claim(&mut self, held: &Held, holder: &Holder) -> anyhow::Result<bool> {
        let (token, proof_hash) =
            (held.token.get(), hex::encode(Sha256::digest(held.proof.expose())));
        self.lock()?;
        let raise = "UPDATE git_fence SET token = ?, proof_hash = ?, holder = ?, claimed_at_ms = ? WHERE token < ?";
        self.change(raise, (token, &proof_hash, holder.as_str(), Timestamp::now().0, token))?;
        let ours = self.connection.exec_first(
            "SELECT 1 FROM git_fence WHERE token = ? AND proof_hash = ?",
            (token, &proof_hash),
        );
        ours.map_err(explained).map(|row: Option<mysql::Row>| row.is_some())
    }

    fn applied(&mut self) -> anyhow::Result<Vec<Applied>> {
        let query = "SELECT version, name, checksum, down_sql, applied_token, holder, applied_at_ms, dirty FROM git_fence_migrations ORDER BY version";
        self.connection
            .query_opt(query)
            .map_err(explained)?
            .into_iter()
            .map(|row| Ok(Applied::new(row?)))
            .collect()
    }

    fn other_tools(&mut self) -> anyhow::Result<Vec<OtherTool>> {
        let query = "SELECT table_name, column_name FROM information_schema.columns \
                     WHERE table_schema = DATABASE() ORDER BY ordinal_position";
        let mut tables: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for row in self.connection.query_opt(query).map_err(explained)? {
            let (table, column): (String, String) = row?;
            tables.entry(table).or_default().push(column);
        }
        let mut tools: Vec<OtherTool> = Vec::new();
        for (table, columns) in tables {
            let Some(column) = version_column(&table, &columns).map(identifier) else { continue };
            let query = format!("SELECT {column} FROM {} ORDER BY 1", identifier(&table));
            let rows = self.connection.query_opt::<String, _>(query).ok();
            let versions = rows.map(|rows| rows.into_iter().flatten().collect());
            tools.push(OtherTool::new(table, &columns, versions));
        }
        Ok(tools)
    }

    fn takes_a_tools_token(&mut self) -> anyhow::Result<bool> {
        Ok(false)
    }

    fn require_able_to_run(&self, _: &[Step]) -> Result<(), Refusal> {
        Ok(())
    }

    fn renumber(&mut self, moves: &[Move], token: Token) -> anyhow::Result<()> {
        self.begin_step(token)?;
        self.execute("START TRANSACTION")?;
        // By way of negative versions, since one record may take the place of another.
        for Move { from, to, new_name, .. } in moves {
            let sql = "UPDATE git_fence_migrations SET version = ?, name = ? WHERE version = ?";
            self.change(sql, (-1 - to, new_name, from))?;
        }
        self.execute(
            "UPDATE git_fence_migrations SET version = -1 - version WHERE version < 0; COMMIT",
        )
    }

    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()> {
        for step in steps {
            self.begin_step(token)?;
            let version = step.version;
            let finish = match &step.record {
                Some((checksum, down)) => {
                    let values = (
                        version,
                        &step.name,
                        checksum,
                        down,
                        token.get(),
                        holder.as_str(),
                        Timestamp::now().0,
                    );
                    self.change(
                        "REPLACE INTO git_fence_migrations VALUES (?, ?, ?, ?, ?, ?, ?, true)",
                        values,
                    )?;
                    "UPDATE git_fence_migrations SET dirty = false WHERE version = ?"
                }
                None => {
                    self.change(
                        "UPDATE git_fence_migrations SET dirty = true WHERE version = ?",
                        (version,),
                    )?;
                    "DELETE FROM git_fence_migrations WHERE version = ?"
                }
            };
            step.script.as_ref().map(|script| self.run(script)).transpose()?;
            self.change(finish, (version,))?;
        }
        Ok(())
    }
}
