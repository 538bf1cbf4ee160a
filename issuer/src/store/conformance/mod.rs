//! One suite that both stores must pass. The Redis store runs against a real `redis-server`.

mod incidents;
mod model;
mod rules;
mod shares;

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use fence_common::wire::Event;
use fence_common::{Resource, Token};

use super::embedded::{Embedded, Purpose};
use super::redis::Redis;
use super::*;

pub const BOUNDS: Bounds = Bounds {
    retain_ms: 600_000,
    live: 10_000,
    lapsed: 10_000,
    finished: 10_000,
    grant_bytes: 1 << 30,
    events: 10_000,
    event_bytes: 1 << 30,
    incident_bytes: 1 << 30,
};

fn command(op: Op) -> Command {
    Command { op, scopes: Scopes::default() }
}

fn resources(names: &[&str]) -> Vec<Resource> {
    names.iter().map(|name| name.parse().unwrap()).collect()
}

fn presented(token: Token) -> Presented {
    Presented { token, proof_hash: Some("proof".into()) }
}

fn wanted(names: &[&str]) -> Wanted {
    Wanted {
        scope: "acme/shop".parse().unwrap(),
        resources: resources(names),
        holder: "agent \"é\"/\\".parse().unwrap(),
        ttl_ms: 600_000,
        salt: "salt".into(),
        proof_hash: "proof".into(),
        request_key: None,
        fingerprint: None,
        key_id: None,
        replaces: None,
        repeat_only: false,
    }
}

pub fn acquire(names: &[&str]) -> Command {
    command(Op::Acquire(wanted(names)))
}

pub fn release(token: Token, only: Option<&[&str]>, resumable: bool) -> Command {
    command(Op::Release { grant: presented(token), resources: only.map(resources), resumable })
}

pub fn check(token: Token, floor: Option<u64>) -> Command {
    command(Op::Check {
        grant: presented(token),
        floor,
        marked: None,
        writes: Vec::new(),
        push: None,
        records_unknown: true,
    })
}

fn renew(token: Token, ttl_ms: Option<u64>) -> Command {
    command(Op::Renew { grant: presented(token), ttl_ms })
}

struct Subject {
    store: Box<dyn Store>,
    redis: Option<Child>,
    _folder: tempfile::TempDir,
}

impl Subject {
    fn embedded(bounds: Bounds) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self {
            store: Box::new(Embedded::open(folder.path(), bounds, Purpose::Serve).unwrap()),
            redis: None,
            _folder: folder,
        }
    }

    fn redis(bounds: Bounds) -> Self {
        Self::redis_with(bounds, |_| {})
    }

    fn redis_with(bounds: Bounds, change: impl FnOnce(&mut Redis)) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let socket = folder.path().join("redis.sock");
        static PROVIDED: std::sync::Once = std::sync::Once::new();
        if std::env::var_os("FENCE_INSTALL_ON_DEMAND").is_some() {
            let mut provide = std::process::Command::new(concat!(
                env!("CARGO_MANIFEST_DIR"),
                "/../tests/provide"
            ));
            PROVIDED.call_once(|| assert!(provide.arg("redis-server").status().unwrap().success()));
        }
        let server = std::process::Command::new("redis-server")
            .args(["--port", "0", "--save", "", "--unixsocket"])
            .arg(&socket)
            .current_dir(folder.path())
            .stdout(Stdio::null())
            .spawn()
            .expect("redis-server is missing: tests/run installs it");
        let mut store =
            Redis::open(&format!("redis+unix://{}", socket.display()), "test", None, bounds)
                .unwrap();
        change(&mut store);
        let mut subject = Self { store: Box::new(store), redis: Some(server), _folder: folder };
        subject.until(|subject| subject.store.run(&[]).is_ok());
        subject
    }

    fn until(&mut self, mut is_so: impl FnMut(&mut Self) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !is_so(self) {
            assert!(Instant::now() < deadline, "it never came about");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    fn run(&mut self, command: &Command) -> Outcome {
        self.store.run(&[command]).unwrap().outcomes.remove(0)
    }

    /// The outcome in a word or two, for comparing.
    fn says(&mut self, command: &Command) -> String {
        match self.run(command) {
            Outcome::Done { record } => record.state.as_str().to_owned(),
            Outcome::Finished { record } => format!("fenced, {}", record.state.as_str()),
            Outcome::Held { resource, .. } => format!("held {resource}"),
            other => format!("{other:?}").split(' ').next().unwrap().to_owned(),
        }
    }

    #[track_caller]
    fn record(&mut self, command: &Command) -> Record {
        match self.run(command) {
            Outcome::Done { record } | Outcome::Finished { record } => *record,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn grant(&mut self, names: &[&str]) -> Token {
        self.record(&acquire(names)).token
    }

    fn events(&mut self, page: Page) -> (Vec<Event>, Option<u64>) {
        match self.run(&command(Op::Events(page))) {
            // A new Redis starts with one, which is in every scope.
            Outcome::Events { mut events, next } => {
                events.retain(|event| event.kind != fence_common::wire::EventKind::Recover);
                (events, next)
            }
            other => panic!("{other:?}"),
        }
    }
}

impl Drop for Subject {
    fn drop(&mut self) {
        if let Some(server) = &mut self.redis {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}

/// Makes each function a test of each store. A function is handed the way to open its store.
macro_rules! for_both_stores {
    ($($test:ident),* $(,)?) => {
        mod embedded {
            $(#[test] fn $test() { super::$test(super::Subject::embedded) })*
        }
        mod redis {
            $(#[test] fn $test() { super::$test(super::Subject::redis) })*
        }
    };
}
use for_both_stores;

type Open = fn(Bounds) -> Subject;
