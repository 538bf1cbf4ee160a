//! A real `redis-server`.

use std::net::TcpStream;
use std::process::Command;

use crate::sandbox::free_port;
use crate::{Ran, Run, Running, Sandbox, eventually};

pub struct Redis {
    pub sandbox: Sandbox,
    pub process: Running,
    pub port: u16,
    pub url: String,
    command: Command,
}

impl Redis {
    /// `config` is lines of redis.conf, in which `PORT` stands for its port. Nothing is saved
    /// unless they say so.
    pub fn start(sandbox: &Sandbox, config: &str) -> Self {
        Self::start_by(sandbox, config, sandbox.command("redis-server"))
    }

    /// The configuration's file is added to `command`.
    pub fn start_by(sandbox: &Sandbox, config: &str, mut command: Command) -> Self {
        let port = free_port();
        let folder = sandbox.path(format!("redis-{port}"));
        let is_sentinel = config.starts_with("sentinel");
        let storage = if is_sentinel { "" } else { "save \"\"\nrepl-diskless-sync-delay 0\n" };
        let config = config.replace("PORT", &port.to_string());
        let file = sandbox.write(
            folder.join("redis.conf"),
            format!("bind 127.0.0.1\nport {port}\n{storage}{config}\n"),
        );
        command.current_dir(&folder).arg(file).args(is_sentinel.then_some("--sentinel"));
        let process = command.start_logging_to(&folder.join("log"));
        let mut redis = Self {
            sandbox: sandbox.clone(),
            process,
            port,
            url: format!("redis://127.0.0.1:{port}"),
            command,
        };
        redis.wait_until_listening();
        redis
    }

    pub fn file(&self, name: &str) -> std::path::PathBuf {
        self.sandbox.path(format!("redis-{}/{name}", self.port))
    }

    fn wait_until_listening(&mut self) {
        eventually("Redis listens", || {
            assert!(
                !self.process.has_exited(),
                "Redis exited:\n{}",
                self.sandbox.read(self.file("log"))
            );
            TcpStream::connect(("127.0.0.1", self.port)).ok()
        });
    }

    /// `kill -9`, if it is running, and a new start.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = self.command.start_logging_to(&self.file("log"));
        self.wait_until_listening();
    }

    pub fn cli(&self, arguments: &[&str]) -> String {
        self.try_cli(arguments).ok()
    }

    /// For a server that a Sentinel watches, which cuts its clients off whenever it gives it a role.
    pub fn cli_until_answered(&self, arguments: &[&str]) -> String {
        eventually("Redis answers", || Some(self.try_cli(arguments)).filter(Ran::is_ok)).ok()
    }

    fn try_cli(&self, arguments: &[&str]) -> Ran {
        self.sandbox.command("redis-cli").args(["-p", &self.port.to_string()]).args(arguments).run()
    }
}
