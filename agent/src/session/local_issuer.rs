//! One `fence-issuer` for this user, which is started when it is needed and stops when it is idle.
//!
//! It listens on a port of the kernel's choice, and demands a key that only its user can read. It is
//! known to run by the lock that it holds on its store. No crash or reboot leaves that behind, so the
//! key never goes to a stranger who has taken the port since.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use fence_common::client::IssuerUrl;
use fence_common::limits::{HARNESS_DEADLINE, LOCAL_ISSUER_IDLE, LOCAL_ISSUER_WAIT};
use fence_common::process::Stat;
use fence_common::{Code, Refusal, disk};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::home::{self, Home, ISSUER};
use super::stored::create_private;

/// Stands in the place of an issuer's URL.
pub const LOCAL: &str = "local";
const IN_A_SANDBOX: &str = "If this shell is in a sandbox, ask to run the command outside it.";
const POLL: Duration = Duration::from_millis(2);

pub struct LocalIssuer<'a>(pub &'a Home);

impl LocalIssuer<'_> {
    pub fn folder(&self) -> PathBuf {
        self.0.path("issuer")
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn key_file(&self) -> PathBuf {
        self.path("key")
    }

    /// Where it listens. It is started if need be.
    pub fn url(&self) -> Result<IssuerUrl, Refusal> {
        let url = || -> anyhow::Result<IssuerUrl> {
            let address = self.address().map_or_else(|| self.start(), Ok)?;
            Ok(format!("http://{address}").parse()?)
        };
        url().map_err(|error| {
            let cause = format!("the local issuer cannot be started: {error:#}");
            match error.downcast_ref::<io::Error>().map(io::Error::kind) {
                Some(ErrorKind::TimedOut) => Refusal::unavailable(cause),
                Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem) => {
                    Refusal::new(Code::Denied, cause).with_remedy(IN_A_SANDBOX)
                }
                _ => Refusal::new(Code::Invalid, cause).with_remedy("A person must mend that."),
            }
        })
    }

    fn is_running(&self) -> bool {
        File::open(self.path("store")).is_ok_and(|store| store.try_lock_shared().is_err())
    }

    /// `None` unless it takes connections. Making one also keeps it from stopping just now.
    fn address(&self) -> Option<SocketAddr> {
        let said =
            self.is_running().then(|| std::fs::read_to_string(self.path("address")))?.ok()?;
        let address = said.strip_suffix('\n')?.rsplit_once("://")?.1.parse().ok()?;
        TcpStream::connect_timeout(&address, HARNESS_DEADLINE).ok().map(|_| address)
    }

    /// Of all who find it stopped at once, one starts it, and the others then find it running.
    fn lock(&self) -> anyhow::Result<File> {
        create_private(&self.folder())?;
        let lock = File::create(self.path("lock"))
            .with_context(|| format!("cannot write in {}", self.folder().display()))?;
        disk::lock(&lock, 2 * LOCAL_ISSUER_WAIT)?;
        Ok(lock)
    }

    fn start(&self) -> anyhow::Result<SocketAddr> {
        let _lock = self.lock()?;
        // One that runs and does not listen is on its way up or down.
        let running = wait_for("it does not answer", || {
            Ok(if self.is_running() { self.address().map(Some) } else { Some(None) })
        })?;
        if let Some(address) = running {
            return Ok(address);
        }
        self.make_a_key()?;
        let create = |name: &str| {
            let path = self.path(name);
            File::create(&path).with_context(|| format!("cannot write {}", path.display()))
        };
        let idle = format!("{}s", LOCAL_ISSUER_IDLE.as_secs());
        let mut serve = self.command("serve")?;
        serve
            .args(["--listen", "127.0.0.1:0", "--stop-when-idle", &idle, "--data"])
            .arg(self.path("store"));
        // In a group of its own, it outlives the hook or the shell that has started it.
        serve.stdout(create("address")?).stderr(create("log")?).process_group(0);
        let mut child = serve
            .spawn()
            .with_context(|| format!("cannot run {}", serve.get_program().display()))?;
        let started = Stat::of(child.id()).map_or(0, |stat| stat.started);
        let _ = std::fs::write(self.path("process"), format!("{} {started}", child.id()));
        wait_for("it does not answer", || {
            if child.try_wait()?.is_some() {
                let log = std::fs::read_to_string(self.path("log")).unwrap_or_default();
                bail!(
                    "{}",
                    log.lines()
                        .rfind(|line| !line.starts_with('{'))
                        .unwrap_or("it has said nothing, as on a full disk")
                );
            }
            Ok(self.address())
        })
    }

    /// Nothing of an agent's environment or folder is handed on.
    fn command(&self, name: &str) -> anyhow::Result<Command> {
        let ours = Some(self.0.program(ISSUER)).filter(|program| program.is_file());
        let program = ours.or_else(|| home::installed(ISSUER));
        let mut command = Command::new(
            program.context("fence-issuer is missing; install it, and run `git fence up`")?,
        );
        command.arg(name).arg("--keys").arg(self.path("keys.toml"));
        command.env_clear().current_dir("/").stdin(Stdio::null());
        Ok(command)
    }

    fn make_a_key(&self) -> anyhow::Result<()> {
        if self.key_file().exists() && self.path("keys.toml").exists() {
            return Ok(());
        }
        let _ = std::fs::remove_file(self.key_file());
        let made = self
            .command("keygen")?
            .args(["--role", "admin"])
            .output()
            .context("cannot run fence-issuer")?;
        ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr).trim());
        disk::replace(&self.key_file(), &made.stdout)
            .with_context(|| format!("cannot write {}", self.key_file().display()))
    }

    /// Its grants stay in its store, and whoever needs it next starts it again.
    pub fn stop(&self) -> anyhow::Result<()> {
        if !self.is_running() {
            return Ok(());
        }
        let _lock = self.lock()?;
        let noted = std::fs::read_to_string(self.path("process")).unwrap_or_default();
        if let Some((Ok(pid), Ok(started))) =
            noted.split_once(' ').map(|(pid, at)| (pid.parse::<u32>(), at.parse::<u64>()))
            && Stat::of(pid).is_some_and(|stat| stat.started == started)
        {
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
        }
        wait_for("the local issuer does not stop", || Ok((!self.is_running()).then_some(())))
    }
}

fn wait_for<T>(
    problem: &str,
    mut attempt: impl FnMut() -> anyhow::Result<Option<T>>,
) -> anyhow::Result<T> {
    let deadline = Instant::now() + LOCAL_ISSUER_WAIT;
    loop {
        if let Some(found) = attempt()? {
            return Ok(found);
        }
        if Instant::now() > deadline {
            bail!(io::Error::new(
                ErrorKind::TimedOut,
                format!("{problem}, after {}s", LOCAL_ISSUER_WAIT.as_secs())
            ));
        }
        std::thread::sleep(POLL);
    }
}
