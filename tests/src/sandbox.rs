//! A temporary folder, and commands that see nothing of the machine's own configuration.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, LazyLock};

use crate::{Run, need, needs};

const NOBODY: u32 = 65534;

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// `FENCE_BIN_DIR`, or else a fresh debug build, so that no test can run against stale programs.
pub fn programs() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        if let Some(given) = std::env::var_os("FENCE_BIN_DIR") {
            return project_root().join(given);
        }
        outer_command("cargo").args(["build", "--quiet", "--workspace", "--bins"]).run().ok();
        std::env::current_exe().unwrap().ancestors().nth(2).unwrap().to_owned()
    });
    &FOLDER
}

pub fn program(name: &str) -> PathBuf {
    programs().join(name)
}

/// A command in the project's folder with the user's own environment, for builds. What cargo sets
/// for a test would make build scripts run again.
pub fn outer_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|start| name.to_string_lossy().starts_with(start))
        {
            command.env_remove(name);
        }
    }
    command.current_dir(project_root()).stdin(Stdio::null());
    command
}

/// Where `tests/run` puts what does not come from the system's packages. Its first folder names the tool.
pub fn tool(path: &str) -> PathBuf {
    path.split('/').next().into_iter().filter(|name| !name.is_empty()).for_each(need);
    let cache = || std::env::home_dir().unwrap().join(".cache/git-fence-tests");
    std::env::var_os("FENCE_TEST_TOOLS").map_or_else(cache, PathBuf::from).join(path)
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// For a server that cannot pick its own. It is below the range that the kernel hands out, so no
/// other test's connection can take it first.
pub fn free_port() -> u16 {
    static NEXT: LazyLock<AtomicU16> =
        LazyLock::new(|| (10_000 + (std::process::id() % 40) as u16 * 250).into());
    let mut ports = std::iter::repeat_with(|| NEXT.fetch_add(1, Ordering::Relaxed)).take(1000);
    ports.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

#[derive(Clone)]
pub struct Sandbox(Arc<tempfile::TempDir>);

impl Default for Sandbox {
    fn default() -> Self {
        let folder = tempfile::Builder::new()
            .prefix("fence-")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        let sandbox = Self(Arc::new(folder.unwrap()));
        sandbox.write(
            ".gitconfig",
            "[user]\nname = Test\nemail = test@example.com\n[init]\ndefaultBranch = main\n\
             [gc]\nauto = 0\n[maintenance]\nauto = false\n",
        );
        sandbox
    }
}

impl Sandbox {
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root().join(relative)
    }

    /// The same as text, for a list of arguments.
    pub fn at(&self, relative: &str) -> String {
        self.path(relative).to_str().unwrap().to_owned()
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    #[track_caller]
    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// Written by another process: a file that this one has open for writing, in any thread,
    /// cannot be run while a fork of it lives.
    pub fn script(&self, relative: impl AsRef<Path>, body: &str) -> PathBuf {
        let path = self.path(relative);
        let write = r#"mkdir -p "${0%/*}" && rm -f "$0" && cat >"$0" && chmod 755 "$0""#;
        self.command("sh").args(["-c", write]).arg(&path).feed(format!("#!/bin/sh\n{body}\n")).ok();
        path
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut path = programs().as_os_str().to_owned();
        path.extend([OsStr::new(":"), &std::env::var_os("PATH").unwrap()]);
        needs::program(program.as_ref().as_ref(), &path);
        let mut command = Command::new(program);
        command.env_clear().current_dir(self.root()).stdin(Stdio::null());
        command.env("PATH", path).env("HOME", self.root()).env("USER", "tester").env("LC_ALL", "C");
        command.env("GIT_CONFIG_NOSYSTEM", "1").env("GIT_TERMINAL_PROMPT", "0");
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-ec", script]);
        command
    }

    /// A shell that is root in namespaces of its own, where it can mount and chroot.
    pub fn private_shell(&self, script: &str) -> Command {
        let mut command = self.command("unshare");
        command.arg(if is_root() { "-m" } else { "-rm" }).args(["sh", "-ec", script]);
        command
    }

    /// As `nobody` if the tests run as root, for servers that refuse root and for permissions.
    pub fn unprivileged(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.command(program);
        if is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Hands a folder to the account of [`unprivileged`](Self::unprivileged).
    pub fn give_away(&self, relative: &str) {
        fs::create_dir_all(self.path(relative)).unwrap();
        if is_root() {
            self.command("chown").args(["-R", &format!("{NOBODY}:{NOBODY}"), relative]).run().ok();
        }
    }

    /// `install.sh --prefix prefix`, with the programs that are already built.
    pub fn installer(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(project_root().join("install.sh"));
        command.env("FENCE_BIN_DIR", programs()).args(["--prefix", "prefix"]).args(arguments);
        command
    }

    /// `ca.pem`, and `tls.pem` with `tls.key` for 127.0.0.1.
    pub fn make_certificates(&self) {
        let key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        self.shell(&format!(
            "openssl req -x509 {key} -subj /CN=ca -keyout ca.key -out ca.pem
             openssl req -x509 {key} -subj /CN=server -keyout tls.key -out tls.pem -CA ca.pem -CAkey ca.key \
                 -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1,DNS:localhost"
        ))
        .run()
        .ok();
    }
}
