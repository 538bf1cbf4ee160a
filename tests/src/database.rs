//! Real PostgreSQL and MariaDB servers, each with a database `shop` that the user `app` owns.

use std::path::PathBuf;
use std::process::Command;

use crate::process::Signal;
use crate::sandbox::{free_port, is_root};
use crate::{Ran, Run, Running, Sandbox, eventually};

pub const PASSWORD: &str = "s3cret-pw";

pub struct Postgres {
    sandbox: Sandbox,
    process: Running,
    command: Command,
    pub port: u16,
}

/// Debian keeps the server's programs off `PATH`.
pub fn postgres_program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max()
        .unwrap_or(name.into())
}

impl Postgres {
    pub fn start(sandbox: &Sandbox) -> Self {
        sandbox.make_certificates();
        sandbox.shell("mkdir pg; cp tls.pem tls.key pg; chmod 600 pg/tls.key").run().ok();
        sandbox.write("pg/password", PASSWORD);
        sandbox.give_away("pg");
        let options = [
            "-D",
            "pg/data",
            "-U",
            "postgres",
            "--pwfile=pg/password",
            "--auth=scram-sha-256",
            "--no-sync",
            "-E",
            "UTF8",
        ];
        sandbox.unprivileged(postgres_program("initdb")).args(options).run().ok();
        let (port, mut command) = (free_port(), sandbox.unprivileged(postgres_program("postgres")));
        command.args(["-D", "pg/data", "-p", &port.to_string(), "-h", "127.0.0.1", "-k", "", "-l"]);
        command.args([
            "--ssl_cert_file=../tls.pem",
            "--ssl_key_file=../tls.key",
            "--log_statement=ddl",
        ]);
        let process = command.start_logging_to(&sandbox.path("postgres.log"));
        let server = Self { sandbox: sandbox.clone(), process, command, port };
        server.wait_until_ready();
        let roles = format!(
            "CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'; CREATE ROLE other LOGIN PASSWORD '{PASSWORD}' IN ROLE app"
        );
        server
            .psql(&server.url("postgres").replace("/shop", "/postgres"))
            .args(["-c", &roles, "-c", "CREATE DATABASE shop OWNER app"])
            .run()
            .ok();
        server
    }

    fn wait_until_ready(&self) {
        let url = self.url("postgres").replace("/shop", "/postgres");
        eventually("PostgreSQL answers", || {
            self.psql(&url).args(["-c", "SELECT"]).run().is_ok().then_some(())
        });
    }

    /// Stops without a checkpoint, so that the next start recovers from the log.
    pub fn crash_and_restart(&mut self) {
        self.stop();
        self.process = self.command.start_logging_to(&self.sandbox.path("postgres.log"));
        self.wait_until_ready();
    }

    fn stop(&mut self) {
        self.process.signal(Signal::QUIT);
        let _ = self.process.child().wait();
    }

    pub fn url(&self, user: &str) -> String {
        format!("postgres://{user}:{PASSWORD}@127.0.0.1:{}/shop", self.port)
    }

    pub fn psql(&self, url: &str) -> Command {
        let mut psql = self.sandbox.command(postgres_program("psql"));
        psql.args(["-XqAt", "-v", "ON_ERROR_STOP=1", url]);
        psql
    }

    pub fn sql(&self, user: &str, sql: &str) -> Ran {
        self.psql(&self.url(user)).args(["-c", sql]).run()
    }

    /// `table.column`, for every table in `public`.
    pub fn columns(&self) -> String {
        let query = "SELECT string_agg(table_name || '.' || column_name, ' ' ORDER BY table_name, ordinal_position)
                     FROM information_schema.columns WHERE table_schema = 'public'";
        self.sql("postgres", query).ok()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
    }
}

pub struct Mariadb {
    sandbox: Sandbox,
    _process: Running,
    pub url: String,
}

impl Mariadb {
    pub fn start(sandbox: &Sandbox) -> Self {
        sandbox.make_certificates();
        let port = free_port();
        let mut common = vec![
            "--no-defaults".to_owned(),
            format!("--datadir={}", sandbox.at("mariadb")),
            "--innodb-log-file-size=4M".into(),
        ];
        common.extend(
            [format!("--tmpdir={}", sandbox.root().display())]
                .into_iter()
                .chain(is_root().then(|| "--user=root".into())),
        );
        sandbox
            .command("mariadb-install-db")
            .args(&common)
            .args(["--skip-test-db", "--auth-root-authentication-method=normal"])
            .run()
            .ok();
        let mut server = sandbox.command("/usr/sbin/mariadbd");
        server.args(&common).args([
            "--bind-address=127.0.0.1",
            "--skip-name-resolve",
            &format!("--port={port}"),
            "--socket=sock",
        ]);
        server.args([
            format!("--ssl-cert={}", sandbox.at("tls.pem")),
            format!("--ssl-key={}", sandbox.at("tls.key")),
        ]);
        let process = server.start_logging_to(&sandbox.path("mariadb.log"));
        let server = Self {
            sandbox: sandbox.clone(),
            _process: process,
            url: format!("mysql://app:{PASSWORD}@127.0.0.1:{port}/shop"),
        };
        eventually("MariaDB answers", || server.sql("SELECT 1").is_ok().then_some(()));
        server.sql(&format!("CREATE DATABASE shop; GRANT ALL ON shop.* TO app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'")).ok();
        server
    }

    pub fn sql(&self, sql: &str) -> Ran {
        self.sandbox
            .command("mariadb")
            .args(["--no-defaults", "--socket=mariadb/sock", "--user=root", "-NBe", sql])
            .run()
    }
}
