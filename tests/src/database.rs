//! Real PostgreSQL, MariaDB and MySQL servers, each with a database `shop` that the user `app` owns.

use std::path::PathBuf;
use std::process::Command;

use crate::process::Signal;
use crate::sandbox::{free_port, is_root, tool};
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
    crate::need("postgres");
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

/// PgBouncer in transaction mode, in front of a [`Postgres`].
pub struct Pgbouncer {
    _process: Running,
    /// For the user `app`.
    pub url: String,
}

impl Pgbouncer {
    /// `settings` are further lines of its configuration.
    pub fn start(postgres: &Postgres, settings: &str) -> Self {
        let (sandbox, port) = (&postgres.sandbox, free_port());
        sandbox.write("pgbouncer-users", format!("\"app\" \"{PASSWORD}\"\n"));
        let configuration = format!(
            "[databases]\nshop = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\n\
             auth_file = pgbouncer-users\npool_mode = transaction\n{settings}\n",
            postgres.port
        );
        let file = sandbox.write(format!("pgbouncer-{port}.ini"), configuration);
        let mut command = sandbox.unprivileged("/usr/sbin/pgbouncer");
        let process = command.arg(file).start_logging_to(&sandbox.path("pgbouncer.log"));
        let url = format!("postgres://app:{PASSWORD}@127.0.0.1:{port}/shop");
        eventually("PgBouncer answers", || {
            postgres.psql(&url).args(["-c", "SELECT"]).run().is_ok().then_some(())
        });
        Self { _process: process, url }
    }
}

/// MariaDB or MySQL.
pub struct Mysql {
    sandbox: Sandbox,
    _process: Running,
    pub url: String,
}

impl Mysql {
    pub fn start_mariadb(sandbox: &Sandbox) -> Self {
        let mut options = Self::options(sandbox);
        options.push("--innodb-log-file-size=4M".into());
        sandbox
            .command("mariadb-install-db")
            .args(&options)
            .args(["--skip-test-db", "--auth-root-authentication-method=normal"])
            .run()
            .ok();
        Self::serve(sandbox, sandbox.command("/usr/sbin/mariadbd").args(&options))
    }

    pub fn start_mysql(sandbox: &Sandbox) -> Self {
        let (program, mut options) = (tool("mysqld/bin/mysqld"), Self::options(sandbox));
        options.extend(["--innodb-redo-log-capacity=8M".into(), "--skip-log-bin".into()]);
        sandbox.command(&program).args(&options).arg("--initialize-insecure").run().ok();
        Self::serve(sandbox, sandbox.command(&program).args(&options).arg("--loose-mysqlx=OFF"))
    }

    fn options(sandbox: &Sandbox) -> Vec<String> {
        let mut options = vec![
            "--no-defaults".to_owned(),
            format!("--datadir={}", sandbox.at("mysql")),
            format!("--tmpdir={}", sandbox.root().display()),
        ];
        if is_root() {
            options.push("--user=root".into());
        }
        options
    }

    fn serve(sandbox: &Sandbox, server: &mut Command) -> Self {
        sandbox.make_certificates();
        let port = free_port();
        server.args(["--bind-address=127.0.0.1", "--skip-name-resolve", "--socket=sock"]).args([
            format!("--port={port}"),
            format!("--ssl-cert={}", sandbox.at("tls.pem")),
            format!("--ssl-key={}", sandbox.at("tls.key")),
        ]);
        let server = Self {
            sandbox: sandbox.clone(),
            _process: server.start_logging_to(&sandbox.path("mysql.log")),
            url: format!("mysql://app:{PASSWORD}@127.0.0.1:{port}/shop"),
        };
        eventually("the database answers", || server.sql("SELECT 1").is_ok().then_some(()));
        let set_up = format!(
            "CREATE DATABASE shop; CREATE USER app@'127.0.0.1' IDENTIFIED BY '{PASSWORD}'; \
             GRANT ALL ON shop.* TO app@'127.0.0.1'"
        );
        server.sql(&set_up).ok();
        server
    }

    /// As root. MariaDB's client speaks to both.
    pub fn sql(&self, sql: &str) -> Ran {
        self.sandbox
            .command("mariadb")
            .args(["--no-defaults", "--socket=mysql/sock", "--user=root", "-NBe", sql])
            .run()
    }
}
