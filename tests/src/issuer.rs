//! A running `fence-issuer`.

use std::io;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::http::{Connection, Reply, request};
use crate::redis::Redis;
use crate::sandbox::free_port;
use crate::{Ran, Run, Running, Sandbox, eventually, program};

#[derive(Clone, Debug)]
pub struct Grant {
    pub token: u64,
    pub proof: String,
}

impl Grant {
    pub fn from(body: &Value) -> Self {
        Self {
            token: body["token"].as_u64().unwrap(),
            proof: body["proof"].as_str().unwrap().to_owned(),
        }
    }

    /// The token and the proof, with `more` fields.
    pub fn with(&self, mut more: Value) -> Value {
        (more["token"], more["proof"]) = (self.token.into(), self.proof.clone().into());
        more
    }
}

pub struct Issuer {
    pub sandbox: Sandbox,
    pub process: Running,
    pub port: u16,
    pub url: String,
    /// Sent with every request.
    pub key: Option<String>,
    command: Command,
    log: PathBuf,
}

/// A request for one resource in the scope `shop`, with `more` fields.
pub fn wanting(holder: &str, resources: &[&str], mut more: Value) -> Value {
    (more["resources"], more["holder"]) = (json!(resources), holder.into());
    more["scope"] = more.get("scope").cloned().unwrap_or("shop".into());
    more
}

impl Issuer {
    /// On the embedded store in `issuer/`, with 33 as its next token.
    pub fn at_33(sandbox: &Sandbox) -> Self {
        Self::admin(sandbox, &["recover", "--floor", "32", "--data", "issuer"]).ok();
        Self::start(sandbox, &["--data", "issuer"])
    }

    pub fn fresh() -> Self {
        Self::start(&Sandbox::default(), &["--data", "issuer"])
    }

    /// One on the embedded store and one on Redis, which stops when it is dropped.
    pub fn on_each_store(sandbox: &Sandbox, options: &[&str]) -> ([Self; 2], Redis) {
        let redis = Redis::start(sandbox, "");
        let stores = [["--data", "issuer"], ["--redis", &redis.url]];
        (stores.map(|store| Self::start(sandbox, &[&store, options].concat())), redis)
    }

    pub fn start(sandbox: &Sandbox, options: &[&str]) -> Self {
        let mut command = sandbox.command(program("fence-issuer"));
        command.arg("serve").args(options);
        Self::start_by(sandbox, command)
    }

    /// `--listen` is added to `command`.
    pub fn start_by(sandbox: &Sandbox, mut command: Command) -> Self {
        let port = free_port();
        let log = sandbox.path(format!("issuer-{port}.log"));
        let process =
            command.args(["--listen", &format!("127.0.0.1:{port}")]).start_logging_to(&log);
        let url = format!("http://127.0.0.1:{port}");
        let mut issuer =
            Self { sandbox: sandbox.clone(), process, port, url, key: None, command, log };
        issuer.wait_until_listening(1);
        issuer
    }

    fn wait_until_listening(&mut self, times: usize) {
        eventually("the issuer listens", || {
            assert!(!self.process.has_exited(), "the issuer exited:\n{}", self.log());
            (self.log().matches("is listening on").count() >= times).then_some(())
        });
    }

    /// `kill -9`, if it is running, and a new start on the same port.
    pub fn restart(&mut self) {
        self.process.kill();
        let starts = self.log().matches("is listening on").count();
        self.process = self.command.start_logging_to(&self.log);
        self.wait_until_listening(starts + 1);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn admin(sandbox: &Sandbox, arguments: &[&str]) -> Ran {
        sandbox.command(program("fence-issuer")).args(arguments).run()
    }

    /// Adds a key to `keys.toml`, and also saves it as `<role>.key`.
    pub fn keygen(sandbox: &Sandbox, role: &str, scope: &str) -> String {
        let key = Self::admin(
            sandbox,
            &["keygen", "--keys", "keys.toml", "--role", role, "--scope", scope],
        )
        .ok();
        sandbox.write(format!("{role}.key"), format!("{key}\n"));
        key
    }

    pub fn connect(&self) -> Connection {
        Connection::open(self.port).unwrap()
    }

    /// Sends a request, and leaves its answer to be received.
    pub fn begin(&self, path: &str, body: Option<&str>) -> io::Result<Connection> {
        let headers = self
            .key
            .as_ref()
            .map(|key| format!("Authorization: Bearer {key}\r\n"))
            .unwrap_or_default();
        let mut connection = Connection::open(self.port)?;
        connection.send(request(path, &headers, body))?;
        Ok(connection)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.begin(path, None).unwrap().receive().unwrap()
    }

    pub fn post(&self, route: &str, body: &Value) -> Reply {
        self.begin(&format!("/v1/{route}"), Some(&body.to_string())).unwrap().receive().unwrap()
    }

    #[track_caller]
    pub fn grant(&self, holder: &str, resources: &[&str]) -> Grant {
        Grant::from(
            &self.post("acquire", &wanting(holder, resources, json!({"ttl_ms": 600_000}))).ok(),
        )
    }

    pub fn check(&self, grant: &Grant) -> Reply {
        self.post("check", &grant.with(json!({})))
    }

    #[track_caller]
    pub fn release(&self, grant: &Grant) {
        self.post("release", &grant.with(json!({}))).ok();
    }

    /// Lets a grant's lease run out, as a stall does.
    pub fn lapse(&self, grant: &Grant) {
        self.post("renew", &grant.with(json!({"ttl_ms": 100}))).ok();
        eventually("the grant lapses", || {
            let leases = self.get("/v1/leases").ok();
            let mut leases = leases["leases"].as_array().unwrap().iter();
            leases
                .any(|lease| lease["token"] == grant.token && lease["state"] == "lapsed")
                .then_some(())
        });
    }

    /// Posts `count` bodies, many at a time, and returns the replies in order.
    pub fn flood(&self, route: &str, count: usize, body: impl Fn(usize) -> Value) -> Vec<Reply> {
        let (path, mut replies) = (format!("/v1/{route}"), Vec::new());
        for start in (0..count).step_by(50) {
            let begin = |number: usize| self.begin(&path, Some(&body(number).to_string())).unwrap();
            let begun: Vec<Connection> = (start..count.min(start + 50)).map(begin).collect();
            replies.extend(begun.into_iter().map(|mut connection| connection.receive().unwrap()));
        }
        replies
    }

    pub fn wait_for_waiters(&self, count: usize) {
        let line = format!("\nfence_waiters {count}\n");
        eventually("that many wait", || self.get("/metrics").text.contains(&line).then_some(()));
    }
}
