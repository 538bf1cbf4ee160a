//! Running programs, and waiting on conditions.

use std::fmt;
use std::io::Write;
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use serde_json::Value;

/// Only there so that a broken test ends. No test's verdict rests on it.
pub const PATIENCE: Duration = Duration::from_secs(90);

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A program that has finished.
#[must_use]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl fmt::Display for Ran {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}[exit {}]", self.stdout, self.stderr, self.code.unwrap_or(-1))
    }
}

impl Ran {
    pub fn is_ok(&self) -> bool {
        self.code == Some(0)
    }

    /// Its standard output, trimmed.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(self.is_ok(), "it failed:\n{self}");
        self.stdout.trim().to_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{self}"))
    }

    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.to_string().contains(text), "it did not say {text:?}:\n{self}");
        self
    }

    #[track_caller]
    pub fn omits(&self, text: &str) -> &Self {
        assert!(!self.to_string().contains(text), "it said {text:?}:\n{self}");
        self
    }

    #[track_caller]
    pub fn fails(&self, text: &str) -> &Self {
        assert!(!self.is_ok(), "it succeeded:\n{self}");
        self.says(text)
    }

    /// Failed with this code, and mentioned no other.
    #[track_caller]
    pub fn refused(&self, code: &str) -> &Self {
        for other in ["INVALID", "FENCED", "HELD", "UNAVAILABLE", "NO-LEASE", "DENIED", "BEHIND"] {
            if other != code {
                self.omits(&format!("{other}: "));
            }
        }
        self.fails(&format!("{code}: "))
    }

    /// What the server's hooks said in a push.
    pub fn remote_lines(&self) -> String {
        let lines = self.stderr.lines().filter_map(|line| line.strip_prefix("remote: "));
        lines.map(str::trim_end).collect::<Vec<&str>>().join("\n")
    }
}

/// A program that this test started. It is killed when dropped.
#[must_use]
pub struct Running(Option<Child>);

impl Running {
    pub fn new(child: Child) -> Self {
        Self(Some(child))
    }

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.0.as_ref().unwrap().id()
    }

    pub fn signal(&self, which: Signal) {
        signal(self.pid(), which);
    }

    pub fn has_exited(&mut self) -> bool {
        self.child().try_wait().unwrap().is_some()
    }

    pub fn kill(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill();
            let _ = child.wait();
        }
    }

    pub fn finish(mut self) -> Ran {
        self.0.take().unwrap().wait_with_output().unwrap().into()
    }

    /// A line of `/proc/PID/status`, such as `VmHWM`, in kilobytes.
    pub fn memory_kb(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse().unwrap()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Only for a process that this test started, or that one of those did.
pub fn signal(pid: u32, which: Signal) {
    let pid = rustix::process::Pid::from_raw(pid.cast_signed()).unwrap();
    let _ = rustix::process::kill_process(pid, which);
}

pub trait Run {
    fn start(&mut self) -> Running;

    #[track_caller]
    fn run(&mut self) -> Ran {
        self.start().finish()
    }

    fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran;

    /// For a server, whose output nobody reads while it runs.
    fn start_logging_to(&mut self, log: &std::path::Path) -> Running;
}

#[track_caller]
fn spawn(command: &mut Command) -> Running {
    match command.spawn() {
        Ok(child) => Running::new(child),
        Err(error) => panic!(
            "cannot run {:?} (tests/run installs what is needed): {error}",
            command.get_program()
        ),
    }
}

impl Run for Command {
    #[track_caller]
    fn start(&mut self) -> Running {
        spawn(self.stdout(Stdio::piped()).stderr(Stdio::piped()))
    }

    fn feed(&mut self, input: impl AsRef<[u8]>) -> Ran {
        let mut running = self.stdin(Stdio::piped()).start();
        let (mut stdin, input) = (running.child().stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            running.finish()
        })
    }

    fn start_logging_to(&mut self, log: &std::path::Path) -> Running {
        let log = std::fs::File::options().create(true).append(true).open(log).unwrap();
        spawn(self.stdout(log.try_clone().unwrap()).stderr(log))
    }
}
