//! MySQL and MariaDB, which commit DDL at once and have no DDL triggers. So the fence is a step
//! before the DDL, and a named lock, held from the claim until the connection closes, keeps a
//! takeover from coming in between.

use std::path::PathBuf;

use anyhow::{anyhow, bail, ensure};
use fence_common::limits::{DATABASE_CONNECT, TAKEOVER_WAIT};
use fence_common::{Holder, Refusal, Timestamp, Token};
use mysql::prelude::Queryable;
use mysql::{Conn, Opts, OptsBuilder, SslOpts};
use sha2::{Digest, Sha256};

use super::applied::Applied;
use super::database::{
    DEFAULT_RESOURCE, Database, FORMAT, Fence, Installation, OTHER_TOOLS, blocked,
};
use super::layout::Script;
use super::plan::Step;
use super::url::Url;
use crate::session::holding::Held;

/// Named locks are shared by the whole server, and their names are short.
const LOCK: &str = "LEFT(CONCAT('git_fence.', DATABASE()), 64)";
const NO_SUCH_TABLE: u16 = 1146;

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

pub struct Mysql(Conn);

fn explained(error: mysql::Error) -> anyhow::Error {
    match error {
        mysql::Error::MySqlError(said) => anyhow!("{}", said.message),
        other => Refusal::unavailable(format!("MySQL: {other}")).into(),
    }
}

impl Mysql {
    pub fn connect(url: &Url) -> anyhow::Result<Self> {
        let given = Opts::from_url(&url.bare)
            .map_err(|_| Refusal::invalid("database", "it is not a MySQL URL"))?;
        let verified = SslOpts::default()
            .with_root_cert_path(url.parameter(&["ssl-ca", "sslrootcert"]).map(PathBuf::from));
        let tls = match url
            .parameter(&["ssl-mode", "sslmode", "tls"])
            .map(str::to_lowercase)
            .as_deref()
        {
            None if verified.root_cert_path().is_some() => Some(verified),
            None | Some("disabled" | "disable" | "false") => None,
            Some("required" | "require" | "skip-verify") => {
                Some(verified.with_danger_accept_invalid_certs(true))
            }
            Some("verify_ca" | "verify_identity" | "true") => Some(verified),
            Some(_) => bail!(Refusal::invalid(
                "ssl-mode",
                "give DISABLED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"
            )),
        };
        let options = OptsBuilder::from_opts(given)
            .prefer_socket(false)
            .socket(url.parameter(&["socket"]))
            .ssl_opts(tls);
        let options =
            options.tcp_connect_timeout(Some(DATABASE_CONNECT)).init(vec!["SET autocommit = 1"]);
        Ok(Self(
            Conn::new(options)
                .map_err(|error| explained(error).context("cannot connect to the database"))?,
        ))
    }

    /// An error in a later statement only shows when its result is read.
    fn execute(&mut self, sql: &str) -> anyhow::Result<()> {
        let mut results = self.0.query_iter(sql).map_err(explained)?;
        while let Some(mut rows) = results.iter() {
            rows.try_for_each(|row| row.map(drop)).map_err(explained)?;
        }
        Ok(())
    }

    fn run(&mut self, script: &Script) -> anyhow::Result<()> {
        if script.sql.trim().is_empty() {
            return Ok(());
        }
        self.execute(script.sql.trim_end()).map_err(|error| {
            let warning =
                "MySQL commits each statement at once, so part of it may have taken effect.";
            anyhow!("{}: {error:#}\n{warning}", script.file)
        })
    }

    fn change(&mut self, sql: &str, values: impl Into<mysql::Params>) -> anyhow::Result<()> {
        self.0.exec_drop(sql, values).map_err(explained)
    }
}

impl Database for Mysql {
    fn administer(&mut self, sql: &str) -> anyhow::Result<()> {
        self.execute(sql)
    }

    fn fence(&mut self) -> anyhow::Result<Option<Fence>> {
        let row = match self
            .0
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
        let query =
            format!("SELECT GET_LOCK({LOCK}, {}), IS_USED_LOCK({LOCK})", TAKEOVER_WAIT.as_secs());
        let locked: Option<(Option<i64>, Option<u64>)> =
            self.0.query_first_opt(query).map_err(explained)?.transpose()?;
        if let Some((None | Some(0), owner)) = locked {
            let owner = owner.unwrap_or_default();
            bail!(blocked(&format!("connection {owner}"), &format!("KILL {owner};")));
        }
        let raise = "UPDATE git_fence SET token = ?, proof_hash = ?, holder = ?, claimed_at_ms = ? WHERE token < ?";
        self.change(raise, (token, &proof_hash, holder.as_str(), Timestamp::now().0, token))?;
        let ours = self.0.exec_first(
            "SELECT 1 FROM git_fence WHERE token = ? AND proof_hash = ?",
            (token, &proof_hash),
        );
        ours.map_err(explained).map(|row: Option<mysql::Row>| row.is_some())
    }

    fn applied(&mut self) -> anyhow::Result<Vec<Applied>> {
        let query = "SELECT version, name, checksum, down_sql, applied_token, holder, applied_at_ms, dirty FROM git_fence_migrations ORDER BY version";
        self.0
            .query_opt(query)
            .map_err(explained)?
            .into_iter()
            .map(|row| Ok(Applied::new(row?)))
            .collect()
    }

    fn other_tools_versions(&mut self) -> anyhow::Result<Vec<String>> {
        let mut versions: Vec<String> = Vec::new();
        for (table, column) in OTHER_TOOLS {
            let rows = self
                .0
                .query_opt::<String, _>(format!("SELECT {column} FROM {table} ORDER BY {column}"))
                .unwrap_or_default();
            versions
                .extend(rows.into_iter().flatten().map(|version| format!("{version}, in {table}")));
        }
        Ok(versions)
    }

    fn carry_out(&mut self, steps: &[Step], token: Token, holder: &Holder) -> anyhow::Result<()> {
        for step in steps {
            let mark = self.fence()?.and_then(|fence| fence.mark);
            ensure!(
                mark.is_some_and(|(mark, ..)| mark == token),
                "the database's mark is no longer token {token}"
            );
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
